"""A record with changes appended reads as the one that would have been written whole."""

from itertools import accumulate, pairwise

import numpy as np
import pytest

from covary.commands import mark_lost
from covary.events import events
from covary.state.stored import StateError
from covary_service.registry import ServedModel
from covary_service.stores.retries import window
from covary_service.stores.stored_unit import UNKNOWN_UNIT, Head, StoredUnit, UnitKey
from tests.service import plant

KEY = UnitKey("reactor", "R1")


def units_after(sizes):
    """After each call of so many rows, which bring a fault, a missing value and some lab results."""
    model, rows, unit = plant.model(), plant.faulty(400, 100, 180), UNKNOWN_UNIT
    recorder, labs = ServedModel("reactor", model).recorder, np.full((400, 1, 2), np.nan)
    labs[50::50, 0] = np.c_[plant.expected(rows).estimates[45:-5:50, 0, 0], rows.times[45:-5:50]]
    rows.values[220, 0] = np.nan
    for start, stop in pairwise([edge for edge in accumulate(sizes, initial=0) if edge <= 400]):
        part = rows.part(start, stop)
        results, state = model.step(unit.state or model.fresh_state(), part, labs[start:stop])
        found = events(model, part, results)
        journal, _ = recorder.after_rows(unit.journal, (unit.state, state), part.values, results, found)
        unit = unit.after_rows(state._replace(sequence=stop - 1), window(unit.spans, [(start, stop - start)]), journal)
        yield unit


@pytest.mark.parametrize("seed", range(3))
def test_changes_give_the_same_record_byte_for_byte(seed):
    units = list(units_after(np.random.default_rng(seed).choice([1, 1, 1, 1, 2, 7, 8, 20], 400).tolist()))
    assert any(unit.journal.episode for unit in units) and all(units[-1].state.labs[0][::2])
    record = units[0].to_bytes()
    for before, after in pairwise(units):
        record = after.header() + record[len(after.header()) :] + after.change_from(before)
        assert StoredUnit.from_bytes(KEY, record).to_bytes() == after.to_bytes()
        assert Head.from_bytes(record) == Head.from_bytes(after.to_bytes())


def test_one_row_makes_a_small_change_and_damage_to_it_is_noticed():
    *_, before, after = units_after([1] * 12)
    change = after.change_from(before)
    assert len(change) < len(after.to_bytes()) / 5
    for damaged in change[:-1], change[:5], change[:-1] + bytes([change[-1] ^ 1]), bytes(len(change)):
        with pytest.raises(StateError, match="covary unit forget"):
            StoredUnit.from_bytes(KEY, before.to_bytes() + damaged)


def test_what_a_change_cannot_hold_is_left_to_a_whole_record():
    before, after = units_after([1, 1])
    other_model = after.state.layout.model_copy(update={"version": "other"})
    for state in mark_lost(after.state), after.state._replace(layout=other_model), None:
        assert after._replace(state=state).change_from(before) is None
    assert after.change_from(before._replace(journal=None)) is None
