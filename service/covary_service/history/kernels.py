"""History's loops over rows. numpy takes microseconds over every field of a record, and holds the GIL meanwhile."""

import math
from typing import Any

import numpy as np
from numba import literal_unroll

from covary._numba.jit import entry_point, subroutine
from covary.arrays import Bools, Bytes, Floats, Ints
from covary.rows import SENSOR_FAULTS
from covary_service.history.records import CALL_FIELDS, STRIDES

_REASONS, _INDICES, _ALERTS = map(CALL_FIELDS.index, ("reasons", "indices", "alerts"))


@entry_point
def copy_rows(plan: Ints, tail: Bytes, call: tuple[Any, ...], places: Ints, records: Bytes) -> None:
    """Fill each of `records` from the row at its place: of the `call`'s arrays, or if negative of the `tail`.

    Both `tail` and `records` are (rows, bytes). For each of the call's C-contiguous arrays, `plan` has the start and
    size of its field in the tail, and then in `records`: 0 if they lack it, and half for float32.
    """
    for place in places:
        if not -len(tail) <= place < len(call[0]):
            raise IndexError("history no longer holds this row")
    _copy_rows(plan, tail, call, places, records)


@subroutine
def _copy_rows(plan: Ints, tail: Bytes, call: tuple[Any, ...], places: Ints, records: Bytes) -> None:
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
def thin(
    plan: Ints,
    tail: Bytes,
    call: tuple[Any, ...],
    held: int,
    due: tuple[int, ...],
    running: Floats,
    places: Ints,
    points: Bytes,
    troubled: Bools,
) -> None:
    """Make the trend's new `points`, level by level, from the last `len(troubled)` rows, and flag the troubled ones.

    The rows are as in `copy_rows`, and the tail's last has the number `held`. For each level, `due` has the first row
    whose point is wanted. `running` (levels - 1, 4) carries the thinned levels' peaks from call to call.
    """
    start, stop, point = len(call[0]) - len(troubled), len(call[0]), 0
    if start < -len(tail):
        raise IndexError("history no longer holds this row")
    for level in range(len(STRIDES)):
        for number in range(due[level], held + stop + 1, STRIDES[level]):
            places[point], point = number - held - 1, point + 1
    _copy_rows(plan, tail, call, places, points)
    point = 0
    for level in range(len(STRIDES)):
        following = held + start + 1 + -(held + start + 1) % STRIDES[level]
        for place in range(start, stop):
            if place < 0:
                indices, alerts = _peaks_in(tail[place], plan[_INDICES, 0], plan[_ALERTS, 0])
                reasons = tail[place][plan[_REASONS, 0] : plan[_REASONS, 0] + 4].view(np.uint32)[0]
            else:
                indices, alerts, reasons = call[_INDICES][place], call[_ALERTS][place], call[_REASONS][place]
            troubled[place - start] = alerts[0] or alerts[1] or reasons & SENSOR_FAULTS > 0
            for k in range(4 if level else 0):
                peak = indices[k] if k < 2 else 1.0 * alerts[k - 2]
                if not (math.isnan(peak) or peak < running[level - 1, k]):
                    running[level - 1, k] = peak
            if held + place + 1 < following:
                continue
            if following >= due[level]:
                points[point][:8].view(np.int64)[0] = following
                indices, alerts = _peaks_in(points[point], plan[_INDICES, 2], plan[_ALERTS, 2])
                for k in range(2 if level else 0):
                    indices[k], alerts[k] = running[level - 1, k], running[level - 1, k + 2] > 0
                point += 1
            for k in range(4 if level else 0):
                running[level - 1, k] = math.nan
            following += STRIDES[level]


@subroutine
def _peaks_in(record: Bytes, indices: int, alerts: int) -> tuple[Floats, Bools]:
    return record[indices : indices + 16].view(np.float64), record[alerts : alerts + 2].view(np.bool_)
