"""The sequential pass over rows: time, single tags, collinearity and repair, extrapolation, alerts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covary.alerts import silence, update_alert
from covary.arrays import Bools, Bytes, Floats, Ints
from covary.checks import ABSENT, FROZEN, INCONSISTENT, STALE, check_tags
from covary.clock import advance
from covary.decoder import Point, Relation, Workspace, derivative
from covary.diagnosis import CLEAR_CUT, CONFIRMED_ROWS, Scratch, diagnose
from covary.isolation import TIE, list_free
from covary.jit import borrowing, fixed_types, rowwise, seldom
from covary.linalg import add_product, add_scaled, copy, dot, solve_positive
from covary.memory import Entry, Records, Shape, Watch, borrowed_watch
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


@seldom
def _inflations(
    rel: Relation, rules: Records, flags: Bytes, point: Point, work: Workspace, free: Ints, out: Floats
) -> None:
    """For each rebuilt tag, how much less well it is known than if it were the only one."""
    count = list_free(rules, flags, 0xFF, free)
    for j in range(len(out)):
        out[j] = 1.0
    if count < 2:
        return
    for i in range(count):
        derivative(rel, point, free[i], work.jacobian[i])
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
def _settle_suspects(
    rules: Records,
    sensitivity: Floats,
    seen: Records,
    pulls: Floats,
    flags: Bytes,
    doubts: Floats,
    z: Floats,
    effects: Floats,
) -> int:
    """Finish the suspects' values, name the rivals that tie, and size the harm to each estimate. Returns all flags."""
    every, convicted = 0, 0
    for j in range(len(flags)):
        convicted += flags[j] & INCONSISTENT != 0
    for j in range(len(flags)):
        rule, tag = rules[j], seen[j]
        if flags[j]:
            # A tag's difference from its rebuilt value lasts a while, unless the fault had already crept into it.
            fade = 0.0 if flags[j] & (INCONSISTENT | FROZEN) and not flags[j] & ABSENT else rule.persistence
            tag.carry, tag.carry_share = tag.carry * fade, tag.carry_share * fade
            z[j] += 0.0 if rule.held else tag.carry
            doubts[j] = min(doubts[j] * rule.rebuild_error, 1.5) * math.sqrt(1 - tag.carry_share**2)
        elif convicted == 1 and tag.deficit < TIE:
            flags[j], doubts[j] = INCONSISTENT, abs(pulls[j])
        else:
            doubts[j] = 0.0
        every |= flags[j]
    for t in range(len(effects)):
        for j in range(len(flags)):
            effects[t] += (doubts[j] * sensitivity[t, j]) ** 2
        effects[t] = math.sqrt(effects[t])
    return every


@rowwise
def _contribute(rules: Records, flags: Bytes, pulls: Floats, index: float, out: Floats) -> None:
    """Share the index out by how much of the cost each tag alone would remove."""
    total = 1e-300
    for j in range(len(out)):
        out[j] = 0.0 if flags[j] & ABSENT else pulls[j] * abs(pulls[j]) * rules[j].norm
        total += abs(out[j])
    share = index / total
    for j in range(len(out)):
        out[j] *= share


@rowwise
def _correct(
    monitor: Monitor, seen: Watch, flags: Bytes, s: Scratch, corrected: Floats, repaired: Floats, effects: Floats
) -> int:
    """Write out the diagnosed row in engineering units, and remember it. Returns all its flags, or-ed."""
    factors, every = s.point.e[len(seen.shifted) :], 0
    add_scaled(1.0, seen.baseline[len(seen.shifted) :], factors)
    copy(monitor.restore[-1], corrected)
    add_product(factors, monitor.restore[: len(factors)], corrected)
    add_product(s.point.active, monitor.restore[len(factors) : -1], corrected)
    for j in range(len(flags)):
        every |= flags[j]
    if every:
        _inflations(monitor.rel, monitor.rules, flags, s.point, s.bench.work, s.bench.free, s.bench.gains)
        problem = (monitor.rules, monitor.sensitivity, seen.tags, s.pulls)
        every = _settle_suspects(*problem, flags, s.bench.gains, s.point.z, effects)
    for j in range(len(flags)):
        rule, tag = monitor.rules[j], seen.tags[j]
        tag.z = s.point.z[j]
        if not flags[j]:
            tag.carry, tag.carry_share = s.remaining[j], 1.0
        repaired[j] = tag.z * rule.scale + rule.mean
        corrected[j] = repaired[j] if flags[j] or rule.held else corrected[j] * rule.scale + rule.mean
    return every


@rowwise
def _alert(settings: Entry, seen: Watch, indices: Floats, changes: NDArray[np.int8]) -> int:
    """Run both alerts' timers. Returns the reasons that the indices and alerts give."""
    unit, collinearity, extrapolation = seen.unit[0], indices[0], indices[1]
    changes[0] = update_alert(settings, seen.alerts[0], collinearity)
    changes[1] = update_alert(settings, seen.alerts[1], extrapolation)
    # The plant counts as at peace out there until it comes back, whatever a sensor does meanwhile.
    peaceful = collinearity <= 1 or unit.abroad >= CONFIRMED_ROWS
    unit.abroad = unit.abroad + 1 if extrapolation > 1 and peaceful and not unit.upset else 0
    reasons = EXTRAPOLATION if extrapolation > 1 or seen.alerts[1].on else 0
    if collinearity > 1 or seen.alerts[0].on:
        reasons |= COLLINEARITY | (PROCESS_UPSET if seen.alerts[0].on and (unit.upset or unit.unexplained) else 0)
    return reasons


@rowwise
def _trace(seen: Records, flags: Bytes, stats: Floats, offsets: Floats, out: Floats) -> None:
    copy(stats, out[:OFFSETS])
    for j in range(len(flags)):
        out[OFFSETS + j] = math.nan if flags[j] else offsets[j]
        out[OFFSETS + len(flags) + j] = math.nan if flags[j] else seen[j].offset


@rowwise
def _untold(rules: Records, flags: Bytes) -> bool:
    """Whether the running condition rests on a tag that cannot be believed. In a shutdown a stale one can."""
    untold = False
    for j in range(len(flags)):
        untold |= rules[j].deciding > 0 and flags[j] & (ABSENT - STALE) > 0
    return untold


@rowwise
def _too_few(rules: Records, flags: Bytes) -> bool:
    balance = 0.0
    for j in range(len(flags)):
        balance += -rules[j].related if flags[j] else rules[j].related
    return balance < 0


@rowwise
def _skip_row(rules: Records, seen: Watch, i: int, stopped: bool, out: Results, judged: Judged) -> None:
    """A row that cannot be judged. Alerts stand through a loss of tags, and end with a shutdown."""
    for kind in range(2):
        out.indices[i, kind] = math.nan
        out.changes[i, kind] = silence(seen.alerts[kind]) if stopped else 0
    for j in range(len(rules)):
        tag = seen.tags[j]
        out.corrected[i, j], out.contributions[i, j], out.excess[i, j] = math.nan, math.nan, math.nan
        judged.repaired[i, j] = tag.z * rules[j].scale + rules[j].mean
        tag.carry, tag.carry_share = 0.0, 0.0
        if stopped:
            out.suspects[i, j], tag.run = 0, 0.0
    for k in range(judged.trace.shape[1]):
        judged.trace[i, k] = math.nan


@fixed_types
@borrowing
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
    settings, rules, saved = monitor.settings[0], monitor.rules, s.saved
    undone = borrowed_watch(saved, shape)
    for k in range(len(memories)):
        seen = borrowed_watch(memories[k], shape)
        unit = seen.unit[0]
        for i in range(bounds[k], bounds[k + 1]):
            out.times[i], step, reasons = advance(unit, rows.times[i], settings.period)
            # A row behind the clock, or a second one in its period, is judged and then leaves no trace in the checks.
            if step <= 0:
                copy(memories[k], saved)
            if step > 1 or step < 0:
                unit.judged = 0.0
            unit.settled = 0 if step > max(3, settings.depth / 4) else unit.settled + max(step, 0)
            flags, judged.steps[i] = out.suspects[i], step
            row = (rows.values[i], rows.distrusted[i], rows.ages[i], out.times[i], step, unit.judged > 0)
            every = check_tags(rules, monitor.sentinels, seen.tags, *row, s.raw.z, s.jumps, flags)
            stopped = rows.stopped[i] and not _untold(rules, flags)
            bad = stopped or (every > 0 and _too_few(rules, flags))
            if bad:
                _skip_row(rules, seen, i, stopped, out, judged)
                reasons |= NOT_RUNNING if stopped else TOO_FEW_TAGS | every
                unit.settled = -1.0
            else:
                collinearity = diagnose(monitor, seen, flags, every, s)
                _contribute(rules, flags, s.pulls, collinearity, out.contributions[i])
                every = _correct(monitor, seen, flags, s, out.corrected[i], judged.repaired[i], judged.effects[i])
                factors = s.point.e[len(seen.shifted) :]
                s.stats[DISTANCE] = dot(factors, factors)
                s.stats[HOLE] = nearest_mode(monitor.mode_centres, monitor.mode_weights, factors)
                ranges = outside(rules, s.point.z, out.excess[i])[0]
                extrapolation = max(ranges, s.stats[DISTANCE] / settings.distance, s.stats[HOLE] / settings.hole)
                out.indices[i, 0], out.indices[i, 1] = collinearity, extrapolation
                reasons |= every | _alert(settings, seen, out.indices[i], out.changes[i])
                reasons |= WARMING_UP if unit.settled < settings.depth - 1 else 0
                if judged.trace.shape[1]:
                    _trace(seen.tags, flags, s.stats, s.remaining, judged.trace[i])
            unit.judged = not bad
            for kind in range(2):
                if step == 0 and out.indices[i, kind] > CLEAR_CUT:  # but this alert need not wait for the next period
                    undone.alerts[kind] = seen.alerts[kind]
                elif step <= 0:
                    out.changes[i, kind] = 0
            if step <= 0:
                copy(saved, memories[k, : len(saved)])
            out.alerts[i, 0], out.alerts[i, 1] = seen.alerts[0].on > 0, seen.alerts[1].on > 0
            out.reasons[i], out.status[i] = reasons, BAD if bad else UNCERTAIN if reasons else GOOD
