"""How a live model and a candidate did on the same rows, whether those came from files or from a shadow run."""

from dataclasses import dataclass, field

import numpy as np

from covary.arrays import Floats, Ints
from covary.names import listing
from covary.rows import ALERTS, STATUS_NAMES, Reason, Results, Rows, Status
from covary.schema import Schema

COUNTED = (*STATUS_NAMES, *ALERTS, "alert", "suspect", "doubt")
# A model has no say in these, and one tag that is always absent would hide every other suspect.
_JUDGED = np.uint8(0xFF & ~int(Reason.MISSING | Reason.BAD_QUALITY | Reason.STALE | Reason.OUT_OF_SERVICE))
# A model's own reasons to call a row uncertain, beside its alerts and suspects. Warming up passes by itself.
_DOUBTS = np.uint32(Reason.UNUSUAL_PACE | Reason.DEAD_FEED | Reason.BIAS_AT_LIMIT | Reason.LAB_OVERDUE)


@dataclass
class Evidence:
    """Wherever there are two, the live model comes first."""

    rows: int = 0
    learned_rows: int = 0  # left out of all else, since one of the two has learned from them
    counts: Ints = field(default_factory=lambda: np.zeros((2, len(COUNTED)), np.int64))
    # By target, (n, 7): a lab result, then each model's estimate, low and high for the row on which it was sampled.
    pairs: dict[str, Floats] = field(default_factory=dict)
    stretches: list[tuple[Rows, Rows]] = field(default_factory=list)  # one unit's running rows each, to try faults on

    def count(self, live: Results, candidate: Results) -> None:
        self.rows += len(live.status)
        for counts, results in zip(self.counts, (live, candidate), strict=True):
            kinds = results.alerts.any(axis=1), (results.suspects & _JUDGED).any(axis=1), results.reasons & _DOUBTS
            statuses = np.bincount(results.status, minlength=len(Status))
            counts += [*statuses, *results.alerts.sum(axis=0), *map(np.count_nonzero, kinds)]


def intervals(results: Results, t: int) -> Floats:
    """(n, 3): one model's columns of `Evidence.pairs`."""
    return results.estimates[:, t][:, [0, 2, 3]]


def accuracy(pairs: Floats) -> tuple[Floats, Floats]:
    """Each model's RMS error, and the share of the results inside its interval."""
    lab, value, low, high = pairs[:, :1], pairs[:, 1::3], pairs[:, 2::3], pairs[:, 3::3]
    return np.sqrt(np.mean((value - lab) ** 2, axis=0)), np.mean((low <= lab) & (lab <= high), axis=0)


class Translation:
    """Rows laid out for one model, as another takes them."""

    def __init__(self, source: Schema, schema: Schema) -> None:
        self._columns = [source.position(name) if source.knows(name) else -1 for name in schema.tags]
        tags = [(tag, source.manifest.tags[j], j) for tag, j in zip(schema.manifest.tags, self._columns, strict=True)]
        if lacking := [tag.name for tag, given, j in tags if j < 0 or bool(tag.levels) != bool(given.levels)]:
            raise ValueError(
                f"a shadow gets only what the live model takes, and this one also needs {listing(lacking)}; "
                "compare the two on files"
            )
        self._levels = {
            k: np.array([*(schema.level(k, level) for level in given.levels), -1.0])
            for k, (_, given, _) in enumerate(tags)
            if given.levels
        }

    def __call__(self, rows: Rows) -> Rows:
        values = rows.values[:, self._columns]
        distrusted = None if rows.distrusted is None else rows.distrusted[:, self._columns]
        ages = None if rows.ages is None else rows.ages[:, self._columns]
        for k, levels in self._levels.items():
            codes = values[:, k]
            known = np.where(np.isin(codes, np.arange(len(levels))), codes, -1).astype(np.int64)
            values[:, k] = np.where(np.isfinite(codes), levels[known], np.nan)
        return Rows(values, rows.times, distrusted, ages)
