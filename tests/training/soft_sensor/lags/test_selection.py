import numpy as np
import pytest

from covary.bundle.manifest import Feature
from covary_training.soft_sensor import ModelSettings
from covary_training.soft_sensor.lags import selection
from covary_training.soft_sensor.lags.selection import choose_features, lookback
from covary_training.soft_sensor.lags.stepwise import best_span, select_spans
from tests.training.soft_sensor.plants import delayed, fitted, inputs, noise, wandering


def lagged(x, y, regular=True, **settings):
    rows = np.flatnonzero(np.isfinite(y))
    features = choose_features(inputs(x, regular=regular), rows, y[rows], ModelSettings(**settings))
    return {(f.tag, f.lag, f.window) for f in features if lookback([f])}


@pytest.mark.parametrize("memory", [0.0, 0.9])
def test_each_tag_gets_its_own_dead_time_and_filter(memory):
    x = wandering(1500, 4, memory)
    y = delayed(x[:, 0], 17) + sum(delayed(x[:, 1], lag) for lag in range(4, 10)) / 3 + x[:, 2] + noise(1500, 0.1)
    assert lagged(x, y) == {("t0", 17, 1), ("t1", 4, 6)}


def test_a_long_dead_time_is_found_to_the_row():
    x = wandering(1500, 3, 0.5)
    assert lagged(x, delayed(x[:, 0], 71) + noise(1500, 0.1)) == {("t0", 71, 1)}


def test_an_effect_with_no_overall_slope_is_found():
    x = wandering(1000, 3)
    assert lagged(x, delayed(x[:, 1], 6) ** 2 + noise(1000, 0.1)) == {("t1", 6, 1)}


def test_one_result_in_a_hundred_rows_is_enough():
    x = wandering(10_000, 5, 0.9)
    y = np.where(np.arange(10_000) % 100, np.nan, delayed(x[:, 3], 25) + noise(10_000, 0.1))
    assert lagged(x, y) == {("t3", 25, 1)}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("rows", "memory"), [(80, 0.0), (800, 0.0), (800, 0.95)])
def test_no_dead_time_is_invented_and_tiles_stay_only_when_errors_wander(rows, memory, seed):
    x = wandering(rows, 6, memory, seed)
    found = lagged(x, x[:, 0] + 0.5 * wandering(rows, 1, memory, seed + 50)[:, 0])
    assert {span[1:] for span in found} <= ({(1, 2), (3, 4), (7, 8), (15, 16)} if memory else set())


@pytest.mark.parametrize(("gain", "searches"), [(3.0, 1), (0.58, 1 + selection.SEARCHES)])
def test_a_dead_time_that_luck_could_explain_is_searched_for_again(monkeypatch, gain, searches):
    calls = []
    monkeypatch.setattr(selection, "select_spans", lambda *given: calls.append(given) or select_spans(*given))
    x = wandering(300, 3)
    assert lagged(x, gain * delayed(x[:, 0], 5) + noise(300, 1.0)) == {("t0", 5, 1)}
    assert len(calls) == searches


def test_tiles_get_the_doubt_when_errors_wander():
    x = wandering(800, 3, 0.95)
    y = x[:, 0] + 0.3 * delayed(x[:, 1], 10) + 0.5 * wandering(800, 1, 0.95, seed=50)[:, 0]
    assert ("t1", 7, 8) in lagged(x, y)


def test_settings_and_irregular_rows_overrule_the_search():
    x = wandering(600, 2)
    y = delayed(x[:, 0], 9)
    assert not lagged(x, y, regular=False)
    assert not lagged(x, y, max_lag=8)
    assert lagged(x, y, max_lag=9) == {("t0", 9, 1)}
    sensor = fitted(x, y, kind="linear", lags={"t0": [2, [3, 4]]})
    assert [f for f in sensor.features if f.tag == "t0"] == [
        Feature(tag="t0", lag=2),
        Feature(tag="t0", lag=3, window=4),
    ]


def test_the_best_span_is_the_one_that_least_squares_finds():
    random = np.random.default_rng(0)
    parts, picked = random.normal(size=(3, 8, 200)), np.linalg.qr(random.normal(size=(200, 1)))[0][:, 0]
    y = parts[1, 2:5].sum(axis=0) + random.normal(size=200)
    y -= (y @ picked) * picked
    sums = np.insert(parts.cumsum(axis=1), 0, 0.0, axis=1)
    whole = ((sums[:, :, None] - sums[:, None]) ** 2).sum(axis=-1)
    gain, *span = best_span(whole, whole.copy(), sums @ picked, sums @ y)
    left = np.linalg.lstsq(np.column_stack([picked, sums[1, 5] - sums[1, 2]]), y)[1][0]
    assert span == [1, 2, 5] and gain == pytest.approx((0.9 - 0.1 * 5 / 8) * (y @ y - left), rel=1e-4)
