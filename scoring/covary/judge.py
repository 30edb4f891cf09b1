"""The sequential pass over rows: time, single tags, collinearity and repair, extrapolation, alerts."""

import math
from typing import NamedTuple

from covary._numba.blocks import clear, copy
from covary._numba.jit import entry_point, inline_subroutine, section, subroutine
from covary._numba.linalg import add_product
from covary._numba.references import by_reference
from covary._numba.structs import Records
from covary.arrays import Bools, Bytes, Floats, Ints
from covary.checks.alerts import Alert, silence, update_alert
from covary.checks.clock import REPEATED, advance
from covary.checks.feed import is_looping, is_resent, update_pace, zeroed_share
from covary.checks.tags import ABSENT, FROZEN, INCONSISTENT, STALE, Reading, TagRule, check_tags, is_plausible
from covary.monitor.acceptance import accept, accept_region, keep_for_undo, note_recent, undo
from covary.monitor.decoder import copy_point
from covary.monitor.diagnosis import believe, diagnose, name_suspects, pull, repair, upset_probability
from covary.monitor.following import SLOW_ROWS, drift_index
from covary.monitor.memory import Scratch, Watch
from covary.monitor.parameters import Monitor
from covary.monitor.region import factor_index, follow_ranges, range_index
from covary.monitor.returning import give_back
from covary.rows import CHANGED, Cause, Mark, Reason, Results, Status
from covary.state.memory import CHECKED_PARTS, Memory, view

COLLINEARITY, PROCESS_UPSET = int(Reason.COLLINEARITY), int(Reason.PROCESS_UPSET)
EXTRAPOLATION, WARMING_UP = int(Reason.EXTRAPOLATION), int(Reason.WARMING_UP)
NOT_RUNNING, TOO_FEW_TAGS = int(Reason.NOT_RUNNING), int(Reason.TOO_FEW_TAGS)
DEAD_FEED, UNUSUAL_PACE = int(Reason.DEAD_FEED), int(Reason.UNUSUAL_PACE)
NO_CORRECTED_VALUE = int(Reason.NO_CORRECTED_VALUE)
GOOD, UNCERTAIN, BAD = (int(status) for status in Status)
SENSOR_OR_PROCESS = int(Reason.SENSOR_OR_PROCESS)
SUSPECTS_CHANGED, UPSET_BEGAN, UPSET_ENDED, ACCEPTED, UNCHECKED, GIVEN_BACK = (int(mark) for mark in Mark)
NOTHING, EVERYTHING, REGION, UNDO = range(4)  # what to accept as normal, or that the last acceptance is undone
CHECK = int(Cause.CHECK)
CLEAR_CUT = 2.0  # an index that running means alone never pass


class Given(NamedTuple):
    """`Rows` for kernels: what the caller left out has no columns."""

    values: Floats
    times: Floats
    distrusted: Bools
    ages: Floats
    stopped: Bools  # (n,) the running condition is false
    accept_after: int  # rows; 0 for never
    change: int = NOTHING  # to make before the rows


class Judged(NamedTuple):
    """What the estimates need from this pass."""

    repaired: Floats  # (n, m) measured values of trusted tags, corrected values of suspects
    steps: Ints  # (n,) see `covary.checks.clock.advance`
    errors: Floats  # (n, m) of those corrected values, in standard deviations; 0 for a trusted tag
    pace: Floats  # (n,) see `covary.checks.feed.Feed`; 1 unless it is unusual
    trace: Floats  # (n, STATISTICS) the charts, for calibration; or (n, 0)


@inline_subroutine
def _is_doubtful(seen: Watch) -> bool:
    """Whether a tag is in doubt, or was on the last row. On other rows there are no beliefs to work out."""
    return seen.progress[0].quiet <= 1


@section
def _judge_row(
    monitor: Monitor, memory: Memory, row: Reading, flagged: bool, i: int, s: Scratch, out: Results, judged: Judged
) -> int:
    """Everything about a row that is not bad. Returns its reasons."""
    seen, rules, flags, settings = memory.watch, monitor.rules, out.suspects[i], monitor.settings[0]
    diagnose(monitor, seen, flags, flagged, row, judged.trace[i], s)
    doubtful = _is_doubtful(seen)
    if doubtful:
        out.process_change[i], collinearity = believe(seen, s), name_suspects(monitor, seen, flags, s)
    else:
        out.process_change[i], collinearity = upset_probability(seen.beam.heads[0]), seen.beam.heads[0].index
    out.drift[i] = drift_index(monitor, seen)
    pull(monitor, seen, flags, s)
    _contribute(monitor.norm, flags, s.pulls, collinearity, out.contributions[i])
    if doubtful:
        repair(monitor, seen, flags, judged.errors[i], s)
    else:
        copy_point(s.measured, s.point)
    extrapolation = max(
        range_index(rules, seen.normal, s.point.z, out.excess[i]), factor_index(monitor, seen, s.point.e)
    )
    out.indices[i, 0], out.indices[i, 1] = collinearity, extrapolation
    reasons = _write_tags(monitor, memory, i, s, out, judged) | _alert(monitor, memory, i, out)
    if reasons & (COLLINEARITY | EXTRAPOLATION | INCONSISTENT | FROZEN):
        standing = seen.standing[0]
        standing.onset = standing.onset if standing.rows else row.time
        standing.rows += 1
        note_recent(seen, s.point.z, s.pulls)
    else:
        seen.standing[0].rows = 0.0
        follow_ranges(rules, seen.normal, s.point.z, out.excess[i], settings.level_gain)
    return reasons


@inline_subroutine
def _contribute(norm: Floats, flags: Bytes, pulls: Floats, index: float, out: Floats) -> None:
    """Share the index out by how much of the cost each tag alone would remove."""
    total = 1e-300
    for j in range(len(out)):
        out[j] = removed = pulls[j] * abs(pulls[j]) * norm[j] * (flags[j] & ABSENT == 0)
        total += abs(removed)
    share = index / total
    for j in range(len(out)):
        out[j] *= share


@inline_subroutine
def _write_tags(monitor: Monitor, memory: Memory, i: int, s: Scratch, out: Results, judged: Judged) -> int:
    """Write out the repaired row in `s.point` in engineering units, and remember it. Returns the tags' reasons."""
    corrected, repaired, offsets, flags = out.corrected[i], judged.repaired[i], out.offsets[i], out.suspects[i]
    factors, reasons = s.point.e[int(monitor.settings[0].residuals) :], 0
    copy(monitor.restore[-1], corrected)
    add_product(factors, monitor.restore[: len(factors)], corrected)
    if len(s.point.nodes):
        add_product(s.point.active, monitor.restore[len(factors) : -1], corrected)
    for j in range(len(flags)):
        out.causes[i, j] = 0
    clear(out.probabilities[i])
    for j in range(len(flags)):
        offsets[j] = memory.watch.suspicions[j].slow_offset
    if _is_doubtful(memory.watch):
        reasons = _write_beliefs(monitor, memory.watch, i, s, out)
    for j in range(len(flags)):
        rule, z = monitor.rules[j], s.point.z[j]
        trusted, value = z * rule.scale + rule.mean, (z if rule.held else corrected[j]) * rule.scale + rule.mean
        sensor = memory.sensors[j]
        shown = value + sensor.operator_offset  # on the instrument's present scale, to compare with it
        possible = rule.instrument_low <= shown <= rule.instrument_high
        if not (possible and is_plausible(rule, value, math.nan if flags[j] else trusted)):
            shown, reasons = math.nan, reasons | NO_CORRECTED_VALUE
        sensor.z, repaired[j], corrected[j] = z, trusted, shown
    return reasons


@subroutine
def _write_beliefs(monitor: Monitor, seen: Watch, i: int, s: Scratch, out: Results) -> int:
    """Suspects' corrected values are left in standard deviations. Returns the tags' reasons."""
    flags, reasons = out.suspects[i], 0
    for j in range(len(flags)):
        rule, belief, rebuilt = monitor.rules[j], s.beliefs[j], seen.beam.rows[0, j]
        cause, error = 0.0, belief.error
        if flags[j]:
            cause = belief.cause if flags[j] & INCONSISTENT else CHECK
            error = belief.error / belief.probability if flags[j] & INCONSISTENT else 0.0
            # A tag that only a rival hypothesis blames is not repaired in the leader's row.
            out.corrected[i, j] = s.readings[j] - error if rebuilt == s.readings[j] else rebuilt
            reasons |= flags[j] | SENSOR_OR_PROCESS * (flags[j] & INCONSISTENT > 0 and not rule.redundant)
        out.causes[i, j], out.probabilities[i, j] = cause, 1.0 if cause == CHECK else belief.probability
        out.offsets[i, j] += error * rule.scale
    return reasons


@inline_subroutine
def _alert(monitor: Monitor, memory: Memory, i: int, out: Results) -> int:
    """Run both alerts' timers. Returns the reasons that the indices and alerts give."""
    alerts, head, reasons = memory.alerts, memory.watch.beam.heads[0], 0
    for kind in range(2):
        out.changes[i, kind] = update_alert(monitor.alerting[0], alerts[kind], out.indices[i, kind])
        if out.indices[i, kind] > 1 or alerts[kind].on:
            reasons |= EXTRAPOLATION if kind else COLLINEARITY
    return reasons | PROCESS_UPSET * (alerts[0].on > 0 and head.upset > 0)


@inline_subroutine
def _note_changes(seen: Watch, i: int, reasons: int, out: Results) -> None:
    """Mark what differs from the last row, for `covary.events`."""
    standing, marks, upset = seen.standing[0], 0, reasons & PROCESS_UPSET > 0
    out.onsets[i] = standing.onset if standing.rows else out.times[i]
    if math.isnan(out.indices[i, 0]) and not reasons & NOT_RUNNING:  # causes stand through a loss of tags, like alerts
        out.marks[i] = 0
        return
    for j in range(len(seen.suspicions) if _is_doubtful(seen) else 0):
        tag, cause = seen.suspicions[j], out.causes[i, j]
        if cause != tag.cause:
            marks, out.causes[i, j], tag.cause = SUSPECTS_CHANGED, cause | CHANGED, cause
            if cause:
                out.onsets[i] = tag.onset if tag.named and not math.isnan(tag.onset) else out.times[i]
    out.marks[i] = marks | UPSET_BEGAN * (upset > standing.upset) | UPSET_ENDED * (upset < standing.upset)
    standing.upset = upset


@inline_subroutine
def _hasten(monitor: Monitor, alert: Alert) -> None:
    """After an acceptance it clears on the next row, if that agrees."""
    alert.hold, alert.count = 0.0, alert.on * monitor.alerting[0].off_delay


@section
def _take_as_normal(monitor: Monitor, memory: Memory, least_age: float, s: Scratch) -> bool:
    outside, time = memory.alerts[1].on > 0, memory.clock[0].time
    unchecked = accept(monitor, memory.watch, memory.sensors, outside, least_age, time, s)
    for alert in memory.alerts:
        _hasten(monitor, alert)
    return unchecked


@inline_subroutine
def _untold(rules: Records[TagRule], flags: Bytes) -> bool:
    """Whether the running condition rests on a tag that cannot be believed. In a shutdown a stale one can."""
    untold = False
    for j in range(len(flags)):
        untold |= rules[j].deciding > 0 and flags[j] & (ABSENT - STALE) > 0
    return untold


@inline_subroutine
def _too_few(rules: Records[TagRule], flags: Bytes) -> bool:
    balance = 0.0
    for j in range(len(flags)):
        balance += -rules[j].related if flags[j] else rules[j].related
    return balance < 0


@inline_subroutine
def _skip_row(rules: Records[TagRule], memory: Memory, i: int, stopped: bool, out: Results, judged: Judged) -> None:
    """A row that cannot be judged. Alerts stand through a loss of tags, and end with a shutdown."""
    out.process_change[i], out.drift[i] = math.nan, math.nan
    for kind in range(2):
        out.indices[i, kind] = math.nan
        out.changes[i, kind] = silence(memory.alerts[kind]) if stopped else 0
    for j in range(len(rules)):
        sensor = memory.sensors[j]
        out.offsets[i, j], out.probabilities[i, j], out.causes[i, j] = math.nan, math.nan, 0
        out.corrected[i, j], out.contributions[i, j], out.excess[i, j] = math.nan, math.nan, math.nan
        judged.repaired[i, j] = sensor.z * rules[j].scale + rules[j].mean
        if stopped:
            out.suspects[i, j], sensor.run = 0, 0.0
    for k in range(judged.trace.shape[1]):
        judged.trace[i, k] = math.nan


@entry_point
def judge(
    monitor: Monitor,
    starts: Ints,
    memories: Floats,
    bounds: Ints,
    rows: Given,
    s: Scratch,
    results: Results,
    passed_on: Judged,
) -> None:
    """Unit k owns `memories[k]`, which is updated in place, and rows bounds[k]:bounds[k + 1].

    `monitor` and `s` are `pinned`.
    """
    out, judged = by_reference(results), by_reference(passed_on)
    settings, rules = monitor.settings[0], monitor.rules
    for k in range(len(memories)):
        memory, checked = by_reference(view(memories[k], starts)), memories[k, : starts[CHECKED_PARTS]]
        seen, feed = memory.watch, memory.feed[0]
        if rows.change == UNDO:
            undo(monitor, seen, memory.sensors, s)
        elif rows.change == REGION:
            keep_for_undo(seen, memory.sensors)
            accept_region(monitor, seen)
            _hasten(monitor, memory.alerts[1])
        elif rows.change == EVERYTHING:
            unchecked = _take_as_normal(monitor, memory, 0.0, s)
            for t in range(len(memory.labs) * unchecked):
                memory.labs[t].unchecked = memory.labs[t].tick
        for i in range(bounds[k], bounds[k + 1]):
            out.times[i], step, reasons = advance(memory.clock[0], rows.times[i], settings.period)
            row = Reading(
                rows.values[i], rows.distrusted[i], rows.ages[i], out.times[i], step, feed.judged > 0 and 0 <= step <= 1
            )
            resent = is_resent(feed, row, settings.still_rows)
            looping = is_looping(feed, row.time)
            # A row behind the clock, or a second one in its period, is judged and then leaves no trace in the checks.
            if step <= 0:
                copy(checked, s.saved)
            feed.settled = 0 if step > max(3, settings.depth / 4) else feed.settled + max(step, 0)
            flags, judged.steps[i], judged.pace[i] = out.suspects[i], step, 1.0
            every = check_tags(rules, monitor.sentinels, memory.sensors, row, s.measured.z, s.jumps, flags)
            stopped, zeroed = rows.stopped[i] and not _untold(rules, flags), zeroed_share(rules, row.values)
            # A plant that stands still may rest, and its flows read 0; but its times go on, and not all tags are flows.
            dead = looping or ((resent and step < 0) or zeroed == 1 if stopped else resent or zeroed > 0.5)
            too_few = every > 0 and _too_few(rules, flags)
            bad = stopped or dead or too_few
            if bad:
                _skip_row(rules, memory, i, stopped, out, judged)
                reasons |= NOT_RUNNING if stopped else every | TOO_FEW_TAGS * too_few
                reasons |= DEAD_FEED * dead | REPEATED * looping
                feed.settled = -1.0
                if stopped and step > 0:
                    feed.identical = 0.0
            else:
                reasons |= _judge_row(monitor, memory, row, every > 0, i, s, out, judged)
                reasons |= WARMING_UP if feed.settled < settings.depth - 1 else 0
            _note_changes(seen, i, reasons, out)
            if rows.accept_after and step > 0 and seen.standing[0].rows >= rows.accept_after and not bad:
                unchecked = _take_as_normal(monitor, memory, rows.accept_after / 2, s)
                out.marks[i] |= ACCEPTED | UNCHECKED * unchecked
            elif step > 0 and not bad and seen.progress[0].rows % SLOW_ROWS == 0:
                out.marks[i] |= GIVEN_BACK * give_back(monitor, seen, memory.sensors, row.time, s)
            feed.judged = not bad
            if step <= 0:
                timers = (memory.alerts[0].on, memory.alerts[0].count), (memory.alerts[1].on, memory.alerts[1].count)
                copy(s.saved, checked)
                for kind in range(2):
                    if step == 0 and out.indices[i, kind] > CLEAR_CUT:  # this alert need not wait for the next period
                        memory.alerts[kind].on, memory.alerts[kind].count = timers[kind]
                    else:
                        out.changes[i, kind] = 0
                out.marks[i] = 0
                for j in range(len(flags)):
                    out.causes[i, j] &= CHANGED - 1
            if not bad:  # after that, since a second row in a period does enter the lags
                judged.pace[i] = update_pace(feed, rules, row, flags, s.jumps, settings.pace_limit)
                reasons |= UNUSUAL_PACE * (judged.pace[i] > 1)
            out.alerts[i, 0], out.alerts[i, 1] = memory.alerts[0].on > 0, memory.alerts[1].on > 0
            out.reasons[i], out.status[i] = reasons, BAD if bad else UNCERTAIN if reasons else GOOD
