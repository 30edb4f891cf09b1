"""One row against the relation: its collinearity index, which tags to distrust, and the repaired row."""

import math
from typing import NamedTuple

import numpy as np

from covary.arrays import Bytes, Floats
from covary.checks import ABSENT, INCONSISTENT, JUMP
from covary.decoder import Point, copy_point, evaluate, move, new_point
from covary.isolation import MOST_CONVICTED, Bench, explain, list_free, new_bench, rebuild, review, weigh_rivals
from covary.jit import rowwise
from covary.linalg import add_scaled, copy, dot
from covary.memory import Entry, Watch
from covary.monitor import Monitor
from covary.statistics import (
    OFFSET_MEMORY,
    OFFSETS,
    follow_baseline,
    forget,
    offsets,
    outside,
    update_running,
    violation,
)

UPSET_ROWS = 3  # a violation that no sensor explains for so long is the process's own
UPSET_RETRY = 8  # rows between searches during an upset, unless a tag leaps
CONFIRMED_ROWS = 20  # a conviction that has stood for so long outlasts an upset
DOMINANT = 0.05
LEAP_SHARE = 0.7  # of its offset limit: enough to convict a tag that leapt there


class Scratch(NamedTuple):
    """One thread's working arrays."""

    raw: Point  # the row as measured, with absent tags rebuilt
    point: Point  # the repaired row
    spare: Point
    bench: Bench
    jumps: Floats  # (m,)
    pulls: Floats  # (m,) offsets in `raw`
    remaining: Floats  # (m,) offsets in `point`
    nodes: Floats  # (h,)
    spare_flags: Bytes  # (m,)
    stats: Floats  # (OFFSETS,)


def new_scratch(monitor: Monitor) -> Scratch:
    rel, tags = monitor.rel, len(monitor.rules)
    points = (new_point(rel), new_point(rel), new_point(rel))
    per_tag = (np.zeros(tags), np.zeros(tags), np.zeros(tags))
    nodes = np.zeros(len(rel.inner_bias))
    return Scratch(*points, new_bench(rel), *per_tag, nodes, np.zeros(tags, np.uint8), np.zeros(OFFSETS))


@rowwise
def _allowance(settings: Entry, point: Point, residuals: int, beyond: float) -> float:
    """How much larger residuals may be here: a relation is known less well outside the data it came from."""
    distance = dot(point.e[residuals:], point.e[residuals:]) / settings.distance
    return float(1.0 + 2.0 * max(distance - 1.0, 0.0) + settings.bend * beyond**2 / settings.instant)


@rowwise
def _repair_known(monitor: Monitor, seen: Watch, flags: Bytes, violated: bool, s: Scratch) -> int:
    """Rebuild flagged and already convicted tags into `s.point`, and release the recovered. Returns how many stay."""
    rel, rules, bench, settings = monitor.rel, monitor.rules, s.bench, monitor.settings[0]
    convicted, holder, rivals = 0, 0, False
    for j in range(len(flags)):
        rivals |= seen.tags[j].deficit < math.inf
        if seen.tags[j].convicted and not flags[j] & ABSENT:
            flags[j] |= INCONSISTENT
    for _ in range(2):  # again if a tag was released
        copy_point(s.raw, s.point)
        count = list_free(rules, flags, 0xFF, bench.free)
        if len(s.nodes):  # start a curved solve near the answer
            for i in range(count):
                j = bench.free[i]
                guess = s.raw.z[j] - seen.tags[j].offset * (seen.tags[j].convicted > 0)
                bench.work.step[i] = min(max(guess, rel.low[j]), rel.high[j]) - s.raw.z[j]
            move(rel, s.point, bench.free[:count], bench.work.step)
        rebuild(rel, s.point, bench.free[:count], settings.instant + settings.distance, bench.work, s.spare)
        convicted, released = 0, False
        for i in range(count):
            j = bench.free[i]
            if flags[j] & INCONSISTENT:
                offset = s.raw.z[j] - s.point.z[j]
                if _ == 0 and review(rules[j], seen.tags[j], offset, violated and count == 1):
                    seen.tags[j].convicted, seen.tags[j].offset, released = 0.0, 0.0, True
                    flags[j] &= 0xFF - INCONSISTENT
                else:
                    convicted, holder = convicted + 1, j
        if not released:
            break
    if convicted == 1 and rivals:
        weigh_rivals(rel, rules, seen.tags, s.raw, holder, flags, s.point, bench)
    return convicted


@rowwise
def _search(monitor: Monitor, seen: Watch, flags: Bytes, limit: float, violated: bool, s: Scratch) -> bool:
    """Look for failed sensors, and convict them if they explain the row."""
    settings, rules = monitor.settings[0], monitor.rules
    copy_point(s.point, s.spare)
    for j in range(len(flags)):
        s.spare_flags[j] = flags[j]
    enough, in_upset = settings.instant + settings.distance, seen.unit[0].upset > 0
    leaps, leaper = 0, 0
    for j in range(len(flags)):
        if s.jumps[j] > JUMP:
            leaps, leaper = leaps + 1, j
    if leaps == 1:  # one tag that leapt alone need only account for nearly all of the violation
        limit = max(limit, DOMINANT * violation(s.point.e, seen.baseline))
    elif in_upset:  # by now only an explanation that leaves the plant ordinary in every way will do
        limit = min(limit, settings.smoothed)
    problem = (monitor.rel, rules, seen.tags, seen.baseline, s.raw, s.jumps, limit, enough)
    most = 1 if in_upset else MOST_CONVICTED + 1
    if not explain(*problem, most, s.spare_flags, s.spare, s.bench):
        return False
    if in_upset and not (leaps == 1 and s.spare_flags[leaper]) and outside(rules, s.spare.z, s.bench.gains)[1] > 0:
        return False
    for j in range(len(flags)):
        new = s.spare_flags[j] == INCONSISTENT and not flags[j]
        if new and not violated and abs(s.raw.z[j] - s.spare.z[j]) < LEAP_SHARE * rules[j].offset_limit:
            return False
    copy_point(s.spare, s.point)
    for j in range(len(flags)):
        tag, flags[j] = seen.tags[j], s.spare_flags[j]
        if not flags[j] & ABSENT:
            tag.convicted, tag.calm = max(tag.convicted, 1.0) if flags[j] & INCONSISTENT else 0.0, 0.0
            tag.offset = s.raw.z[j] - s.point.z[j]
    forget(settings, seen)
    return True


@rowwise
def _acquit(monitor: Monitor, seen: Watch, flags: Bytes, s: Scratch) -> None:
    """At the start of an upset, drop the convictions that were only its first sign."""
    for j in range(len(flags)):
        if seen.tags[j].convicted < CONFIRMED_ROWS:
            seen.tags[j].convicted = 0.0
            flags[j] &= 0xFF - INCONSISTENT
    _repair_known(monitor, seen, flags, True, s)


@rowwise
def diagnose(monitor: Monitor, seen: Watch, flags: Bytes, every: int, excess: Floats, s: Scratch) -> float:
    """Judge `s.raw.z`, whose single-tag flags are or-ed in `every`. Returns the collinearity index.

    Leaves the repaired row in `s.point`, and adds the convicted tags to `flags`.
    """
    settings, unit, rel, rules = monitor.settings[0], seen.unit[0], monitor.rel, monitor.rules
    residuals, keep = len(seen.baseline), OFFSET_MEMORY if settings.memory else 0.0
    evaluate(rel, s.raw)
    add_scaled(-1.0, seen.baseline, s.raw.e[:residuals])
    if every & ABSENT:
        absent = s.bench.free[: list_free(rules, flags, ABSENT, s.bench.free)]
        rebuild(rel, s.raw, absent, settings.instant + settings.distance, s.bench.work, s.spare)
    offsets(rel, monitor.linear_t, monitor.inner_t, rules, s.raw, s.nodes, s.pulls)
    allowance = _allowance(settings, s.raw, residuals, outside(rules, s.raw.z, excess)[1] if settings.bend else 0.0)
    measured = violation(s.raw.e, seen.baseline)
    limit = settings.instant * allowance

    convicted = 0
    for j in range(len(flags)):
        convicted += seen.tags[j].convicted > 0
    if convicted or every & ~ABSENT:
        convicted = _repair_known(monitor, seen, flags, measured > limit, s)
        offsets(rel, monitor.linear_t, monitor.inner_t, rules, s.point, s.nodes, s.remaining)
        allowance = _allowance(settings, s.point, residuals, outside(rules, s.point.z, excess)[1])
        limit = settings.instant * allowance
    else:
        copy_point(s.raw, s.point)
        copy(s.pulls, s.remaining)

    strayed, leapt = 0.0, False
    for j in range(len(flags)):
        if not flags[j]:
            tag, bound = seen.tags[j], rules[j].offset_limit
            tag.offset = keep * tag.offset + (1 - keep) * min(max(s.remaining[j], -3 * bound), 3 * bound)
            strayed = max(strayed, abs(tag.offset) / bound)
            leapt |= s.jumps[j] > JUMP and abs(s.remaining[j]) > LEAP_SHARE * bound
    strayed = strayed**2 / allowance
    left = violation(s.point.e, seen.baseline)
    violated = left > limit
    due = leapt or ((violated or strayed > 1) and (not unit.upset or unit.unexplained % UPSET_RETRY == 0))
    if due and _search(monitor, seen, flags, limit, violated, s):
        convicted, strayed, unit.unexplained, unit.upset = 1, 0.0, 0.0, 0.0
        allowance = _allowance(settings, s.point, residuals, outside(rules, s.point.z, excess)[1])
    elif unit.upset or (violated and not (convicted and left <= DOMINANT * measured)):
        unit.unexplained += 1
    else:
        unit.unexplained = 0.0
    if unit.unexplained >= UPSET_ROWS and not unit.upset:
        unit.upset = 1.0
        if convicted:
            _acquit(monitor, seen, flags, s)

    index = update_running(settings, monitor.dynamics, seen, s.point.e, allowance, s.stats)
    if index < 1 - settings.deadband and strayed < 1:
        unit.upset, unit.unexplained = 0.0, 0.0
    if settings.baseline_rows and index <= 1:
        follow_baseline(settings, seen, s.point.e)
    if convicted or every & ~ABSENT:
        for j in range(len(flags)):
            if flags[j] and not flags[j] & ABSENT and not rules[j].held:
                strayed = max(strayed, ((s.raw.z[j] - s.point.z[j]) / rules[j].offset_limit) ** 2)
    return float(max(index, strayed, measured / (settings.instant * allowance)))
