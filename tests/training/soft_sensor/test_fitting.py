import numpy as np
import pytest
from pydantic import ValidationError

from covary.bundle.graphs import GraphSession
from covary.bundle.manifest import Feature
from covary_training.soft_sensor import ModelSettings, fit_soft_sensor, predict_graph, quick_error
from tests.training.soft_sensor.plants import QUICK, fitted, inputs, noise, predicted, rms, wandering, weights


def curve(x):
    return np.tanh(2 * x[:, 0]) + 0.5 * x[:, 1] * x[:, 2]


@pytest.fixture(scope="module")
def curved():
    x = wandering(500, 4)
    y = curve(x) + noise(500, 0.1)
    return x, y, fitted(x, y)


def test_a_curved_plant_is_learned_and_its_stated_error_and_interval_hold_on_new_rows(curved):
    _, y, sensor = curved
    later = wandering(3000, 4, seed=1)
    errors = predicted(sensor, later) - curve(later) - noise(3000, 0.1, seed=2)
    assert rms(errors) < 0.15 < 0.5 < sensor.estimator.members_[0].error
    assert sensor.error == pytest.approx(rms(errors), rel=0.25)
    assert sensor.error == pytest.approx(sensor.forward.optimism * rms(y[sensor.rows] - sensor.held_out))
    assert 0.86 < np.mean(np.abs(errors) < sensor.half_width) < 0.96
    assert sensor.estimator.members_[0].name == "linear"
    assert sum(weights(sensor).values()) == pytest.approx(1)


def test_a_linear_plant_gets_the_linear_model_with_its_gains():
    x = wandering(300, 3) * [1, 10, 1] + [0, 500, 0]
    x = np.column_stack([x, np.full(300, 7.0), x[:, 0]])
    sensor = fitted(x, 2 * x[:, 0] - 0.1 * x[:, 1] + noise(300, 0.1))
    assert weights(sensor) == {"linear": 1.0}
    assert sensor.features == tuple(Feature(tag=tag) for tag in ("t0", "t1", "t2"))
    assert list(sensor.gains.values()) == pytest.approx([2, -0.1, 0, 0, 0], abs=0.02)
    assert list(sensor.sensitivity.values()) == pytest.approx([2, 1, 0, 0, 0], abs=0.15)
    assert sensor.independent_samples > 250


def test_a_single_bend_is_left_to_the_spline():
    x = wandering(400, 6)
    sensor = fitted(x, np.abs(x[:, 0]) + x[:, 1] + noise(400, 0.05))
    assert weights(sensor)["mars"] > 0.7
    assert sensor.error < 0.065


def test_the_blend_says_what_it_loses_without_each_member(curved):
    _, y, sensor = curved
    members, error = sensor.estimator.members_, rms(y[sensor.rows] - sensor.held_out)
    assert {"pcmars", "mixed"} < {member.name for member in members}
    assert max(members, key=lambda member: member.weight).error_without > 1.01 * error
    assert all(member.error_without == pytest.approx(error) for member in members if not member.weight)


def test_a_drift_that_held_out_blocks_bridge_raises_the_stated_error():
    x = wandering(1000, 3)
    steady = fitted(x, x[:, 0] + noise(1000, 0.1), kind="linear")
    drifting = fitted(x, x[:, 0] + noise(1000, 0.1) + np.linspace(0, 2, 1000), kind="linear")
    assert steady.forward.optimism < 1.05 and drifting.forward.optimism > 1.15


@pytest.mark.parametrize("kind", ["auto", "linear"])
def test_a_gain_is_held_to_its_sign_everywhere_and_may_still_bend(kind):
    x = wandering(400, 3)
    y = np.tanh(2 * x[:, 0]) - 0.3 * x[:, 1] + np.abs(x[:, 2]) * (kind == "auto") + noise(400, 0.1)
    sensor = fit_soft_sensor(inputs(x), y, ModelSettings(**QUICK, kind=kind), signs={"t0": 1.0, "t1": 1.0})
    later = 3 * wandering(500, 3, seed=1)
    assert "t1" in sensor.held_signs
    for move in np.eye(3)[[int(tag[1]) for tag in sensor.held_signs]]:
        assert (predicted(sensor, later + move) >= predicted(sensor, later) - 1e-12).all()
    assert rms(y - sensor.held_out) > rms(y - sensor.free_held_out) or kind == "linear"
    assert rms(y - sensor.held_out) < (0.36 if kind == "auto" else 0.5)
    assert GraphSession(predict_graph([sensor])[1])(later)[:, 0] == pytest.approx(predicted(sensor, later))


def test_holding_a_curved_gain_does_not_inflate_the_stated_error():
    x = wandering(400, 3)
    y = np.tanh(3 * x[:, 0]) - 0.1 * x[:, 0] + x[:, 1] + noise(400, 0.1)
    free = fitted(x, y, kind="mars")
    held = fit_soft_sensor(inputs(x), y, ModelSettings(**QUICK, kind="mars"), signs={"t0": 1.0})
    assert held.held_signs == ("t0",) and held.forward.optimism == pytest.approx(free.forward.optimism)


def test_pure_noise_is_not_said_to_be_predictable():
    y = noise(60, 1.0)
    assert fitted(wandering(60, 30), y).error > 0.9 * y.std()


@pytest.mark.parametrize("distance", [10, 1e4, 1e300])
def test_predictions_stay_bounded_far_outside(curved, distance):
    _, y, sensor = curved
    far = predicted(sensor, distance * wandering(200, 4, seed=3))
    assert y.min() - np.ptp(y) < far.min() <= far.max() < y.max() + np.ptp(y)


def test_the_hole_between_two_modes_stays_between_them():
    mode = np.arange(400) // 25 % 2
    spread = wandering(400, 3)
    y = 10 * mode + np.where(mode, spread[:, 0], -spread[:, 0]) + noise(400, 0.05)
    sensor = fitted(spread + 60 * mode[:, None], y)
    assert sensor.error < 0.2
    hole = predicted(sensor, wandering(200, 3, seed=1) + np.linspace(10, 50, 200)[:, None])
    assert y.min() < hole.min() < hole.max() < y.max()


def test_gross_outliers_are_left_out_and_extremes_that_the_tags_explain_are_kept():
    x = wandering(400, 3)
    truth = np.exp(x[:, 0]) + x[:, 1]
    y, wrong = truth + noise(400, 0.1), np.arange(5, 400, 40)
    y[wrong] += [9999, -30, 25, 1e12, -15, 20, 40, -20, 18, 500]
    sensor = fitted(x, y)
    assert sensor.outliers.tolist() == wrong.tolist()
    assert rms(predicted(sensor, x) - truth) < 0.2


def test_spikes_in_a_tag_are_left_out_and_a_rare_mode_is_learned():
    x = wandering(600, 2)
    x[300:305, 1] += 50
    y = x[:, 0] + 0.1 * x[:, 1] + noise(600, 0.05)
    x[[0, 70, 71], 0] = [1e6, -500, -400]
    sensor = fitted(x, y, kind="linear")
    assert sensor.outliers.tolist() == [0, 70, 71]
    assert list(sensor.gains.values()) == pytest.approx([1, 0.1], abs=0.01)
    assert x[0, 0] == 1e6


def test_an_exact_line_needs_nothing_more():
    x = wandering(100, 3)
    assert weights(fitted(x, x[:, 0] - x[:, 1])) == {"linear": 1.0}


def test_more_tags_than_rows():
    factors = wandering(300, 3)
    x = factors @ wandering(3, 80, seed=1) + 0.3 * wandering(300, 80, seed=2)
    y = factors @ [1, -1, 0.5]
    assert rms(predicted(fitted(x[:40], y[:40]), x[40:]) - y[40:]) < 0.15


def test_a_categorical_input_enters_as_indicators():
    x = np.column_stack([wandering(150, 1), np.arange(150) % 3])
    y = x[:, 0] + np.array([0, 5, 1])[np.arange(150) % 3] + noise(150, 0.05)
    sensor = fit_soft_sensor(inputs(x, {"t1": 3}), y, ModelSettings(kind="linear"))
    assert [feature.level for feature in sensor.features] == [None, 0, 1, 2]
    assert sensor.error < 0.07
    assert sensor.sensitivity["t1"] == pytest.approx(np.std([0, 5, 1]), rel=0.2)


def test_offsets_are_simulated_unless_a_small_difference_is_the_signal():
    common, slow = wandering(500, 1, 0.8), 0.3 * wandering(500, 1, 0.95, seed=2)[:, 0]
    x = common + 0.03 * wandering(500, 2, 0.8, seed=1)
    assert fitted(x, common[:, 0] ** 2 + slow, max_lag=0).estimator.sensor_drift_ >= 0.04
    assert fitted(x, 30 * (x[:, 0] - x[:, 1]) + slow, max_lag=0).estimator.sensor_drift_ == 0


def test_fewest_inputs_drops_idle_and_redundant_tags():
    x = wandering(300, 6)
    x[:, 5] = x[:, 0] + noise(300, 0.3, seed=5)
    sensor = fitted(x, x[:, 0] + x[:, 3] ** 2 + noise(300, 0.1), kind="mars", fewest_inputs_within=10)
    assert [feature.tag for feature in sensor.features] == ["t0", "t3"]


def test_quick_error_shows_what_a_tag_is_worth():
    x = wandering(200, 2)
    y = 5 * x[:, 1] + noise(200, 0.5)
    assert quick_error(inputs(x), y, ModelSettings()) == pytest.approx(0.5, rel=0.15)
    assert quick_error(inputs(x[:, :1]), y, ModelSettings()) > 4


def test_a_seed_fixes_the_graph_byte_for_byte(curved):
    x, y, sensor = curved
    assert predict_graph([fitted(x, y)]) == predict_graph([sensor]) != predict_graph([fitted(x, y, seed=1)])


@pytest.mark.parametrize("y", [np.arange(10.0), np.eye(30)[4], np.arange(30.0) // 15])
def test_barely_usable_targets_give_a_finite_model(y):
    x = wandering(len(y), 2)
    sensor = fitted(x, y)
    assert np.isfinite([sensor.error, sensor.half_width, *predicted(sensor, x)]).all()


@pytest.mark.parametrize(
    ("x", "y", "settings", "cause"),
    [
        (wandering(50, 2), np.r_[np.arange(9.0), [np.nan] * 41], {}, "9 usable results"),
        (wandering(50, 2), np.ones(50), {}, "constant"),
        (np.ones((50, 2)), np.arange(50.0), {}, "every input is constant"),
        (wandering(50, 2), np.arange(50.0), {"lags": {"flow": [1]}}, "flow"),
        (wandering(50, 2), np.arange(50.0), {"lags": {"t0": [1]}}, "evenly spaced"),
    ],
)
def test_refusals_name_the_cause(x, y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        fit_soft_sensor(inputs(x, regular=False), y, ModelSettings(**QUICK, **settings))


@pytest.mark.parametrize(("settings", "cause"), [({"kind": "implicit"}, "stateless"), ({"fold": 3}, "Extra")])
def test_settings_are_checked(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        ModelSettings(**settings)
