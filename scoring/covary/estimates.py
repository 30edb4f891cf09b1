"""From the graph's raw predictions to biased estimates with intervals and statuses."""

import math

import numpy as np

from covary.arrays import Floats, Ints
from covary.clock import OUT_OF_ORDER, REPEATED, RESTART
from covary.jit import kernel, rowwise
from covary.judge import BAD, EXTRAPOLATION, GOOD, PROCESS_UPSET, UNCERTAIN, WARMING_UP, Judged
from covary.lab import AT_LIMIT, Z90, absorb, bias_at, remember
from covary.memory import Entry, Records, Shape, feedback
from covary.rows import Reason, Results

BIAS_AT_LIMIT, COLLINEARITY = int(Reason.BIAS_AT_LIMIT), int(Reason.COLLINEARITY)
SENSOR_FOUND = int(Reason.INCONSISTENT | Reason.FROZEN | Reason.SPIKE)
HARMLESS = 0.33  # of the model's own error: rebuilt tags that add less widen the interval by under 5%
WIDEST = 16.0  # the index past which an interval stops growing


@rowwise
def _natural(goal: Entry, value: float) -> float:
    return float(min(max(math.exp(value) if goal.log else value, goal.minimum), goal.maximum))


@rowwise
def _answer(goal: Entry, target: Entry, raw: float, bias: float, effect: float, i: int, t: int, out: Results) -> None:
    reasons = out.reasons[i]
    unexplained = reasons & COLLINEARITY and not reasons & SENSOR_FOUND
    strange = min(max(out.indices[i, 1], out.indices[i, 0] if unexplained else 0.0), WIDEST)
    half = math.sqrt(goal.half_width**2 * target.spread * max(2 * strange - 0.5, 1.0) + (Z90 * effect) ** 2)
    estimate = out.estimates[i, t]
    estimate[0], estimate[1] = _natural(goal, raw + bias), _natural(goal, raw)
    estimate[2], estimate[3] = _natural(goal, raw + bias - half), _natural(goal, raw + bias + half)
    clamped = abs(bias) >= AT_LIMIT * goal.max_bias
    if clamped:
        out.reasons[i] |= BIAS_AT_LIMIT
        out.status[i] = UNCERTAIN
    troubled = unexplained or clamped or reasons & (EXTRAPOLATION | PROCESS_UPSET)
    unsettled = goal.lagged and reasons & (WARMING_UP | REPEATED | OUT_OF_ORDER)
    harmed = effect > HARMLESS * goal.half_width / Z90
    out.target_status[i, t] = UNCERTAIN if troubled or unsettled or harmed else GOOD


@kernel
def finish(
    goals: Records,
    shape: Shape,
    memories: Floats,
    bounds: Ints,
    raw: Floats,
    labs: Floats,
    judged: Judged,
    out: Results,
) -> None:
    """`labs` is (n, t, 2), or (n, 0, 2) for none: the value and sampling time of a result that arrives with a row."""
    kept, fade = np.empty(2 + 2 * shape.targets), math.exp(-3.0 / shape.depth)
    for k in range(len(memories)):
        memory = feedback(memories[k], shape)
        unit = memory.unit[0]
        for i in range(bounds[k], bounds[k + 1]):
            step, bad = judged.steps[i], out.status[i] == BAD
            if step >= 0:
                unit.tick += 1 if step == RESTART else step
                kept[0], kept[1] = out.times[i], unit.tick
                for t in range(shape.targets):
                    kept[2 + 2 * t] = math.nan if bad else raw[i, t]
                    kept[3 + 2 * t] = bias_at(goals[t], memory.targets[t], unit.tick)
                remember(unit, memory.predictions, goals[0].stride, kept)
            for t in range(shape.targets):
                goal, target = goals[t], memory.targets[t]
                if labs.shape[1] and math.isfinite(labs[i, t, 0]):
                    absorb(goals, memory, t, labs[i, t, 1], labs[i, t, 0])
                effect = max(judged.effects[i, t], target.effect * fade * goal.lagged)
                if step >= 0:
                    target.effect = effect
                if bad:
                    out.target_status[i, t] = BAD
                    for part in range(4):
                        out.estimates[i, t, part] = math.nan
                else:
                    _answer(goal, target, raw[i, t], bias_at(goal, target, unit.tick), effect, i, t, out)
