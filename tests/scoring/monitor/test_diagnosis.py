"""What the engine says about sensors and the process."""

import numpy as np
import pytest

from benchmarks import curved
from covary.events import events
from covary.frames import to_rows
from tests import plants


@pytest.mark.parametrize("noise", [0.002, 0.2])
@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_limits_hold_on_later_rows_whatever_the_noise(tmp_path, noise, memory):
    model = plants.trained(plants.linear(2000, 0, noise, memory), tmp_path).model
    later = plants.linear(4000, 1, noise, memory)
    assert plants.flagged(model.score(later)).mean() < 0.03
    later.loc[2000:, "T2"] += 12 * noise
    assert (model.score(later)["suspect"][2010:] == "T2").mean() > 0.95


def test_the_false_alert_rate_is_a_knob(tmp_path, monitor):
    loose = plants.trained(plants.linear(3000, 0), tmp_path, alerting={"false_alert_rate": 0.1}).model
    later = plants.linear(5000, 1)
    strict_rate, loose_rate = ((model.score(later)["collinearity"] > 1).mean() for model in (monitor, loose))
    assert strict_rate < 0.02 < loose_rate < 0.15


def test_far_along_the_relation_is_extrapolation_only(monitor):
    out = monitor.score(plants.sensed((plants.factors(60, 1) + np.array([10, 0])) @ plants.LOADINGS, 1))
    assert out["extrapolation_alert"].all() and not out["collinearity_alert"].any() and (out["suspect"] == "").all()
    assert (out["T0.excess"] > 3).all() and (out["T3.excess"] == 0).mean() > 0.9


def test_off_the_relation_inside_every_range_is_collinearity_only(monitor):
    frame = plants.linear(60, 1)
    frame += 0.6 * np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1])
    out = monitor.score(frame)
    assert out["collinearity_alert"].all() and not out["extrapolation_alert"].any()
    assert (out["suspect"] == "").all() and out["reason"].str.contains("process_upset").all()


@pytest.mark.parametrize("failed", [["T1"], ["T1", "T4"], ["T0", "T5", "T8"]])
@pytest.mark.parametrize("size", [1.5, -40.0, 1e200])
def test_failed_sensors_are_named_rebuilt_and_released(monitor, failed, size):
    truth = plants.linear(200, 1)
    frame = truth.copy()
    frame.loc[50:119, failed] += size
    out = monitor.score(frame)
    assert (out["suspect"][52:120] == "|".join(failed)).all() and out["collinearity_alert"][52:120].all()
    assert not out["extrapolation_alert"].any()
    for tag in failed:
        assert (out[f"{tag}.corrected"] - truth[tag])[52:120].abs().max() < 0.25
    assert not plants.flagged(out)[135:160].any()


def test_two_sensors_that_drift_together_are_both_named(monitor):
    frame = plants.linear(300, 1)
    frame.loc[100:, "T2"] += np.linspace(0, 3, 200)
    frame.loc[100:, "T4"] -= np.linspace(0, 2, 200)
    assert (monitor.score(frame)["suspect"][200:] == "T2|T4").mean() > 0.95


def test_contributions_are_signed_and_add_up(monitor):
    frame = plants.linear(40, 1)
    frame.loc[20:, "T3"] -= 2
    out = monitor.score(frame)
    shares = out.filter(like=".contribution")
    np.testing.assert_allclose(shares.abs().sum(axis=1), out["collinearity"])
    assert (shares[20:].idxmin(axis=1) == "T3.contribution").all()


def test_twins_with_no_third_witness_are_both_named(tmp_path):
    def twins(rows, seed):
        return plants.sensed(plants.factors(rows, seed, 0.99, 1) @ np.ones((1, 2)), seed, 0.02)

    model = plants.trained(twins(3000, 0), tmp_path, monitor={"n_hidden": 0, "drift_allowance": 0}).model
    middle = np.array([tag.mean for tag in model.manifest.tags])
    assert model.score(plants.sensed(middle - 100 + np.tile([0.4, -0.4], (3, 1)), 0, 0.01))["suspect"].eq("T0|T1").all()


def test_the_slow_moves_of_a_tag_that_nothing_backs_are_no_offset_and_excuse_no_jump(tmp_path):
    def plant(rows, seed):
        return plants.linear(rows, seed).assign(level=plants.factors(rows, seed + 500, 0.99, 1)[:, 0])

    model, frame = plants.trained(plant(3000, 0), tmp_path).model, plant(1000, 1)
    assert not model.manifest.tags[-1].redundant and (model.score(frame)["level.offset"].abs() < 0.1).all()
    furthest = frame["level"][200:900].abs().idxmax()
    jump = -frame["level"][furthest]  # back to its mean, as a recalibration would go
    frame.loc[furthest:, "level"] += jump
    after = model.score(frame)[furthest + 2 : furthest + 20]
    assert (after["suspect"] == "level").all() and (after["level.offset"] - jump).abs().max() < 0.5


def test_a_set_point_is_never_blamed_or_frozen(tmp_path):
    def plant(rows, seed):
        v = plants.factors(rows, seed)
        v[:, 0] = np.repeat(
            np.random.default_rng(seed).uniform(-2, 2, 40), np.random.default_rng(seed).integers(80, 200, 40)
        )[:rows]
        return plants.sensed(v @ plants.LOADINGS, seed).assign(SP=v[:, 0])

    model = plants.trained(plant(3000, 0), tmp_path).model
    assert model.manifest.tags[-1].role == "setpoint"
    frame = plant(70, 1).assign(SP=lambda f: f["SP"] - np.sign(f["SP"]) * 1.5 * (f.index >= 40))
    out = model.score(frame)
    assert (out["suspect"] == "").all() and out["collinearity_alert"][43:].all()
    np.testing.assert_allclose(out["SP.corrected"], frame["SP"])


def test_the_hole_between_two_modes_is_extrapolation(tmp_path):
    def plant(rows, seed, centres):
        v = 0.3 * plants.factors(rows, seed) + np.resize(np.repeat(centres, 250), rows)[:, None] * np.array([1, 0])
        return plants.sensed(v @ plants.LOADINGS, seed)

    model = plants.trained(plant(2000, 0, [-3, 3]), tmp_path).model
    assert model.score(plant(50, 1, [0]))["extrapolation_alert"].mean() > 0.9
    assert model.score(plant(250, 1, [3]))["extrapolation_alert"].mean() < 0.02


def test_constant_and_duplicate_tags_are_checked(tmp_path):
    def plant(rows, seed):
        return plants.linear(rows, seed).assign(copy=lambda f: f["T0"], constant=7.0)

    model = plants.trained(plant(1000, 0), tmp_path).model
    frame = plant(90, 1)
    frame.loc[30:59, "copy"] += 1
    frame.loc[70:, "constant"] = 9.0
    out = model.score(frame)
    assert not plants.flagged(out)[:30].any() and (out["suspect"][32:60] == "copy").all()
    assert out["extrapolation_alert"][72:].all() and out["constant.excess"].iloc[-1] == pytest.approx(2)


def test_an_event_names_its_cause(monitor):
    frame = plants.linear(60, 1)
    frame.loc[30:, "T6"] += 3
    rows = to_rows(monitor.schema, frame)
    results = monitor.step(monitor.fresh_state(), rows)[0]
    *_, named, event = events(monitor, rows, results)[:3]
    assert (named.kind, named.cause, named.tags[0].tag) == ("suspect", "offset", "T6")
    assert abs(named.onset - results.times[30]) <= 1 and named.tags[0].probability > 0.8
    assert named.tags[0].offset == pytest.approx(3, abs=0.3)
    assert (event.cause, event.tags[0].tag) == ("sensor_fault", "T6")
    assert event.tags[0].measured - event.tags[0].expected == pytest.approx(3, abs=0.3)


def test_on_a_curved_plant_the_default_halves_a_linear_monitors_errors(tmp_path):
    found = curved.measure(0, tmp_path, rows=1000)
    assert found["missed"] < 0.5 * found["missed, linear"] and found["repair"] < 0.5 * found["repair, linear"]
