"""Accepted offsets: how large they are, how results show them, and how they end when a tag goes back."""

import numpy as np
import pandas as pd
import pytest

from covary import commands
from covary.events import events
from covary.frames import FrameScorer, to_rows
from covary_training.reactor import simulate
from tests import plants
from tests.scoring.units import Unit


def reading(errors, seed=1):
    """The plant, with T0 so much too high on each row."""
    return plants.linear(len(errors), seed).assign(T0=lambda frame: frame["T0"] + errors)


def accepted(monitor, frame, rows):
    unit = Unit(monitor)
    assert unit.frame(frame[:rows])["suspect"].iloc[-1] == "T0"
    unit.order("accept_normal", "")
    return unit


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_an_offset_shrinks_as_a_new_filter_clogs_and_the_next_change_is_reported(monitor, seed):
    frame = reading(np.r_[np.zeros(100), np.linspace(-1.5, 0, 3000), np.zeros(400), np.full(50, -1.5)], seed)
    unit = accepted(monitor, frame, 200)
    clogging = unit.frame(frame[200:1600])
    assert unit.state.overrides.offsets["T0"] == pytest.approx(-0.75, abs=0.2)
    clogging = pd.concat([clogging, unit.frame(frame[1600:3500])])
    assert plants.flagged(clogging).mean() < 0.03 and abs(unit.state.overrides.offsets.get("T0", 0)) < 0.15
    assert (unit.frame(frame[3500:])["suspect"][2:] == "T0").all()


@pytest.mark.parametrize("size", [-3.0, 0.5, 2.0])
def test_a_recalibration_ends_the_offset_and_is_logged(monitor, size):
    frame = reading(np.repeat([0, size, size, 0, 0], 100))
    unit = accepted(monitor, frame, 200)
    assert plants.flagged(unit.frame(frame[200:]))[130:].mean() < 0.03
    last = unit.state.overrides.log[-1]
    assert (last.who, last.action, last.name, last.value) == ("covary", "accept_offset", "T0", 0.0)
    unit.order("undo_accept", "")
    assert not unit.state.overrides.offsets


@pytest.mark.parametrize("later", [np.full(300, 1.0), np.full(300, -2.0), np.linspace(2, 5, 300)])
def test_a_step_to_anywhere_else_or_a_drift_away_is_a_fault(monitor, later):
    frame = reading(np.r_[np.repeat([0, 2, 2], 100), later])
    unit = accepted(monitor, frame, 200)
    offsets = unit.state.overrides.offsets
    assert (unit.frame(frame[200:])["suspect"][-200:] == "T0").all() and unit.state.overrides.offsets == offsets


def test_a_plant_may_return_from_an_accepted_upset(monitor):
    frame = plants.linear(900, 1)
    frame.loc[100:499] += 0.6 * np.resize([1, -1], 10)
    out = monitor.score(frame, accept_after=100)
    assert out["collinearity_alert"][503] and plants.flagged(out)[580:].mean() < 0.03


def test_offsets_go_back_on_the_same_rows_however_the_rows_are_cut(monitor):
    frame = reading(np.r_[np.zeros(50), np.full(100, 2), np.linspace(2, 1.5, 300), np.zeros(100)])
    scorer = FrameScorer(monitor.accepting_after(60), None)
    pieces = pd.concat([scorer.score(frame[start : start + 7]) for start in range(0, len(frame), 7)])
    pd.testing.assert_frame_equal(pieces, monitor.score(frame, accept_after=60))
    assert not scorer.state.overrides.offsets


def test_the_offset_that_is_accepted_is_the_one_that_was_shown(monitor):
    frame, unit = reading(np.r_[np.linspace(0, -0.1, 4000), np.full(100, 0.9)]), Unit(monitor)
    (slow, shown), before = unit.frame(frame)["T0.offset"][[3999, 4099]], unit.state
    unit.order("accept_normal", "")
    (change,) = commands.tag_changes(monitor, before, unit.state)
    assert change.offset == pytest.approx(shown) and shown == pytest.approx(0.9, abs=0.05)
    assert slow < -0.06 and abs(change.shift) < 1e-3


def test_results_and_events_line_up_with_an_instrument_whose_offset_is_accepted(monitor):
    frame = reading(np.repeat([0, 2, 2, 3], 100))
    unit = accepted(monitor, frame, 200)
    assert abs((frame["T0"] - unit.frame(frame[200:300])["T0.corrected"]).mean()) < 0.05
    found = events(monitor, to_rows(monitor.schema, frame[300:]), unit.score(frame[300:]))
    tag = next(event.tags[0] for event in found if event.kind == "suspect")
    assert tag.measured - tag.expected == pytest.approx(tag.offset, abs=0.1) and abs(tag.offset - 1) < 0.2


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_a_recalibration_leaves_no_trace_on_a_curved_plant(reactor, seed):
    frame, unit = simulate(500, seed), Unit(reactor)
    unit.frame(frame[:100])
    unit.order("accept_offset", "coolant_out_temp", 4.0)
    extra = plants.flagged(unit.frame(frame[100:])) & ~plants.flagged(reactor.score(frame)[100:])
    assert extra[30:].mean() < 0.01 and not unit.state.overrides.offsets


def test_a_step_past_the_trained_reading_is_named_on_a_plant_that_wanders(tmp_path):
    def wandering(rows, seed):
        return plants.linear(rows, seed) + 0.1 * plants.factors(rows, seed + 50, 0.998, 10)

    model = plants.trained(wandering(3000, 0), tmp_path).model
    for seed in (1, 2, 3):
        frame = wandering(700, seed)
        frame["T0"] += np.repeat([0, 0, 0, 3, 3, -0.85, -0.85], 100)
        assert (accepted(model, frame, 400).frame(frame[400:])["suspect"][110:] == "T0").all()


def test_accepting_a_step_that_came_during_another_alert_leaves_the_tag_watched(monitor):
    frame = reading(np.repeat([0, 3, 4], [200, 150, 50]))
    frame.loc[100:, "T3"] += 1
    unit = Unit(monitor)
    assert unit.frame(frame[:250])["suspect"].iloc[-1] == "T0|T3"
    unit.order("accept_normal", "")
    assert (unit.frame(frame[250:])["suspect"][105:] == "T0").all()
