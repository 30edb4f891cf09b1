"""Operating modes in factor space, kept only where there is a hole between them."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from covary.arrays import Floats

MODE_COUNTS = (2, 4, 8)
ROWS_PER_FACTOR = 15  # for each mode
LEAST_SPREAD = 0.08  # of a mode, as a share of the factors' whole spread
STARTS, LLOYD_STEPS, EM_STEPS, SETTLED = 2, 10, 30, 1e-3  # a rough fit finds a hole too


class Mixture(NamedTuple):
    log_likelihood: float  # of the mean row, less a constant
    centres: Floats  # (k, p)
    weights: Floats  # (k, p, p) which whiten a row's offset from each centre


def find_modes(v: Floats, drift: float, seed: int) -> tuple[Floats, Floats, float]:
    """Centres (k, p), weights (k, p, p) and the limit on squared distance; k is 0 if the data has no holes."""
    p, distinct, random = v.shape[1], np.unique(v, axis=0), np.random.default_rng(seed)
    for modes in MODE_COUNTS:
        if len(distinct) < modes * ROWS_PER_FACTOR * p:
            break
        fits = (fit_mixture(v, _clusters(v, modes, random), LEAST_SPREAD**2 + drift**2) for _ in range(STARTS))
        _, centres, weights = max(fits, key=lambda fit: fit.log_likelihood)
        nearest = _distances(centres, weights, v).min(axis=0)
        limit = 1.3 * max(float(np.quantile(nearest, 0.999)), float(chdtri(p, 1e-3)))
        between = (centres[:, None] + centres[None]).reshape(-1, p) / 2
        if _distances(centres, weights, between).min(axis=0).max() > 1.5 * limit:
            return centres, weights, limit
    return np.empty((0, p)), np.empty((0, p, p)), 1.0


def fit_mixture(v: Floats, shares: Floats, least_variance: float) -> Mixture:
    """Gaussians, by expectation-maximisation from each one's first `shares` (k, n) of the rows."""
    before = -np.inf
    for _ in range(EM_STEPS):
        sizes = shares.sum(axis=1, keepdims=True) + 1e-12
        centres = shares @ v / sizes
        offsets = (v.T - centres[:, :, None]) * np.sqrt(shares / sizes)[:, None]
        weights = np.linalg.inv(np.linalg.cholesky(offsets @ offsets.mT + least_variance * np.eye(v.shape[1])))
        logs = np.log(sizes) + np.linalg.slogdet(weights)[1][:, None] - _distances(centres, weights, v) / 2
        shares = np.exp(logs - (top := logs.max(axis=0)))
        shares /= (total := shares.sum(axis=0))
        if abs((now := float(np.mean(top + np.log(total)))) - before) < SETTLED:
            break
        before = now
    return Mixture(now, centres, weights)


def _clusters(v: Floats, count: int, random: np.random.Generator) -> Floats:
    """(count, n) marks the rows of each, by k-means++ (Arthur and Vassilvitskii 2007)."""
    centres, squares = v[random.integers(len(v), size=1)], (v**2).sum(axis=1)

    def distances(points: Floats) -> Floats:
        return np.asarray(np.maximum(squares + (points**2).sum(axis=1)[:, None] - 2 * points @ v.T, 1e-12))

    while len(centres) < count:  # of a few far rows, the one that brings all rows nearest
        nearest = distances(centres).min(axis=0)
        drawn = v[random.choice(len(v), 4, p=nearest / nearest.sum())]
        centres = np.vstack([centres, drawn[np.minimum(distances(drawn), nearest).sum(axis=1).argmin()]])
    for _ in range(LLOYD_STEPS):
        members = np.eye(count)[:, distances(centres).argmin(axis=0)]
        centres = members @ v / np.maximum(members.sum(axis=1, keepdims=True), 1)
    return members[members.any(axis=1)]


def _distances(centres: Floats, weights: Floats, v: Floats) -> Floats:
    """(k, n), squared."""
    whitened = weights @ (v.T - centres[:, :, None])
    return np.asarray(np.einsum("kan,kan->kn", whitened, whitened))
