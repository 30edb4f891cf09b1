"""Operating modes in factor space, kept only where there is a hole between them."""

import warnings

import numpy as np
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from covary.arrays import Floats
from covary_training.numerics.blas import single_blas_thread

MODE_COUNTS = (2, 4, 8)
ROWS_PER_FACTOR = 15  # for each mode
LEAST_SPREAD = 0.08  # of a mode, as a share of the factors' whole spread


def find_modes(v: Floats, drift: float, seed: int) -> tuple[Floats, Floats, float]:
    """Centres (k, p), weights (k, p, p) and the limit on squared distance; k is 0 if the data has no holes."""
    p = v.shape[1]
    for modes in MODE_COUNTS:
        if len(np.unique(v, axis=0)) < modes * ROWS_PER_FACTOR * p:
            break
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # a rough fit finds a hole too
            single_blas_thread(),
            threadpool_limits(1, "openmp"),  # on so few rows, threads only wait for each other
        ):
            spread = LEAST_SPREAD**2 + drift**2
            mixture = GaussianMixture(modes, reg_covar=spread, max_iter=30, n_init=2, random_state=seed).fit(v)
        centres, weights = mixture.means_, mixture.precisions_cholesky_.transpose(0, 2, 1)
        limit = 1.3 * max(float(np.quantile(_distances(centres, weights, v), 0.999)), float(chi2.isf(1e-3, p)))
        between = (centres[:, None] + centres[None]).reshape(-1, p) / 2
        if _distances(centres, weights, between).max() > 1.5 * limit:
            return centres, weights, limit
    return np.empty((0, p)), np.empty((0, p, p)), 1.0


def _distances(centres: Floats, weights: Floats, v: Floats) -> Floats:
    nearest: Floats = (np.einsum("kab,nkb->nka", weights, v[:, None] - centres) ** 2).sum(axis=2).min(axis=1)
    return nearest
