"""Lab results and operators' commands."""

import numpy as np
import pytest

from covary import commands
from covary.frames import to_rows
from covary.prediction.lab import LabOutcome
from covary.rows import Reason
from tests import plants
from tests.scoring.units import Unit


@pytest.fixture
def unit(sensor, later):
    running = Unit(sensor)
    running.score(later[:200])
    return running


def test_a_result_moves_the_bias_by_a_fraction_and_counts_once(unit, later):
    assert unit.lab(150, 0.4) == LabOutcome.ACCEPTED
    bias = unit.summary.bias
    assert 0 < bias < 0.4 and unit.summary.error == pytest.approx(0.4, abs=1e-3)
    assert unit.lab(150, 0.4) == LabOutcome.DUPLICATE and unit.summary.bias == bias
    value, raw, *_ = unit.score(later[200:201]).estimates[0, 0]
    assert value - raw == pytest.approx(bias, rel=0.2)


@pytest.mark.parametrize(("shift", "outcome"), [(-1e6, LabOutcome.TOO_LATE), (1e6, LabOutcome.NO_PREDICTION)])
def test_a_result_with_no_row_is_rejected(unit, shift, outcome):
    assert commands.submit_lab(unit.model, unit.state, "y", 50.0, unit.last.times[0] + shift)[0] == outcome


def test_one_wild_result_is_rejected_but_a_step_is_followed(unit):
    assert unit.lab(50, 3) == LabOutcome.IMPLAUSIBLE and unit.summary.bias == 0
    unit.lab(60, 0)
    assert [unit.lab(row, 3) for row in (70, 80, 90)][-1] == LabOutcome.ACCEPTED
    assert unit.summary.bias == pytest.approx(3, abs=0.4)


def test_a_bias_at_its_clamp_is_reported(unit, later):
    for row in range(100, 200, 10):
        unit.lab(row, 50)
    assert unit.summary.at_limit and unit.summary.bias == pytest.approx(unit.model.manifest.targets[0].max_bias)
    assert unit.score(later[200:201]).reasons[0] & Reason.BIAS_AT_LIMIT


def test_retracting_equals_never_having_sent(unit, sensor, later):
    other = Unit(sensor)
    other.score(later[:200])
    for row, error in [(100, 0.2), (120, -0.6), (140, 0.3)]:
        unit.lab(row, error)
        if row != 120:
            other.lab(row, error)
    unit.order("retract_lab", "y", unit.last.times[120])
    assert (unit.summary.bias, unit.summary.error) == pytest.approx((other.summary.bias, other.summary.error))
    assert unit.lab(120, 0.1) == LabOutcome.ACCEPTED


@pytest.mark.parametrize("later_by", [0, 1, 90])
def test_a_refused_result_cannot_confirm_itself(unit, later_by):
    value, time = unit.last.estimates[150, 0, 1] + 3, unit.last.times[150]
    assert [unit.send(value, time), unit.send(value, time + later_by)] == [LabOutcome.IMPLAUSIBLE] * 2
    assert unit.summary.bias == 0 and len(unit.summary.results) == 1


@pytest.mark.parametrize("mistake", [-0.5, 30])
def test_a_correction_replaces_the_first_value(unit, sensor, later, mistake):
    other = Unit(sensor)
    other.score(later[:200])
    for row in range(20, 200, 3):
        unit.lab(row, mistake if row == 20 else 0.2)
        other.lab(row, 0.2)
    assert unit.send(unit.last.estimates[20, 0, 1] + 0.2, unit.last.times[20] + 1) == LabOutcome.ACCEPTED
    assert unit.summary == other.summary


@pytest.mark.parametrize(("error", "rounding"), [(1.0, 0), (1.0, 0.01), (3.0, 0.01)])
def test_one_sample_typed_twice_is_no_step(unit, error, rounding):
    for row in range(20, 140, 10):
        unit.lab(row, 0.0)
    value, time = unit.last.estimates[150, 0, 1] + error, unit.last.times[150]
    unit.send(value, time)
    unit.send(value + rounding, time + 120)
    assert unit.summary.bias < 0.3


def test_an_analyser_shows_a_step_by_its_third_result(unit):
    assert [unit.lab(row, 3) for row in (150, 151, 152)] == [LabOutcome.IMPLAUSIBLE] * 2 + [LabOutcome.ACCEPTED]


@pytest.mark.parametrize("by_hand", [False, True])
def test_late_results_do_not_undo_what_came_after_their_samples(unit, by_hand):
    if by_hand:
        unit.order("set_bias", "y", 3.0)
    for row in () if by_hand else (160, 175, 190):
        unit.lab(row, 3)
    assert [unit.lab(row, 0) for row in (40, 80)] == [LabOutcome.ACCEPTED] * 2
    assert unit.summary.bias == pytest.approx(3, abs=0.1)


def test_a_bias_that_the_last_result_disputes_is_not_good(unit, later):
    unit.lab(100, 3)
    unit.lab(140, 3)
    unit.order("freeze_bias", "y")
    unit.order("retract_lab", "y", unit.last.times[140])
    wild, out = unit.last.times[100], unit.frame(later[200:220])
    assert (out["y.status"] == "uncertain").all() and out["reason"].str.contains("unconfirmed").all()
    unit.order("retract_lab", "y", wild)
    assert (unit.frame(later[220:240])["y.status"] == "good").mean() > 0.8


def test_the_result_that_ends_a_loss_of_state_sets_the_bias(unit):
    unit.keep(commands.mark_lost(unit.state))
    unit.lab(190, 1.0)
    assert not unit.state.overrides.state_lost and unit.summary.bias == pytest.approx(1.0, rel=0.15)


def test_a_correction_does_not_move_a_frozen_bias(unit):
    unit.lab(150, 0.4)
    unit.order("freeze_bias", "y")
    held = unit.summary.bias
    assert unit.lab(150, -0.4) == LabOutcome.ACCEPTED and unit.summary.bias == held


def test_a_full_log_still_counts_each_result_once(sensor):
    unit = Unit(sensor)
    unit.score(plants.timed(plants.with_target(400, 1)))
    assert {unit.lab(row, 0.1) for row in range(20, 400)} == {LabOutcome.ACCEPTED}
    bias = unit.summary.bias
    assert [unit.lab(30, 0.1), unit.lab(300, 0.1)] == [LabOutcome.TOO_LATE, LabOutcome.DUPLICATE]
    unit.order("retract_lab", "y", unit.last.times[200])
    assert unit.summary.bias == pytest.approx(bias, abs=1e-4) == pytest.approx(0.1, abs=0.01)


def test_the_running_condition_allows_for_an_accepted_offset(tmp_path):
    unit = Unit(plants.trained(plants.linear(500, 0), tmp_path, running="T0 > 90").model)
    frame = plants.linear(40, 1).assign(T0=lambda f: f["T0"] - 20)
    assert (unit.frame(frame[:20])["reason"] == "not_running").all()
    unit.order("accept_offset", "T0", -20.0)
    assert (unit.frame(frame[20:])["status"] == "good").all()


def test_set_freeze_and_reset(unit, later):
    unit.order("set_bias", "Y", 0.5)
    unit.order("freeze_bias", "y")
    unit.lab(150, 0.1)
    assert unit.summary.frozen and unit.summary.bias == 0.5
    unit.order("unfreeze_bias", "y")
    unit.score(later[200:220])
    unit.lab(10, 0.1)
    assert unit.summary.bias < 0.5
    unit.order("reset_bias", "y")
    assert unit.summary.bias == 0 and [command.who for command in unit.state.overrides.log] == ["shift A"] * 4


def test_lab_feedback_removes_an_offset_and_looks_at_nothing_early(sensor):
    frame = plants.with_target(1000, 1)
    frame["y"] += 0.6
    sparse = frame.assign(y=frame["y"].where((frame.index % 20 == 0) & (frame.index > 0)))
    out = sensor.score(sparse, lab_delay=10)
    assert (out["y"] == out["y.raw"])[:30].all() and out["y"][30] != out["y.raw"][30]
    assert abs((out["y"] - frame["y"])[200:].mean()) < 0.1


@pytest.mark.parametrize("delay", [250, 300, 2500])
def test_late_results_help_or_at_least_do_no_harm(sensor, delay):
    frame = plants.with_target(8000, 1)
    out = sensor.score(frame.assign(y=frame["y"].where(frame.index % 40 == 20)), lab_delay=delay)
    assert (out["y"] - frame["y"]).std() < 1.25 * (out["y.raw"] - frame["y"]).std()
    assert (out["y.high"] - out["y.low"])[-500:].median() < 1.5 * (out["y.high"] - out["y.low"])[50]


def test_what_results_teach_in_an_upset_ends_with_it(sensor):
    frame = plants.with_target(600, 1)
    frame.loc[100:299, plants.TAGS] += 0.6 * np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1])
    frame.loc[100:299, "y"] += 2
    out = sensor.score(frame.assign(y=frame["y"].where(frame.index % 20 == 15)), lab_delay=10)
    miss = out["y"] - frame["y"]
    assert abs(miss[220:300].mean()) < 0.3 and abs(miss[325:365].mean()) < 0.15


def test_a_result_can_be_retracted_while_the_bias_is_frozen(unit, monitor):
    unit.lab(150, 0.4)
    unit.order("freeze_bias", "y")
    unit.order("retract_lab", "y", unit.last.times[150])
    assert unit.summary.bias == 0 and unit.summary.frozen
    assert monitor.adopt(unit.state).overrides.frozen == ("y",)


def test_an_outage_ends_its_alert_hides_no_other_and_expires(unit, later):
    later.iloc[200:, 0] += 4
    later.iloc[260:, 4] += 4
    assert unit.score(later[200:220]).alerts[-1, 0]
    unit.order("take_out", "T0", 2000.0)
    assert not unit.score(later[220:260]).alerts[-1, 0]
    results = unit.score(later[260:])
    assert results.alerts[-1, 0] and results.suspects[-1, [0, 4]].tolist() == [
        Reason.OUT_OF_SERVICE,
        Reason.INCONSISTENT,
    ]
    assert commands.expire(unit.model, unit.state, 1999.0) is unit.state
    assert not commands.expire(unit.model, unit.state, 2000.0).overrides.out_of_service


def test_an_accepted_offset_ends_the_suspicion_and_outlives_the_model(unit, later, monitor):
    later.iloc[200:, 0] += 4
    unit.score(later[200:230])
    unit.order("accept_offset", "T0")
    assert unit.state.overrides.offsets["T0"] == pytest.approx(4, abs=0.1)
    assert not unit.score(later[230:260]).suspects.any()
    results, state = monitor.step(unit.state, to_rows(monitor.schema, later[260:280]))
    assert not np.any(results.suspects) and state.version == monitor.version


@pytest.mark.parametrize(
    ("action", "name", "value", "message"),
    [
        ("take_out", "T0", None, "expiry"),
        ("take_out", "T00", 2000.0, "did you mean 'T0'"),
        ("return", "T0", None, "not out of service"),
        ("accept_offset", "T0", None, "give the amount"),
        ("set_bias", "y", 1e9, "within"),
        ("retract_lab", "y", 5.0, "none of the last"),
    ],
)
def test_bad_commands_are_refused(unit, action, name, value, message):
    with pytest.raises(ValueError, match=message):
        unit.order(action, name, value)


def test_a_tag_out_of_service_needs_its_offset_given(unit):
    unit.order("take_out", "T0", 2000.0)
    with pytest.raises(ValueError, match=r"out of service.*return it.*or give its whole offset"):
        unit.order("accept_offset", "T0", None)
    unit.order("accept_offset", "T0", 1.0)
    assert unit.state.overrides.offsets == {"T0": 1.0}
