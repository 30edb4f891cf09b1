"""Results too far from what the tags say to be anything but mistakes."""

import numpy as np
from scipy.ndimage import median_filter

from covary.arrays import Bools, Floats
from covary_training.soft_sensor.folds import contiguous_folds, thinned
from covary_training.soft_sensor.parallel import in_chunks
from covary_training.soft_sensor.pieces import Landmarks
from covary_training.soft_sensor.ridge import Ridges, standardised

LEARNED_ROWS = 2000
CENTRES = 48
ROUNDS = 3
GROSS, PULLED_TO = 5.0, 3.0  # in standard deviations of the error
LEAST_ERROR = 0.08  # of the target's spread: an error of a few times this does little harm, whatever its cause
ABSURD = 10.0  # spreads outside the usual values
MOST_SHARE = 0.1


def gross_outliers(x: Floats, y: Floats) -> Bools:
    """Judged by a rough curved model, so that an extreme result that the tags explain is kept.

    So is one whose neighbours in time err the same way, unless it is absurd: that is the process, not a typing slip.
    """
    low, high = np.quantile(y, [0.1, 0.9])
    if low == high:
        return np.zeros(len(y), bool)
    y = (y - low) / (high - low)
    few = thinned(len(y), LEARNED_ROWS)
    z, mean, scale = standardised(x[few])
    metric = np.eye(z.shape[1]) * np.sqrt(0.3 / z.shape[1])
    centres = Landmarks(metric, z[thinned(len(z), CENTRES)] @ metric)

    def basis(part: Floats) -> Floats:
        part = (part - mean) / scale
        return np.hstack([np.clip(part, -8.0, 8.0), 10.0 * np.exp(centres.nearness(part))])

    def usual(expected: Floats, errors: Floats) -> Floats:
        beyond = expected - np.clip(expected, 0.0, 1.0)  # a rough model falls short where the target is extreme
        return np.hypot(max(1.48 * float(np.median(np.abs(errors))), LEAST_ERROR), 2.0 * beyond)

    table, folds, tamed = basis(x[few]), contiguous_folds(few, 5, 0), np.clip(y[few], -1.5, 2.5)
    for _ in range(ROUNDS):
        ridges = Ridges.of(table, tamed, folds)
        lines = ridges.lines(0.0)
        expected = tamed - ridges.errors(lines, table, tamed)
        limit = PULLED_TO * usual(expected, y[few] - expected)
        tamed = np.clip(y[few], expected - limit, expected + limit)
    # Held-out errors set the limit; the fit to all judges each row, so that a mode seen only once is no mistake.
    fitted = in_chunks(lambda part: lines[-1](basis(part)), x)
    errors = y - fitted
    limit = GROSS * usual(fitted, y[few] - expected)
    alone = np.abs(errors - median_filter(errors, 7, mode="mirror")) > limit
    gross: Bools = (np.abs(errors) > limit) & (alone | (np.abs(y - 0.5) > ABSURD))
    return gross if gross.mean() <= MOST_SHARE else gross & (np.abs(y - 0.5) > ABSURD)
