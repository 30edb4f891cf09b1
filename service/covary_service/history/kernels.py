"""History's loops over rows. numpy takes microseconds over every field of a record, and holds the GIL meanwhile."""

import math
from typing import Any

import numpy as np
from numba import literal_unroll

from covary._numba.jit import entry_point, subroutine
from covary.arrays import Bools, Bytes, Floats, Ints


@entry_point
def copy_rows(plan: Ints, tail: Bytes, call: tuple[Any, ...], places: Ints, records: Bytes) -> None:
    """Fill each of `records` from the row at its place: of the `call`'s arrays, or if negative of the `tail`.

    Both `tail` and `records` are (rows, bytes). For each of the call's C-contiguous arrays, `plan` has the start and
    size of its field in the tail, and then in `records`: 0 if they lack it, and half for float32.
    """
    for place in places:
        if not -len(tail) <= place < len(call[0]):
            raise IndexError("history no longer holds this row")
    k = 0
    for field in literal_unroll(call):
        _copy_field(plan[k], tail, field.reshape(field.size).view(np.uint8), places, records)
        k += 1  # noqa: SIM113, since numba cannot unroll an enumeration


@subroutine
def _copy_field(plan: Ints, tail: Bytes, field: Bytes, places: Ints, records: Bytes) -> None:
    start, size, to, kept = plan[0], plan[1], plan[2], plan[3]
    for i in range(len(places) if kept else 0):
        place, target = places[i], records[i][to : to + kept]
        source = tail[place][start : start + size] if place < 0 else field[place * size : (place + 1) * size]
        if kept == size:
            for k in range(size):
                target[k] = source[k]
        else:
            wide, narrow = source.view(np.float64), target.view(np.float32)
            for k in range(len(wide)):
                narrow[k] = wide[k]


@entry_point
def thin(indices: Floats, alerts: Bools, first: int, due: Ints, running: Floats, numbers: Ints, peaks: Floats) -> None:
    """The row numbers of the trend's new points, level by level, and the highest indices and alerts since the last.

    The rows are numbered from `first`. For each level, `due` has its stride and the first row whose point is wanted.
    `running` (levels - 1, 4) carries the peaks of the thinned levels from call to call.
    """
    point = 0
    for level in range(len(due)):
        stride, wanted = due[level, 0], due[level, 1]
        following = first + -first % stride
        for i in range(len(indices)):
            ends = first + i == following
            kept = ends and following >= wanted
            for k in range(4):
                peak = indices[i, k] if k < 2 else 1.0 * alerts[i, k - 2]
                if level:
                    if math.isnan(peak) or peak < running[level - 1, k]:
                        peak = running[level - 1, k]
                    running[level - 1, k] = math.nan if ends else peak
                if kept:
                    numbers[point], peaks[point, k] = following, peak
            point, following = point + kept, following + stride * ends
