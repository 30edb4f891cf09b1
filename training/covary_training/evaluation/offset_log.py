"""Enough of a period's rows for the worklist: its latest, and ever fewer of the earlier ones."""

from typing import NamedTuple

import numpy as np

from covary.arrays import Bytes, Floats, Ints
from covary.bundle.manifest import Manifest
from covary.rows import Results
from covary.worklist import Instrument, Worklist

_POINTS = 500  # of the latest rows, and at most as many over the whole period


class _Judged(NamedTuple):
    numbers: Ints  # among the rows that could be judged
    times: Floats
    measured: Floats
    corrected: Floats
    offsets: Floats
    probabilities: Floats
    suspects: Bytes
    causes: Bytes
    estimates: Floats


class OffsetLog:
    def __init__(self, manifest: Manifest) -> None:
        self._worklist = Worklist(manifest)
        self._kept: _Judged | None = None
        self._rows = 0

    def add(self, values: Floats, results: Results, places: Floats) -> None:
        """`places` are the rows' times, or their numbers if they have none."""
        rows = np.flatnonzero(np.isfinite(results.indices[:, 0]))
        numbers = self._rows + np.arange(len(rows))
        self._rows += len(rows)
        wanted = self._wanted(numbers)
        fields = (getattr(results, name)[rows[wanted]] for name in _Judged._fields[3:])
        new = _Judged(numbers[wanted], places[rows[wanted]], values[rows[wanted]], *fields)
        if self._kept is not None:
            still = self._wanted(self._kept.numbers)
            new = _Judged._make(np.concatenate([self._kept[k][still], new[k]]) for k in range(len(new)))
        self._kept = new

    def instruments(self) -> list[Instrument]:
        """At the period's end."""
        return [] if self._kept is None else self._worklist.instruments(self._kept, self._kept.measured)

    def _wanted(self, numbers: Ints) -> Ints:
        stride = 1 << (self._rows // _POINTS).bit_length()
        return np.flatnonzero((numbers % stride == 0) | (numbers >= self._rows - _POINTS))
