"""What a fault looks like, and whether two look alike. See docs/guides/history.md.

A pattern is kept in engineering units, so that any model with the same tags can read it. Two things are compared: the
directions in which the plant left its normal behaviour, and what each tag did.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.arrays import Bytes, Floats
from covary.engine import Engine
from covary.monitor.decoder import derivatives
from covary.rows import CHANGED, Cause, Reason

DIRECTIONS, SUMS = 8, 4
LEAST_ROWS, MOST_ROWS = 5, 512  # of trouble in a pattern
ALIKE = 0.8  # the least likeness for which a fault is cited
_BY_DIRECTIONS = 0.35  # their share of the likeness; they cannot tell a tag that reads high from one that reads low
_STUCK = 4.0  # counts like a gross offset, since a stuck tag's error is only whatever the plant does meanwhile
_USUAL_VARIANCE = 3.0  # a direction counts once it varies by so many times more than in training
_LEAST_ERROR = 0.05  # in standard deviations; below it a tag that is a copy of another would outweigh all the rest
_FARTHEST = 1e6  # standard deviations; a wilder reading says no more, and its square could overflow
_BLOCK = 64  # rows that are added to a sketch at once


class Troubled(NamedTuple):
    """Rows under a fault, each field (n, m) and as in `covary.rows.Results`."""

    measured: Floats
    corrected: Floats
    excess: Floats
    suspects: Bytes
    causes: Bytes


class Pattern(NamedTuple):
    """Sums over rows, of which the k-th weighs k: how a fault settles says more than how it began."""

    rows: int
    sums: Floats  # (m, SUMS) of each tag's residual, its square, its excess, and 1 while it is stuck
    sketch: Floats  # (m, DIRECTIONS) times its transpose, the leading part of the summed products of the deviations


class Signature(NamedTuple):
    """A pattern in one model's terms. Each part has length 1, or is 0."""

    directions: Floats  # (q, DIRECTIONS) times its transpose, the logarithm of the deviations' second moments
    tags: Floats  # (m * SUMS,)

    def likeness(self, other: "Signature") -> float:
        """1 for the same pattern, 0 for unrelated ones."""
        directions = ((self.directions.T @ other.directions) ** 2).sum()
        return float(_BY_DIRECTIONS * directions + (1 - _BY_DIRECTIONS) * (self.tags @ other.tags))


class Patterns:
    """Makes and reads patterns with one model."""

    def __init__(self, model: Engine) -> None:
        self._means, self._scales = model.schema.means, model.schema.scales
        self._errors = self._scales * [max(tag.rebuild_error, _LEAST_ERROR) for tag in model.manifest.tags]
        # Turns a deviation into the monitor's channels, which were independent and of unit variance in training.
        self._whitening = derivatives(model.learned.relation(), np.zeros(len(self._scales))).T / self._scales

    def residuals(self, measured: Floats, corrected: Floats) -> Floats:
        """Measured minus corrected; 0 where either is missing."""
        return self._bounded(measured, corrected)

    def extended(self, pattern: Pattern, rows: Troubled, usual: Floats) -> Pattern:
        """With further rows. `usual` (m,) is the residual that the unit had before the fault."""
        residuals = self.residuals(rows.measured, rows.corrected)
        residuals -= usual * (residuals != 0)
        deviations = self._bounded(
            np.where(np.isfinite(rows.measured), rows.measured - usual, rows.corrected), self._means
        )
        stuck = (rows.suspects & int(Reason.FROZEN) > 0) | (rows.causes & (CHANGED - 1) == int(Cause.STUCK))
        parts = np.stack([residuals, residuals**2, self._bounded(rows.excess, np.zeros(1)), stuck], axis=2)
        ranks, sketch = pattern.rows + np.arange(1.0, len(residuals) + 1), pattern.sketch
        for start in range(0, len(ranks), _BLOCK):
            both = np.hstack([sketch, deviations[start : start + _BLOCK].T * np.sqrt(ranks[start : start + _BLOCK])])
            channels = self._whitening @ both
            sketch = both @ np.linalg.eigh(channels.T @ channels)[1][:, -DIRECTIONS:]
        return Pattern(pattern.rows + len(ranks), pattern.sums + np.tensordot(ranks, parts, 1), sketch)

    def signature(self, pattern: Pattern) -> Signature:
        weight = pattern.rows * (pattern.rows + 1) / 2
        axes, sizes, _ = np.linalg.svd(self._whitening @ pattern.sketch, full_matrices=False)
        logs = np.log(np.maximum(sizes**2 / weight / _USUAL_VARIANCE, 1.0))
        mean, square, excess, stuck = pattern.sums.T / weight
        spread = np.log(np.maximum((square - mean**2) / self._errors**2, 1.0)) / 2
        shifts = np.concatenate([mean / self._errors, 2 * excess / self._scales])
        tags = np.concatenate([np.sign(shifts) * np.log1p(shifts**2) / 2, spread, _STUCK * stuck])
        return Signature(axes * np.sqrt(_unit_length(logs)), _unit_length(tags))

    def _bounded(self, values: Floats, origin: Floats) -> Floats:
        with np.errstate(invalid="ignore", over="ignore"):
            distances = values - origin
        most = _FARTHEST * self._scales
        return np.where(np.isfinite(distances), np.clip(distances, -most, most), 0.0)


def most_alike(signature: Signature, known: Sequence[Signature]) -> tuple[int, float] | None:
    """The place in `known` of the fault to cite, and its likeness; None if all are unlike it."""
    likeness, place = max(((signature.likeness(other), k) for k, other in enumerate(known)), default=(0.0, 0))
    return (place, min(likeness, 1.0)) if likeness >= ALIKE else None


def _unit_length(vector: Floats) -> Floats:
    return vector / (float(np.linalg.norm(vector)) or 1.0)
