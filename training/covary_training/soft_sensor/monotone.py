"""The base when gains must have a given sign: a curve for each such feature that can only go that way."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from covary.arrays import Floats
from covary_training.soft_sensor.basis import BasisModel, Line, Sigmoids
from covary_training.soft_sensor.folds import Fold
from covary_training.soft_sensor.ridge import Moments, Ridges

STEPS = 7  # smooth steps in each curve, beside its straight line
PENALTIES = np.logspace(0, -6, 7)  # for each row


def fit_monotone(z: Floats, y: Floats, folds: Sequence[Fold], signs: Floats) -> tuple[list[Line], list[BasisModel]]:
    """For each fold and, last, for all rows: a line over the features whose sign is 0, and the curves of the others."""
    held = np.flatnonzero(signs)
    centres = np.quantile(z[:, held], (np.arange(STEPS) + 0.5) / STEPS, axis=0)
    steepness = STEPS / np.maximum(np.ptp(centres, axis=0), 1.0)
    weights, offsets = np.tile(np.eye(len(signs))[:, held] * steepness, STEPS), -(centres * steepness).ravel()
    table, wanted = np.hstack([z, np.tanh(z @ weights + offsets)]), np.append(signs, np.tile(signs[held], STEPS))
    ridges = Ridges.of(table, y, folds)
    trials = ([_bounded(moments, penalty, wanted) for moments in ridges.learned] for penalty in PENALTIES)
    lines, curves = [], []
    for line in min(trials, key=lambda trial: float(np.sum(ridges.errors(trial, table, y) ** 2))):
        slopes, steps = np.split(line.slopes, [len(signs)])
        lines.append(Line(slopes * (signs == 0), line.bias))
        curves.append(BasisModel((Line(slopes * (signs != 0), 0.0), Sigmoids(weights, offsets, steps))))
    return lines, curves


def _bounded(moments: Moments, penalty: float, signs: Floats) -> Line:
    """Ridge regression with slopes of these signs. The free ones are eliminated first, which leaves a small problem."""
    free, held = np.flatnonzero(signs == 0), np.append(np.flatnonzero(signs), len(signs))
    gram = moments.centred + penalty * moments.count * np.eye(len(moments.total))
    through = np.linalg.solve(gram[np.ix_(free, free)], gram[np.ix_(free, held)])
    root = np.linalg.cholesky(gram[np.ix_(held, held)] - gram[np.ix_(held, free)] @ through).T
    slopes, own = np.zeros(len(signs)), signs[held[:-1]]
    slopes[held[:-1]] = own * nnls(root[:, :-1] * own, root[:, -1])[0]
    slopes[free] = through[:, -1] - through[:, :-1] @ slopes[held[:-1]]
    return Line(slopes, float(moments.mean[-1] - moments.mean[:-1] @ slopes))
