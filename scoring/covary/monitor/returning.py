"""Reading as in training is no fault. So an accepted offset shrinks as its tag drifts back, as when a new filter clogs,
and ends when the tag steps back, as on a recalibration. It never grows by itself."""

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import add_scaled, dot
from covary._numba.structs import Records
from covary.checks.tags import TagMemory
from covary.monitor.acceptance import SURE, move_offset
from covary.monitor.charts import SETTLED_ROWS, is_home, shift
from covary.monitor.decoder import derivative, evaluate_at
from covary.monitor.hypotheses import LEVEL, MEAN, remove_fault
from covary.monitor.likelihood import NEW_ROWS
from covary.monitor.memory import Scratch, Watch
from covary.monitor.parameters import Monitor

WAY_BACK = 0.5  # of what would raise an alert: a drift back is followed from there


@inline_subroutine
def _up_to(value: float, end: float) -> float:
    """The nearest value from 0 to `end`."""
    return min(max(value, min(end, 0.0)), max(end, 0.0))


@inline_subroutine
def _remaining(accepted: float, moved: float, gradual: bool, limit: float) -> float:
    """Of an `accepted` offset, once its tag has `moved` from there. `limit` is the least fault of that kind.

    A step that misses the trained relation, or a drift far beyond it, is a fault and leaves the offset alone.
    """
    left = accepted + moved
    if not gradual:
        return 0.0 if abs(left) < min(limit, 0.5 * abs(moved)) else accepted
    nearest = _up_to(left, accepted)
    return nearest if abs(moved) > WAY_BACK * limit and abs(left - nearest) < limit else accepted


@inline_subroutine
def _mean_without(seen: Watch, size: float, s: Scratch) -> None:
    """Into `s.deviation`: the leader's running mean, had the tag in `s.direction` read lower by `size`."""
    copy(seen.beam.channels[0, MEAN], s.deviation)
    add_scaled(-size, s.direction, s.deviation)


@subroutine
def _keep_up(monitor: Monitor, seen: Watch, accepted: float, limit: float, s: Scratch) -> None:
    """A steady plant's level is too slow for a tag on its way back, and the charts would alert on the lag."""
    level, mean = seen.beam.channels[0, LEVEL], seen.beam.channels[0, MEAN]
    lag, charted = dot(mean, s.direction) / (dot(s.direction, s.direction) + 1e-30), shift(monitor, seen, mean)
    nearing = charted > WAY_BACK**2 * monitor.settings[0].shifted and lag * accepted < 0 and abs(lag) < limit
    _mean_without(seen, lag, s)
    if nearing and shift(monitor, seen, s.deviation) < charted / 2:
        add_scaled(lag, s.direction, level)
        add_scaled(-lag, s.direction, mean)


@subroutine
def _explains_upset(monitor: Monitor, seen: Watch, accepted: float, s: Scratch) -> bool:
    """Whether the upset is no more than the tag having lost its `accepted` offset."""
    level, mean = seen.beam.channels[0, LEVEL], seen.beam.channels[0, MEAN]
    _mean_without(seen, -accepted, s)
    return is_home(monitor, seen, level, s.deviation, 1.0) and not is_home(monitor, seen, level, mean, 1.0)


@subroutine
def give_back(monitor: Monitor, seen: Watch, sensors: Records[TagMemory], time: float, s: Scratch) -> bool:
    """After a row has been judged. Returns whether an accepted offset has changed."""
    beam, upset, changed = seen.beam, seen.beam.heads[0].upset, False
    for j in range(len(sensors)):
        accepted, rule, tag = sensors[j].operator_offset, monitor.rules[j], seen.suspicions[j]
        if not accepted or not rule.redundant or rule.deciding or s.absent[j]:
            continue
        place, error, gradual, known = -1, 0.0, True, not tag.named
        for f in range(int(beam.heads[0].faults)):
            fault = beam.faults[0, f]
            if fault.tag == j:
                place, error, gradual = f, fault.size * rule.scale, fault.gradual > 0
                known = fault.age > NEW_ROWS and fault.offset > SURE and s.beliefs[j].probability > 0.5
        evaluate_at(monitor.rel, beam.rows[0], s.point)
        derivative(monitor.rel, s.point, j, s.direction)
        if place < 0 and monitor.settings[0].level_gain:
            _keep_up(monitor, seen, accepted * rule.per_scale, rule.slow_limit, s)
        remaining = accepted
        if known and not upset:
            limit = rule.slow_limit if gradual else seen.scales[j].limit
            remaining = _remaining(accepted, error + tag.slow_offset, gradual, limit * rule.scale)
        elif upset > SETTLED_ROWS and place < 0 and _explains_upset(monitor, seen, accepted * rule.per_scale, s):
            remaining, tag.slow_offset = 0.0, -accepted
        if remaining != accepted:
            normal = seen.normal[j, 0]
            if not gradual:  # the noise of a young fault's size would stay in the level
                error = -accepted - tag.slow_offset
            move_offset(monitor, seen, sensors[j], j, error, remaining - accepted, time, s)
            sensors[j].operator_offset = remaining  # without rounding
            normal.offset = _up_to(normal.offset + remaining - accepted, normal.offset)  # what is left to undo
            if place >= 0:
                remove_fault(beam, 0, place)
            seen.progress[0].live, changed = 1.0, True  # the rivals have read the tag with the old offset
    return changed
