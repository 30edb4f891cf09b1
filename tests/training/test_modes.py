import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from covary_training.monitoring.modes import EM_STEPS, SETTLED, find_modes, fit_mixture


def clouds(centres, seed, rows=600):
    random = np.random.default_rng(seed)
    v = random.normal(size=(rows, len(centres[0]))) + np.array(centres)[random.integers(len(centres), size=rows)]
    return (v - v.mean(axis=0)) / v.std(axis=0)


def test_the_mixture_is_that_of_scikit_learn():
    v = clouds([[0, 0], [3, 2]], 0)
    parts = [v[v[:, 0] < 0.8], v[v[:, 0] >= 0.8]]
    found = fit_mixture(v, np.array([v[:, 0] < 0.8, v[:, 0] >= 0.8], float), 0.01)
    start = {
        "weights_init": [len(part) / len(v) for part in parts],
        "means_init": [part.mean(axis=0) for part in parts],
        "precisions_init": [np.linalg.inv(np.cov(part.T, bias=True) + 0.01 * np.eye(2)) for part in parts],
    }
    expected = GaussianMixture(2, reg_covar=0.01, tol=SETTLED, max_iter=EM_STEPS, **start).fit(v)
    np.testing.assert_allclose(found.centres, expected.means_, atol=0.03)  # it ends one step later
    np.testing.assert_allclose(found.weights, expected.precisions_cholesky_.mT, atol=0.05)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("width", [1, 4])
def test_modes_are_kept_only_where_there_is_a_hole(width, seed):
    for distance, count in ((0, 0), (2, 0), (40, 2)):
        v = clouds([np.zeros(width), distance * np.eye(width)[0]], seed)
        assert len(find_modes(v, 0.0, seed)[0]) == count


def test_a_few_distinct_rows_are_no_modes():
    assert not len(find_modes(np.tile(np.eye(3), (200, 1)), 0.0, 0)[0])
