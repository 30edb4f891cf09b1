"""The lab correction: a Kalman filter whose state is a few coefficients, and whose measurements are lab results.

    result - raw prediction = slow + fading + upset + region + slopes . operating point + noise

The first two and the noise are the parts of `covary.bundle.manifest.Drift`. So the fraction by which a result moves
the correction follows from the held-out errors and from the time since the last result. A model errs in another way
in an upset or outside its training region, so those get coefficients of their own, which count only there.
"""

import math
from typing import NamedTuple

import numpy as np

from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.structs import Records, Struct
from covary.arrays import Floats
from covary.bundle.manifest import Manifest, Target
from covary.prediction.archive import Prediction
from covary.prediction.position import COORDINATES, FARTHEST, REACH, Position, coordinate

Z90 = 1.645
AT_LIMIT = 0.999  # of the largest bias allowed
REJECT_AT, STEP_AT, CLAMP_AT = 6.0, 3.0, 2.5  # standard deviations of surprise
ABSURD = 100.0  # times the largest bias allowed
SCATTER_WIDENING = 2.0
SPREAD_GAIN, ERROR_RESULTS = 0.08, 20
LEAST_SCATTER = 0.25
HARMLESS = 0.33  # of the model's own error: doubts that add less widen the interval by about 5%

# As shares of the model's error variance:
UNKNOWN = 0.5  # by how much a bias that no result has confirmed may well be off
KNOWN = 0.25  # and by how much the interval allows for that
RESTLESS = 0.015  # what the lasting parts gain with every result, so that they never stop learning
LEAST_NOISE = 0.1  # a sample is never taken quite on its row
LEAST_AGEING = 0.1  # over the length of the training history
SLOPE_PRIORS = (0.2, 0.1, 0.025, 0.05, 0.05, 0.05, 0.05, 0.05)  # for each coordinate

SLOPE_MEMORY = 0.99  # from one result to the next
LOCAL = 0.15  # of the variance that an upset or extrapolation adds: the part that lasts, and the part that is noise

SLOW, FADING, UPSET, FIRST_REGION, FIRST_SLOPE = 0, 1, 2, 3, 6  # the coefficients
SIZE = FIRST_SLOPE + COORDINATES
# The rows of a filter's table: the coefficients; which upset or region each serves, and when it last learned;
# their covariance with the latest result; and from there on, with each other.
MEAN, KEY, USED, CROSS, COVARIANCE = range(5)
TABLE = (COVARIANCE + SIZE, SIZE)


class TargetRule(Struct):
    """A `Target` as kernels read it. With `log`, all but the two limits are in logs."""

    log: float
    minimum: float
    maximum: float
    error: float  # the standard deviation that gives its interval
    scatter: float  # see `Target.scatter`
    scatter_slope: float
    noise: float
    fading: float
    fading_rows: float
    walk: float
    trusted_rows: float  # for so many the estimate stays good without the lab
    ageing: float  # the variance that its error gains in that time
    max_bias: float
    lagged: float
    period: float
    window: float  # the lab window, in rows
    resolution: float  # of stored predictions: a power of two, which lets them compress


class MatchedResult(Prediction, Position):
    """A lab result, with the prediction for its row."""

    value: float
    frozen: float  # 1 if the bias was frozen when it was entered
    separate: float  # seconds between two samples that are surely not one
    doubt: float  # the least `Bias.doubt` that it meets
    surprising: float


class Bias(Struct):
    """What a filter keeps beside its table."""

    grade: float = math.nan  # that it serves
    tick: float  # of the last sample that moved it
    confirmed: float  # the tick up to which the lab or an operator has vouched for the estimate
    drift: float  # the drift index then
    variance: float  # of the correction at that sample
    sloped: float  # what the slopes added there
    held: float = math.nan  # the whole correction, from a freeze until the next result that moves it
    spread: float = 1.0  # squared ratio of the errors seen to the errors expected
    error: float  # rolling mean square error against the lab
    accepted: float  # results that it rests on
    surprise: float  # error of the last result, if that was large; when such errors began, and on how many rows
    surprise_time: float
    surprise_rows: float
    disputed: float  # 1 if the last result was far off, and was refused or met a frozen bias
    doubt: float  # variance that a change of model or a loss of state has added since the last result
    elsewhere: float  # how far results for other grades have moved theirs since then


class Filter(NamedTuple):
    bias: Bias
    table: Floats  # TABLE


def target_rules(manifest: Manifest) -> Records[TargetRule]:
    targets, lagged = manifest.targets, {f.tag for f in manifest.features if f.lag + f.window > 1}
    errors = np.array([target.half_width / Z90 for target in targets])
    drifts = [target.drift.model_dump() for target in targets]
    ageing = [_ageing(target, manifest.lab_window) for target in targets]
    return TargetRule.array(
        len(targets),
        log=[target.log for target in targets],
        minimum=[-np.inf if target.minimum is None else target.minimum for target in targets],
        maximum=[np.inf if target.maximum is None else target.maximum for target in targets],
        error=errors,
        scatter=[target.scatter[0] for target in targets],
        scatter_slope=[target.scatter[1] for target in targets],
        **{name: [drift[name] for drift in drifts] for name in ("noise", "fading", "fading_rows", "walk")},
        trusted_rows=[rows for rows, _ in ageing],
        ageing=[variance for _, variance in ageing],
        max_bias=[target.max_bias for target in targets],
        lagged=[any(target.sensitivity.get(tag, 1.0) > 0 for tag in lagged) for target in targets],
        period=manifest.period or 0.0,
        window=manifest.lab_window,
        resolution=2.0 ** np.floor(np.log2(errors) - 10),
    )


def _ageing(target: Target, lab_window: int) -> tuple[float, float]:
    """`TargetRule.trusted_rows` and `ageing`: the more of the held-out errors lasted, the sooner trust ends.

    Errors that seemed to fade may be a walk too slow for the history to show. And a walk is no faster than one that
    would have made up the whole error in that history.
    """
    drift, rows, stated = target.drift, target.history_rows or 2 * lab_window, (target.half_width / Z90) ** 2
    usual = min(stated, drift.noise + drift.fading)
    grown = min(max(drift.walk * rows, drift.fading, LEAST_AGEING * usual), stated)
    return rows * max(usual / grown, 1.0), max(usual, grown)


def restarted(rules: Records[TargetRule], count: int) -> Floats:
    """(t, count, *TABLE) for filters that have had no result."""
    tables = np.zeros((len(rules), count, *TABLE))
    variances = np.zeros((len(rules), SIZE))
    variances[:, SLOW], variances[:, FADING] = UNKNOWN * rules["error"] ** 2, rules["fading"]
    variances[:, FIRST_SLOPE:] = np.outer(rules["error"] ** 2, SLOPE_PRIORS)
    tables[:, :, COVARIANCE + np.arange(SIZE), np.arange(SIZE)] = variances[:, None]
    return tables


@inline_subroutine
def natural(rule: TargetRule, value: float) -> float:
    """From the graph's scale to engineering units."""
    return float(min(max(math.exp(value) if rule.log else value, rule.minimum), rule.maximum))


@inline_subroutine
def _region_at(table: Floats, at: Position) -> int:
    """The coefficient that serves it, or -1."""
    for k in range(FIRST_REGION, FIRST_SLOPE):
        if int(table[KEY, k]) & int(at.region):
            return k
    return -1


@inline_subroutine
def _weight(table: Floats, at: Position, k: int) -> float:
    """Of a coefficient in the correction at a position."""
    if k >= FIRST_SLOPE:
        return coordinate(at, k - FIRST_SLOPE)
    if k >= FIRST_REGION:
        return coordinate(at, REACH) / FARTHEST if at.region and k == _region_at(table, at) else 0.0
    return (
        1.0 if k != UPSET or (table[KEY, k] and (at.episode == table[KEY, k] or at.settled == table[KEY, k])) else 0.0
    )


@inline_subroutine
def _terms(table: Floats, at: Position, first: int) -> float:
    total = 0.0
    for k in range(first, SIZE):
        total += table[MEAN, k] * _weight(table, at, k)
    return total


@inline_subroutine
def _bounded(rule: TargetRule, value: float) -> float:
    return float(min(max(value, -rule.max_bias), rule.max_bias))


@inline_subroutine
def bias_at(rule: TargetRule, own: Filter, at: Position) -> float:
    if not math.isnan(own.bias.held):
        return _bounded(rule, own.bias.held)
    slow, fading = own.table[MEAN, SLOW], own.table[MEAN, FADING]
    fading *= math.exp(-max(at.tick - own.bias.tick, 0.0) / rule.fading_rows) if fading else 0.0
    return _bounded(rule, slow + fading + (_terms(own.table, at, UPSET) if own.bias.accepted else 0.0))


@inline_subroutine
def _doubt(rule: TargetRule, bias: Bias) -> float:
    """A move in another grade's bias may or may not concern this one."""
    return bias.doubt + max(bias.elsewhere**2 - rule.error**2, 0.0)


@inline_subroutine
def unknown_variance(rule: TargetRule, bias: Bias) -> float:
    """How much less well the bias is known than the interval allows for."""
    return _doubt(rule, bias) + max(bias.variance - KNOWN * rule.error**2 - rule.fading, 0.0)


@inline_subroutine
def is_unconfirmed(rule: TargetRule, bias: Bias) -> bool:
    """A bias that is known as well as one result can tell it counts as confirmed."""
    harmless = (HARMLESS * rule.error) ** 2
    return bias.disputed > 0 or _doubt(rule, bias) > harmless or unknown_variance(rule, bias) > harmless + rule.noise


@inline_subroutine
def age(rule: TargetRule, bias: Bias, at: Position) -> float:
    """How much of the trust in the estimate is used up since it was last confirmed. 1 is the limit.

    Time and drift are two signs of the same change, so the further one counts. A drift that advises retraining is worth
    the whole time allowed.
    """
    return float(max((at.tick - bias.confirmed) / rule.trusted_rows, max(at.drift - bias.drift, 0.0) ** 2))


@subroutine
def _forget(table: Floats, k: int, variance: float) -> None:
    for other in range(SIZE):
        table[COVARIANCE + k, other], table[COVARIANCE + other, k] = 0.0, 0.0
    table[MEAN, k], table[KEY, k], table[USED, k], table[COVARIANCE + k, k] = 0.0, 0.0, 0.0, variance


@subroutine
def level(rule: TargetRule, own: Filter, slow: float) -> None:
    """Forget all that depends on the position."""
    for k in range(UPSET, SIZE):
        _forget(own.table, k, SLOPE_PRIORS[k - FIRST_SLOPE] * rule.error**2 if k >= FIRST_SLOPE else 0.0)
    own.table[MEAN, SLOW], own.bias.sloped = slow, 0.0


@subroutine
def lasting(own: Filter, at: Position) -> float:
    """The correction without its fading part: at this position, or for another grade at its last sample."""
    present = own.bias.grade == at.grade
    return float(own.table[MEAN, SLOW] + (_terms(own.table, at, UPSET) if present else own.bias.sloped))


@subroutine
def restart(rule: TargetRule, own: Filter, value: float, at: Position) -> None:
    """Know only `value`, for which an operator vouches."""
    _forget(own.table, SLOW, UNKNOWN * rule.error**2)
    _forget(own.table, FADING, rule.fading)
    level(rule, own, value)
    bias = own.bias
    bias.surprise, bias.disputed, bias.doubt, bias.elsewhere, bias.variance = 0.0, 0.0, 0.0, 0.0, 0.0
    bias.confirmed, bias.drift, bias.held = at.tick, at.drift, math.nan


@subroutine
def _is_step(bias: Bias, surprise: float, time: float, separate: float) -> tuple[bool, bool]:
    """Note a large error. Returns whether an earlier sample had one too, and whether the two show a step.

    A result that is typed in again gets another time and perhaps another rounding, so a second sample must have been
    taken `separate` seconds after the first. Sooner than that, it takes a third.
    """
    alike = bias.surprise != 0 and 0.5 < surprise / bias.surprise < 2
    second = bias.surprise != 0 and (abs(time - bias.surprise_time) >= separate or bias.surprise_rows >= 2)
    if not alike:
        bias.surprise_time, bias.surprise_rows = time, 0.0
    bias.surprise, bias.surprise_rows = 0.0 if alike and second else surprise, bias.surprise_rows + 1
    return second, alike and second


@subroutine
def _decay(table: Floats, k: int, kept: float, variance: float) -> None:
    """The time update of a coefficient that returns to 0, and has this variance in the long run."""
    table[MEAN, k] *= kept
    for other in range(SIZE):
        table[COVARIANCE + k, other] *= kept
        table[COVARIANCE + other, k] *= kept
    table[COVARIANCE + k, k] += (1 - kept**2) * variance


@subroutine
def _local(rule: TargetRule, table: Floats, then: MatchedResult) -> int:
    """The coefficient that takes a lasting change at this sample. A new region replaces the one longest unused."""
    if then.settled and then.settled == table[KEY, UPSET]:  # what that upset taught now holds for good
        table[MEAN, SLOW] += table[MEAN, UPSET]
        for other in range(SIZE):
            table[COVARIANCE + SLOW, other] += table[COVARIANCE + UPSET, other]
        for other in range(SIZE):
            table[COVARIANCE + other, SLOW] += table[COVARIANCE + other, UPSET]
        _forget(table, UPSET, 0.0)
    k = SLOW
    if then.episode:
        k = UPSET
        if table[KEY, k] != then.episode:
            _forget(table, k, rule.error**2 + LOCAL * then.region_variance)
            table[KEY, k] = then.episode
    elif coordinate(then, REACH) > 0.5 * FARTHEST:
        k = _region_at(table, then)
        if k < 0:
            k = FIRST_REGION
            for other in range(FIRST_REGION, FIRST_SLOPE):
                k = other if table[USED, other] < table[USED, k] else k
            _forget(table, k, rule.error**2 + LOCAL * then.region_variance)
            table[KEY, k] = then.region
    table[USED, k] = then.tick
    return k


@subroutine
def _learn(rule: TargetRule, own: Filter, then: MatchedResult, error: float, usual: float, step: float) -> None:
    """The Kalman filter's time and measurement updates. `step` is the size of one that the results have shown."""
    bias, table = own
    elapsed, scatter = max(then.tick - bias.tick, 0.0), rule.noise + rule.fading
    _decay(table, FADING, math.exp(-elapsed / rule.fading_rows), rule.fading)
    for k in range(FIRST_SLOPE, SIZE):
        _decay(table, k, SLOPE_MEMORY, SLOPE_PRIORS[k - FIRST_SLOPE] * rule.error**2)
    local = _local(rule, table, then)
    table[COVARIANCE + local, local] += (
        RESTLESS * (scatter + (local != SLOW) * then.region_variance) + (step / _weight(table, then, local)) ** 2
    )
    table[COVARIANCE + SLOW, SLOW] += elapsed * max(rule.walk, rule.ageing / rule.trusted_rows) + _doubt(rule, bias)

    # An upset that is over has no coefficient, so what it did to this sample is noise.
    noise = max(rule.noise, LEAST_NOISE * scatter) + then.input_variance
    noise += then.region_variance * (1.0 if local == SLOW else LOCAL)
    for k in range(SIZE):
        table[CROSS, k] = 0.0
    for other in range(SIZE):
        weight = _weight(table, then, other)
        for k in range(SIZE):
            table[CROSS, k] += weight * table[COVARIANCE + other, k]
    prior = 0.0
    for k in range(SIZE):
        prior += _weight(table, then, k) * table[CROSS, k]
    total = prior + noise
    bound = CLAMP_AT * max(usual, math.sqrt(total))
    beyond = min(max(error, -2 * rule.max_bias), 2 * rule.max_bias)
    innovation = min(max(beyond - _terms(table, then, SLOW), -bound), bound)
    for k in range(SIZE):
        if k < FIRST_SLOPE or abs(error) < rule.max_bias:  # what the clamp leaves over is no slope
            table[MEAN, k] = _bounded(rule, table[MEAN, k] + table[CROSS, k] / total * innovation)
        for other in range(SIZE):
            table[COVARIANCE + k, other] -= table[CROSS, k] * table[CROSS, other] / total
    bias.tick, bias.held, bias.variance = max(then.tick, bias.tick), math.nan, prior * noise / total
    bias.sloped = _terms(table, then, FIRST_SLOPE)


@subroutine
def update(rule: TargetRule, own: Filter, then: MatchedResult) -> bool:
    """Take in a result. Returns whether it is plausible."""
    bias, value = own.bias, then.value
    if not rule.minimum <= value <= rule.maximum or (rule.log and value <= 0):
        return False
    error = (math.log(value) if rule.log else value) - then.raw
    aged = min(age(rule, bias, then), 1.0)
    usual = math.sqrt(rule.error**2 * bias.spread + rule.ageing * aged + then.input_variance + then.region_variance)
    surprise = error - bias_at(rule, own, then)
    if abs(surprise) > ABSURD * rule.max_bias:  # a code for "no result", however often it comes
        return False
    # Results for another grade are witnesses too.
    size = abs(surprise) if then.frozen else min(abs(surprise), abs(surprise - bias.elsewhere))
    size /= math.sqrt(max(usual, rule.error) ** 2 + (not then.frozen) * bias.doubt * (STEP_AT / REJECT_AT) ** 2)
    then.surprising = size > STEP_AT
    second, step = _is_step(bias, surprise, then.time, then.separate) if then.surprising else (False, False)
    bias.surprise *= then.surprising
    refused = size > REJECT_AT and not step
    bias.disputed = refused or (then.frozen > 0 and then.surprising > 0)
    if refused:
        if second:  # large errors that keep coming are the model's: widen until they count, or it would look healthy
            bias.spread *= SCATTER_WIDENING
        return False
    bias.doubt = max(bias.doubt, then.doubt)
    missed = value - natural(rule, then.raw + then.issued)
    own_share = rule.error**2 / (rule.error**2 + then.input_variance)  # how much that miss says about the model
    bias.accepted += own_share
    bias.error += own_share * (missed**2 - bias.error) / min(bias.accepted, ERROR_RESULTS)
    seen = min((error - then.issued) ** 2 / (usual**2 + _doubt(rule, bias)), 9.0)
    bias.spread = max(bias.spread * (1 + own_share * SPREAD_GAIN * (seen - 1)), 0.01)
    if not then.frozen:
        _learn(rule, own, then, error, usual, surprise if step else 0.0)
    if not then.surprising or step:
        bias.confirmed += own_share * max(then.tick - bias.confirmed, 0.0)
        bias.drift += own_share * (then.drift - bias.drift)
    bias.doubt, bias.elsewhere = 0.0, 0.0
    return True
