"""Every prediction of the lab window, so that a late result meets the very row on which it was sampled."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np

from covary._numba.structs import Records
from covary.prediction.position import Place
from covary.state.stored import LabHistory

_PAGE_ROWS = 128  # predictions are compressed in pages of at least so many
_PAGE = struct.Struct("<II")  # a page's header: its rows and its bytes


class Prediction(Place):
    time: float = -np.inf
    raw: float = np.nan  # NaN on a bad row
    issued: float  # the bias that went with it
    input_variance: float  # what rebuilt tags and a doubtful past added to its error
    region_variance: float  # what extrapolation or an upset added


def appended(history: LabHistory, rows: bytes, window: int) -> LabHistory:
    """With more `Prediction` records, and without the pages that have left the last `window` of them."""
    recent, size = history.recent + rows, Prediction.dtype.itemsize
    if len(recent) < _PAGE_ROWS * size:
        return LabHistory(history.packed, recent, history.log)
    table = np.frombuffer(recent, "<i8").reshape(len(recent) // size, -1)[-window:]
    # Bit patterns change little from row to row, so their differences, byte by byte, are mostly zeros.
    changes = np.diff(table, axis=0, prepend=0)
    page = zlib.compress(changes.view(np.uint8).T.tobytes(), 1)
    start, room = len(history.packed), window - len(table)
    for at, count, _ in reversed(list(_pages(history.packed))):
        if room > 0:
            start, room = at, room - count
    return LabHistory(history.packed[start:] + _PAGE.pack(len(table), len(page)) + page, b"", history.log)


def unpacked(history: LabHistory, names: tuple[str, ...] = ()) -> Records[Prediction]:
    """Oldest first. `names` are the fields with which they were stored."""
    parts = []
    for at, count, size in _pages(history.packed):
        page = zlib.decompress(history.packed[at + _PAGE.size : at + _PAGE.size + size])
        changes = np.frombuffer(page, np.uint8).reshape(-1, count).T.copy().view("<i8")
        parts.append(changes.cumsum(axis=0).tobytes())
    return Prediction.parse(b"".join([*parts, history.recent]), names)


def _pages(packed: bytes) -> Iterator[tuple[int, int, int]]:
    """Where each starts, its rows, and its bytes."""
    at = 0
    while at < len(packed):
        count, size = _PAGE.unpack_from(packed, at)
        yield at, count, size
        at += _PAGE.size + size
