"""One row against the relation: the hypotheses' update, and what they say together. See docs/methods/monitor.md."""

import math

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, section, subroutine
from covary._numba.linalg import add_scaled, any_set, dot
from covary.arrays import Bytes, Floats
from covary.checks.tags import ABSENT, INCONSISTENT, SPIKE, Reading
from covary.monitor.charts import STATISTICS
from covary.monitor.decoder import copy_point, evaluate, evaluate_at, factorise, move
from covary.monitor.faults import Fault, begin, sensor_share
from covary.monitor.following import (
    GRADUAL_ROWS,
    LIMIT_ROWS,
    SLOW_ROWS,
    follow_innovations,
    follow_level,
    refresh_limits,
    split_level,
    split_running_mean,
)
from covary.monitor.hypotheses import (
    LEVEL,
    MOST_FAULTS,
    PREVIOUS,
    Beam,
    Hypothesis,
    add_fault,
    admit,
    copy_hypothesis,
    prune,
)
from covary.monitor.jacobian import gradient
from covary.monitor.likelihood import COINCIDENCE, DEGREES, RELEASE, YOUNG_ROWS, Moment, advance, list_free
from covary.monitor.memory import INNOVATIONS, ROWS, Scratch, Watch
from covary.monitor.parameters import Monitor
from covary.monitor.search import (
    LASTING_DEGREES,
    admit_lasting_faults,
    find_candidates,
    pose_innovation,
    propose_recoveries,
    propose_sudden_faults,
)
from covary.rows import Cause

LOG_PREVALENCE = -6.0  # that a given tag has failed, with no past to go by
TEMPER, RIVAL_TEMPER = 1.5, 3.0  # a model never fits exactly, so its log odds are overconfident; most between culprits
RIVAL_MEMORY = 0.8  # and its misfit lasts, so between them the same evidence must not count row after row
SPIKE_ROWS = 12  # a second spike within so many is no lone one
SOME_SENSOR, THIS_SENSOR = 0.6, 0.15  # a tag is named once a fault is this likely, and this likely to be its own
RULED_OUT = 0.01  # the probability below which a kind of fault is ruled out
HABIT_GAIN, HABIT_MEMORY, SWING_MEMORY = 0.3, 0.9998, 0.99
OFFSET, DRIFT, NOISE, STUCK = (int(cause) for cause in (Cause.OFFSET, Cause.DRIFT, Cause.NOISE, Cause.STUCK))


@section
def diagnose(
    monitor: Monitor, seen: Watch, flags: Bytes, flagged: bool, row: Reading, trace: Floats, s: Scratch
) -> None:
    """Update the hypotheses with `s.measured.z`. Tags that the single-tag checks have flagged give no evidence."""
    settings, progress, beam = monitor.settings[0], seen.progress[0], seen.beam
    copy(s.measured.z, s.readings)
    for j in range(len(flags)):
        s.absent[j] = False
    erratic = flagged and _set_aside(monitor, seen, flags, s)
    evaluate(monitor.rel, s.measured)
    if not progress.live:
        _resume(monitor, seen, s)
    if progress.rows % LIMIT_ROWS == 0:
        evaluate_at(monitor.rel, beam.rows[0], s.point)
        for j in range(len(flags)):
            seen.normal[j, 0].tolerance *= HABIT_MEMORY**LIMIT_ROWS
            seen.scales[j].swing *= SWING_MEMORY**LIMIT_ROWS
        refresh_limits(monitor, seen, s)
    follows = row.follows and progress.rows > 0 and settings.memory > 0
    log_onset = settings.log_onset if progress.rows and settings.memory else LOG_PREVALENCE
    now = Moment(row.time, follows, 0.0 if erratic else log_onset)
    for c in range(len(s.weights)):
        s.weights[c] = 1 / max(seen.channels[INNOVATIONS, c], 0.0 if follows else seen.channels[ROWS, c])

    copy_hypothesis(beam, 0, s.parent, 0)
    surprising = False
    for k in range(int(progress.live) - 1, -1, -1):
        beam.heads[k].weight *= RIVAL_MEMORY if beam.heads[k].faults == beam.heads[0].faults else 1.0
        surprising = advance(monitor, seen, beam, k, now, progress.live == 1 and not len(trace), s)
    if len(trace):
        copy(s.statistics, trace[:STATISTICS])
    if follows:
        follow_innovations(monitor, seen, s)
    children = propose_recoveries(monitor, seen, s) if s.parent.heads[0].faults else 0
    if surprising:
        found = find_candidates(monitor, s.measured.z, pose_innovation(monitor, now, s), DEGREES, s)
        propose_sudden_faults(children, found, now, s)
        children += found
    for k in range(children):
        advance(monitor, seen, s.children, k, now, False, s)
        progress.live = admit(beam, int(progress.live), s.children, k)
    progress.live = prune(beam, int(progress.live), s.children)
    for slow in range((progress.rows % GRADUAL_ROWS == 0) + (progress.rows % SLOW_ROWS == 0) if settings.memory else 0):
        due = (
            not beam.heads[0].upset and split_level(monitor, seen, row.time, s)
            if slow
            else split_running_mean(monitor, seen, s)
        )
        if due and not beam.heads[0].disturbed:
            copy_hypothesis(beam, 0, s.parent, 0)
            found = find_candidates(monitor, s.parent.rows[0], 2, LASTING_DEGREES, s)
            admit_lasting_faults(monitor, seen, found, slow > 0, s)
            progress.live = prune(beam, int(progress.live), s.children)
    follow_level(monitor, seen)
    progress.rows += 1
    progress.quiet = 0.0 if flagged or progress.live > 1 or beam.heads[0].faults else progress.quiet + 1


@subroutine
def _set_aside(monitor: Monitor, seen: Watch, flags: Bytes, s: Scratch) -> bool:
    """Mark the flagged tags as absent. Returns whether a spike was no lone one, but a fault's doing: that one stays."""
    rows, erratic = seen.progress[0].rows, False
    for j in range(len(flags)):
        if flags[j] == SPIKE and monitor.rules[j].blamed:
            if seen.suspicions[j].named or rows - seen.scales[j].spiked_at <= SPIKE_ROWS:
                flags[j], erratic = 0, True
            seen.scales[j].spiked_at = rows
        s.absent[j] = flags[j] != 0 and not monitor.rules[j].held
        s.measured.z[j] = seen.beam.rows[0, j] if s.absent[j] and rows else s.measured.z[j]
    return erratic


@subroutine
def _resume(monitor: Monitor, seen: Watch, s: Scratch) -> None:
    """Start from the suspects that another model, an earlier release or an operator has left."""
    beam, head = seen.beam, seen.beam.heads[0]
    seen.progress[0].live, seen.progress[0].quiet, head.faults, head.weight = 1.0, 0.0, 0.0, 0.0
    copy_point(s.measured, s.point)
    for j in range(len(s.absent)):
        tag, rule = seen.suspicions[j], monitor.rules[j]
        if tag.named and rule.blamed and not s.absent[j] and head.faults < MOST_FAULTS:
            fault = add_fault(beam, 0, j, 0.0, tag.onset)
            fault.unbacked = not rule.redundant
            begin(fault, tag.error * rule.per_scale, rule.rebuild_error**2)
            fault.age, fault.process, fault.slope_var = YOUNG_ROWS + 1, 2 * COINCIDENCE, 0.0
            s.point.z[j] -= fault.error
    evaluate(monitor.rel, s.point)
    copy(s.point.z, beam.rows[0])
    copy(s.point.e, beam.channels[0, PREVIOUS])


@inline_subroutine
def _cause(fault: Fault, before: float) -> int:
    """The likeliest kind; but the kind given `before` stands until it is ruled out, as each change is an event."""
    if (before == NOISE and fault.noise > RULED_OUT) or (before == STUCK and fault.stuck > RULED_OUT):
        return int(before)
    if fault.offset >= (RULED_OUT if (before == OFFSET) | (before == DRIFT) else max(fault.noise, fault.stuck)):
        moving = fault.slope**2 > 9 * fault.slope_var and abs(fault.slope) * fault.age > 0.3 * abs(fault.size)
        return DRIFT if fault.gradual or moving else OFFSET
    return NOISE if fault.noise > fault.stuck else STUCK


@inline_subroutine
def upset_probability(head: Hypothesis) -> float:
    """Healthy rows pass a limit now and then, but not by much or for long."""
    rows = min(head.upset, 100.0)
    return 1 / (1 + math.exp(3 - 5 * min(head.index - 1, 0.3 * rows) - 0.15 * rows)) if rows else 0.0


@inline_subroutine
def _odds(beam: Beam, k: int) -> float:
    """Against the leader."""
    head = beam.heads[k]
    return math.exp(head.weight / (RIVAL_TEMPER if head.faults == beam.heads[0].faults else TEMPER)) if k else 1.0


@subroutine
def believe(seen: Watch, s: Scratch) -> float:
    """Sum the hypotheses into `s.beliefs`. Returns the probability that the process has changed."""
    beam, live, total, process = seen.beam, int(seen.progress[0].live), 0.0, 0.0
    for j in range(len(s.beliefs)):
        s.beliefs[j].probability, s.beliefs[j].error, s.beliefs[j].square = 0.0, 0.0, 0.0
    for k in range(live):
        total += _odds(beam, k)
    for k in range(live - 1, -1, -1):  # so that the likeliest has the last word on causes
        share, steady = _odds(beam, k) / total, 1 - upset_probability(beam.heads[k])
        for f in range(int(beam.heads[k].faults)):
            fault = beam.faults[k, f]
            belief, sensor = s.beliefs[int(fault.tag)], sensor_share(fault)
            before = seen.suspicions[int(fault.tag)].cause
            belief.probability += share * sensor
            belief.error += share * sensor * fault.error
            belief.square += share * sensor * fault.error**2
            belief.onset, belief.cause, steady = fault.onset, _cause(fault, before), steady * sensor
        process += share * (1 - steady)
    return process


@subroutine
def name_suspects(monitor: Monitor, seen: Watch, flags: Bytes, s: Scratch) -> float:
    """Add the named tags to `flags`. Returns the collinearity index: the worst of the charts and of the faults."""
    beam, some, index = seen.beam, 0.0, seen.beam.heads[0].index
    for j in range(len(flags)):
        some += s.beliefs[j].probability
    for j in range(len(flags)):
        belief, tag, scale, rule = s.beliefs[j], seen.suspicions[j], seen.scales[j], monitor.rules[j]
        named, normal = belief.probability > THIS_SENSOR and some > SOME_SENSOR, seen.normal[j, 0]
        if named:
            flags[j] |= INCONSISTENT
            tag.error, tag.onset = belief.error / belief.probability * rule.scale, belief.onset
            if not tag.named and belief.cause == DRIFT and tag.error * tag.slow_offset > 0:  # now it is the fault's
                tag.slow_offset = math.copysign(max(abs(tag.slow_offset) - abs(tag.error), 0.0), tag.error)
            scale.peak = max(scale.peak, abs(tag.error) * rule.per_scale)
        elif tag.named:  # on a plant that wanders, excursions that pass by themselves become a tag's habit
            habit = min(1.2 * scale.peak, monitor.settings[0].wander)
            normal.tolerance, scale.peak = normal.tolerance + HABIT_GAIN * max(habit - normal.tolerance, 0.0), 0.0
        if s.absent[j] and not flags[j] & ABSENT:  # frozen or spiking
            index = max(index, ((s.readings[j] - beam.rows[0, j]) / max(scale.limit, rule.gradual_limit)) ** 2)
        tag.named, scale.reading, scale.unseen = named, s.readings[j], scale.unseen + 1 if flags[j] else 0.0
    for f in range(int(beam.heads[0].faults)):
        fault = beam.faults[0, f]
        j = int(fault.tag)
        index = max(index, s.beliefs[j].probability * fault.power / (RELEASE * seen.scales[j].limit) ** 2)
    return float(index)


@inline_subroutine
def pull(monitor: Monitor, seen: Watch, flags: Bytes, s: Scratch) -> None:
    """Into `s.pulls`: each tag's error, were it the only one, in the row as measured."""
    copy_point(s.measured, s.point)
    count = 0
    for j in range(len(flags) if any_set(s.absent) else 0):
        if s.absent[j]:
            s.free[count], count = j, count + 1
            s.shifts[count - 1] = (seen.beam.rows[0, j] if flags[j] & ABSENT else s.readings[j]) - s.point.z[j]
    if count:
        move(monitor.rel, s.point, s.free[:count], s.shifts)
    add_scaled(-1.0, seen.beam.channels[0, LEVEL], s.point.e)
    gradient(monitor, s.point, s.point.e, s.pulls)
    for j in range(len(flags)):
        s.pulls[j] *= monitor.per_norm[j]


@subroutine
def repair(monitor: Monitor, seen: Watch, flags: Bytes, errors: Floats, s: Scratch) -> None:
    """Leave in `s.point` the row to predict from, and in `errors` how far each of its tags may be off.

    A suspect is replaced only if the others know it better than it reads.
    """
    beam, factor, count = seen.beam, s.work.normal, list_free(seen.beam, 0, s)
    absent = count - int(beam.heads[0].faults)
    for j in range(len(flags)):
        errors[j] = math.sqrt(s.beliefs[j].square) if s.beliefs[j].probability > THIS_SENSOR else 0.0
        errors[j] = monitor.rules[j].rebuild_error if flags[j] and monitor.rules[j].held else errors[j]
    if not count:
        return copy_point(s.measured, s.point)
    evaluate_at(monitor.rel, beam.rows[0], s.point)
    factorise(monitor.rel, s.point, s.free[:count], s.weights, s.work)
    for i in range(count):
        j, alone = s.free[i], dot(factor[i, : i + 1], factor[i, : i + 1])
        for k in range(i, count):  # column i of the factor's inverse
            s.shifts[k] = ((k == i) - dot(factor[k, i:k], s.shifts[i:k])) / factor[k, k]
        rule, tag = monitor.rules[j], seen.scales[j]
        # Its own past tells much at first, and less with every row; and each other rebuilt tag is one witness fewer.
        variance = min(tag.unseen * tag.innovation_ratio / alone, rule.rebuild_error**2)
        error = min(math.sqrt(variance * alone * dot(s.shifts[i:count], s.shifts[i:count])), 1.5)
        probability = s.beliefs[j].probability
        if s.absent[j]:
            errors[j] = error
        elif flags[j] and rule.redundant and probability > 0.5 and error < math.sqrt(beam.faults[0, i - absent].power):
            doubt = (1 - probability) * (s.measured.z[j] - s.point.z[j]) ** 2 if probability < 1 - THIS_SENSOR else 0.0
            errors[j] = math.sqrt(error**2 + doubt)
        else:
            s.point.z[j] = s.measured.z[j]
    evaluate(monitor.rel, s.point)
