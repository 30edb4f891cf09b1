"""Lab feedback: match a result to the prediction at its sampling time, and move the bias.

The bias is a Kalman filter over the two lasting parts of `covary.manifest.Drift`, so the fraction by which a result
moves it follows from the held-out errors and from the time since the last result.
"""

import math
from enum import IntEnum

import numpy as np

from covary.arrays import Floats
from covary.jit import kernel, rowwise
from covary.manifest import Manifest
from covary.memory import FILTER_FIELDS, LAB_COLUMNS, LAB_LOG, RECENT, SPARSE, Entry, Feedback, Records, floats


class LabOutcome(IntEnum):
    ACCEPTED = 0
    DUPLICATE = 1  # a result for this sampling time is already counted; retract it to correct it
    TOO_LATE = 2  # sampled before the oldest prediction still kept
    NO_PREDICTION = 3  # no row near the sampling time, or that row was bad
    IMPLAUSIBLE = 4  # far from the estimate; a second result like it is taken as a real step
    RETRACTED = 5


ACCEPTED, DUPLICATE, TOO_LATE, NO_PREDICTION, IMPLAUSIBLE, RETRACTED = (int(outcome) for outcome in LabOutcome)
TIME, VALUE, OUTCOME, RAW, ISSUED, BEFORE = range(6)  # columns of the log; the filter as it was starts at BEFORE
Z90 = 1.645
AT_LIMIT = 0.999  # of the largest bias allowed
REJECT_AT, STEP_AT, CLAMP_AT = 6.0, 3.0, 2.5  # standard deviations of surprise
ABSURD = 100.0  # times the largest bias allowed
SCATTER_WIDENING = 2.0
LEAST_GAIN = 0.1  # so that the lasting bias never stops learning
SPREAD_GAIN, ERROR_RESULTS = 0.08, 20

GOAL = floats(
    *("log", "minimum", "maximum", "half_width", "noise", "fading", "fading_rows", "walk", "max_bias"),
    *("lagged", "stride", "period"),
)


def compile_goals(manifest: Manifest) -> Records:
    stride = math.ceil(manifest.lab_window / (SPARSE - 1))
    lagged = {f.tag for f in manifest.features if f.lag + f.window > 1}
    rows = [
        (
            target.log,
            -np.inf if target.minimum is None else target.minimum,
            np.inf if target.maximum is None else target.maximum,
            target.half_width,
            *(target.drift.noise, target.drift.fading, target.drift.fading_rows, target.drift.walk),
            target.max_bias,
            any(target.sensitivity.get(tag, 1.0) > 0 for tag in lagged),
            stride,
            manifest.period or 0.0,
        )
        for target in manifest.targets
    ]
    return np.array(rows, GOAL)


def restart(goal: Entry, target: Entry, bias: float = 0.0) -> None:
    """A filter that knows only `bias`, which may well be off by most of the model's error."""
    target["slow"], target["fading"], target["cross_var"], target["surprise"] = bias, 0.0, 0.0, 0.0
    target["slow_var"], target["fading_var"] = 0.5 * (goal["half_width"] / Z90) ** 2, goal["fading"]


@rowwise
def bias_at(goal: Entry, target: Entry, tick: float) -> float:
    fading = target.fading * math.exp(-max(tick - target.tick, 0.0) / goal.fading_rows) if target.fading else 0.0
    return float(min(max(target.slow + fading, -goal.max_bias), goal.max_bias))


@rowwise
def remember(unit: Entry, predictions: Floats, stride: float, row: Floats) -> None:
    """Keep every recent prediction, and one in `stride` for as long as the lab window."""
    slot = int(unit.recent_count) % RECENT
    unit.recent_count += 1
    for k in range(len(row)):
        predictions[slot, k] = row[k]
    last = RECENT + int(unit.sparse_count - 1) % SPARSE
    if unit.sparse_count == 0 or row[1] - predictions[last, 1] >= stride:
        slot = RECENT + int(unit.sparse_count) % SPARSE
        unit.sparse_count += 1
        for k in range(len(row)):
            predictions[slot, k] = row[k]


@rowwise
def _match(goal: Entry, unit: Entry, predictions: Floats, time: float) -> int:
    """The slot of the prediction nearest to `time`, or minus the outcome that says why there is none."""
    best, gap, oldest, recent_from = -1, math.inf, math.inf, math.inf
    for slot in range(len(predictions)):
        if slot < unit.recent_count if slot < RECENT else slot - RECENT < unit.sparse_count:
            at = predictions[slot, 0]
            oldest, recent_from = min(oldest, at), min(recent_from, at) if slot < RECENT else recent_from
            if abs(at - time) < gap:
                best, gap = slot, abs(at - time)
    if best < 0:
        return -NO_PREDICTION
    spacing = goal.period or (unit.time - recent_from) / max(min(unit.recent_count, RECENT) - 1, 1)
    if gap <= 1.5 * spacing * (goal.stride if oldest <= time < recent_from else 1):
        return best
    return -TOO_LATE if time < oldest else -NO_PREDICTION


@rowwise
def _learn(goal: Entry, target: Entry, entry: Floats) -> int:
    value, tick = entry[VALUE], entry[LAB_COLUMNS]
    if not goal.minimum <= value <= goal.maximum or (goal.log and value <= 0):
        return IMPLAUSIBLE
    error = (math.log(value) if goal.log else value) - entry[RAW]
    usual = goal.half_width / Z90 * math.sqrt(target.spread)
    surprise = error - bias_at(goal, target, tick)
    if abs(surprise) > ABSURD * goal.max_bias:  # a code for "no result", however often it comes
        return IMPLAUSIBLE
    size, last = abs(surprise) / max(usual, goal.half_width / Z90), target.surprise
    step = size > STEP_AT and last != 0 and 0.5 < surprise / last < 2
    target.surprise = surprise if size > STEP_AT and not step else 0.0
    if size > REJECT_AT and not step:
        if last:  # large errors that keep coming are the model's: widen until they count, or it would look healthy
            target.spread *= SCATTER_WIDENING
        return IMPLAUSIBLE
    issued = entry[RAW] + entry[ISSUED]
    target.accepted += 1
    missed = value - min(max(math.exp(issued) if goal.log else issued, goal.minimum), goal.maximum)
    target.error += (missed**2 - target.error) / min(target.accepted, ERROR_RESULTS)
    seen = min(((error - entry[ISSUED]) / usual) ** 2, 9.0)
    target.spread = max(target.spread * (1 + SPREAD_GAIN * (seen - 1)), 0.01)
    if target.frozen:
        return ACCEPTED

    elapsed = max(tick - target.tick, 0.0)
    fade = math.exp(-elapsed / goal.fading_rows)
    fading_var = fade**2 * target.fading_var + (1 - fade**2) * goal.fading
    slow_var = max(target.slow_var + goal.walk * elapsed, LEAST_GAIN * (goal.noise + fading_var))
    slow_var += surprise**2 if step else 0.0
    cross_var = fade * target.cross_var
    total = slow_var + 2 * cross_var + fading_var + goal.noise
    slow_gain, fading_gain = (slow_var + cross_var) / total, (fading_var + cross_var) / total
    bound = CLAMP_AT * max(usual, math.sqrt(total))
    surprise = min(max(surprise, -bound), bound)
    target.slow = min(max(target.slow + slow_gain * surprise, -goal.max_bias), goal.max_bias)
    target.fading, target.tick = fade * target.fading + fading_gain * surprise, max(tick, target.tick)
    target.slow_var = slow_var - slow_gain**2 * total
    target.cross_var = cross_var - slow_gain * fading_gain * total
    target.fading_var = fading_var - fading_gain**2 * total
    return ACCEPTED


@kernel
def learn(goals: Records, memory: Feedback, t: int, line: int) -> int:
    """Apply one line of the log, noting in it the filter as it was, so that the result can be retracted."""
    entry, fields = memory.log[t, line], memory.targets[t : t + 1].view(np.float64)
    for k in range(FILTER_FIELDS):
        entry[BEFORE + k] = fields[k]
    outcome = _learn(goals[t], memory.targets[t], entry)
    entry[OUTCOME] = outcome
    return outcome


@kernel
def absorb(goals: Records, memory: Feedback, t: int, time: float, value: float) -> int:
    """Take in one lab result for target `t`. Returns a LabOutcome."""
    target, log = memory.targets[t], memory.log[t]
    count = int(target.count)
    for line in range(count):
        resent = log[line, VALUE] == value
        if log[line, TIME] == time and (resent or log[line, OUTCOME] == ACCEPTED):
            return DUPLICATE
    slot = _match(goals[t], memory.unit[0], memory.predictions, time)
    if slot < 0:
        return -slot
    if count == LAB_LOG and time < log[:, TIME].min():  # it may be a resend of one that the log has dropped
        return TOO_LATE
    prediction = memory.predictions[slot]
    if math.isnan(prediction[2 + 2 * t]):
        return NO_PREDICTION
    if count == LAB_LOG:
        count -= 1
        for line in range(count):
            for k in range(log.shape[1]):
                log[line, k] = log[line + 1, k]
    log[count, TIME], log[count, VALUE], log[count, LAB_COLUMNS] = time, value, prediction[1]
    log[count, RAW], log[count, ISSUED] = prediction[2 + 2 * t], prediction[3 + 2 * t]
    target.count = count + 1
    return learn(goals, memory, t, count)


@kernel
def current_bias(goals: Records, memory: Feedback, t: int) -> float:
    return bias_at(goals[t], memory.targets[t], memory.unit[0].tick)
