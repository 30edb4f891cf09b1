"""A record with changes appended reads as the one that would have been written whole."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from itertools import accumulate, pairwise

import numpy as np
import pytest

from covary.commands import mark_lost
from covary.events import events
from covary.state.stored import StateError
from covary_service.errors import StoreDown
from covary_service.registry import ServedModel
from covary_service.stores import sqlite_tables
from covary_service.stores.backups import Backups
from covary_service.stores.retries import window
from covary_service.stores.sqlite import SqliteStore
from covary_service.stores.stored_unit import UNKNOWN_UNIT, Head, StoredUnit, UnitKey, UnitUpdate
from tests.service import plant
from tests.service.stores.test_state_file import ruin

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


async def flushed(store, units):
    for unit in units:
        await store.save_rows([UnitUpdate(KEY, (await store.load([KEY]))[0], unit)])
        await store.flush()


async def after_a_kill(path, folder):
    """The unit and its last arrival, as a server would find them in what is on disk now."""
    shutil.rmtree(folder, ignore_errors=True)
    store = SqliteStore(str(shutil.copytree(path.parent, folder) / path.name), 10)
    arrivals, (unit,) = await store.start(), await store.load([KEY])
    await store.close()
    return unit.to_bytes(), arrivals[KEY]


def test_a_state_file_and_its_backup_have_the_last_record_whatever_became_of_earlier_writes(tmp_path, monkeypatch):
    path, units = tmp_path / "live" / "state.db", list(units_after([1] * 90))

    def full_disk(*_):
        raise sqlite3.OperationalError("database or disk is full")

    async def run():
        store, counts = SqliteStore(str(path), 10), []
        await store.start()
        for k, unit in enumerate(units):
            if k == 75:
                with monkeypatch.context() as patch, pytest.raises(StoreDown):
                    patch.setattr(sqlite_tables, "put_items", full_disk)  # after the change has been put
                    await flushed(store, [unit])
                store.up = True
                continue
            if k == 78:  # a command reaches the file, but is reported as failed, so the cache lacks it
                edit = [(KEY, UNKNOWN_UNIT, units[0].after_edit(units[0].state, units[0].journal))]
                await store.read(lambda db, edit=edit: sqlite_tables.put_units(db, edit, store._file.free))
            if k == 80:
                path.with_name("state.db-wal").unlink()
            await flushed(store, [unit])
            counts.append(await store.read(lambda db: len(sqlite_tables.changes_of(db, KEY))))
            if k in (5, 74, 76, 78, 80, 89):
                assert await after_a_kill(path, tmp_path / "copy") == (unit.to_bytes(), unit.arrived)
        assert counts[:6] == list(range(6)) and 0 in counts[6:75] and counts[-1] == 9
        await store.read(Backups(store, None)._write)
        assert await store.forget(KEY) and not await store.read(lambda db: sqlite_tables.changes_of(db, KEY))
        await store.close()

    asyncio.run(run())
    with closing(sqlite3.connect(f"{path}-backup")) as db:
        ((_, _, arrived, record),) = sqlite_tables.records(db)
    assert (record, arrived) == (units[-1].to_bytes(), units[-1].arrived)


@pytest.mark.parametrize("part", ["table", "index"])
def test_a_unit_whose_changes_cannot_be_read_is_marked(tmp_path, part):
    path, units = tmp_path / "live" / "state.db", list(units_after([1] * 4))

    async def write():
        store = SqliteStore(str(path), 10)
        await flushed(store, units)
        await store.close()

    asyncio.run(write())
    with closing(sqlite3.connect(path)) as db:
        (place,) = db.execute("SELECT max(place) FROM changes").fetchone()
    ruin(path, part, KEY.unit.encode() + place.to_bytes(place.bit_length() // 8 + 1))
    found = StoredUnit.from_bytes(KEY, asyncio.run(after_a_kill(path, tmp_path / "copy"))[0])
    assert (found.lost, found.sequence) == ((True, 0) if part == "table" else (False, 3))
