"""Three time scales: what is followed, what is estimated, and what stands until it is accepted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covary
from covary import commands
from covary.errors import InputError
from covary.events import events
from covary.frames import FrameScorer, to_rows
from covary.rows import Reason
from covary_cli.demo import ageing
from covary_training.reactor import simulate
from tests import plants
from tests.scoring.units import Unit

ACROSS = 0.6 * np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1])


def test_in_a_year_only_the_grade_the_sensor_and_the_upset_are_flagged():
    model, year, results = ageing.lived(1, lambda _: None)
    flagged = results.alerts.any(axis=1) | results.suspects.any(axis=1)
    quiet, j = np.ones(len(year), bool), model.schema.position(ageing.DRIFTING)
    grade, drifts, upset = ageing.NEW_GRADE, ageing.SENSOR_DRIFTS, ageing.UPSET_ROWS
    for rows in (grade, drifts, upset):
        quiet[rows.start : rows.stop + 30] = False
    assert flagged[quiet].mean() < 0.01
    assert results.alerts[grade, 1][2:20].all() and not results.suspects[grade][3:].any()
    # The lab has confirmed it by then. If it strays further still, that stands until three more results have come.
    assert flagged[grade][400:].sum() <= 3 * ageing.LAB_EVERY + ageing.LAB_DELAY
    assert results.suspects[drifts, j][-300:].all() and not np.delete(results.suspects[drifts], j, axis=1).any()
    truth = np.linspace(0, ageing.DRIFT, drifts.stop - drifts.start)
    assert np.abs(results.offsets[drifts, j] - truth)[300:].mean() < 0.1 * ageing.DRIFT
    assert (results.reasons[upset][3:] & Reason.PROCESS_UPSET).all() and results.process_change[upset][5:].min() > 0.9
    assert results.suspects[upset][5:].any(axis=1).mean() < 0.1
    assert results.drift[grade][400:].mean() > 1 > results.drift[-500:].mean() > results.drift[:100].mean()


def test_an_upset_stands_until_it_is_accepted_and_that_can_be_undone(monitor):
    unit, frame = Unit(monitor), plants.linear(2600, 1)
    frame.loc[100:] += ACROSS
    assert unit.frame(frame[:2000])["collinearity_alert"][103:].all()
    before = unit.state
    unit.order("accept_normal", "")
    shifts = {change.tag: change.shift for change in commands.tag_changes(monitor, before, unit.state)}
    assert np.sign([shifts[tag] for tag in plants.TAGS[:4]]).tolist() == [1, -1, 1, -1]
    accepted = unit.frame(frame[2000:2300])
    assert plants.flagged(accepted).mean() < 0.03 and (accepted["drift"] > 1).all()
    failed = unit.frame(frame[2300:2350].assign(T3=lambda f: f["T3"] + 1))
    assert (failed["suspect"][2:] == "T3").all()
    unit.frame(frame[2350:2400])
    unit.order("undo_accept", "")
    assert unit.frame(frame[2400:])["collinearity_alert"][3:].all()
    assert [command.action for command in unit.state.overrides.log] == ["accept_normal", "undo_accept"]
    with pytest.raises(InputError, match="only once"):
        unit.order("undo_accept", "")


def test_an_accepted_sensor_keeps_its_offset_so_estimates_do_not_step(sensor, later):
    faulty = later.assign(T0=later["T0"] + 2 * (np.arange(300) >= 50))
    out, truth = sensor.score(faulty, accept_after=100), sensor.score(later)
    assert (out["suspect"][52:148] == "T0").all() and plants.flagged(out)[155:].mean() < 0.05
    assert (out["y"] - truth["y"])[155:].abs().max() < 0.1
    assert (sensor.score(faulty)["suspect"][52:] == "T0").all()
    with pytest.raises(InputError, match="accept_after"):
        sensor.score(later, accept_after=-1)


def moved(sensor, rows, error):
    """Far along the first factor from row 50 on, with lab results that are `error` from the estimate."""
    frame = plants.with_target(rows, 1)
    away = 7.0 * (np.arange(rows) >= 50)
    frame[plants.TAGS] += away[:, None] * plants.LOADINGS[0]
    frame = plants.timed(frame, "2026-04-01")
    return frame.assign(y=(sensor.score(frame)["y"] + error * (away > 0)).where(np.arange(rows) % 10 == 0))


def test_a_region_is_learned_only_once_the_lab_confirms_it(sensor):
    confirmed = sensor.score(moved(sensor, 300, 0.0), lab_delay=3)["extrapolation_alert"]
    assert confirmed[53:73].all() and not confirmed[200:].any()
    wrong = np.resize(np.repeat([3.0, -3.0], 10), 300)
    assert sensor.score(moved(sensor, 300, wrong), lab_delay=3)["extrapolation_alert"][53:].all()
    assert sensor.score(moved(sensor, 300, 0.0))["extrapolation_alert"][53:].all()


@pytest.mark.parametrize("size", [1, 7, 64])
def test_acceptances_fall_on_the_same_rows_however_the_rows_are_cut(sensor, size):
    frame = moved(sensor, 300, 0.0)
    frame.loc[frame.index[180:], "T4"] += 2
    scorer = FrameScorer(sensor.accepting_after(80), 3)
    pieces = pd.concat([scorer.score(frame[start : start + size]) for start in range(0, len(frame), size)])
    pd.testing.assert_frame_equal(pieces, sensor.score(frame, lab_delay=3, accept_after=80))
    assert len(scorer.state.overrides.log) == 2


def test_an_index_that_wanders_about_its_limit_gives_one_alert(monitor):
    frame = plants.linear(400, 1)
    frame += np.maximum(np.sin(np.arange(400) / 2.5), 0)[:, None] * ACROSS / 6
    rows = to_rows(monitor.schema, frame)
    found = events(monitor, rows, monitor.step(monitor.fresh_state(), rows)[0])
    assert 1 <= sum(event.raised and event.kind == "collinearity" for event in found) <= 3


def leaning_on_t3(folder, drift_allowance):
    frame = plants.linear(1500, 0)
    frame["y"] = frame["T3"] + 0.1 * np.random.default_rng(0).normal(size=1500)
    return plants.trained(frame, folder, ["y"], monitor={"n_hidden": 0, "drift_allowance": drift_allowance}).model


def test_a_barely_visible_step_that_matters_stands_until_it_is_mended(tmp_path):
    model = leaning_on_t3(tmp_path, 0.0)
    tag = model.manifest.tags[3]
    for seed in range(1, 6):
        frame = plants.linear(2000, seed)[plants.TAGS]
        frame.loc[100:1799, "T3"] += 1.25 * tag.offset_limit * tag.scale
        scored = model.score(frame)
        named = scored["suspect"] == "T3"
        assert named[200:1800].mean() > 0.98 and scored["collinearity_alert"][200:1800].mean() > 0.9
        assert not named[1850:].any()


def test_on_a_plant_that_wanders_only_a_harmless_step_is_let_go(tmp_path):
    model = leaning_on_t3(tmp_path, 0.1)
    for tag, stands in (("T3", True), ("T0", False)):
        frame = plants.linear(700, 1)[plants.TAGS]
        frame.loc[100:, tag] += 0.5
        named = model.score(frame)["suspect"] == tag
        assert named[105:150].all() and (named[400:] == stands).all()


def reactor(rows, seed=5):
    return Unit(covary.load(Path(__file__).parents[3] / "models" / "reactor")), simulate(rows, seed, lab_every=1)


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_a_step_of_an_unbacked_tag_stands(seed):
    unit, frame = reactor(3300, seed)
    frame.loc[frame.index[300:], "feed_density"] += 4
    assert (unit.frame(frame)["concentration.status"][303:] == "uncertain").all()


def test_what_only_the_lab_can_check_waits_for_it_after_an_acceptance():
    unit, frame = reactor(500)
    frame.loc[frame.index[300:], "feed_density"] += 8
    unit.frame(frame[:400])
    unit.order("accept_normal", "")
    with pytest.raises(InputError, match="no row has been judged since"):
        unit.order("accept_normal", "")
    assert unit.frame(frame[400:450])["reason"].str.contains("unconfirmed").all()
    unit.order("set_bias", "concentration", 0.0)
    assert not unit.frame(frame[450:])["reason"].str.contains("unconfirmed").any()


@pytest.mark.parametrize("noise", [0.0, 8.0])
def test_a_dead_or_noisy_sensor_stays_suspect_after_an_acceptance(noise):
    unit, frame = reactor(600)
    flow = frame["feed_flow"].to_numpy(copy=True)
    flow[300:] = flow[300:] + np.random.default_rng(0).normal(0, noise, 300) if noise else flow[300]
    out = unit.model.score(frame.assign(feed_flow=flow), accept_after=100)[430:]
    assert (out["suspect"] == "feed_flow").mean() > 0.9 and not out["reason"].str.contains("process_upset").any()


def test_neither_a_glitch_nor_a_young_fault_is_accepted_with_a_region():
    unit, _ = reactor(1)
    frame = simulate(420, 5, excursion=np.clip((np.arange(420) - 300) / 10, 0, 1))
    frame.loc[frame.index[340:343], "feed_density"] = 5000
    frame.loc[frame.index[395:], "reactor_temp_a"] += 4
    before, unit.model = unit.state, unit.model.accepting_after(100)
    assert unit.frame(frame)["suspect"].iloc[-1] == "reactor_temp_a"
    assert unit.state.overrides.log and not unit.state.overrides.offsets
    assert all((change.high or 0) < 1035 for change in commands.tag_changes(unit.model, before, unit.state))


@pytest.mark.parametrize("offset", [-5.0, 5.0])
def test_an_offset_that_is_announced_raises_no_alert(offset):
    unit, frame = reactor(600)
    unit.frame(frame[:500])
    unit.order("accept_offset", "outlet_temp", offset)
    assert (unit.frame(frame[500:].assign(outlet_temp=lambda f: f["outlet_temp"] + offset))["suspect"] == "").all()


def test_a_drift_that_is_named_at_the_top_of_a_swing_is_not_overcorrected(tmp_path):
    def wandering(rows, seed):
        return plants.linear(rows, seed) + 0.1 * plants.factors(rows, seed + 50, 0.998, 10)

    model, errors = plants.trained(wandering(3000, 0), tmp_path).model, []
    drift = np.r_[np.linspace(0, 0.8, 1500), np.linspace(0.8, 2.0, 100), np.full(200, 2.0)]
    for seed in range(1, 9):
        truth = wandering(len(drift), seed)
        out = model.score(truth.assign(T0=truth["T0"] + drift))[-100:]
        assert (out["suspect"] == "T0").all()
        errors.append((out["T0.corrected"] - truth["T0"]).mean())
    assert min(errors) > -0.25  # the plant itself wanders by 0.1
