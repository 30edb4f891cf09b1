"""Where new hypotheses come from: each is the leader with one change, weighted by the chance of that change."""

import math

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import add_scaled, dot, multiply, weighted_dot
from covary.arrays import Floats
from covary.monitor.charts import resting_level, shift, squared_deviation
from covary.monitor.decoder import STEPS, TOLERANCE, copy_point, derivative, evaluate_at, move, rebuild, solve
from covary.monitor.faults import begin, log_size_prior
from covary.monitor.hypotheses import (
    LEVEL,
    MEAN,
    MOST_FAULTS,
    PREVIOUS,
    add_fault,
    admit,
    copy_hypothesis,
    remove_fault,
    same_tags,
)
from covary.monitor.jacobian import gradient, squared_norms
from covary.monitor.likelihood import (
    CALM,
    COINCIDENCE,
    DISTURBED_ROWS,
    NEW_ROWS,
    Moment,
    list_free,
    log_student,
    predict,
)
from covary.monitor.memory import MOST_CANDIDATES, Scratch, Watch
from covary.monitor.parameters import Monitor

LOG_RECOVERY = math.log(0.01)  # per row
LOG_COMPANION = -6.0  # that a second or third tag fails with the first, as on one input card
LOG_GRADUAL, LOG_SLOW = -14.0, -6.0  # that a tag has drifted over the running mean's span, or since training
LASTING_DEGREES = 6.0  # a lasting deviation that no few tags explain is multivariate t, with these degrees of freedom
NEEDED = 9.0  # a tag must remove this much cost to be a candidate


@subroutine
def _rank(monitor: Monitor, count: int, s: Scratch) -> None:
    """Into `s.scores`: the cost that each tag would remove from `s.point`, besides the first `count` free ones."""
    rel, point, basis, weights = monitor.rel, s.point, s.work.jacobian, s.deviation_weights
    whole, left = s.norms[0], s.norms[1]  # of each tag's direction, and of its part across the free tags'
    squared_norms(monitor, point, weights, s.direction, whole)
    copy(whole, left)
    for i in range(count):  # Gram-Schmidt
        derivative(rel, point, s.free[i], basis[i])
        for earlier in range(i):
            add_scaled(-weighted_dot(basis[i], basis[earlier], weights), basis[earlier], basis[i])
        add_scaled(1 / math.sqrt(weighted_dot(basis[i], basis[i], weights) + 1e-12) - 1, basis[i], basis[i])
        multiply(basis[i], weights, s.direction)
        gradient(monitor, point, s.direction, s.scores)
        for j in range(len(left)):
            left[j] -= s.scores[j] ** 2
    multiply(point.e, weights, s.direction)
    gradient(monitor, point, s.direction, s.scores)
    cost = dot(point.e, s.direction)
    for j in range(len(s.scores)):
        score = s.scores[j] ** 2 / (max(left[j], 0.0) + 1e-6 * whole[j] + 1e-12)
        if len(point.net) and not rel.low[j] <= point.z[j] <= rel.high[j]:  # clipped, so its Jacobian says little
            score += 0.5 * cost
        s.scores[j] = score * monitor.rules[j].blamed
    for i in range(count):
        s.scores[s.free[i]] = 0.0


@subroutine
def find_candidates(monitor: Monitor, row: Floats, depth: int, degrees: float, s: Scratch) -> int:
    """Forward selection of tags that would explain `s.deviation` at `row`, besides the parent's faults.

    The best few sets of each size up to `depth` go to `s.candidates`. Returns their number.
    """
    rel, point, trial, found, weights = monitor.rel, s.point, s.trial, s.candidates, s.deviation_weights
    evaluate_at(rel, row, point)
    copy(s.deviation, point.e)
    known, count, q, curved = list_free(s.parent, 0, s), 0, len(weights), len(point.net) > 0
    cost = found.costs[MOST_CANDIDATES] = solve(rel, point, s.free[:known], weights, STEPS, TOLERANCE, s.work)
    for size in range(1, 1 + min(depth, MOST_FAULTS - int(s.parent.heads[0].faults), q - known)):
        free, best = s.free[: known + size], -1
        _rank(monitor, len(free) - 1, s)
        for attempt in range(5 - size):
            j = 0
            for other in range(len(s.scores)):
                j = other if s.scores[other] > s.scores[j] else j
            behind = best >= 0 and cost - s.scores[j] > found.costs[best] + 16 * max(1.0, found.costs[best] / q)
            # One of several faults may explain little by itself.
            needed = NEEDED / (degrees + q - len(free)) * (1.0 if attempt or size == depth else 0.25)
            idle = s.scores[j] < needed * (degrees + cost - s.scores[j])
            if s.scores[j] <= 0 or ((behind or idle) and not curved):  # a straight relation's scores are exact
                break
            s.scores[j], free[-1], s.shifts[0] = 0.0, j, curved * (min(max(row[j], rel.low[j]), rel.high[j]) - row[j])
            copy_point(point, trial)
            move(rel, trial, free[-1:], s.shifts)
            left = rebuild(rel, trial, free, weights, 3.0 * q + 10 if size == 1 else math.inf, s.work)
            if cost - left < needed * (degrees + left):
                continue
            for i in range(3):
                found.tags[count, i] = free[known + i] if i < size else -1
                found.sizes[count, i] = row[free[known + i]] - trial.z[free[known + i]] if i < size else 0.0
            found.costs[count] = left
            best = count if best < 0 or left < found.costs[best] else best
            count += 1
        if best < 0:
            break
        for i in range(size):
            j = free[known + i] = found.tags[best, i]
            s.shifts[i] = row[j] - found.sizes[best, i] - point.z[j]
        move(rel, point, free[known:], s.shifts)
        cost = solve(rel, point, free, weights, STEPS, TOLERANCE, s.work)
    return count


@subroutine
def propose_recoveries(monitor: Monitor, seen: Watch, s: Scratch) -> int:
    """Into `s.children`: each fault may have ended, or all at once, and with them any upset. Returns their number."""
    parent, children = s.parent, s.children
    list_free(parent, 0, s)
    count, level = int(parent.heads[0].faults), parent.channels[0, LEVEL]
    ordinary = squared_deviation(monitor, seen, s.measured.e, level) < monitor.settings[0].instant
    proposed = count + (count + (parent.heads[0].upset > 0) > 1 and ordinary)
    for k in range(proposed):
        copy_hypothesis(parent, 0, children, k)
        children.heads[k].weight += LOG_RECOVERY
        if k < count:
            remove_fault(children, k, k)
        else:
            children.heads[k].faults = 0.0
            for c in range(len(level) if parent.heads[0].upset else 0):
                children.channels[k, MEAN, c], children.channels[k, PREVIOUS, c] = 0.0, (s.measured.e[c] + level[c]) / 2
    return proposed


@inline_subroutine
def pose_innovation(monitor: Monitor, now: Moment, s: Scratch) -> int:
    """Make the parent's innovation the deviation to explain. Returns how many tags may do so together."""
    predict(monitor, s.parent, 0, now.follows, s.deviation)
    for c in range(len(s.deviation)):
        s.deviation[c], s.deviation_weights[c] = s.measured.e[c] - s.deviation[c], s.weights[c]
    return 1 if s.parent.heads[0].disturbed or s.parent.heads[0].upset > 1 else 3


@subroutine
def propose_sudden_faults(first: int, count: int, now: Moment, s: Scratch) -> None:
    """Into `s.children` from `first` on: the candidates, as faults that begin on this row."""
    children, found = s.children, s.candidates
    for i in range(count):
        copy_hypothesis(s.parent, 0, children, first + i)
        for a in range(3):
            if found.tags[i, a] >= 0:
                add_fault(children, first + i, found.tags[i, a], found.sizes[i, a], now.time)
                children.heads[first + i].weight += max(LOG_COMPANION - now.log_onset, 0.0) / a if a else 0.0


@subroutine
def admit_lasting_faults(monitor: Monitor, seen: Watch, count: int, slow: bool, s: Scratch) -> None:
    """The candidates, as faults that came too gradually to show on any one row. They explain the leader's running
    mean, or if `slow`, how far its level has moved too. A running mean that no few tags explain is the process's."""
    beam, child, found = seen.beam, s.children.heads[0], s.candidates
    progress, settings, explained = seen.progress[0], monitor.settings[0], False
    dimensions = len(s.deviation) - s.parent.heads[0].faults
    for i in range(count):
        copy_hypothesis(s.parent, 0, s.children, 0)
        for a in range(2):
            if found.tags[i, a] >= 0:
                child.weight += _take_out(monitor, seen, found.tags[i, a], found.sizes[i, a], slow, s)
        child.weight += log_student(found.costs[i], len(s.deviation) - child.faults, LASTING_DEGREES, 1.0)
        child.weight -= log_student(found.costs[MOST_CANDIDATES], dimensions, LASTING_DEGREES, 1.0)
        within = shift(monitor, seen, s.children.channels[0, MEAN]) < (1 - settings.deadband) * settings.shifted
        if within and (slow or is_ordinary(found.costs[i], dimensions)):
            explained = True
            if child.upset and child.volatility < CALM:  # the alert was this fault's
                rest = resting_level(monitor)
                child.smoothed, child.dynamic, child.upset, child.index = rest, rest, 0.0, 0.0
            if not child.upset:
                progress.live = admit(beam, int(progress.live), s.children, 0)
    for k in range(0 if slow or explained else int(progress.live)):
        if beam.heads[k].upset and same_tags(beam, k, s.parent, 0):
            beam.heads[k].disturbed = DISTURBED_ROWS


@inline_subroutine
def is_ordinary(cost: float, dimensions: float) -> bool:
    """For a running mean, over its present variances."""
    return cost < 2 * dimensions + 10


@subroutine
def _take_out(monitor: Monitor, seen: Watch, j: int, size: float, slow: bool, s: Scratch) -> float:
    """Rewrite the first child as if tag j had been off by `size` for a while. Returns the log prior of that."""
    children, point, tag, rule = s.children, s.point, seen.scales[j], monitor.rules[j]
    evaluate_at(monitor.rel, children.rows[0], point)
    copy(point.e, s.direction)
    s.free[0], s.shifts[0] = j, -size
    move(monitor.rel, point, s.free[:1], s.shifts)
    add_scaled(-1.0, point.e, s.direction)
    add_scaled(-1.0, s.direction, children.channels[0, PREVIOUS])
    # The level gives up only its own part. Any more would leave it off the other way, and the fault too large for good.
    mean = children.channels[0, MEAN]
    recent = dot(mean, s.direction) / (dot(s.direction, s.direction) + 1e-30) if slow else 1.0
    add_scaled(-recent, s.direction, mean)
    add_scaled(recent - 1.0, s.direction, children.channels[0, LEVEL])
    children.rows[0, j] -= size
    fault = add_fault(children, 0, j, size, seen.suspicions[j].slow_onset)
    fault.unbacked = 0.0
    begin(fault, size, 1 / tag.innovation_norm + (0.1 * size) ** 2)
    fault.age, fault.process, fault.slope_var = NEW_ROWS + 1, COINCIDENCE, (0.03 * size) ** 2
    fault.offset, fault.noise, fault.gradual = 0.79, 0.01, 1.0
    limit = max(rule.slow_limit if slow else rule.gradual_limit, tag.limit)
    if slow and abs(size) < limit:
        return -math.inf
    precision = weighted_dot(s.direction, s.direction, s.deviation_weights) / (size**2 + 1e-30) + 1e-12
    return (LOG_SLOW if slow else LOG_GRADUAL) + log_size_prior(size, limit) - 0.5 * math.log(precision)
