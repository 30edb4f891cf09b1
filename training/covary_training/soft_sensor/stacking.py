"""Blend weights from held-out errors."""

import numpy as np
from scipy.optimize import nnls

from covary.arrays import Floats
from covary_training.soft_sensor.folds import STRETCHES

DRAWS = 32
QUIETEST = 0.1  # of the mean square: a stretch in which the plant stood still tells little
SHARING = 0.1  # a ridge that splits the weight among members that err alike


def stacking_weights(errors: Floats) -> Floats:
    """Non-negative weights that sum to 1, for errors (n, members).

    The best weights are averaged over random reweightings of whole stretches of time (a Bayesian bootstrap), so a
    member that wins by luck in one stretch does not take everything. Errors count relative to their stretch's, or
    the wildest would decide alone.
    """
    grams = np.array([part.T @ part for part in np.array_split(errors, min(STRETCHES, len(errors)))])
    sizes = np.trace(grams, axis1=1, axis2=2)
    grams /= (sizes + QUIETEST * sizes.mean() + 1e-300)[:, None, None]
    grams *= 1 + SHARING * np.eye(errors.shape[1])
    draws = np.random.default_rng(0).exponential(size=(DRAWS, len(grams)))
    return np.asarray(_best_mixtures(np.tensordot(draws, grams, 1)).mean(axis=0))


def _best_mixtures(grams: Floats) -> Floats:
    """Minimise each w'Gw over the simplex. Scaling w only scales that, so a soft constraint on the sum is exact."""
    count = grams.shape[1]
    grams = grams + 1e-200 * np.eye(count)
    roots = np.linalg.cholesky(grams / np.einsum("dii->di", grams).min(axis=1)[:, None, None]).mT
    wanted = np.eye(count + 1)[-1]
    weights = np.array([nnls(system, wanted)[0] for system in np.insert(roots, count, 1.0, axis=1)])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
