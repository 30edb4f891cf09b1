"""Estimates paired with lab results, whether held out in training or scored later."""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.evaluation.buckets import run_length
from covary_training.numerics.series import rms

PARTS = 5
LEAST_PER_PART = 5
CLOSE_UP = 40  # results


@dataclass(frozen=True)
class Pairs:
    """Lab results in time order, each with its estimate and 90% interval."""

    places: Floats  # seconds since 1970, or rows if not `timed`
    lab: Floats
    estimate: Floats
    low: Floats
    high: Floats
    timed: bool

    def __len__(self) -> int:
        return len(self.lab)

    def part(self, wanted: slice | Bools) -> "Pairs":
        series = (self.places, self.lab, self.estimate, self.low, self.high)
        places, lab, estimate, low, high = (values[wanted] for values in series)
        return Pairs(places, lab, estimate, low, high, self.timed)

    @property
    def error(self) -> float:
        return rms(self.estimate - self.lab)

    @property
    def offset(self) -> float:
        return float(np.mean(self.estimate - self.lab))

    @property
    def spread(self) -> float:
        return float(self.lab.std())

    @property
    def inside(self) -> Bools:
        return (self.low <= self.lab) & (self.lab <= self.high)

    @property
    def coverage(self) -> float:
        return float(self.inside.mean())

    @property
    def per_point(self) -> int:
        return run_length(len(self))

    def parts(self) -> list["Pairs"]:
        """Consecutive parts with equally many results; none if there are too few to split."""
        count = min(PARTS, len(self) // LEAST_PER_PART)
        if count < 2:
            return []
        return [self.part(slice(k * len(self) // count, (k + 1) * len(self) // count)) for k in range(count)]

    def latest(self) -> "Pairs":
        return self.part(slice(-min(CLOSE_UP, max(len(self) // 3, LEAST_PER_PART)), None))
