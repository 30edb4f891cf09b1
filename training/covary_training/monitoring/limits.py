"""Limits from the engine's own statistics on held-out blocks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, expit, logit, ndtri

from covary.arrays import Bools, Floats
from covary.monitor.charts import DISTANCE, DYNAMIC, INSTANT, SHIFTED, SMOOTHED, UNSETTLED
from covary.monitor.parameters import sudden_limit
from covary_training.monitoring.weighting import LEAST_NOISE

SHARES = 4  # the false-alert rate is shared among statistics, which are far from independent
HELD = 4  # rows for which the deadband and delays hold an alert, for each on which a running mean is over its limit
DISTANCE_MARGIN = 1.5  # slow factors are the worst sampled of all, and the tag ranges back this check up
WANDER_MARGIN = 2.0  # drifts are not independent draws: an overhaul shifts many sensors at once
LOOSELY_BELOW, REDUNDANT_BELOW = 0.6, 0.45  # rebuild errors, in standard deviations
EM_STEPS = 30
COLLINEAR_VIF = 10.0  # the usual mark of a tag that the others explain


@dataclass(frozen=True)
class TagLimits:
    rebuild_error: float
    offset_limit: float
    redundant: bool
    update_ratio: float


def tail(values: Floats, rate: float) -> float:
    """The value exceeded at `rate`, for a sum of squares.

    The observed quantile is held between two extrapolations from the bulk: a light tail, since few independent rows
    understate it, and a heavy one, since faults in the training period overstate it.
    """
    values = values[np.isfinite(values)]
    if not len(values) or values.max() <= 0:
        return 0.0
    middle, upper, seen = np.quantile(values, [0.5, 0.8, 1 - rate])
    reach = ndtri(rate) / ndtri(0.2)
    light = (np.cbrt(middle) + reach * (np.cbrt(upper) - np.cbrt(middle))) ** 3  # Wilson-Hilferty
    heavy = 4.0 * middle * min(upper / max(middle, 1e-12), 3.0) ** reach
    return float(min(max(seen, light), heavy))


def statistic_limits(trace: Floats, rate: float, residuals: int, factors: int, wanders: bool) -> dict[str, float]:
    share = rate / SHARES
    # What the weights promise, allowances included, even where held-out rows happened to be quieter.
    nominal = float(chdtri(max(residuals, 1), share))
    nominal *= WANDER_MARGIN if wanders else 1.0
    lasting = nominal if wanders else max(residuals, 1.0)
    return {
        "instant": max(tail(trace[:, INSTANT], share), nominal),
        "smoothed": max(tail(trace[:, SMOOTHED], share / HELD), lasting),
        "shifted": max(tail(trace[:, SHIFTED], share / HELD), nominal),
        "dynamic": max(tail(trace[:, DYNAMIC], share / HELD), lasting),
        "distance": DISTANCE_MARGIN * max(tail(trace[:, DISTANCE], share), float(chdtri(factors, share))),
        "unsettled": mixing_share(trace[:, UNSETTLED]),
    }


def mixing_share(log_ratios: Floats) -> float:
    """The weight of one density in its mixture with another, by expectation-maximisation.

    One more row is counted for it, since a history of n rows cannot rule out what happens once in n.
    """
    log_ratios, share = log_ratios[np.isfinite(log_ratios)], 0.5
    for _ in range(EM_STEPS):
        share = float(expit(log_ratios + logit(share)).sum() + 1) / (len(log_ratios) + 1)
    return share


def tag_limits(errors: Floats, moves: Floats, changed: Bools, inflation: Floats, drift: float) -> list[TagLimits]:
    """From each tag's held-out `errors` and innovations (`moves`) given the others, whether its reading
    `changed` on those rows, all (n, m), and its VIF."""
    sizes = np.array([_robust_rms(column) for column in errors.T])
    # A wrong repair replaces a true reading, so a tag's large errors count in full here.
    full = np.sqrt(np.mean(errors**2, axis=0))
    redundant = (np.maximum(full, sizes) < REDUNDANT_BELOW) | ((inflation > COLLINEAR_VIF) & (sizes < LOOSELY_BELOW))
    largest = np.quantile(np.abs(moves), 0.999, axis=0)
    squares = np.minimum(moves**2, largest**2)
    ratios = (squares * changed).sum(axis=0) / (changed.sum(axis=0) * squares.mean(axis=0) + 1e-30)
    return [
        TagLimits(float(size), sudden_limit(size, move, drift, backed), bool(backed), max(float(ratio), 1.0))
        for size, move, backed, ratio in zip(sizes, largest, redundant, ratios, strict=True)
    ]


def _robust_rms(values: Floats) -> float:
    values = np.abs(values[np.isfinite(values)])
    if len(values) < 3:
        return 1.0
    return max(float(np.sqrt(np.mean(np.minimum(values, 3 * np.quantile(values, 0.8)) ** 2))), LEAST_NOISE)
