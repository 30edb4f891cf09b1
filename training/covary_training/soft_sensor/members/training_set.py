"""What a nonlinear member learns from, and the projections of it that members use."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covary.arrays import Floats, Ints
from covary_training.mars.fitting import fit_spline
from covary_training.mars.forward import SplineSettings
from covary_training.mars.sample import canonical_sample
from covary_training.numerics.gram import leading_spectrum
from covary_training.numerics.series import thinned
from covary_training.soft_sensor.basis import Line

PILOT_ROWS, RELEVANCE_ROWS = 2000, 1500
MOST_COMPONENTS = 20
NULL_VARIANCE = 1e-11  # of the largest


@dataclass(frozen=True)
class TrainingSet:
    table: Floats  # (n, f) standardised features, shared among training sets
    targets: Floats  # (n,) standardised
    rows: Ints  # the part of them to learn from
    base: Line
    relevance: Floats  # (f,) in (0, 1]: how much each feature seems to matter
    x: Floats  # (rows, f) their features, with any simulated calibration errors

    @classmethod
    def of(cls, z: Floats, y: Floats, rows: Ints, base: Line) -> "TrainingSet":
        few = rows[thinned(len(rows), RELEVANCE_ROWS)]
        x = z[few]
        spline = fit_spline(
            canonical_sample(x, (y[few] - base(x))[:, None]), SplineSettings(2, 21, max_knots=16)
        ).spline
        slopes = np.sqrt(np.mean((spline.gradient(x)[:, :, 0] + base.slopes) ** 2, axis=0)) + 1e-100
        return cls(z, y, rows, base, 0.05 + 0.95 * np.sqrt(slopes / slopes.max()), z[rows])

    def miscalibrated(self, offsets: Floats, size: float) -> "TrainingSet":
        """The rows take the `offsets` (k, f) in turn."""
        return replace(self, x=self.x + size * offsets[self.rows % len(offsets)]) if size else self

    @cached_property
    def pilot(self) -> Floats:
        """A sample of `x`, for directions and scales."""
        return self.x[thinned(len(self.x), PILOT_ROWS)]

    def inputs(self, matrix: Floats) -> Floats:
        return self.x @ matrix

    @property
    def y(self) -> Floats:
        return self.targets[self.rows]

    @property
    def residual(self) -> Floats:
        return self.y - self.base(self.x)

    def _part(self, kept: Ints) -> "TrainingSet":
        return self if len(kept) == len(self.rows) else replace(self, rows=self.rows[kept], x=self.x[kept])

    def sample(self, most: int) -> "TrainingSet":
        return self._part(thinned(len(self.rows), most))

    def bag(self, number: int, bags: int) -> "TrainingSet":
        """Short stretches are left out in turn."""
        count = len(self.rows)
        stretch = np.arange(count) // int(np.clip(count // 40, 1, 50))
        return self._part(np.flatnonzero((stretch + number) % bags < max(bags - 1, 1)))

    def leading(self, most: int) -> Floats:
        """(f, most) picks out the most relevant features."""
        picked = np.sort(np.argsort(-self.relevance, kind="stable")[:most])
        return np.where(np.arange(len(self.relevance))[:, None] == picked, 1.0, 0.0)

    def components(self, whitening: float, most: int | None, *, weighted: bool = False) -> Floats:
        """(f, r) to principal components, of unit variance on average, and the base's direction if they miss some.

        `whitening` runs from 0 (each keeps its variance) to 1 (all get the same). `weighted` goes by relevance first.
        """
        weights = self.relevance if weighted else np.ones(len(self.relevance))
        centred = (self.pilot - self.pilot.mean(axis=0)) * weights
        most = most or min(MOST_COMPONENTS, max(len(centred) // 4, 3))
        values, axes = _principal(centred, most + 1)
        rank = min(most, len(values))
        values = values[:rank] / len(centred) + 1e-12
        matrix = weights[:, None] * axes[:, :rank] * np.sqrt(values**-whitening / np.mean(values ** (1 - whitening)))
        spread = float(np.std(self.pilot @ self.base.slopes))
        if rank < axes.shape[1] and spread > 1e-9:
            return np.column_stack([matrix, self.base.slopes / spread])
        return np.asarray(matrix)


def _principal(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """Sums of squares and directions, largest first: at least one, and no more than hold anything but rounding."""
    values, axes = leading_spectrum(centred.T @ centred, len(centred), most)
    rank = max(int(np.sum(values > NULL_VARIANCE * values[0])), 1)
    return values[:rank], axes[:, :rank]
