"""Where a row falls in time: on the next slot, after a gap, or behind the rows already seen."""

import math

from covary.arrays import Floats
from covary.jit import kernel, rowwise
from covary.memory import Entry, Records
from covary.rows import Reason

GAP, REPEATED, OUT_OF_ORDER = int(Reason.GAP), int(Reason.REPEATED), int(Reason.OUT_OF_ORDER)
RESTART = 1 << 40  # a step longer than any history
ON_TIME = 0.3  # of a period
RESYNC_ROWS = 3  # so many rising times behind the clock mean that the clock was wrong, or was put back


@rowwise
def advance(unit: Entry, time: float, period: float) -> tuple[float, int, int]:
    """Returns the row's time, the slots that it moves on (-1: it must not enter the memory), and reasons.

    With no period, every row is one step, whatever its time.
    """
    if not math.isfinite(time):
        time = unit.time + (period or 1.0) if unit.started else 0.0
    step, reasons = 1, 0
    if not unit.started:
        step = RESTART
    elif period and time == unit.time:
        return time, -1, REPEATED
    elif period and time < unit.time:
        unit.behind = unit.behind + 1 if time > unit.behind_time else 1
        unit.behind_time = time
        if unit.behind < RESYNC_ROWS:
            return time, -1, OUT_OF_ORDER
        step, reasons = RESTART, GAP
    elif period and abs(time - unit.time - period) <= ON_TIME * period:
        unit.slot_time = time - period  # the grid follows a feed whose phase has moved
    elif period:
        step = int(min((time - unit.slot_time) / period + 0.5, RESTART))
        reasons = GAP if step > 1 else 0
    unit.slot_time = time if step == RESTART else unit.slot_time + step * period
    unit.started, unit.time, unit.behind = 1.0, time, 0.0
    return time, step, reasons


@kernel
def place(unit: Records, times: Floats, period: float) -> None:
    """Fill in the times that are not given."""
    for i in range(len(times)):
        times[i] = advance(unit[0], times[i], period)[0]
