"""One row under one hypothesis: its likelihood, the repaired row, and the update of the hypothesis's filter.

The channels are predicted from their level and their last value. The hypothesis's faulty tags are solved for, and
what is left is multivariate t. Each solved tag's error then has the density that its fault predicts.
"""

import math
from typing import NamedTuple

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import add_scaled, any_set, dot, weighted_dot
from covary.arrays import Floats
from covary.monitor.charts import DISTANCE, UNSETTLED, update_charts
from covary.monitor.decoder import copy_point, derivative, factorise, move, rebuild
from covary.monitor.faults import STILL, begin, log_size_prior, student, update_fault
from covary.monitor.hypotheses import LEVEL, MEAN, MOST_HYPOTHESES, PREVIOUS, Beam, remove_fault
from covary.monitor.jacobian import gradient
from covary.monitor.memory import Scratch, TagScale, Watch
from covary.monitor.parameters import CARRY_OVER, Monitor
from covary.monitor.region import factor_index, second_excess

DEGREES = 3.0  # of freedom, of the innovations' common scale
VOLATILITY_GAIN = 0.15
CALM = 2.0  # a lower volatility is no sign of a disturbed process
LOG_OUTLIER = -2.0  # chance that some one tag has a wild row
LOG_UPSET, LOG_UPSET_ROW = -3.0, -0.5  # what it costs to put a fault down to the process, and to stay upset
WORTH_A_SEARCH = 14.0  # a row is searched for new faults if one tag alone would remove this much of its cost
SEARCHED = 0.05  # and among very many tags more, so that under this share of healthy rows is (Bonferroni's bound)
# Failures are independent of the process, so a fault that begins together with a disturbance is probably part of it.
# Log odds for that: beforehand; per log of volatility; per row of a new alert, or of erratic company; and when sure.
COINCIDENCE, PER_VOLATILITY, PER_ALERT_ROW, PER_ERRATIC_ROW, SETTLED = -3.0, 3.0, 1.5, 4.0, 5.0
NEW_ROWS, YOUNG_ROWS, DISTURBED_ROWS = 6, 30, 50
IN_UPSET, PER_SWING = 8.0, 2.0  # during an upset, a fault must be so many innovations, and so many of the tag's swings
RELEASE = 0.75  # of its limit: a smaller fault no longer matters
SURE = 2.0  # standard errors of a fault's size
AGEING_ROWS = 300  # in so many rows, a plant that wanders may have made a small offset by itself


class Moment(NamedTuple):
    time: float
    follows: bool  # the row before says something about this one
    log_onset: float  # the prior chance that a given tag fails on this row


@subroutine
def log_student(cost: float, dimensions: float, degrees: float, scale: float) -> float:
    """The log density of a multivariate t at a point whose squared length is `cost`."""
    half = 0.5 * (degrees + dimensions)
    constant = math.lgamma(half) - math.lgamma(0.5 * degrees) - 0.5 * dimensions * math.log(math.pi * degrees * scale)
    return constant - half * math.log1p(cost / (degrees * scale))


@inline_subroutine
def log_normal(cost: float, dimensions: float, variance: float) -> float:
    return -0.5 * (cost / variance + dimensions * math.log(2 * math.pi * variance))


@subroutine
def _log_unsettled(
    monitor: Monitor, tag: TagScale, cost: float, share: float, dimensions: int, volatility: float, scale: float, q: int
) -> float:
    """The density on an unsettled row: all channels have one heavy tail, or the `tag` with this `share` has its own."""
    common = log_student(cost, dimensions, DEGREES, volatility)
    if not (share and dimensions):
        return common
    wild = math.log(student(math.sqrt(share), scale * tag.innovation_ratio) / q) + LOG_OUTLIER
    wild += log_student(max(cost - share, 0.0), dimensions - 1, DEGREES, volatility)
    if not monitor.settings[0].wander:  # a steady plant makes no moves far beyond those of its history
        wild -= math.log1p((share / (tag.innovation_norm * tag.limit**2)) ** 2)
    return _log_sum(common, wild)


@inline_subroutine
def _log_sum(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))


@subroutine
def predict(monitor: Monitor, beam: Beam, k: int, follows: bool, out: Floats) -> None:
    """During an upset the level stands still, and the running mean says where the plant is."""
    own, upset, carry_over = beam.channels[k], 1.0 if beam.heads[k].upset else 0.0, monitor.channels[CARRY_OVER]
    for c in range(len(out)):
        centre = own[LEVEL, c] + upset * own[MEAN, c]
        out[c] = centre + follows * carry_over[c] * (own[PREVIOUS, c] - centre)


@subroutine
def list_free(beam: Beam, k: int, s: Scratch) -> int:
    """The absent tags and then the faulty ones, into `s.free`. A fault ends when its tag goes absent."""
    count = 0
    for j in range(len(s.absent) if any_set(s.absent) else 0):
        if s.absent[j]:
            s.free[count], count = j, count + 1
    for f in range(int(beam.heads[k].faults) - 1, -1, -1):
        if s.absent[int(beam.faults[k, f].tag)]:
            remove_fault(beam, k, f)
    for f in range(int(beam.heads[k].faults)):
        s.free[count], count = int(beam.faults[k, f].tag), count + 1
    return count


@subroutine
def advance(monitor: Monitor, seen: Watch, beam: Beam, k: int, now: Moment, alone: bool, s: Scratch) -> bool:
    """Take `s.measured` into hypothesis k. Returns whether a further fault might explain the row much better.

    If it is `alone` and that is not so, its weight has nothing to be compared with, and is not worked out.
    """
    rel, head, point, q = monitor.rel, beam.heads[k], s.point, len(s.weights)
    predict(monitor, beam, k, now.follows, s.expected)
    copy_point(s.measured, point)
    add_scaled(-1.0, s.expected, point.e)
    count = list_free(beam, k, s)
    free, absent, dimensions = s.free[:count], count - int(head.faults), max(q - count, 0)
    if count:
        for i in range(count if len(point.net) else 0):  # start a curved solve near the answer
            j = free[i]
            guess = point.z[j] - (beam.faults[k, i - absent].error if i >= absent else 0.0)
            s.shifts[i] = min(max(guess, rel.low[j]), rel.high[j]) - point.z[j]
        if len(point.net):
            move(rel, point, free, s.shifts)
        rebuild(rel, point, free, s.weights, 3 * q * head.volatility + 10, s.work)
    for c in range(q):
        s.innovation[c], s.weighted[c] = point.e[c], point.e[c] * s.weights[c]
    cost, volatility = dot(s.innovation, s.weighted), head.volatility
    wildest, share = _wildest_tag(monitor, seen, volatility, s)
    scale = (DEGREES * volatility + cost - share) / (DEGREES + dimensions - (share > 0))
    tag = seen.scales[wildest]
    worth = max(WORTH_A_SEARCH, 2 * math.log(q / SEARCHED)) if share else 0.0
    surprising = share > worth * scale * monitor.rules[wildest].update_ratio or cost > (2 * q + 15) * volatility
    if surprising or head.faults or not alone:
        heavy = _log_unsettled(monitor, tag, cost, share, dimensions, volatility, scale, q)
        normal, unsettled = log_normal(cost, dimensions, volatility), monitor.settings[0].unsettled
        s.statistics[UNSETTLED] = heavy - normal
        head.weight += _log_sum(heavy + math.log(unsettled), normal + math.log1p(-unsettled))
        head.weight += LOG_UPSET_ROW * (head.upset > 0)
    if head.faults:
        head.weight += _update_faults(monitor, seen, beam, k, now, count, scale, s)
    head.volatility = max(1.0, volatility + VOLATILITY_GAIN * (min(scale, 4 * volatility) - volatility))

    add_scaled(1.0, s.expected, point.e)
    copy(point.z, beam.rows[k])
    settings, far = monitor.settings[0], factor_index(monitor, seen, point.e)
    room = 1 + 2 * max(far - 1, 0.0)  # a relation is known less well outside the data that it came from
    if settings.bend:
        room += settings.bend * second_excess(monitor.rules, point.z) ** 2 / settings.instant
    update_charts(monitor, seen, head, beam.channels[k], point.e, now.follows, room, s.statistics)
    s.statistics[DISTANCE] = far * settings.distance
    head.outside = head.outside + 1 if far > 1 else 0.0
    head.disturbed = head.disturbed if head.upset else max(head.disturbed - 1, 0.0)
    if head.faults:
        disturbance = log_student(cost, dimensions, DEGREES, 4.0) - log_student(cost, dimensions, DEGREES, 1.0)
        _weigh_coincidence(seen, beam, k, volatility, min(max(disturbance, -0.3), 2.0), far)
        _end_faults(monitor, seen, beam, k, s)
    return surprising


@inline_subroutine
def _wildest_tag(monitor: Monitor, seen: Watch, volatility: float, s: Scratch) -> tuple[int, float]:
    """The tag that alone explains most of the innovation, and the cost that it would remove: 0 if that is ordinary."""
    gradient(monitor, s.point, s.weighted, s.scores)
    wildest, most = -1, 9 * volatility
    for j in range(len(s.scores)):
        s.scores[j] = score = (1 - monitor.rules[j].held) * s.scores[j] ** 2 / seen.scales[j].innovation_norm
        if score > most:
            wildest, most = j, score
    if wildest < 0:
        return 0, 0.0
    derivative(monitor.rel, s.point, wildest, s.direction)  # the stored norms are a few rows old
    return wildest, dot(s.direction, s.weighted) ** 2 / (weighted_dot(s.direction, s.direction, s.weights) + 1e-12)


@subroutine
def _update_faults(
    monitor: Monitor, seen: Watch, beam: Beam, k: int, now: Moment, count: int, scale: float, s: Scratch
) -> float:
    """By the chain rule, last tag first: each error is judged given what is believed of those after it.

    Moves `s.point` from the free solution to the believed one. Returns the errors' log density.
    """
    head, free, factor, weight = beam.heads[k], s.free[:count], s.work.normal, 0.0
    factorise(monitor.rel, s.point, free, s.weights, s.work)
    for i in range(count - 1, -1, -1):
        j, f, s.shifts[i] = free[i], i - count + int(head.faults), 0.0
        for later in range(i + 1, count):
            s.shifts[i] -= factor[later, i] / factor[i, i] * s.shifts[later]
        if f < 0:
            continue
        fault, tag, rule = beam.faults[k, f], seen.scales[j], monitor.rules[j]
        error, variance = s.measured.z[j] - s.point.z[j] - s.shifts[i], scale * tag.innovation_ratio / factor[i, i] ** 2
        if fault.age:
            can_stick = rule.frozen_rows <= NEW_ROWS and rule.per_step > 0  # it never holds a value by nature
            stillness = student(s.measured.z[j] - tag.reading, (STILL * rule.step) ** 2) if can_stick else 0.0
            weight += update_fault(fault, error, variance, tag.limit, stillness, monitor.settings[0].memory > 0)
        else:
            fault.unbacked = not rule.redundant
            begin(fault, error, variance)
            limit = tag.limit
            if head.disturbed or head.upset > 1:
                limit, fault.slope_var = max(limit, IN_UPSET * math.sqrt(variance)), 0.0
            weight += now.log_onset + log_size_prior(error, limit)
        weight -= math.log(factor[i, i])
        s.shifts[i] += error - fault.error
    move(monitor.rel, s.point, free, s.shifts)
    return weight


@inline_subroutine
def _weigh_coincidence(seen: Watch, beam: Beam, k: int, volatility: float, disturbance: float, far: float) -> None:
    """`disturbance` is this row's log likelihood ratio for the other tags being stirred up."""
    head, erratic = beam.heads[k], 0
    for f in range(int(head.faults)):
        erratic += beam.faults[k, f].offset + beam.faults[k, f].stuck < 0.02 and beam.faults[k, f].age <= YOUNG_ROWS
    for f in range(int(head.faults)):
        fault = beam.faults[k, f]
        if fault.age == 1:
            fault.process, tag = COINCIDENCE + PER_VOLATILITY * math.log(volatility), seen.scales[int(fault.tag)]
            if head.upset > 1 and fault.power < PER_SWING**2 * tag.swing:  # the upset has swung it like this before
                fault.process, tag.swing = 2 * SETTLED, max(tag.swing, fault.power)
        fault.process += disturbance * (fault.age <= NEW_ROWS)
        steady = fault.age > NEW_ROWS and fault.offset > 0.9 and abs(fault.slope) * DISTURBED_ROWS < abs(fault.size)
        steady |= fault.gradual > 0 and fault.offset > 0.5 and volatility < CALM
        began_then = head.upset > 0 and -2 <= fault.age - head.upset <= YOUNG_ROWS
        if began_then and not steady and (fault.age <= YOUNG_ROWS or fault.offset < 0.9):
            fault.process += PER_ALERT_ROW * min(math.log(max(head.index, 1.0)), 1.0)
        if fault.age <= YOUNG_ROWS:
            fault.process += PER_ERRATIC_ROW * (erratic > 1)
            if not steady and 0 < head.outside <= fault.age + 2:
                fault.process += PER_ALERT_ROW * min(math.log(far), 1.0)


@subroutine
def _end_faults(monitor: Monitor, seen: Watch, beam: Beam, k: int, s: Scratch) -> None:
    """Give back to the process the faults that have turned out to be its own, and those too small to matter."""
    head, own = beam.heads[k], beam.channels[k]
    for f in range(int(head.faults) - 1, -1, -1):
        fault = beam.faults[k, f]
        j, young = int(fault.tag), fault.age <= YOUNG_ROWS
        process = fault.process > SETTLED * young or fault.wander > 0.99
        # By now the plant may have got there by itself. That excuses only an offset that hardly moves the estimates.
        wandered = RELEASE * monitor.settings[0].wander * min(fault.age / AGEING_ROWS, 1.0)
        harmless, small = monitor.rules[j].harmless, RELEASE * seen.scales[j].limit
        if not young:  # the level would take it in for good, so a size that matters must be ruled out
            small = max(small - SURE * fault.offset * math.sqrt(fault.size_var), min(small, harmless))
        least = small**2 + min(wandered, harmless) ** 2
        # A step that undoes the tag's slow offset is its recalibration.
        mended = abs(fault.size + seen.suspicions[j].slow_offset * monitor.rules[j].per_scale) < 0.5 * abs(fault.size)
        mended &= fault.offset > 0.9 and not fault.gradual
        if process or mended or fault.power < least:
            derivative(monitor.rel, s.point, j, s.direction)
            add_scaled(fault.error, s.direction, own[PREVIOUS])
            beam.rows[k, j] = s.measured.z[j]
            if process or mended or not young:
                add_scaled(fault.offset * fault.size, s.direction, own[MEAN if process else LEVEL])
            if process:
                head.disturbed, head.weight = DISTURBED_ROWS, head.weight + LOG_UPSET
                if len(beam.heads) == MOST_HYPOTHESES and k == 0:  # the leader, and no candidate
                    seen.scales[j].swing = max(seen.scales[j].swing, fault.power)
            remove_fault(beam, k, f)
