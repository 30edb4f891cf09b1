"""From the graph's raw predictions to biased estimates with intervals and statuses."""

import math
from typing import NamedTuple

from covary._numba.jit import entry_point, inline_subroutine
from covary._numba.structs import Records
from covary.arrays import Floats, Ints
from covary.checks.clock import RESTART
from covary.judge import ACCEPTED, BAD, GOOD, UNCERTAIN, UNCHECKED
from covary.prediction.archive import Prediction
from covary.prediction.bias import (
    AT_LIMIT,
    HARMLESS,
    LEAST_SCATTER,
    TABLE,
    Z90,
    Bias,
    TargetRule,
    age,
    is_unconfirmed,
    natural,
    unknown_variance,
)
from covary.prediction.features import is_troubled, is_upset, strangeness, unmended
from covary.prediction.lab import Feedback, LogEntry, absorb, correction
from covary.prediction.position import TREND_ROWS, Space, locate, overreach
from covary.rows import BEHIND_CLOCK, Reason, Results
from covary.state.memory import view

BIAS_AT_LIMIT, UNCONFIRMED, LAB_OVERDUE = int(Reason.BIAS_AT_LIMIT), int(Reason.UNCONFIRMED), int(Reason.LAB_OVERDUE)
OLDEST = 9.0  # the age past which an interval stops growing
LAPSE = 0.1  # the age by which an interval that results had narrowed is the trained one again
FORESEEN = 0.5  # the age that the trained interval allows for, being sized for the worst period of the history
# Outside the training region the error depends on which tags have left it, far more than on the extrapolation index.
UNSURE_SLOPE = 0.5  # the share by which a slope may be wrong beyond a tag's range
INDEX_SHARE = 1 / 6  # of the variance that the index suggests
WIDEST = 16.0  # the index past which an interval stops growing


class Predicted(NamedTuple):
    raw: Floats  # (n, t)
    variances: Floats  # (n, t) that doubtful inputs add
    steps: Ints  # (n,)
    repaired: Floats  # (n, m)


class LabWork(NamedTuple):
    """Only one unit at a time can have lab results; without any, `arriving` has no rows and the logs no lines."""

    arriving: Floats  # (n, t, 2) the value and sampling time of a result that comes with a row
    logs: Records[LogEntry]  # (t, MOST_ENTRIES)
    predictions: Records[Prediction]  # (t, earlier + n): this call's are written after the earlier ones
    ends: Ints  # (units + 1,) how many predictions there are before each unit's, and after the last


@inline_subroutine
def _rounded(rule: TargetRule, value: float) -> float:
    return math.floor(value / rule.resolution + 0.5) * rule.resolution if abs(value) < 1e15 * rule.resolution else value


@inline_subroutine
def _widening(index: float) -> float:
    """Of the error's variance."""
    return max(2 * min(index, WIDEST) - 0.5, 1.0)


@inline_subroutine
def _variance(rule: TargetRule, bias: Bias, raw: float, aged: float, widening: float) -> float:
    """Of the estimate's error, given its inputs."""
    spread = bias.spread + max(1 - bias.spread, 0.0) * min(aged / LAPSE, 1.0)
    # Recent results may have shown the same scatter already, so two factors on one side of 1 do not multiply.
    scatter = max(rule.scatter + rule.scatter_slope * raw, LEAST_SCATTER)
    spread = max(spread, scatter, 1.0) * min(spread, scatter, 1.0)
    ageing = rule.ageing * min(max(aged - FORESEEN, 0.0), OLDEST)
    return rule.error**2 * spread * widening + ageing + unknown_variance(rule, bias)


@entry_point
def finish(
    rules: Records[TargetRule],
    space: Space,
    starts: Ints,
    memories: Floats,
    bounds: Ints,
    predicted: Predicted,
    work: LabWork,
    out: Results,
) -> None:
    for k in range(len(memories)):
        memory = view(memories[k], starts)
        filters: Records[Bias] = memory.filters.reshape(len(rules), -1)  # type: ignore[assignment]
        tables = memory.tables.reshape((len(rules), filters.shape[1], TABLE[0], TABLE[1]))
        for t in range(len(rules)):
            rule, lab, count = rules[t], memory.labs[t], work.ends[k]
            own = Feedback(rule, lab, filters[t, :], tables[t], work.logs[t, :])
            for i in range(bounds[k], bounds[k + 1]):
                step, reasons, bad = predicted.steps[i], out.reasons[i], out.status[i] == BAD
                raw, variance, troubled = predicted.raw[i, t], predicted.variances[i, t], is_troubled(reasons)
                widening = 1.0 if bad else _widening(strangeness(reasons, out.indices[i]))
                if not bad:
                    if math.isnan(lab.earlier) or step == RESTART:
                        lab.earlier = raw
                    lab.drift = out.drift[i]
                    locate(space, t, predicted.repaired[i], raw, lab.earlier, out.indices[i, 1], lab)
                if step > 0:
                    lab.tick += 1 if step == RESTART else step
                    if not bad:
                        lab.earlier += (raw - lab.earlier) * min(step / TREND_ROWS, 1.0)
                        lasts = lab.episode and troubled and (out.alerts[i, 0] or out.alerts[i, 1])
                        lab.episode = lab.episode if lasts else lab.tick * (out.alerts[i, 0] and is_upset(reasons))
                    if out.marks[i] & ACCEPTED:
                        lab.settled = lab.episode or lab.settled
                    lab.unchecked = lab.tick if out.marks[i] & UNCHECKED else lab.unchecked
                    new, count = work.predictions[t, count], count + 1
                    new.time, new.tick, new.raw = out.times[i], lab.tick, math.nan if bad else _rounded(rule, raw)
                    new.point, new.region, new.grade = lab.point, lab.region, lab.grade
                    new.issued = _rounded(rule, correction(own)[0])
                    new.input_variance = _rounded(rule, math.sqrt(variance)) ** 2
                    new.region_variance = math.floor(widening - 0.5) * rule.error**2
                if len(work.arriving) and math.isfinite(work.arriving[i, t, 0]):
                    absorb(own, work.predictions[t, :count], work.arriving[i, t, 1], work.arriving[i, t, 0], False)
                estimate = out.estimates[i, t]
                if bad:
                    out.target_status[i, t] = BAD
                    for part in range(4):
                        estimate[part] = math.nan
                    continue
                bias, slot = correction(own)
                kept = own.filters[slot]
                aged = age(rule, kept, lab)
                outside = 1 + INDEX_SHARE * (_widening(out.indices[i, 1]) - 1)
                widening = max(outside, _widening(unmended(reasons, out.indices[i])))
                beyond = UNSURE_SLOPE * overreach(space, t, predicted.repaired[i])
                half = Z90 * math.sqrt(_variance(rule, kept, raw, aged, widening) + variance + beyond**2)
                estimate[0], estimate[1] = natural(rule, raw + bias), natural(rule, raw)
                estimate[2], estimate[3] = natural(rule, raw + bias - half), natural(rule, raw + bias + half)
                unbacked = BIAS_AT_LIMIT * (abs(bias) >= AT_LIMIT * rule.max_bias) | LAB_OVERDUE * (aged > 1)
                unbacked |= UNCONFIRMED * (is_unconfirmed(rule, kept) or max(kept.tick, kept.confirmed) < lab.unchecked)
                if unbacked:
                    out.reasons[i] |= unbacked
                    out.status[i] = UNCERTAIN
                unsettled = rule.lagged > 0 and reasons & BEHIND_CLOCK > 0
                doubtful = troubled or unsettled or unbacked > 0 or variance > (HARMLESS * rule.error) ** 2
                out.target_status[i, t] = UNCERTAIN if doubtful else GOOD
            work.ends[k + 1] = count
