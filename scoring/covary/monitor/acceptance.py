"""Taking the plant as it now is for normal, without retraining, and undoing that."""

import math

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import add_scaled
from covary._numba.structs import Records
from covary.arrays import Floats
from covary.checks.tags import TagMemory
from covary.monitor.decoder import derivative, evaluate_at
from covary.monitor.faults import sensor_share
from covary.monitor.following import refresh_limits
from covary.monitor.hypotheses import LEVEL, MEAN, PREVIOUS, Hypothesis
from covary.monitor.likelihood import NEW_ROWS
from covary.monitor.memory import ACCEPTED, FORMER, FORMER_LEVEL, MEANS, MOST_CENTRES, RECENT, ROWS, Scratch, Watch
from covary.monitor.parameters import MEAN_VARIANCE, ROW_VARIANCE, Monitor

RECENT_GAIN = 0.03  # of the running means that are kept while an alert stands
RANGE_STEP = 0.1  # the share of itself by which a tag's recent range may grow on one row
SURE = 0.9  # the probability above which a sensor is plainly noisy or stuck
RECENT_SPREADS, FAULT_MARGIN = 3.0, 1.3  # what an accepted spread, or an accepted move of an unbacked tag, tolerates
RESTING_MARGIN = 3.0  # times the rows for which a tag has stood still


@subroutine
def note_recent(seen: Watch, row: Floats, pulls: Floats) -> None:
    """While an alert stands, keep what accepting it would need. `row` is the repaired one."""
    first, own = seen.standing[0].rows <= 1, seen.beam.channels[0]
    for c in range(own.shape[1]):
        square, before = (own[PREVIOUS, c] - own[LEVEL, c] - own[MEAN, c]) ** 2, seen.channels[RECENT, c] * (not first)
        # Clipped, so that the step into a new state is not taken for its spread.
        seen.channels[RECENT, c] = before + RECENT_GAIN * (
            min(square, 9 * max(before, seen.channels[ROWS, c])) - before
        )
    stepped = False  # a fault that begins under a standing alert moves the tags' means, and is no spread either
    for f in range(int(seen.beam.heads[0].faults)):
        stepped |= seen.beam.faults[0, f].age <= NEW_ROWS and not seen.beam.faults[0, f].gradual
    for j in range(len(row)):
        tag, normal, rows = seen.scales[j], seen.normal[j, 0], seen.standing[0].rows
        if first:
            tag.recent_mean, tag.recent_variance = pulls[j], 0.0
            tag.recent_low, tag.recent_high = normal.low, normal.high
        elif stepped:
            tag.recent_mean = pulls[j]
        # Bounded steps, so that a glitch of a few rows does not become normal.
        most = 3 * math.sqrt(tag.recent_variance) + tag.limit if rows * RECENT_GAIN > 0.2 else math.inf
        change = min(max(pulls[j] - tag.recent_mean, -most), most)
        step = RANGE_STEP * (tag.recent_high - tag.recent_low)
        tag.recent_mean += max(RECENT_GAIN, 1 / rows) * change
        tag.recent_variance += RECENT_GAIN * (
            min(change**2, 9 * tag.recent_variance + tag.limit**2) - tag.recent_variance
        )
        tag.recent_low = min(tag.recent_low, max(row[j], tag.recent_low - step))
        tag.recent_high = max(tag.recent_high, min(row[j], tag.recent_high + step))


@inline_subroutine
def _calm(head: Hypothesis) -> None:
    head.faults = head.upset = head.outside = head.disturbed = head.smoothed = head.dynamic = head.index = 0.0


@subroutine
def keep_for_undo(seen: Watch, sensors: Records[TagMemory]) -> None:
    for part in range(3):
        copy(seen.channels[MEANS + part], seen.channels[FORMER + part])
    copy(seen.beam.channels[0, LEVEL], seen.channels[FORMER_LEVEL])
    seen.progress[0].former_centres, seen.progress[0].undoable = seen.progress[0].centres, 1.0
    for j in range(len(sensors)):
        seen.normal[j, 0].offset, seen.normal[j, 0].may_rest = 0.0, sensors[j].may_rest
        seen.normal[j, 0].slow_offset = seen.suspicions[j].slow_offset
        copy(seen.normal[j, 0], seen.normal[j, 1])


@subroutine
def accept_region(monitor: Monitor, seen: Watch) -> None:
    """The ranges and the operating point of the rows since the alert began."""
    progress, own, r = seen.progress[0], seen.beam.channels[0], int(monitor.settings[0].residuals)
    for j in range(len(seen.scales)):
        normal, tag = seen.normal[j, 0], seen.scales[j]
        if not monitor.rules[j].categorical:  # no model knows a level that it has not seen
            now = seen.beam.rows[0, j]
            normal.low, normal.high = min(normal.low, tag.recent_low, now), max(normal.high, tag.recent_high, now)
    for a in range(seen.centres.shape[1]):
        seen.centres[int(progress.centres) % MOST_CENTRES, a] = own[LEVEL, r + a] + own[MEAN, r + a]
    progress.centres += 1


@subroutine
def move_offset(
    monitor: Monitor, seen: Watch, sensor: TagMemory, j: int, error: float, amount: float, time: float, s: Scratch
) -> None:
    """Tag j is no longer repaired by `error`, but by `amount` more of accepted offset. The level gets the rest."""
    own, rest = seen.beam.channels[0], (error - amount) * monitor.rules[j].per_scale
    evaluate_at(monitor.rel, seen.beam.rows[0], s.point)
    derivative(monitor.rel, s.point, j, s.direction)
    add_scaled(rest, s.direction, own[LEVEL])
    add_scaled(rest, s.direction, own[PREVIOUS])
    seen.beam.rows[0, j] += rest
    seen.suspicions[j].slow_offset += error - amount
    seen.suspicions[j].named, seen.normal[j, 0].since = 0.0, time
    sensor.operator_offset += amount


@subroutine
def accept(
    monitor: Monitor,
    seen: Watch,
    sensors: Records[TagMemory],
    outside: bool,
    least_age: float,
    time: float,
    s: Scratch,
) -> bool:
    """A steady offset of a tag that the others explain becomes its accepted offset, which keeps it out of estimates.
    All else moves the level and widens the spreads; and if the plant is `outside` its region, that grows.

    A sensor that is plainly dead or noisy stays suspect, as does a fault under `least_age`.
    Returns whether the estimates now rest on something that nothing has checked.
    """
    beam, progress, spreads, own = seen.beam, seen.progress[0], seen.channels, seen.beam.channels[0]
    standing, upset, kept = seen.standing[0].rows > 0, beam.heads[0].upset > 0, 0
    unchecked = outside or upset
    keep_for_undo(seen, sensors)
    progress.live, progress.accepted_at = 1.0, progress.rows
    for j in range(len(sensors)):
        normal, rule, scale = seen.normal[j, 0], monitor.rules[j], seen.scales[j]
        if standing and upset:
            normal.tolerance = max(normal.tolerance, RECENT_SPREADS * math.sqrt(scale.recent_variance))
        contradicted = rule.redundant > 0 and scale.recent_mean**2 + scale.recent_variance > scale.limit**2
        if sensors[j].run >= max(rule.frozen_rows, sensors[j].may_rest) and not contradicted:
            sensors[j].may_rest, unchecked = RESTING_MARGIN * sensors[j].run, unchecked or not rule.redundant
    evaluate_at(monitor.rel, beam.rows[0], s.point)
    for f in range(int(beam.heads[0].faults)):
        fault = beam.faults[0, f]
        j, size = int(fault.tag), fault.offset * fault.size
        rule, normal, backed = monitor.rules[j], seen.normal[j, 0], monitor.rules[j].redundant > 0
        derivative(monitor.rel, s.point, j, s.direction)
        if fault.age < least_age or (backed and fault.noise + fault.stuck > SURE):
            beam.faults[0, kept], kept = fault, kept + 1
            continue
        normal.tolerance = max(normal.tolerance, RECENT_SPREADS * math.sqrt(seen.scales[j].recent_variance))
        if backed and not rule.deciding and sensor_share(fault) > 0.5:
            tag = seen.suspicions[j]
            error = tag.error if tag.named else size * rule.scale
            normal.offset = error + tag.slow_offset  # as it was last reported
            move_offset(monitor, seen, sensors[j], j, error, normal.offset, time, s)
        else:
            add_scaled(size, s.direction, own[MEAN])
            add_scaled(size, s.direction, own[PREVIOUS])
            normal.tolerance, unchecked = max(normal.tolerance, FAULT_MARGIN * math.sqrt(fault.power)), True
    if outside:
        accept_region(monitor, seen)
    for c in range(own.shape[1]):
        if unchecked:
            own[LEVEL, c], own[MEAN, c] = own[LEVEL, c] + own[MEAN, c], 0.0
        recent = spreads[RECENT, c] * standing
        lasting = min(monitor.channels[MEAN_VARIANCE, c] / monitor.channels[ROW_VARIANCE, c], 1.0)
        spreads[ROWS, c], spreads[MEANS, c] = max(spreads[ROWS, c], recent), max(spreads[MEANS, c], lasting * recent)
        spreads[ACCEPTED, c] = own[LEVEL, c]
    for j in range(len(sensors)):  # the other tags' slow offsets raised no alert, and are not accepted
        seen.suspicions[j].named = 0.0
        derivative(monitor.rel, s.point, j, s.direction)
        add_scaled(-seen.suspicions[j].slow_offset * monitor.rules[j].per_scale, s.direction, spreads[ACCEPTED])
    _calm(beam.heads[0])
    beam.heads[0].faults = kept
    refresh_limits(monitor, seen, s)
    seen.standing[0].rows = 0.0
    return unchecked


@subroutine
def undo(monitor: Monitor, seen: Watch, sensors: Records[TagMemory], s: Scratch) -> None:
    """Back to before the last acceptance. What it took in is then met as a sudden change."""
    progress, own = seen.progress[0], seen.beam.channels[0]
    for part in range(3):
        copy(seen.channels[FORMER + part], seen.channels[MEANS + part])
    for c in range(own.shape[1]):
        former = seen.channels[FORMER_LEVEL, c]
        own[LEVEL, c], own[PREVIOUS, c], own[MEAN, c] = former, own[PREVIOUS, c] + former - own[LEVEL, c], 0.0
    for j in range(len(sensors)):
        sensors[j].operator_offset -= seen.normal[j, 0].offset
        sensors[j].may_rest, seen.suspicions[j].slow_offset = seen.normal[j, 0].may_rest, seen.normal[j, 0].slow_offset
        copy(seen.normal[j, 1], seen.normal[j, 0])
    progress.centres, progress.undoable, progress.live = progress.former_centres, 0.0, 1.0
    progress.accepted_at = 0.0
    _calm(seen.beam.heads[0])
    evaluate_at(monitor.rel, seen.beam.rows[0], s.point)
    refresh_limits(monitor, seen, s)
