import numpy as np
import pytest
from sklearn.linear_model import Ridge

from covary_training.soft_sensor.folds import contiguous_folds, improvement_bound
from covary_training.soft_sensor.ridge import Ridges
from covary_training.soft_sensor.stacking import stacking_weights
from covary_training.soft_sensor.uncertainty import fit_drift, half_width, independent_samples
from tests.training.soft_sensor.plants import noise, wandering


def test_blocks_cover_every_result_and_keep_their_distance_from_what_is_learned():
    rows = np.arange(0, 1000, 3)
    folds = contiguous_folds(rows, 5, 20)
    assert np.concatenate([rows[fold.held] for fold in folds]).tolist() == rows.tolist()
    for fold in folds:
        assert np.abs(rows[fold.learned(len(rows)), None] - rows[fold.held]).min() == 21


def test_each_fold_is_solved_from_its_own_rows_only():
    z = wandering(200, 3) + 2
    y, folds = z @ [1, 2, 3] + noise(200, 1.0), contiguous_folds(np.arange(200), 4, 5)
    for fold, moments in zip(folds, Ridges.of(z, y, folds).learned, strict=False):
        gram, rows = moments.gram(0.0), fold.learned(200)
        slopes = np.linalg.solve(gram[:-1, :-1] + np.eye(3), gram[:-1, -1])
        assert slopes == pytest.approx(Ridge(1.0).fit(z[rows], y[rows]).coef_)


def test_weights_follow_inverse_variance_and_twins_share():
    errors = wandering(5000, 2) * [1, 2]
    assert stacking_weights(errors) == pytest.approx([0.8, 0.2], abs=0.03)
    assert stacking_weights(errors[:, [0, 0]]) == pytest.approx([0.5, 0.5])


def test_a_gain_confined_to_one_stretch_is_not_sure():
    errors = noise(1500, 1.0)
    lucky = np.where(np.arange(1500) < 100, 3 * errors, errors)
    assert improvement_bound(lucky, errors, caution=2.0) < 0 < improvement_bound(1.1 * errors, errors, caution=2.0)


@pytest.mark.parametrize("every", [1, 10])
def test_drift_is_recovered_in_rows(every):
    errors, rows = wandering(100_000, 1, np.exp(-1 / 50))[:, 0] + noise(100_000, 0.5), np.arange(0, 100_000, every)
    drift = fit_drift(rows, errors[rows])
    assert (drift.noise, drift.fading, drift.fading_rows) == pytest.approx((0.25, 1, 50), rel=0.3)
    assert drift.walk < 1e-5


def test_only_lasting_errors_widen_the_interval_or_lower_the_sample_count():
    rough = np.where(np.arange(5000) < 500, 1.7, 1.0)
    white, slow = rough * noise(5000, 1.0), rough * wandering(5000, 1, 0.9)[:, 0]
    assert np.mean(np.abs(white) < half_width(white, 0)) == pytest.approx(0.9, abs=0.01)
    assert np.mean(np.abs(slow[:500]) < half_width(slow, 0)) > 0.85
    assert independent_samples(slow, white) > 4000
    assert independent_samples(slow, slow) == pytest.approx(5000 * 0.19 / 1.81, rel=0.3)
