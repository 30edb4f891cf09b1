"""The sequential pass over rows: time, single tags, collinearity and repair, extrapolation, alerts."""

import math
from typing import NamedTuple

import numpy as np

from covary.alerts import silence, update_alert
from covary.arrays import Bools, Bytes, Floats, Ints
from covary.checks import ABSENT, FROZEN, INCONSISTENT, check_tags
from covary.clock import advance
from covary.decoder import derivative
from covary.diagnosis import Scratch, diagnose
from covary.isolation import TIE, list_free
from covary.jit import kernel, rowwise
from covary.linalg import add_product, copy, dot, solve_positive
from covary.memory import Records, Shape, Watch, watch, watch_size
from covary.monitor import Monitor
from covary.rows import Reason, Results, Status
from covary.statistics import DISTANCE, HOLE, OFFSETS, nearest_mode, outside

COLLINEARITY, PROCESS_UPSET = int(Reason.COLLINEARITY), int(Reason.PROCESS_UPSET)
EXTRAPOLATION, WARMING_UP = int(Reason.EXTRAPOLATION), int(Reason.WARMING_UP)
NOT_RUNNING, TOO_FEW_TAGS = int(Reason.NOT_RUNNING), int(Reason.TOO_FEW_TAGS)
GOOD, UNCERTAIN, BAD = (int(status) for status in Status)


class Given(NamedTuple):
    """`Rows` for kernels: what the caller left out has no columns."""

    values: Floats
    times: Floats
    distrusted: Bools
    ages: Floats
    stopped: Bools  # (n,) the running condition is false


class Judged(NamedTuple):
    """What the estimates need from this pass."""

    repaired: Floats  # (n, m) measured values of trusted tags, corrected values of suspects
    steps: Ints  # (n,) see `covary.clock.advance`
    effects: Floats  # (n, t) standard deviation that rebuilt tags add to each estimate
    trace: Floats  # (n, OFFSETS + 2m) for calibration: the statistics, each tag's offset, its running mean; or (n, 0)


@rowwise
def _inflations(monitor: Monitor, flags: Bytes, s: Scratch, out: Floats) -> None:
    """For each rebuilt tag, how much less well it is known than if it were the only one."""
    work, free = s.bench.work, s.bench.free
    count = list_free(monitor.rules, flags, 0xFF, free)
    for j in range(len(out)):
        out[j] = 1.0
    if count < 2:
        return
    for i in range(count):
        derivative(monitor.rel, s.point, free[i], work.jacobian[i])
        work.step[i] = 0.0
        for k in range(i + 1):
            work.normal[i, k] = dot(work.jacobian[i], work.jacobian[k])
        out[free[i]] = work.normal[i, i]
    solve_positive(work.normal, work.step, count)  # for its Cholesky factor
    for i in range(count):
        for k in range(i, count):  # column i of the factor's inverse
            work.step[k] = ((k == i) - dot(work.normal[k, i:k], work.step[i:k])) / work.normal[k, k]
        out[free[i]] = math.sqrt(out[free[i]] * dot(work.step[i:count], work.step[i:count]))


@rowwise
def _settle_suspects(monitor: Monitor, seen: Records, flags: Bytes, s: Scratch, effects: Floats) -> int:
    """Finish the suspects' values, name the rivals that tie, and size the harm to each estimate. Returns all flags."""
    doubts, every, convicted = s.bench.gains, 0, 0
    _inflations(monitor, flags, s, doubts)
    for j in range(len(flags)):
        convicted += flags[j] & INCONSISTENT != 0
    for j in range(len(flags)):
        rule, tag = monitor.rules[j], seen[j]
        if flags[j]:
            # A tag's difference from its rebuilt value lasts a while, unless the fault had already crept into it.
            fade = 0.0 if flags[j] & (INCONSISTENT | FROZEN) and not flags[j] & ABSENT else rule.persistence
            tag.carry, tag.carry_share = tag.carry * fade, tag.carry_share * fade
            s.point.z[j] += 0.0 if rule.held else tag.carry
            doubts[j] = min(doubts[j] * rule.rebuild_error, 1.5) * math.sqrt(1 - tag.carry_share**2)
        elif convicted == 1 and tag.deficit < TIE:
            flags[j], doubts[j] = INCONSISTENT, abs(s.pulls[j])
        else:
            doubts[j] = 0.0
        every |= flags[j]
    for t in range(len(effects)):
        for j in range(len(flags)):
            effects[t] += (doubts[j] * monitor.sensitivity[t, j]) ** 2
        effects[t] = math.sqrt(effects[t])
    return every


@rowwise
def _contribute(rules: Records, flags: Bytes, pulls: Floats, index: float, out: Floats) -> None:
    """Share the index out by how much of the cost each tag alone would remove."""
    total = 1e-300
    for j in range(len(out)):
        out[j] = 0.0 if flags[j] & ABSENT else pulls[j] * abs(pulls[j]) * rules[j].norm
        total += abs(out[j])
    for j in range(len(out)):
        out[j] *= index / total


@rowwise
def _judge_row(monitor: Monitor, seen: Watch, i: int, every: int, s: Scratch, out: Results, judged: Judged) -> int:
    """Everything after the single-tag checks, for a row with enough tags. Returns its reasons."""
    settings, rules, flags, corrected = monitor.settings[0], monitor.rules, out.suspects[i], out.corrected[i]
    collinearity = diagnose(monitor, seen, flags, every, out.excess[i], s)
    _contribute(rules, flags, s.pulls, collinearity, out.contributions[i])
    factors = s.point.e[len(seen.baseline) :]
    copy(monitor.restore[-1], corrected)
    add_product(factors, monitor.restore[: len(factors)], corrected)
    add_product(s.point.active, monitor.restore[len(factors) : -1], corrected)
    for j in range(len(flags)):
        every |= flags[j]
    if every:
        every = _settle_suspects(monitor, seen.tags, flags, s, judged.effects[i])
    for j in range(len(flags)):
        rule, tag = rules[j], seen.tags[j]
        tag.z = s.point.z[j]
        if not flags[j]:
            tag.carry, tag.carry_share = s.remaining[j], 1.0
        judged.repaired[i, j] = tag.z * rule.scale + rule.mean
        corrected[j] = (tag.z if flags[j] or rule.held else corrected[j]) * rule.scale + rule.mean

    s.stats[DISTANCE] = dot(factors, factors)
    s.stats[HOLE] = nearest_mode(monitor.mode_centres, monitor.mode_weights, factors)
    ranges = outside(rules, s.point.z, out.excess[i])[0]
    extrapolation = max(ranges, s.stats[DISTANCE] / settings.distance, s.stats[HOLE] / settings.hole)
    if judged.trace.shape[1]:
        copy(s.stats, judged.trace[i, :OFFSETS])
        for j in range(len(flags)):
            judged.trace[i, OFFSETS + j] = math.nan if flags[j] else s.remaining[j]
            judged.trace[i, OFFSETS + len(flags) + j] = math.nan if flags[j] else seen.tags[j].offset
    out.indices[i, 0], out.indices[i, 1] = collinearity, extrapolation
    out.changes[i, 0] = update_alert(settings, seen.alerts[0], collinearity)
    out.changes[i, 1] = update_alert(settings, seen.alerts[1], extrapolation)
    reasons = every
    if collinearity > 1 or seen.alerts[0].on:
        reasons |= COLLINEARITY | (PROCESS_UPSET if seen.alerts[0].on and not every & ~ABSENT else 0)
    return reasons | (EXTRAPOLATION if extrapolation > 1 or seen.alerts[1].on else 0)


@rowwise
def _skip_row(monitor: Monitor, seen: Watch, i: int, stopped: bool, out: Results, judged: Judged) -> None:
    """A row that cannot be judged. Alerts stand through a loss of tags, and end with a shutdown."""
    for kind in range(2):
        out.indices[i, kind] = math.nan
        out.changes[i, kind] = silence(seen.alerts[kind]) if stopped else 0
    for j in range(len(monitor.rules)):
        tag = seen.tags[j]
        out.corrected[i, j], out.contributions[i, j], out.excess[i, j] = math.nan, math.nan, math.nan
        judged.repaired[i, j] = tag.z * monitor.rules[j].scale + monitor.rules[j].mean
        tag.carry, tag.carry_share = 0.0, 0.0
        if stopped:
            out.suspects[i, j], tag.run = 0, 0.0
    for k in range(judged.trace.shape[1]):
        judged.trace[i, k] = math.nan


@kernel
def judge(
    monitor: Monitor,
    shape: Shape,
    memories: Floats,
    bounds: Ints,
    rows: Given,
    s: Scratch,
    out: Results,
    judged: Judged,
) -> None:
    """Unit k owns `memories[k]`, which is updated in place, and rows bounds[k]:bounds[k + 1]."""
    aside = np.empty(watch_size(shape))
    for k in range(len(memories)):
        row, seen = bounds[k], watch(memories[k], shape)
        while row < bounds[k + 1]:
            row = _judge_in_order(monitor, seen, row, bounds[k + 1], False, rows, s, out, judged)
            if row < bounds[k + 1]:  # behind the clock: judged on a copy, so that it leaves no trace
                copy(memories[k], aside)
                row = _judge_in_order(monitor, watch(aside, shape), row, row + 1, row >= 0, rows, s, out, judged)


@rowwise
def _judge_in_order(
    monitor: Monitor,
    seen: Watch,
    start: int,
    stop: int,
    timed: bool,
    rows: Given,
    s: Scratch,
    out: Results,
    judged: Judged,
) -> int:
    """Judge rows until one is behind the clock, and return its number. `timed` rows have been placed already."""
    settings, unit, rules = monitor.settings[0], seen.unit[0], monitor.rules
    for i in range(start, stop):
        if not timed:
            out.times[i], judged.steps[i], out.reasons[i] = advance(unit, rows.times[i], settings.period)
            if judged.steps[i] < 0:
                return i
        step, reasons, flags = max(judged.steps[i], 0), np.int64(out.reasons[i]), out.suspects[i]
        if step > 1 or timed:
            unit.judged = 0.0
        unit.settled = 0 if step > max(3, settings.depth / 4) else unit.settled + step
        row = (rows.values[i], rows.distrusted[i], rows.ages[i], out.times[i], step, unit.judged > 0)
        every = check_tags(rules, monitor.sentinels, seen.tags, *row, s.raw.z, s.jumps, flags)
        related, lost = 0.0, 0.0
        for j in range(len(rules) if every else 0):
            related += rules[j].related
            lost += rules[j].related if flags[j] else 0.0
        bad = rows.stopped[i] or 2 * lost > related
        if bad:
            _skip_row(monitor, seen, i, rows.stopped[i], out, judged)
            reasons |= NOT_RUNNING if rows.stopped[i] else TOO_FEW_TAGS | every
            unit.settled = -1.0
        else:
            reasons |= _judge_row(monitor, seen, i, every, s, out, judged)
            reasons |= WARMING_UP if unit.settled < settings.depth - 1 else 0
        unit.judged = not bad
        out.alerts[i, 0], out.alerts[i, 1] = seen.alerts[0].on > 0, seen.alerts[1].on > 0
        out.reasons[i], out.status[i] = reasons, BAD if bad else UNCERTAIN if reasons else GOOD
    return stop
