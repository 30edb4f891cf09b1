"""MARS on projected tags, and the iteration between PLS and MARS that DU section 5 proposes."""

from dataclasses import replace

import numpy as np

from covary.arrays import Floats
from covary_training.mars.fitting import SplineFit, fit_spline
from covary_training.mars.forward import SplineSettings
from covary_training.mars.projection import Projection, correlations, oriented, pls_directions, principal_directions
from covary_training.mars.sample import Sample
from covary_training.mars.spline import Spline

# Components kept when the caller does not say. The iteration fits each direction to the target, so it gets fewer.
DEFAULT_COMPONENTS = {"pls": 10, "iterated_pls": 3}
# The iteration has converged when GCV falls by less than this share.
CONVERGED = 1e-3
STEP_LENGTHS = (1.0, 0.5, 0.25)
# Ridge strengths tried for a step, as shares of the largest eigenvalue.
DAMPINGS = np.logspace(-9, 1, 21)
MOST_ROUNDS = 30
BLOCK = 8192


def fit_projected(
    sample: Sample, settings: SplineSettings, method: str, count: int | None = None, max_iter: int = MOST_ROUNDS
) -> tuple[Projection, SplineFit, int]:
    """The projection, the spline on its components, and the number of rounds of projecting and fitting."""
    scores, mean, scale = sample.standardise(sample.x)
    correlation = correlations(scores, sample)
    if method == "pca":
        loadings = principal_directions(correlation, count)
    else:
        cross = scores @ (sample.standardise(sample.y)[0] * (sample.weights / sample.size)).T
        loadings = pls_directions(correlation, cross, count or DEFAULT_COMPONENTS[method])
    fit, rounds = _fit_along(loadings, scores, sample, settings), 1
    while method == "iterated_pls" and rounds < max_iter:
        rounds += 1
        before = fit.final_gcv
        step = _direction_step(loadings, scores, sample, fit)
        for length in STEP_LENGTHS:
            turned = oriented(loadings + length * step)
            trial = _fit_along(turned, scores, sample, settings)
            if trial.final_gcv < before:
                loadings, fit = turned, trial
                break
        if fit.final_gcv >= (1 - CONVERGED) * before:
            break
    return Projection(mean, scale, loadings), fit, rounds


def _fit_along(loadings: Floats, scores: Floats, sample: Sample, settings: SplineSettings) -> SplineFit:
    components = loadings.T @ scores
    return fit_spline(replace(sample, x=components), settings)


def _direction_step(loadings: Floats, scores: Floats, sample: Sample, fit: SplineFit) -> Floats:
    """The change of directions that best explains the residuals, given the spline as the inner relation.

    This is a Gauss-Newton step. The spline's coefficients move along with it, so its terms are regressed out first.
    A ridge chosen by GCV keeps the step out of the weak directions of collinear tags, as PLS itself does.
    """
    terms, targets = fit.spline.terms, len(sample.y)
    used = fit.spline.used_inputs
    step = np.zeros_like(loadings)
    if not used:
        return step
    basis = Spline(terms, np.eye(len(terms)))
    unknowns = len(scores) * len(used)
    moments = np.zeros((targets, len(terms) + unknowns + 1, len(terms) + unknowns + 1))
    for start in range(0, len(sample.weights), BLOCK):
        rows = slice(start, start + BLOCK)
        tags, root = scores[:, rows].T, np.sqrt(sample.weights[rows, None])
        components = tags @ loadings
        values, slopes = basis.predict(components), fit.spline.gradient(components)[:, used] / fit.target_scale
        residuals = (sample.y[:, rows].T - fit.spline.predict(components)) / fit.target_scale
        for target in range(targets):
            jacobian = (tags[:, :, None] * slopes[:, None, :, target]).reshape(len(tags), unknowns)
            block = root * np.column_stack((values, jacobian, residuals[:, target]))
            moments[target] += block.T @ block
    basis_part, rest = slice(len(terms)), slice(len(terms), None)
    own, mixed = moments[:, basis_part, basis_part], moments[:, basis_part, rest]
    left = (moments[:, rest, rest] - mixed.mT @ np.linalg.pinv(own, hermitian=True) @ mixed).sum(axis=0)
    eigenvalues, axes = np.linalg.eigh(left[:-1, :-1])
    if eigenvalues[-1] <= 0:
        return step
    projections = axes.T @ left[:-1, -1]
    damped = np.maximum(eigenvalues, 0) + DAMPINGS[:, None] * eigenvalues[-1]
    rss = left[-1, -1] - (projections**2 * (2 * damped - eigenvalues) / damped**2).sum(axis=1)
    freedom = targets * (sample.size - fit.chosen.criterion.parameters(len(terms))) - (eigenvalues / damped).sum(axis=1)
    best = np.argmin(np.where(freedom > 1, rss / np.maximum(freedom, 1) ** 2, np.inf)[::-1])
    step[:, used] = (axes @ (projections / damped[::-1][best])).reshape(len(scores), len(used))
    return step
