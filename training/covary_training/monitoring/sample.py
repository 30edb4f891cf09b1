"""The rows that the relation is learned from: standardised, with holes filled and wild rows marked."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats, Ints

BLOCKS = 5
STRETCHES = 40
MOST_VALUES, MOST_ROWS, LEAST_ROWS = 1_000_000, 24_000, 4_000
RIDGE = 1e-4


@dataclass(frozen=True)
class MonitorSample:
    rows: Ints  # (n,) in the training table, ascending
    segment: Ints  # (n,) which unbroken stretch of the history each row is in
    z: Floats  # (n, related tags)
    sound: Bools  # (n,) neither wild nor mostly filled in
    block: Ints  # (n,) which contiguous block each row is in

    def spread(self, wanted: Bools, most: int) -> Ints:
        """At most `most` of the wanted sound rows, evenly through time."""
        found = np.flatnonzero(wanted & self.sound)
        return found[np.linspace(0, len(found) - 1, min(most, len(found))).astype(np.int64)]


def stretches(count: int, tags: int) -> Ints:
    """All rows, or evenly spaced stretches of consecutive rows if there are more than limits need."""
    most = min(max(MOST_VALUES // tags, LEAST_ROWS), MOST_ROWS)
    if count <= most:
        return np.arange(count)
    length = most // STRETCHES
    return (np.linspace(0, count - length, STRETCHES).astype(np.int64)[:, None] + np.arange(length)).ravel()


def build_sample(rows: Ints, segment: Ints, z: Floats) -> MonitorSample:
    """`z` has NaN for missing values."""
    missing = np.isnan(z)
    filled = _filled(z, missing) if missing.any() else z
    lost = missing.sum(axis=1)
    # Filled values fit the relation too well, so the most complete rows are preferred.
    sound = lost <= np.quantile(lost, min(1.0, max(0.5, 10 * z.shape[1] / len(z))))
    return MonitorSample(rows, segment, filled, sound & ~_wild(filled, sound), np.arange(len(z)) * BLOCKS // len(z))


def _precision(z: Floats, ridge: float) -> Floats:
    return np.asarray(np.linalg.inv(np.atleast_2d(np.cov(z.T)) + ridge * np.eye(z.shape[1])), np.float64)


def _filled(z: Floats, missing: Bools) -> Floats:
    """Start from interpolation in time, then take each hole's linear expectation given the rest of its row."""
    filled: Floats = pd.DataFrame(z).interpolate(limit_direction="both").fillna(0.0).to_numpy(copy=True)
    patterns, which = np.unique(missing, axis=0, return_inverse=True)
    groups = np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which))[:-1])
    for ridge in (0.05, 0.01, 0.002):
        mean, precision = filled.mean(axis=0), _precision(filled, ridge + z.shape[1] / len(z) / 10)
        pull = (filled - mean) @ precision
        for holes, rows in zip(patterns, groups, strict=True):
            if holes.any():
                cells = np.ix_(rows, holes)
                filled[cells] -= np.linalg.solve(precision[np.ix_(holes, holes)], pull[cells].T).T
    return filled


def _wild(z: Floats, sound: Bools) -> Bools:
    """Rows far beyond any tail that the bulk suggests; never more than a tenth, since those would be a mode."""
    core = sound
    for _ in range(3):  # wild rows hide each other until the worst are left out
        centred = z - z[core].mean(axis=0)
        distance = ((centred @ _precision(z[core], RIDGE + z.shape[1] / len(z) / 50)) * centred).sum(axis=1)
        core = sound & (distance <= np.quantile(distance[sound], 0.9, method="higher"))
    middle, upper = np.quantile(distance[sound], [0.5, 0.85])
    wild: Bools = distance > max(2 * middle * (upper / max(middle, 1e-12)) ** 4, 10 * upper)
    return wild & ~core
