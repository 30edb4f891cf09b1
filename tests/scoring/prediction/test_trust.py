"""A `good` estimate can be trusted, whatever the feed does. On the simulated reactor, with the committed model."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import gaussian_filter1d

from covary.prediction.lab import LabOutcome
from covary_training.reactor import TARGET, simulate
from tests import plants
from tests.scoring.units import Unit
from tests.service.plant import model

ERROR = 0.0016


@cache
def plant(seed=21):
    return simulate(6000, seed, lab_every=1)


def inside(out, frame):
    return frame[TARGET].between(out[f"{TARGET}.low"], out[f"{TARGET}.high"])


def good(out):
    return out[f"{TARGET}.status"] == "good"


def test_a_healthy_feed_is_good_and_covered():
    out = model().score(plant())
    assert good(out).mean() > 0.9 and 0.86 < inside(out, plant()).mean() < 0.94


@pytest.mark.parametrize("hours", [2, 4, 24])
def test_late_results_count_in_full(hours):
    frame = plant().assign(**{TARGET: lambda f: f[TARGET] + 0.02})
    out = model().score(frame.assign(**{TARGET: frame[TARGET].iloc[60::120]}), lab_delay=120 * hours)
    assert (out[TARGET] - out[f"{TARGET}.raw"]).iloc[-1] == pytest.approx(0.02, abs=ERROR)
    assert inside(out, frame)[-1500:].mean() > 0.85


def test_every_result_in_the_lab_window_is_used_and_shows_its_error():
    unit, frame = Unit(model()), plant()
    for start in range(0, 6000, 500):
        unit.score(frame[start : start + 500])
    results = [(frame[TARGET].iloc[row] + 0.004, frame.index[row].timestamp()) for row in range(5990, 0, -120)]
    assert [unit.send(*result) for result in results] == [LabOutcome.ACCEPTED] * 48 + [LabOutcome.TOO_LATE] * 2
    assert (unit.summary.bias, unit.summary.error) == pytest.approx((0.004, np.hypot(0.004, ERROR)), rel=0.25)
    assert len(unit.state.to_bytes()) < 72_000


@pytest.mark.parametrize(
    "damage", [lambda row: 0 * row, lambda row: 1.2 * row, lambda row: row * (np.arange(13) % 3 > 0)]
)
def test_an_untrusted_row_reaches_no_good_estimate(damage):
    frame = plant()[:200].copy()
    frame.iloc[100] = damage(frame.iloc[100].to_numpy())
    out, healthy = model().score(frame), model().score(plant()[:200])
    assert (out[TARGET] - healthy[TARGET])[good(out)].abs().max() < ERROR / 2
    widths = (out[TARGET] - plant()[TARGET][:200]).abs() / (out[f"{TARGET}.high"] - out[f"{TARGET}.low"])
    assert widths[101:111].max() < 1.1 and good(out)[130:].mean() > 0.9


def test_a_rebuilt_tag_is_doubted_for_as_long_as_the_lags_read_it():
    frame = plant()[:200].copy()
    frame.loc[frame.index[100], "feed_density"] = np.nan
    rows = max(f.lag + f.window for f in model().manifest.features if f.tag == "feed_density")
    assert good(model().score(frame))[99 : 101 + rows].tolist() == [True, *[False] * rows, True]


@pytest.mark.parametrize(
    "dead",
    [lambda f: 0.0 * f, lambda f: 0.0 * f - 9999, lambda f: f.iloc[[0] * len(f)]],
    ids=["zeros", "one code", "one row and time"],
)
def test_a_dead_interface_is_bad(dead):
    frame = pd.concat([plant()[:100], dead(plant()[100:150]), plant()[150:200]])
    out = model().score(frame)
    assert (out["status"][111:150] == "bad").all() and out["reason"][111:150].str.contains("dead_feed").all()
    assert not good(out)[101:150].any() and good(out)[180:].all()


@pytest.mark.parametrize(
    ("feed", "reason"),
    [
        (lambda: plant()[::3], "gap"),
        (lambda: plant()[::20].reset_index(drop=True), "unusual_pace"),
        (lambda: pd.concat([plant(), plant(22)]).sort_index(kind="stable").reset_index(drop=True), "unusual_pace"),
    ],
    ids=["every third period", "every 20th, untimed", "two plants"],
)
def test_a_thin_or_mixed_feed_is_not_good_and_its_intervals_allow_for_it(feed, reason):
    frame = feed()
    out = model().score(frame)
    assert out["reason"].str.contains(reason).mean() > 0.95 and good(out).mean() < 0.03
    assert inside(out, frame).mean() > 0.8
    assert (out[f"{TARGET}.high"] - out[f"{TARGET}.low"]).mean() < 2.5 * 3.29 * (out[TARGET] - frame[TARGET]).std()


def two_plants(block, later_by):
    other = plant(22).set_axis(plant(22).index + pd.Timedelta(seconds=later_by))
    return pd.concat([each[row : row + block] for row in range(0, 600, block) for each in (plant(), other)])


@pytest.mark.parametrize(
    "feed",
    [
        lambda: plant()[::2].reset_index(drop=True),
        lambda: plant()[::4].reset_index(drop=True),
        lambda: plant().iloc[np.arange(2000) // 2].reset_index(drop=True),
        lambda: two_plants(5, 0).reset_index(drop=True),
        lambda: two_plants(1, 15),
    ],
    ids=["every 2nd", "every 4th", "each row twice", "two plants in blocks", "two plants within a period"],
)
def test_a_feed_whose_pace_is_a_little_off_is_seldom_good(feed):
    frame = feed()
    out = model().score(frame)
    assert good(out)[100:].mean() < 0.2
    assert (out[f"{TARGET}.high"] - out[f"{TARGET}.low"])[100:].median() > 1.5 * 3.29 * ERROR


def test_the_limit_of_the_pace_suits_a_plant_with_busy_spells(tmp_path):
    def busy(seed):
        frame = plants.with_target(3000, seed)
        return frame.iloc[np.where(np.arange(3000) % 1000 < 300, np.arange(3000) // 2 * 2, np.arange(3000))]

    out = plants.trained(busy(0), tmp_path, ["y"]).model.score(busy(1))
    assert out["reason"].str.contains("unusual_pace").mean() < 0.01


@pytest.mark.parametrize("rows", [2, 5, 60])
def test_a_block_of_rows_that_keeps_coming_is_a_dead_feed(rows):
    out = model().score(pd.concat([plant()[:100], *[plant()[100 - rows : 100]] * (180 // rows), plant()[100:150]]))
    assert out["reason"][110 + rows : 280].str.contains("repeated.*dead_feed").all()
    assert not out["reason"][: 100 + rows].str.contains("dead_feed").any() and good(out)[-20:].all()


def test_intervals_allow_for_warm_up():
    starts = [plant()[start : start + 4] for start in range(0, 6000, 60)]
    assert np.mean([inside(model().score(frame), frame) for frame in starts]) > 0.85


def test_intervals_allow_for_warm_up_when_smooth_tags_have_a_long_dead_time(tmp_path):
    rng = np.random.default_rng(0)
    a, b = gaussian_filter1d(rng.normal(size=(2, 3000)), 40) * 12
    frame = pd.DataFrame({"A": a, "B": b, "C": a + b, "D": a - b}) + rng.normal(0, 0.001, (3000, 4))
    frame = frame.assign(y=0.3 * np.roll(a, 40) + b + rng.normal(0, 0.1, 3000))[40:]
    sensor = plants.trained(frame, tmp_path, ["y"], model={"kind": "linear", "max_lag": 0, "lags": {"A": [40]}}).model
    out = pd.concat(sensor.score(frame[start : start + 10]) for start in range(0, 2900, 50))
    assert frame["y"][out.index].between(out["y.low"], out["y.high"]).mean() > 0.85


def test_a_corrected_value_is_plausible_or_empty(monitor):
    frame = plants.linear(30, 1)
    frame.loc[10:, ["T0", "T1", "T3", "T4", "T6"]] += [3000, -2000, 5000, 800, 4000]
    out = monitor.score(frame)
    corrected = out[[f"{tag}.corrected" for tag in ("T2", "T5", "T7", "T8", "T9")]]
    assert not ((corrected - 100).abs() > 15).any(axis=None) and corrected[:10].notna().all(axis=None)
    assert out["reason"][10:].str.contains("no_corrected_value").all()


def test_intervals_hold_where_tags_that_matter_leave_their_range():
    frame = simulate(1000, 23, lab_every=1, excursion=np.linspace(0, 1.5, 1000))
    out = model().score(frame)
    assert out["extrapolation_alert"].mean() > 0.4 and inside(out, frame)[out["extrapolation_alert"]].mean() > 0.85
