"""How one estimate did against a period's lab results, and which of those results do not count."""

from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist

import numpy as np

from covary.arrays import Bools, Floats, Ints
from covary.bundle.manifest import Target
from covary.prediction.bias import ABSURD, REJECT_AT, Z90
from covary_training.evaluation.pairs import Pairs

MOST_SLIPS, FEW_SLIPS = 0.05, 2  # of the results, or so many: large errors that keep coming are the model's
CODE = 20.0  # of the target's standard deviations: one value that keeps coming, so far off, stands for "no result"


class Use(IntEnum):
    """What became of a lab result."""

    COUNTED = 0
    IMPLAUSIBLE = 1
    WARMING_UP = 2  # the estimate did not yet have the past rows that it reads
    NO_ESTIMATE = 3  # the row was bad


@dataclass(frozen=True)
class TargetOutcome:
    target: Target
    good: float  # share of rows on which the estimate's status was good
    results: Pairs  # all of them
    uses: Ints  # `Use`, for each
    pairs: Pairs  # those that count
    trusted: Pairs  # those of the pairs that fell on rows where the status was good
    independent: float  # how many results the pairs are worth, as errors persist

    def left_out(self, use: Use) -> Pairs:
        return self.results.part(self.uses == use)

    @property
    def often_implausible(self) -> bool:
        return _are_many(self.uses == Use.IMPLAUSIBLE)

    @property
    def ends_in_doubt(self) -> bool:
        """Whether the last result was implausible, which no later one shows to be a slip and not a step."""
        judged = self.uses[self.uses <= Use.IMPLAUSIBLE]
        return bool(len(judged) and judged[-1] == Use.IMPLAUSIBLE)


def outcome(
    target: Target, share_good: float, results: Pairs, rows: Floats, good: Bools, warming: Bools
) -> TargetOutcome:
    """The arrays tell of the row on which each result was sampled."""
    uses = np.select([np.isnan(results.estimate), warming & ~good], [Use.NO_ESTIMATE, Use.WARMING_UP], Use.COUNTED)
    with np.errstate(all="ignore"):
        values = np.array([results.lab, results.estimate, results.low, results.high])
        lab, estimate, low, high = np.log(values) if target.log else values
        _, places, counts = np.unique(results.lab, return_inverse=True, return_counts=True)
        farthest = np.where(counts[places] > FEW_SLIPS, CODE * (target.deviation or np.inf), np.inf)
        possible = np.abs(lab - estimate) <= np.minimum(farthest, ABSURD * target.max_bias)
    possible &= results.lab == np.clip(results.lab, target.minimum, target.maximum)
    uses[~possible & (uses != Use.NO_ESTIMATE)] = Use.IMPLAUSIBLE
    judged = np.flatnonzero(uses == Use.COUNTED)
    half_widths = np.fmax(np.fmax(high - estimate, estimate - low), target.half_width)
    uses[judged[_slips(lab[judged], estimate[judged], half_widths[judged] / Z90, good[judged])]] = Use.IMPLAUSIBLE
    counted = uses == Use.COUNTED
    pairs, trusted = results.part(counted), results.part(counted & good)
    return TargetOutcome(target, share_good, results, uses, pairs, trusted, _independent(target, rows[counted]))


def _slips(lab: Floats, estimate: Floats, deviations: Floats, good: Bools) -> Bools:
    """Results as far off as lab feedback refuses, where neither neighbour errs alike: that would be the process."""
    misses = lab - estimate
    if len(misses) < 3:
        return np.zeros(len(misses), bool)
    steps = np.diff(misses)
    scatter = np.median(np.abs(steps - np.median(steps))) / NormalDist(sigma=np.sqrt(2)).inv_cdf(0.75)
    limit = REJECT_AT * np.maximum(deviations, scatter)

    def jump(series: Floats) -> Floats:
        """How far each value lies beyond both of its neighbours."""
        mirrored = np.pad(series, 1, "reflect")
        before, after = mirrored[:-2], mirrored[2:]
        return np.abs(series - np.clip(series, np.minimum(before, after), np.maximum(before, after)))

    slips: Bools = (np.abs(misses) > limit) & (jump(misses) > np.maximum(limit, np.abs(misses) / 2))
    slips &= good | (jump(lab) > jump(estimate))  # on a flagged row it may be the estimate that jumped
    return np.zeros_like(slips) if _are_many(slips) else slips


def _are_many(slips: Bools) -> bool:
    return bool(slips.sum() > max(FEW_SLIPS, MOST_SLIPS * len(slips)))


def _independent(target: Target, rows: Floats) -> float:
    """Bartlett's count for a mean square, from the part of the held-out error that fades."""
    if len(rows) < 2:
        return len(rows)
    drift = target.drift
    share = drift.fading / (drift.noise + drift.fading)
    apart = np.arange(1, len(rows))
    correlations = share * np.exp(-apart * np.ptp(rows) / (len(rows) - 1) / drift.fading_rows)
    return float(len(rows) / (1 + 2 * (1 - apart / len(rows)) @ correlations**2))
