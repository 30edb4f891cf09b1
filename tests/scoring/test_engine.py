"""One scoring path: time, lags, state and frames."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covary.bundle.manifest import Feature
from covary.frames import FrameScorer, to_rows
from covary.prediction.lags import lagged
from covary.rows import Rows
from covary.state.stored import State, StateError
from tests import plants
from tests.scoring.units import Unit


def troubled(seed):
    """Rows with a little of everything that can go wrong."""
    rng = np.random.default_rng(seed)
    frame = plants.timed(plants.with_target(160, seed))
    frame.iloc[40:90, rng.integers(10)] += 3
    frame.iloc[120:125, :7] = np.nan
    frame = frame.mask(rng.random(frame.shape) < 0.02)
    return frame.iloc[np.r_[0:20, 19, 20:30, 25, 33:100, 110:160]]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(1, 1000), cuts=st.lists(st.integers(0, 149), max_size=6), delay=st.sampled_from([None, 0, 7]))
def test_any_cut_into_chunks_gives_the_same_answers(sensor, seed, cuts, delay):
    frame, scorer, pieces = troubled(seed), FrameScorer(sensor, delay), []
    edges = [0, *sorted(cuts), len(frame)]
    for start, stop in pairwise(edges):
        pieces.append(scorer.score(frame.iloc[start:stop]))
        scorer.state = State.from_bytes(scorer.state.to_bytes())
    joined = pd.concat([piece for piece in pieces if len(piece)])
    pd.testing.assert_frame_equal(joined, sensor.score(frame, delay), rtol=1e-9)


@pytest.mark.parametrize("action", ["accept_normal", "accept_offset"])
def test_sparing_quiet_rows_their_beliefs_changes_no_answer(sensor, action):
    frame, spared, full, skipped = troubled(3), Unit(sensor), Unit(sensor), 0
    quiet = sensor.layout.places("progress", "quiet")
    for i in range(len(frame)):
        if i == 60:
            suspect = sensor.schema.tags[spared.last.probabilities[0].argmax()]
            for unit in (spared, full):
                unit.order(action, suspect if action == "accept_offset" else "")
        memory = full.state.memory.copy()
        memory[quiet] = 0
        full.keep(full.state._replace(memory=memory))
        for one, other in zip(spared.score(frame[i : i + 1]), full.score(frame[i : i + 1]), strict=True):
            np.testing.assert_allclose(one, other, rtol=0, atol=1e-12)
        skipped += spared.state.memory[quiet].item() > 1
    assert skipped > 20


def test_units_scored_together_do_not_touch(sensor):
    each = [to_rows(sensor.schema, troubled(seed)) for seed in (1, 2)]
    both = Rows(*(np.concatenate([getattr(rows, name) for rows in each]) for name in ("values", "times")))
    count, fresh = len(each[0].values), sensor.fresh_state()
    before = fresh.to_bytes()
    together, states = sensor.step_many([fresh, fresh], both, np.array([0, count, 2 * count]))
    alone, state = sensor.step(fresh, each[1])
    for joint, single in zip(together.part(count, 2 * count), alone, strict=True):
        np.testing.assert_allclose(joint, single, rtol=1e-9)
    np.testing.assert_allclose(states[1].memory, state.memory, rtol=1e-9)
    assert fresh.to_bytes() == before


def test_lags_against_pandas():
    values = np.random.default_rng(0).normal(size=(50, 2))
    features = [Feature(tag="b"), Feature(tag="a", lag=3), Feature(tag="a", lag=2, window=4)]
    padded = pd.Series(np.r_[[values[0, 0]] * 9, values[:, 0]])
    expected = np.c_[values[:, 1], padded.shift(3)[9:], padded.rolling(4).mean().shift(2)[9:]]
    np.testing.assert_allclose(lagged(features, ["a", "b"], values, np.ones(50, np.int64)), expected)


def test_a_short_gap_is_bridged_by_time_not_by_rows():
    features = [Feature(tag="a", lag=lag) for lag in range(5)]
    out = lagged(features, ["a"], np.array([[0.0], [1], [4]]), np.array([1, 1, 3]))
    assert out[-1].tolist() == [4, 3, 2, 1, 0]


def test_warm_up_gaps_repeats_and_disorder_are_flagged(sensor, later):
    order = np.r_[0:100, 99, 100:110, 105, 110:120, 122:130, 200:300]
    out = sensor.score(later.iloc[order])
    reasons = out["reason"].to_numpy()
    assert reasons[[0, 100, 111, 122, 130]].tolist() == [
        "warming_up",
        "repeated",
        "out_of_order",
        "gap",
        "warming_up|gap",
    ]
    assert out["y"].notna().all() and out["y.status"].iloc[0] == "uncertain" and out["status"].iloc[-1] == "good"
    # Rows behind the clock leave no trace.
    np.testing.assert_allclose(out["y"].iloc[112:122], sensor.score(later)["y"].iloc[110:120])


def test_a_feed_that_shifts_its_phase_is_soon_on_time_again(sensor, later):
    jitter = np.random.default_rng(0).uniform(-3, 3, 300) + 30 * (np.arange(300) >= 100)
    out = sensor.score(later.set_axis(later.index + pd.to_timedelta(jitter, "s")))
    assert not out["reason"].iloc[101:].str.contains("gap").any()


def test_polling_faster_than_the_period_changes_little(sensor):
    frame = plants.timed(plants.with_target(1000, 1))
    assert plants.flagged(sensor.score(frame.resample("10s").ffill())).mean() < 0.03


def test_one_wild_timestamp_does_not_lock_the_unit_out(sensor, later):
    later.index = later.index.where(np.arange(300) != 50, pd.Timestamp("2099-01-01"))
    assert not sensor.score(later)["reason"].iloc[53:].str.contains("out_of_order").any()


def test_a_failed_sensor_hardly_moves_the_estimate(sensor, later):
    healthy = sensor.score(later)
    later.iloc[100:, 0] += 5
    out = sensor.score(later)
    assert (out["y"] - healthy["y"]).abs().max() < 0.2
    assert (out["status"].iloc[100:] == "uncertain").all() and (out["y.status"].iloc[100:] == "good").mean() > 0.9


def test_intervals_cover_and_widen_under_extrapolation(sensor):
    later = plants.with_target(3000, 1)
    out = sensor.score(later)
    assert 0.85 < later["y"].between(out["y.low"], out["y.high"]).mean() < 0.95
    far = sensor.score(later[plants.TAGS][:50] + 10 * plants.LOADINGS[0])
    assert (far["y.high"] - far["y.low"]).min() > 2 * (out["y.high"] - out["y.low"]).median()


def test_frames_keep_their_index_and_ignore_the_target(sensor, later):
    plain = sensor.score(later)
    shuffled = later.assign(y=0.0, other=1.0).reset_index()[lambda f: f.columns[::-1]].rename(columns={"T1": " t1 "})
    out = sensor.score(shuffled.set_axis([f"row {i}" for i in range(300)]))
    assert out.index[0] == "row 0"
    pd.testing.assert_frame_equal(out.set_axis(plain.index), plain)
    assert list(sensor.score(later[:0]).columns) == list(plain.columns)


def test_status_text_and_an_absent_column_are_missing_values(sensor, later):
    frame = later.drop(columns="T9").astype({"T0": object})
    frame.iloc[50, 0] = "I/O Timeout"
    assert sensor.score(frame)["suspect"].iloc[49:51].tolist() == ["T9", "T0|T9"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.rename(columns=lambda name: "no " + name[::-1]), "no column is one of the model's tags"),
        (lambda f: f.set_axis([f"column{k + 1}" for k in range(f.shape[1])], axis=1), "no header, give --names"),
        (lambda f: f.assign(t0=1.0), "given twice"),
        (lambda f: f.rename(columns={"T3": "T_3"}), "misspelling"),
        (lambda f: f.reset_index().assign(time="03/04/2026"), "ISO 8601"),
    ],
)
def test_bad_frames_are_refused(sensor, later, change, message):
    with pytest.raises(ValueError, match=message):
        sensor.score(change(later))


def test_wrong_shapes_are_refused(sensor):
    with pytest.raises(ValueError, match=r"values must have shape \(2, 10\)"):
        sensor.step(sensor.fresh_state(), Rows(np.zeros((2, 9))))
    with pytest.raises(ValueError, match="bounds"):
        sensor.step_many([sensor.fresh_state()], Rows(np.zeros((2, 10))), np.array([0, 3]))


def test_damaged_state_is_refused(sensor):
    data = sensor.fresh_state().to_bytes()
    for damaged, message in [
        (data[:-8], "checksum"),
        (b"junk", "not a covary"),
        (data[:4] + b"\x63" + data[5:], "format 99"),
    ]:
        with pytest.raises(StateError, match=message):
            State.from_bytes(damaged)
