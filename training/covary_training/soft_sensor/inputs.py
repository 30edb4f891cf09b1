"""The cleaned table that a soft sensor learns from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from covary.arrays import Bools, Floats, Ints
from covary.bundle.manifest import Feature
from covary.checks.clock import RESTART
from covary.prediction.lags import lagged
from covary_training.numerics.series import rms


def is_present(features: Sequence[Feature]) -> Bools:
    """Which features read only the present row."""
    return np.array([feature.lag + feature.window == 1 for feature in features])


@dataclass(frozen=True)
class Inputs:
    """Only rows that may be learned from, so that no other can enter a statistic."""

    names: tuple[str, ...]
    values: Floats  # (n, c) finite, in engineering units and time order
    steps: Ints  # (n,) periods since the row before, as `covary.prediction.lags.lagged` takes them
    history_rows: Ints  # (n,) where each row is in the history
    levels: dict[str, int]  # categorical columns hold a level's index; this is how many levels each has
    regular: bool  # False forbids lags
    unit_starts: tuple[int, ...] = (0,)  # the row of the history on which each unit begins

    def units(self, rows: Ints) -> Ints:
        return np.searchsorted(self.unit_starts, self.history_rows[rows], side="right") - 1

    def table(self, features: Sequence[Feature], rows: Ints) -> Floats:
        return lagged(features, self.names, self.values, self.steps, rows)

    def deviation(self, name: str) -> float:
        return float(self.values[:, self.names.index(name)].std()) or 1.0

    def changes(self, names: Iterable[str], apart: int) -> dict[str, float]:
        """The RMS change of these columns across so many rows with no restart between them, if there are such rows."""
        restarts = np.cumsum(self.steps == RESTART)
        later = apart + np.flatnonzero(restarts[apart:] == restarts[: max(len(restarts) - apart, 0)])
        columns = {name: self.values[:, self.names.index(name)] for name in names if name in self.names and len(later)}
        return {name: rms(column[later] - column[later - apart]) for name, column in columns.items()}

    def present(self, name: str) -> list[Feature]:
        """A tag as it is now: its value, or an indicator for each level."""
        if name in self.levels:
            return [Feature(tag=name, level=level) for level in range(self.levels[name])]
        return [Feature(tag=name)]

    def informative(self, rows: Ints) -> list[str]:
        """The names of the columns that vary over `rows`, without copies of earlier ones."""
        first: dict[bytes, str] = {}
        for name, column in zip(self.names, self.values.T, strict=True):
            if np.ptp(values := column[rows]):
                first.setdefault(sha256(values).digest(), name)
        return list(first.values())
