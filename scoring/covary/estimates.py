"""From the graph's raw predictions to biased estimates with intervals and statuses."""

import math

from covary.arrays import Floats, Ints
from covary.clock import OUT_OF_ORDER, REPEATED, RESTART
from covary.jit import kernel, rowwise
from covary.judge import BAD, EXTRAPOLATION, GOOD, PROCESS_UPSET, UNCERTAIN, WARMING_UP, Judged
from covary.lab import AT_LIMIT, Z90, absorb, bias_at, remember, serving
from covary.memory import Entry, Records, Shape, feedback
from covary.rows import Reason, Results

BIAS_AT_LIMIT, COLLINEARITY = int(Reason.BIAS_AT_LIMIT), int(Reason.COLLINEARITY)
SENSOR_FOUND = int(Reason.INCONSISTENT | Reason.FROZEN | Reason.SPIKE)
HARMLESS = 0.33  # of the model's own error: rebuilt tags that add less widen the interval by under 5%
WARM_UP_ERRORS = 2.0  # what a lag history that is not yet full may add, in the model's own errors
WIDEST = 16.0  # the index past which an interval stops growing


@rowwise
def _natural(goal: Entry, value: float) -> float:
    return float(min(max(math.exp(value) if goal.log else value, goal.minimum), goal.maximum))


@rowwise
def _answer(goal: Entry, raw: float, bias: float, half: float, estimate: Floats) -> None:
    estimate[0], estimate[1] = _natural(goal, raw + bias), _natural(goal, raw)
    estimate[2], estimate[3] = _natural(goal, raw + bias - half), _natural(goal, raw + bias + half)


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
    fade = math.exp(-3.0 / shape.depth)
    for k in range(len(memories)):
        for t in range(shape.targets):
            goal, memory = goals[t], feedback(memories[k], shape, t)
            target, error = memory.target[0], goal.half_width / Z90
            for i in range(bounds[k], bounds[k + 1]):
                step, reasons, bad = judged.steps[i], out.reasons[i], out.status[i] == BAD
                unexplained = reasons & COLLINEARITY > 0 and not reasons & SENSOR_FOUND
                troubled = unexplained or reasons & (EXTRAPOLATION | PROCESS_UPSET) > 0
                unsettled = goal.lagged > 0 and reasons & (WARMING_UP | REPEATED | OUT_OF_ORDER) > 0
                effect = max(judged.effects[i, t], target.effect * fade * goal.lagged)
                if step > 0:
                    target.tick += 1 if step == RESTART else step
                    target.effect = effect
                    if not bad:
                        target.spell = (target.spell or target.tick) if troubled else 0.0
                    issued = bias_at(goal, memory.filters[serving(memory)], target.tick)
                    blur = effect**2 + (WARM_UP_ERRORS * error) ** 2 * unsettled
                    remember(goal, memory, out.times[i], math.nan if bad else raw[i, t], issued, blur)
                if labs.shape[1] and math.isfinite(labs[i, t, 0]):
                    absorb(goals, t, memory, labs[i, t, 1], labs[i, t, 0])
                if bad:
                    out.target_status[i, t] = BAD
                    for part in range(4):
                        out.estimates[i, t, part] = math.nan
                    continue
                kept = memory.filters[serving(memory)]
                bias = bias_at(goal, kept, target.tick)
                strange = min(max(out.indices[i, 1], out.indices[i, 0] if unexplained else 0.0), WIDEST)
                half = Z90 * math.sqrt(error**2 * kept.spread * max(2 * strange - 0.5, 1.0) + effect**2)
                _answer(goal, raw[i, t], bias, half, out.estimates[i, t])
                clamped = abs(bias) >= AT_LIMIT * goal.max_bias
                if clamped:
                    out.reasons[i] |= BIAS_AT_LIMIT
                    out.status[i] = UNCERTAIN
                doubtful = troubled or unsettled or clamped or effect > HARMLESS * error
                out.target_status[i, t] = UNCERTAIN if doubtful else GOOD
