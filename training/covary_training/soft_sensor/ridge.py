"""The linear base: ridge regressions for every fold and penalty, from Gram matrices alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.numerics.gram import shifted_solutions
from covary_training.numerics.parallel import CHUNK, in_threads
from covary_training.numerics.series import persists, rms
from covary_training.soft_sensor.basis import Line
from covary_training.soft_sensor.folds import EVERYTHING, Fold
from covary_training.soft_sensor.stacking import stacking_weights

PENALTIES = np.logspace(2, -9, 34)  # as shares of the mean eigenvalue
# Errors that last from one result to the next let any slow tag pass for a cause. Weighting towards the changes
# between results (generalised least squares) finds slopes that still hold after the plant has drifted.
GLS_RHO = 0.8
DECISIVENESS = 30  # a penalty whose held-out squared error is 1/30 above the best counts 1/e as much
# A weak penalty leans on small differences between related tags. Those hold on blocks among the training rows far
# better than they do later, so each tenfold weaker penalty must lower the held-out squared error by this share.
WEAKNESS = 0.1
REWEIGHTINGS = 2
FEWEST_FOR_THREADS = 150  # features: a smaller system is solved before a thread has started
MOST_REWEIGHTED = 1000  # features


@dataclass(frozen=True)
class Moments:
    """Sums over rows of the table [z, y]."""

    count: int
    total: Floats
    products: Floats
    changes: Floats  # products of the differences between consecutive rows

    @classmethod
    def of(cls, z: Floats, y: Floats) -> "Moments":
        width = z.shape[1] + 1
        products, changes = np.zeros((2, width, width))
        for start in range(0, len(y), CHUNK):
            table = np.column_stack([z[start : start + CHUNK], y[start : start + CHUNK]])
            moves = np.diff(table, axis=0)
            products += table.T @ table
            changes += moves.T @ moves
        return cls(len(y), np.append(z.sum(axis=0), y.sum()), products, changes)

    def plus(self, part: "Moments") -> "Moments":
        return Moments(
            self.count + part.count, self.total + part.total, self.products + part.products, self.changes + part.changes
        )

    @property
    def mean(self) -> Floats:
        return self.total / self.count

    @cached_property
    def centred(self) -> Floats:
        return self.products - np.outer(self.total, self.mean)

    def gram(self, rho: float) -> Floats:
        """Centred, and weighted for AR(1) errors with the coefficient `rho`."""
        return (1 - rho) ** 2 * self.centred + rho * self.changes if rho else self.centred


@dataclass(frozen=True)
class Ridges:
    """One regression, posed once for each fold and, last, for all rows."""

    folds: Sequence[Fold]
    learned: list[Moments]
    held: list[Moments]

    @classmethod
    def of(cls, z: Floats, y: Floats, folds: Sequence[Fold]) -> "Ridges":
        ends = (end for fold in folds for part in (fold.held, fold.purged) for end in (part.start, part.stop))
        parts = {(a, b): Moments.of(z[a:b], y[a:b]) for a, b in pairwise(sorted(set(ends)))}

        def total(span: slice, *, inside: bool) -> Moments:
            return reduce(Moments.plus, (m for (a, _), m in parts.items() if (span.start <= a < span.stop) == inside))

        learned = [total(fold.purged, inside=False) for fold in (*folds, EVERYTHING)]
        return cls(folds, learned, [total(fold.held, inside=True) for fold in folds])

    def lines(self, rho: float, priors: Sequence[Floats] | None = None) -> list[Line]:
        """Averaged over the penalties that validate nearly best. `priors` are expected sizes of slopes."""
        priors = priors or [np.ones(len(self.held[0].total) - 1)] * len(self.learned)
        each = in_threads if len(priors[0]) >= FEWEST_FOR_THREADS else map
        paths = list(each(lambda k: _path(self.learned[k], rho, priors[k]), range(len(self.learned))))
        # In logs, so that each block has one vote, however wild it was.
        loss = WEAKNESS * np.maximum(-np.log10(PENALTIES), 0.0)
        for path, learned, held in zip(paths, self.learned, self.held, strict=False):
            weights = np.vstack([path, -np.ones(len(PENALTIES))])
            squares = (weights * (held.centred @ weights)).sum(axis=0)
            squares += held.count * ((held.mean - learned.mean) @ weights) ** 2
            loss += np.log(np.maximum(squares, 1e-12)) * held.count / self.learned[-1].count
        odds = np.exp(DECISIVENESS * (loss.min() - loss))
        best = [path @ odds / odds.sum() for path in paths]
        return [Line(w, float(m.mean[-1] - m.mean[:-1] @ w)) for w, m in zip(best, self.learned, strict=True)]

    def sparser(self, rho: float, lines: list[Line]) -> list[Line]:
        """Shrink small slopes harder than large ones, which suits a target that few of the features drive."""
        for _ in range(REWEIGHTINGS):
            sizes = [np.abs(line.slopes) ** 0.7 + 1e-9 for line in lines]
            lines = self.lines(rho, [size / rms(size) + 0.02 for size in sizes])
        return lines

    def errors(self, lines: list[Line], z: Floats, y: Floats) -> Floats:
        return np.hstack([y[fold.held] - line(z[fold.held]) for line, fold in zip(lines, self.folds, strict=False)])


def _path(moments: Moments, rho: float, prior: Floats) -> Floats:
    """Slopes (f, penalties)."""
    gram = moments.gram(rho)
    scaled = gram[:-1, :-1] * prior * prior[:, None]
    penalties = PENALTIES * max(np.trace(scaled), 0.0) / len(prior) + 1e-12
    return prior[:, None] * shifted_solutions(scaled, moments.count, gram[:-1, -1] * prior, penalties)


def fit_base(z: Floats, y: Floats, folds: Sequence[Fold], present: Bools | None = None) -> tuple[list[Line], Floats]:
    """A blend of ridge regressions for each fold and, last, for all rows; and its held-out errors.

    Some of them read only the columns marked `present`, so that the past counts by degrees.
    """
    ridges = Ridges.of(z, y, folds)
    plain = {0.0: ridges.lines(0.0)}
    if persists(y - plain[0.0][-1](z)):
        plain[GLS_RHO] = ridges.lines(GLS_RHO)
    kinds = [ridges.sparser(*each) for each in plain.items() if z.shape[1] <= MOST_REWEIGHTED]
    if present is None or present.all() or not present.any() or not kinds:
        kinds += plain.values()
    else:
        places = np.eye(len(present))[:, present]
        kinds.append([Line(places @ line.slopes, line.bias) for line in fit_base(z[:, present], y, folds)[0]])
    errors = np.column_stack([ridges.errors(lines, z, y) for lines in kinds])
    weights = stacking_weights(errors)
    mixed = [Line.joined(list(map(Line.times, lines, weights))) for lines in zip(*kinds, strict=True)]
    return mixed, errors @ weights
