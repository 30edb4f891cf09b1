"""How far a row is outside the region that is known: the training rows, and what has been followed or accepted."""

import math

from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import dot
from covary._numba.structs import Records
from covary.arrays import Floats
from covary.checks.tags import TagRule
from covary.monitor.memory import MOST_CENTRES, TagNormal, Watch
from covary.monitor.parameters import Monitor

ACCEPTED_SHARE = 0.7  # of the distance limit, around an accepted operating point
LEAST_MARGIN = 0.24  # of half a range, as in training; so that a range that has grown keeps room for the deadband
CREEP_GAIN, FURTHEST_CREEP = 5.0, 0.5  # a range follows the tag at so many level gains, by up to so much of itself


@subroutine
def factor_index(monitor: Monitor, seen: Watch, channels: Floats) -> float:
    """Hotelling's T² of the factors, or the distance to the nearest operating mode, over its limit."""
    settings = monitor.settings[0]
    factors = channels[int(settings.residuals) :]
    index = dot(factors, factors) / settings.distance
    if len(monitor.mode_centres):
        index = max(index, _nearest_mode(monitor.mode_centres, monitor.mode_weights, factors) / settings.hole)
    for k in range(int(min(seen.progress[0].centres, MOST_CENTRES))):
        apart = 0.0
        for a in range(len(factors)):
            apart += (factors[a] - seen.centres[k, a]) ** 2
        index = min(index, apart / (ACCEPTED_SHARE * settings.distance))
    return float(index)


@inline_subroutine
def _nearest_mode(centres: Floats, weights: Floats, factors: Floats) -> float:
    """Squared, with each mode measured by its own spread."""
    best = math.inf
    for mode in range(len(centres)):
        total = 0.0
        for a in range(len(factors)):
            along = 0.0
            for b in range(len(factors)):
                along += weights[mode, a, b] * (factors[b] - centres[mode, b])
            total += along**2
        best = min(best, total)
    return best


@inline_subroutine
def range_index(rules: Records[TagRule], normal: Records[TagNormal], z: Floats, excess: Floats) -> float:
    """Also fills in how far each tag is past its training range."""
    worst = 0.0
    for j in range(len(z)):
        rule, known = rules[j], normal[j, 0]
        half = 0.5 * (known.high - known.low)
        worst = max(
            worst, abs(z[j] - known.low - half) / (half + max(rule.margin * rule.per_scale, LEAST_MARGIN * half))
        )
        value = z[j] * rule.scale + rule.mean
        past = value - min(max(value, rule.low), rule.high)
        excess[j] = past if abs(past) > 1e-6 * rule.margin else 0.0  # not mere rounding
    return worst**2


@inline_subroutine
def second_excess(rules: Records[TagRule], z: Floats) -> float:
    """The second furthest that a tag is past its training range, which one failed sensor cannot raise."""
    first, second = 0.0, 0.0
    for j in range(len(z)):
        rule = rules[j]
        value = z[j] * rule.scale + rule.mean
        past = rule.related * max(value - rule.high, rule.low - value) * rule.per_scale
        first, second = max(first, past), max(second, min(first, past))
    return second


@inline_subroutine
def follow_ranges(rules: Records[TagRule], normal: Records[TagNormal], z: Floats, excess: Floats, gain: float) -> None:
    """Seasons take tags slowly past their training ranges. Call it only for a row that raises no alert."""
    for j in range(len(z)):
        rule, known = rules[j], normal[j, 0]
        if excess[j] and abs(excess[j]) < FURTHEST_CREEP * (rule.high - rule.low) * rule.related:
            known.high += CREEP_GAIN * gain * max(z[j] - known.high, 0.0)
            known.low += CREEP_GAIN * gain * min(z[j] - known.low, 0.0)
