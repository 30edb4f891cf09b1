"""Where a row falls in time: on the next slot, after a gap, or behind the rows already seen."""

import math

from covary._numba.jit import inline_subroutine, kernel
from covary._numba.structs import Records, Struct
from covary.arrays import Floats
from covary.rows import Reason

GAP, REPEATED, OUT_OF_ORDER = int(Reason.GAP), int(Reason.REPEATED), int(Reason.OUT_OF_ORDER)
RESTART = 1 << 40  # a step longer than any history
ON_TIME = 0.3  # of a period
RESYNC_ROWS = 3  # so many rising times behind the clock mean that the clock was wrong, or was put back


class Clock(Struct):
    started: float  # 1 after the first row
    time: float  # of the latest row
    timed: float  # 1 if that was given, and not counted
    slot_time: float  # of its slot on the grid of periods
    behind: float  # consecutive rows that came out of order
    behind_time: float  # of the last of them


@inline_subroutine
def advance(clock: Clock, time: float, period: float) -> tuple[float, int, int]:
    """Returns the row's time, the slots that it moves on (-1: it must not enter the memory), and reasons.

    With no period, every row is one step, whatever its time.
    """
    clock.timed = math.isfinite(time)
    if not clock.timed:
        time = clock.time + (period or 1.0) if clock.started else 0.0
    step, reasons = 1, 0
    if not clock.started:
        step = RESTART
    elif period and time == clock.time:
        return time, -1, REPEATED
    elif period and time < clock.time:
        clock.behind = clock.behind + 1 if time > clock.behind_time else 1
        clock.behind_time = time
        if clock.behind < RESYNC_ROWS:
            return time, -1, OUT_OF_ORDER
        step, reasons = RESTART, GAP
    elif period and abs(time - clock.time - period) <= ON_TIME * period:
        clock.slot_time = time - period  # the grid follows a feed whose phase has moved
    elif period:
        step = int(min((time - clock.slot_time) / period + 0.5, RESTART))
        reasons = GAP if step > 1 else 0
    clock.slot_time = time if step == RESTART else clock.slot_time + step * period
    clock.started, clock.time, clock.behind = 1.0, time, 0.0
    return time, step, reasons


@kernel
def place(clock: Records[Clock], times: Floats, period: float) -> None:
    """Fill in the times that are not given."""
    for i in range(len(times)):
        times[i] = advance(clock[0], times[i], period)[0]
