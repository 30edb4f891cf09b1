"""Lab feedback: match a result to the prediction at its sampling time, and move the bias.

The bias is a Kalman filter over the two lasting parts of `covary.manifest.Drift`, so the fraction by which a result
moves it follows from the held-out errors and from the time since the last result. A model errs in another way under
extrapolation or an upset, so what results teach during such a spell is dropped when it ends.
"""

import math
from enum import IntEnum

import numpy as np

from covary.jit import kernel, rowwise, seldom
from covary.manifest import Manifest
from covary.memory import LAB_LOG, RECENT, SPARSE, Entry, Feedback, Records, floats


class LabOutcome(IntEnum):
    ACCEPTED = 0
    DUPLICATE = 1  # a result for this sampling time is already counted; retract it to correct it
    TOO_LATE = 2  # sampled before the oldest prediction still kept
    NO_PREDICTION = 3  # no row near the sampling time, or that row was bad, or in a spell that has ended
    IMPLAUSIBLE = 4  # far from the estimate; a second result like it is taken as a real step
    RETRACTED = 5


ACCEPTED, DUPLICATE, TOO_LATE, NO_PREDICTION, IMPLAUSIBLE, RETRACTED = (int(outcome) for outcome in LabOutcome)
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
    stride = math.ceil(manifest.lab_window / (SPARSE - 2))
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


def restart(goal: Entry, kept: Entry, bias: float = 0.0) -> None:
    """A filter that knows only `bias`, which may well be off by most of the model's error."""
    kept["slow"], kept["fading"], kept["cross_var"], kept["surprise"] = bias, 0.0, 0.0, 0.0
    kept["slow_var"], kept["fading_var"] = 0.5 * (goal["half_width"] / Z90) ** 2, goal["fading"]


@rowwise
def serving(memory: Feedback) -> int:
    """Which filter the present row uses."""
    return 1 if memory.target[0].spell and memory.target[0].spell == memory.filters[1].spell else 0


@rowwise
def bias_at(goal: Entry, kept: Entry, tick: float) -> float:
    fading = kept.fading * math.exp(-max(tick - kept.tick, 0.0) / goal.fading_rows) if kept.fading else 0.0
    return float(min(max(kept.slow + fading, -goal.max_bias), goal.max_bias))


@rowwise
def remember(goal: Entry, memory: Feedback, time: float, raw: float, issued: float, blur: float) -> None:
    """Keep every recent prediction, and for the rest of the lab window their mean and variance over each stride."""
    target = memory.target[0]
    new = memory.predictions[int(target.recent_count) % RECENT]
    new.time, new.tick, new.raw, new.issued, new.blur, new.spell = time, target.tick, raw, issued, blur, target.spell
    target.recent_count += 1
    mean = memory.predictions[RECENT + int(target.sparse_count + SPARSE - 1) % SPARSE]
    if target.sparse_count == 0 or target.tick - mean.tick >= goal.stride:
        memory.predictions[RECENT + int(target.sparse_count) % SPARSE] = new
        target.sparse_count, target.sparse_rows = target.sparse_count + 1, 1.0
        return
    target.sparse_rows += 1
    share, apart = 1 / target.sparse_rows, raw - mean.raw
    mean.blur += share * (blur + (1 - share) * apart**2 - mean.blur)
    mean.time, mean.raw = mean.time + share * (time - mean.time), mean.raw + share * apart
    mean.issued, mean.spell = mean.issued + share * (issued - mean.issued), max(mean.spell, target.spell)


@seldom
def _match(goal: Entry, target: Entry, predictions: Records, time: float) -> int:
    """The slot of the prediction for `time`, or minus the outcome that says why there is none."""
    recent, first, last = int(min(target.recent_count, RECENT)), math.inf, -math.inf
    for slot in range(recent):
        first, last = min(first, predictions[slot].time), max(last, predictions[slot].time)
    spacing = goal.period or (last - first) / max(recent - 1, 1)
    start, count, reach = 0, recent, 1.5 * spacing
    if time < first - 0.5 * spacing and target.recent_count > RECENT:
        start, count, reach = RECENT, int(min(target.sparse_count, SPARSE)), spacing * (0.5 * goal.stride + 1)
    best, gap = -1, math.inf
    for slot in range(start, start + count):
        away, first = abs(predictions[slot].time - time), min(first, predictions[slot].time)
        # When the clocks go back a time comes twice, and the later is meant.
        if away < gap or (away == gap and predictions[slot].tick > predictions[best].tick):
            best, gap = slot, away
    if gap <= reach:
        return best
    return -TOO_LATE if count and time < first else -NO_PREDICTION


@seldom
def _learn(goal: Entry, kept: Entry, result: Entry) -> int:
    value, tick = result.value, result.tick
    if not goal.minimum <= value <= goal.maximum or (goal.log and value <= 0):
        return IMPLAUSIBLE
    error = (math.log(value) if goal.log else value) - result.raw
    trained = (goal.half_width / Z90) ** 2
    usual = math.sqrt(trained * kept.spread + result.blur)
    surprise = error - bias_at(goal, kept, tick)
    if abs(surprise) > ABSURD * goal.max_bias:  # a code for "no result", however often it comes
        return IMPLAUSIBLE
    size, last = abs(surprise) / max(usual, math.sqrt(trained)), kept.surprise
    step = size > STEP_AT and last != 0 and 0.5 < surprise / last < 2
    kept.surprise = surprise if size > STEP_AT and not step else 0.0
    if size > REJECT_AT and not step:
        if last:  # large errors that keep coming are the model's: widen until they count, or it would look healthy
            kept.spread *= SCATTER_WIDENING
        return IMPLAUSIBLE
    issued = result.raw + result.issued
    kept.accepted += 1
    missed = value - min(max(math.exp(issued) if goal.log else issued, goal.minimum), goal.maximum)
    sharp = trained / (trained + result.blur)  # the share of that miss that is the model's
    kept.error += (sharp * missed**2 - kept.error) / min(kept.accepted, ERROR_RESULTS)
    seen = min(((error - result.issued) / usual) ** 2, 9.0)
    kept.spread = max(kept.spread * (1 + sharp * SPREAD_GAIN * (seen - 1)), 0.01)
    if result.frozen:
        return ACCEPTED

    elapsed = max(tick - kept.tick, 0.0)
    fade = math.exp(-elapsed / goal.fading_rows)
    fading_var = fade**2 * kept.fading_var + (1 - fade**2) * goal.fading
    slow_var = max(kept.slow_var + goal.walk * elapsed, LEAST_GAIN * (goal.noise + fading_var))
    slow_var += surprise**2 if step else 0.0
    cross_var = fade * kept.cross_var
    total = slow_var + 2 * cross_var + fading_var + goal.noise + result.blur
    slow_gain, fading_gain = (slow_var + cross_var) / total, (fading_var + cross_var) / total
    bound = CLAMP_AT * max(usual, math.sqrt(total))
    surprise = min(max(surprise, -bound), bound)
    kept.slow = min(max(kept.slow + slow_gain * surprise, -goal.max_bias), goal.max_bias)
    kept.fading, kept.tick = fade * kept.fading + fading_gain * surprise, max(tick, kept.tick)
    kept.slow_var = slow_var - slow_gain**2 * total
    kept.cross_var = cross_var - slow_gain * fading_gain * total
    kept.fading_var = fading_var - fading_gain**2 * total
    return ACCEPTED


@kernel
def learn(goals: Records, t: int, memory: Feedback, line: int) -> int:
    """Apply one line of the log, noting the filter as it was, so that the result can be retracted."""
    result = memory.log[line]
    which = 1 if result.spell else 0
    memory.undo[line] = memory.filters[which]
    if memory.filters[which].spell != result.spell:  # a new spell starts from what ordinary rows have taught
        memory.filters[1] = memory.filters[0]
        memory.filters[1].spell = result.spell
    outcome = _learn(goals[t], memory.filters[which], result)
    result.outcome = outcome
    return outcome


@kernel
def absorb(goals: Records, t: int, memory: Feedback, time: float, value: float) -> int:
    """Take in one lab result for target `t`. Returns a LabOutcome."""
    target, log, oldest = memory.target[0], memory.log, math.inf
    count = int(target.count)
    for line in range(count):
        oldest = min(oldest, log[line].sampled_at)
        if log[line].sampled_at == time and (log[line].value == value or log[line].outcome == ACCEPTED):
            return DUPLICATE
    slot = _match(goals[t], target, memory.predictions, time)
    if slot < 0:
        return -slot
    if count == LAB_LOG and time < oldest:  # it may be a resend of one that the log has dropped
        return TOO_LATE
    then = memory.predictions[slot]
    if math.isnan(then.raw) or (then.spell and then.spell != target.spell):
        return NO_PREDICTION
    if count == LAB_LOG:
        count -= 1
        for line in range(count):
            log[line], memory.undo[line] = log[line + 1], memory.undo[line + 1]
    result, target.count = log[count], count + 1
    result.sampled_at, result.value, result.frozen, result.final = time, value, target.frozen, 0.0
    result.time, result.tick, result.raw = then.time, then.tick, then.raw
    result.issued, result.blur, result.spell = then.issued, then.blur, then.spell
    return learn(goals, t, memory, count)


@kernel
def present(goals: Records, t: int, memory: Feedback) -> tuple[float, float]:
    """The bias now, and the rolling RMS error against the lab; NaN before any result."""
    kept = memory.filters[serving(memory)]
    return bias_at(goals[t], kept, memory.target[0].tick), math.sqrt(kept.error) if kept.accepted else math.nan
