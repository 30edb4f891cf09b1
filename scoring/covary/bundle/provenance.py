"""Which rows a bundle has learned from, so that it is never judged on them."""

import base64
import math
import zlib
from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from covary.arrays import Bools, Floats
from covary.bundle.manifest import LearnedRows, Manifest
from covary.rows import Rows

MOST_CHECKSUMS = 4096  # 22 kB of the manifest


def record(use: Literal["training", "limits"], manifest: Manifest, rows: Rows, usable: Bools) -> LearnedRows:
    """A checksum of the first usable row in every `stride`, so that each row learned lies close behind one."""
    places, stride = np.flatnonzero(usable), math.ceil(len(usable) / MOST_CHECKSUMS)
    marked = places[np.unique(places // stride, return_index=True)[1]]
    period = None if rows.times is None else (rows.times[places].min(), rows.times[places].max())
    checksums = _encoded(_checksums(manifest, rows.values[marked]))
    return LearnedRows(use=use, count=len(places), period=period, stride=stride, checksums=checksums)


def learned_from(manifest: Manifest) -> tuple[LearnedRows, ...]:
    """A bundle that has no such record still holds its last rows, as its self-test."""
    if manifest.learned_from:
        return manifest.learned_from
    last = np.array(manifest.self_test.values if manifest.self_test else (), dtype=np.float64)
    checksums = _encoded(_checksums(manifest, last.reshape(-1, len(manifest.tags))))
    return (LearnedRows(use="training", count=None, period=manifest.trained_on, checksums=checksums),)


class Recogniser:
    """Tells which of one unit's consecutive rows a bundle has learned: by their values, and by their times.

    Times catch an export that was rounded or resampled; but they also catch another unit's rows of the same days.
    """

    def __init__(self, manifest: Manifest, by_time: bool = True) -> None:
        self._manifest, self._records, self._by_time = manifest, learned_from(manifest), by_time
        self._known = [np.frombuffer(base64.b64decode(each.checksums), "<u4") for each in self._records]
        self._rows_since = [math.inf] * len(self._records)  # since the last one that was recognised
        self.unplaced = {each for each in self._records if each.count is None}  # these may hide in the rows so far

    def __call__(self, rows: Rows) -> Bools:
        checksums, numbers = _checksums(self._manifest, rows.values), np.arange(len(rows.values))
        seen = np.zeros(len(numbers), bool)
        for k, learned in enumerate(self._records):
            found = np.flatnonzero(np.isin(checksums, self._known[k]))
            marks = np.r_[-self._rows_since[k], found, math.inf]
            after = np.searchsorted(marks, numbers)
            seen |= np.minimum(numbers - marks[after - 1], marks[after] - numbers) < learned.stride
            self._rows_since[k] = len(numbers) - marks[-2]
            if learned.count is None and len(found):  # its training ended here
                seen[: found[-1]] = True
                self.unplaced.discard(learned)
            if self._by_time and learned.period and rows.times is not None and np.isfinite(rows.times).all():
                seen |= (rows.times >= learned.period[0]) & (rows.times <= learned.period[1])
                self.unplaced.discard(learned)
        return seen


def data_period(manifest: Manifest) -> str:
    """In words."""
    parts = []
    for learned in learned_from(manifest):
        rows = "rows" if learned.count is None else f"{learned.count:,} rows"
        if learned.period:
            rows += " from {} to {}".format(*map(moment, learned.period))
        else:
            rows += " that it does not record" if learned.count is None else " without times"
        parts.append(("trained on " if learned.use == "training" else "limits set on ") + rows)
    return "; ".join(parts)


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def _checksums(manifest: Manifest, values: Floats) -> NDArray[np.uint32]:
    """In single precision, since two exports of one row may differ in the last digits."""
    with np.errstate(over="ignore"):
        rounded = values.astype("<f4", order="C") + np.float32(0)  # which turns -0 into 0
    for j, tag in enumerate(manifest.tags):
        rounded[np.isin(values[:, j], tag.sentinels) | ~np.isfinite(values[:, j]), j] = np.inf
    return np.fromiter(map(zlib.crc32, rounded), "<u4", len(rounded))


def _encoded(checksums: NDArray[np.uint32]) -> str:
    return base64.b64encode(checksums.tobytes()).decode()
