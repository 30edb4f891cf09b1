"""What the lab teaches beyond one bias, and how trust ages without it."""

import numpy as np
import pandas as pd
import pytest

from covary.frames import FrameScorer
from tests import plants
from tests.scoring.units import Unit

EVERY = 10


def sampled(frame):
    return frame.assign(y=frame["y"].where(np.arange(len(frame)) % EVERY == 5))


def steeper(rows=1500):
    """The product has come to follow the tags half as far again."""
    return plants.timed(plants.with_target(rows, 1)).assign(y=lambda f: 50 + 1.5 * (f["y"] - 50))


@pytest.fixture
def taught(sensor):
    unit, frame = Unit(sensor), steeper()
    unit.score(frame[:1000])
    for row in range(20, 1000, EVERY):
        unit.send(frame["y"].iloc[row], unit.last.times[row])
    return unit


def added(out):
    return out["y"] - out["y.raw"]


def test_a_changed_gain_is_learned_from_late_results(taught):
    frame = steeper()[1000:]
    out = taught.frame(frame)
    assert (out["y"] - frame["y"]).std() < 0.45 * (out["y.raw"] - frame["y"]).std()
    assert taught.summary.bias == pytest.approx(added(out).iloc[-1], abs=1e-9)


def test_the_correction_is_bounded_however_far_the_plant_goes(taught):
    frame = steeper()[1000:1020]
    frame[plants.TAGS] += 50 * plants.LOADINGS[0]
    assert added(taught.frame(frame)).abs().max() < 0.5 * 4 * taught.model.manifest.targets[0].deviation


def test_a_freeze_holds_the_correction_and_a_reset_forgets_it(taught):
    frame, bias = steeper(), taught.summary.bias
    taught.order("freeze_bias", "y")
    np.testing.assert_allclose(added(taught.frame(frame[1000:1100])), bias)
    taught.order("unfreeze_bias", "y")
    taught.send(frame["y"].iloc[1099], taught.last.times[-1])
    assert (taught.frame(frame[1100:1300])["y"] - frame["y"][1100:1300]).std() < 0.6
    taught.order("reset_bias", "y")
    assert not added(taught.frame(frame[1300:])).any()


def test_a_model_that_has_learned_the_gain_does_not_get_it_twice(taught, tmp_path):
    frame, stayed = steeper(), Unit(taught.model)
    stayed.state = taught.state
    taught.model = plants.trained(frame[:1000], tmp_path, ["y"]).model
    out = taught.frame(frame[1000:])
    assert out["y"].iloc[0] == pytest.approx(stayed.frame(frame[1000:1001])["y"].iloc[0], abs=0.4)
    assert ((out["y"] - frame["y"][1000:]) ** 2).mean() < 0.45**2


def test_what_the_lab_taught_outside_the_training_region_holds_there_and_only_there(sensor):
    frame, rows = plants.with_target(1100, 1), np.arange(1100)
    outside = np.interp(rows, [200, 220, 500, 520, 900, 920], [0, 1, 1, 0, 0, 1])
    frame[plants.TAGS] += 9 * outside[:, None] * plants.LOADINGS[1]
    frame["y"] = sensor.score(frame)["y.raw"] + 3 * (outside > 0.5)
    out = sensor.score(sampled(frame).assign(y=lambda f: f["y"].where(rows < 500)), lab_delay=2)
    miss = out["y"] - frame["y"]
    assert out["extrapolation_alert"][220:235].all()
    assert abs(miss[550:880].mean()) < 0.4 and abs(miss[950:].mean()) < 0.4


def graded(rows, seed):
    frame = plants.with_target(rows, seed).assign(grade=np.array(["A", "B"])[np.arange(rows) // 150 % 2])
    return frame.assign(y=frame["y"] + 2 * (frame["grade"] == "B"))


@pytest.fixture(scope="module")
def two_grades(tmp_path_factory):
    return plants.trained(graded(1500, 0), tmp_path_factory.mktemp("grades"), ["y"]).model


def test_each_grade_has_its_own_bias(two_grades):
    frame = graded(900, 1)
    frame["y"] += 1.5 * (frame["grade"] == "B")
    out = two_grades.score(sampled(frame), lab_delay=8)
    for start in (300, 450, 600, 750):  # before the first result of each run
        assert abs((out["y"] - frame["y"])[start : start + 12].mean()) < 0.3
    assert (out["y.status"][450:] == "good").mean() > 0.85


def test_a_drift_seen_in_one_grade_leaves_the_other_in_doubt_until_its_first_result(two_grades):
    frame = graded(450, 1)
    frame.loc[150:, "y"] += 2
    out = two_grades.score(sampled(frame), lab_delay=8)
    assert out["reason"][300:313].str.contains("unconfirmed").all()
    assert frame["y"].between(out["y.low"], out["y.high"])[300:313].all()
    assert abs((out["y"] - frame["y"])[313:323].mean()) < 0.4 and (out["y.status"][313:] == "good").mean() > 0.8


def test_the_correction_is_the_same_however_the_rows_are_cut(two_grades):
    frame = sampled(graded(500, 1).assign(y=lambda f: 1.3 * f["y"] - 15))
    scorer = FrameScorer(two_grades, 20)
    pieces = pd.concat(scorer.score(frame[start : start + 7]) for start in range(0, 500, 7))
    pd.testing.assert_frame_equal(pieces, two_grades.score(frame, lab_delay=20))


def test_the_present_grade_s_bias_passes_to_a_model_without_grades_and_back(two_grades, sensor):
    unit, frame = Unit(two_grades), plants.timed(graded(300, 1)).assign(y=lambda f: f["y"] + 0.7)
    unit.score(frame[:220])
    for row in range(160, 220, 4):
        unit.send(frame["y"].iloc[row], unit.last.times[row])
    for unit.model, start in [(sensor, 220), (two_grades, 260)]:
        assert abs((unit.frame(frame[start : start + 40])["y"] - frame["y"]).mean()) < 0.25


def wandering(rows, seed):
    walk = np.random.default_rng(seed).normal(0, 0.03, rows).cumsum()
    return plants.with_target(rows, seed).assign(y=lambda f: f["y"] + walk)


def test_trust_ages_as_fast_as_the_plant_wandered_in_training(sensor, tmp_path):
    unit, frame = Unit(plants.trained(wandering(1500, 3), tmp_path, ["y"]).model), wandering(5100, 4)
    out = unit.frame(frame[:5000])
    width, overdue = out["y.high"] - out["y.low"], out["reason"].str.contains("lab_overdue")
    assert not overdue[:1400].any() and overdue[-100:].all() and (out["y.status"][overdue] == "uncertain").all()
    assert width[-100:].median() > 1.4 * width[:100].median() and unit.summary.age > 1
    assert not sensor.score(frame)["reason"].str.contains("lab_overdue").any()

    unit.lab(4990, 0.1)
    assert (unit.frame(frame[5000:])["y.status"] == "good").mean() > 0.85 and unit.summary.age < 0.1


def test_drift_uses_up_trust_until_a_result_confirms_the_estimate(sensor):
    unit, frame = Unit(sensor), plants.timed(plants.with_target(3000, 1))
    frame[plants.TAGS] += np.linspace(0, 0.1, 3000)[:, None] * [1, -1, 1, -1, 1, -1, 1, -1, -1, -1]
    drift = unit.score(frame).drift[-1]
    assert drift > 0.05 and unit.summary.age == pytest.approx(max(3000 / sensor.rules[0].trusted_rows, drift**2))
    unit.lab(2999, 0.0)
    assert unit.summary.age < 0.01 * drift**2


@pytest.mark.parametrize("by_hand", [False, True])
def test_what_results_taught_in_an_upset_stays_once_it_is_accepted(sensor, by_hand):
    frame = plants.timed(plants.with_target(500, 1))
    frame.iloc[100:] += [*0.6 * np.array([1, -1, 1, -1, 1, -1, 1, -1, -1, -1]), 2]
    if by_hand:
        unit = Unit(sensor)
        unit.score(frame[:300])
        for row in range(115, 300, EVERY):
            unit.send(frame["y"].iloc[row], unit.last.times[row])
        unit.order("accept_normal", "")
        out = unit.frame(frame[300:])
    else:
        results = sampled(frame).assign(y=lambda f: f["y"].where(np.arange(500) < 290))
        out = sensor.score(results, lab_delay=2, accept_after=200)
    assert out["collinearity_alert"][-100:].mean() < 0.5 and abs((out["y"] - frame["y"])[-100:].mean()) < 0.3
