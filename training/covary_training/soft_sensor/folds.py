"""Contiguous validation blocks, and comparisons that respect how slowly a plant's errors change."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from covary.arrays import Floats, Ints

STRETCHES = 15  # the errors of so many consecutive stretches are taken to be independent of each other
FEW_RESULTS = 100  # too few to spare a fifth of them
MOST_GAP = 0.25  # of a block's results, on each side


@dataclass(frozen=True)
class Fold:
    held: slice
    barred: slice  # the held results and the gaps beside them

    def learned(self, count: int) -> Ints:
        return np.delete(np.arange(count), self.barred)


EVERYTHING = Fold(slice(0, 0), slice(0, 0))


def contiguous_folds(rows: Ints, count: int | None, gap: int) -> list[Fold]:
    """Blocks of equally many results. `rows` places each result in the table, and `gap` counts rows of that table."""
    count = count or (10 if len(rows) < FEW_RESULTS else 5)
    edges = np.linspace(0, len(rows), min(count, len(rows)) + 1).astype(int).tolist()
    folds = []
    for start, stop in pairwise(edges):
        most = int(MOST_GAP * (stop - start))
        first = max(int(np.searchsorted(rows, rows[start] - gap)), start - most)
        last = min(int(np.searchsorted(rows, rows[stop - 1] + gap, side="right")), stop + most)
        folds.append(Fold(slice(start, stop), slice(first, last)))
    return folds


def thinned(count: int, most: int) -> Ints:
    """At most `most` positions, spread over the whole history. Jitter keeps them out of step with any cycle."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def by_stretch(values: Floats, stretches: int = STRETCHES) -> Floats:
    """Sums along the first axis over consecutive stretches."""
    return np.add.reduceat(values, np.unique(np.arange(stretches) * len(values) // stretches), axis=0)


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def sure_gain(before: Floats, after: Floats, caution: float = 1.0) -> float:
    """The share by which errors `after` are below errors `before`, less `caution` standard errors."""
    old, new = by_stretch(before**2), by_stretch(after**2)
    ratio = new.sum() / (old.sum() + 1e-300)
    doubt = np.sqrt(np.sum((new - ratio * old) ** 2)) / (old.sum() + 1e-300)
    return float(1.0 - np.sqrt(ratio + caution * doubt))


def persistence(errors: Floats) -> float:
    """The share of an error that lasts to the next result."""
    return max(float(errors[1:] @ errors[:-1] / (errors @ errors + 1e-300)), 0.0)
