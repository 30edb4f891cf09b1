"""Kernel ridge regression on a few centres, in a metric that it learns from its own slopes."""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary_training.soft_sensor.basis import BasisModel, Centres, Line, RadialBasis
from covary_training.soft_sensor.members.training_set import TrainingSet

CENTRES = 96
TUNING_ROWS = 2500
SHARPNESS = (0.04, 0.15, 0.6)  # the kernel is exp(-sharpness d²), where the rows' total variance is 1
PENALTIES = np.logspace(-7, 3, 21)


@dataclass(frozen=True)
class KernelFit:
    basis: RadialBasis
    bias: float
    score: float  # lower is better


def _solve(centres: Centres, u: Floats, y: Floats) -> KernelFit:
    """The Nyström approximation, at the penalty with the best evidence."""
    among = Centres(np.eye(centres.points.shape[1]), centres.points)
    values, axes = np.linalg.eigh(np.exp(among.log_kernel(among.points)))
    kept = values > 1e-10 * values[-1]
    root = axes[:, kept] / np.sqrt(values[kept])
    table = np.column_stack([np.exp(among.log_kernel(u)) @ root, y])
    mean = table.mean(axis=0)
    table -= mean
    gram = table.T @ table
    values, axes = np.linalg.eigh(gram[:-1, :-1])
    values, projections = np.maximum(values, 0.0)[:, None], axes.T @ gram[:-1, -1]
    path = projections[:, None] / (values + PENALTIES)
    misfit = np.maximum(gram[-1, -1] - projections @ path, 1e-12)
    scores = (len(y) - 1) * np.log(misfit) + np.log1p(values / PENALTIES).sum(axis=0)
    slopes = axes @ path[:, scores.argmin()]
    bias = float(mean[-1] - mean[:-1] @ slopes)
    return KernelFit(RadialBasis(centres, root @ slopes), bias, float(scores.min()))


def _stretched(fit: KernelFit, u: Floats, trend: Floats) -> Floats:
    """A change of metric that widens the directions along which the fit, with the linear `trend`, changes most."""
    points = fit.basis.centres.points
    parts = np.exp(Centres(np.eye(u.shape[1]), points).log_kernel(u)) * fit.basis.coefficients
    slopes = 2 * (parts @ points - parts.sum(axis=1, keepdims=True) * u) + np.linalg.lstsq(u - u.mean(axis=0), trend)[0]
    values, axes = np.linalg.eigh(slopes.T @ slopes)
    return np.asarray(axes * (np.maximum(values, 0.0) / (values[-1] + 1e-300) + 0.003) ** 0.35)


def fit_kernel(
    training: TrainingSet,
    matrix: Floats,
    seed: int,
    *,
    rounds: int = 2,
    centres: int = CENTRES,
    tried: tuple[float, ...] = SHARPNESS,
) -> BasisModel:
    """The base and a correction to it. `matrix` is the first metric, and is refined `rounds` times."""
    anchors = training.pilot[np.random.default_rng(seed).permutation(len(training.pilot))[:centres]]

    def solve(part: TrainingSet, sharpness: float) -> KernelFit:
        scaled = matrix * np.sqrt(sharpness / ((training.pilot @ matrix).var(axis=0).sum() + 1e-12))
        return _solve(Centres(scaled, anchors @ scaled), part.inputs(scaled), part.residual)

    tuning = training.sample(TUNING_ROWS)
    for _ in range(rounds):
        fit = solve(tuning, SHARPNESS[1])
        matrix = fit.basis.centres.matrix
        matrix = matrix @ _stretched(fit, training.pilot @ matrix, training.pilot @ training.base.slopes)
    fits = {sharpness: solve(tuning, sharpness) for sharpness in tried}
    best = min(fits, key=lambda sharpness: fits[sharpness].score)
    fit = fits[best] if len(tuning.rows) == len(training.rows) else solve(training, best)
    return BasisModel((fit.basis, Line(training.base.slopes, fit.bias + training.base.bias)))
