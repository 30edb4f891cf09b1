"""The stored form of history: arrays of fixed records, each headed by the names of its tags and targets."""

import json
import struct
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from covary.patterns import DIRECTIONS, SUMS
from covary.rows import Results
from covary.state.stored import StateError

FORMAT = 1
STRIDES = (1, 8, 128, 2048)  # rows between the points of each level of the trend
Table = np.recarray[Any, Any]
_HEADER = struct.Struct("<BII")  # format, checksum, the length of the names

# The fields of each kind of record: name, type and shape. A change to these is a new format.
_ANSWER = [
    *(("times", "<f8"), ("status", "u1"), ("reasons", "<u4"), ("indices", "<f8", 2), ("alerts", "?", 2)),
    *(("estimates", "<f8", "targets", 4), ("target_status", "u1", "targets")),
    *(("suspects", "u1", "tags"), ("causes", "u1", "tags"), ("measured", "<f8", "tags"), ("corrected", "<f8", "tags")),
]
_KINDS: dict[str, list[tuple[Any, ...]]] = {
    # A row with all of its `covary.rows.Results`.
    "row": [
        *_ANSWER,
        *((name, "<f8", "tags") for name in ("offsets", "probabilities", "contributions", "excess")),
        *((name, "<f8") for name in ("process_change", "drift", "onsets")),
        *(("changes", "i1", 2), ("marks", "u1")),
    ],
    # A row of the trend. Its indices and alerts are the highest since the point before it.
    "point": [("number", "<i8"), *_ANSWER, ("offsets", "<f4", "tags"), ("probabilities", "<f4", "tags")],
    "onset": [("number", "<i8"), ("times", "<f8"), ("measured", "<f8", "tags"), ("corrected", "<f8", "tags")],
    # A spell of trouble: the id of its first event, when that was recorded, its last row, and its pattern.
    "episode": [
        *(("number", "<i8"), ("opened", "<f8"), ("last_row", "<i8"), ("rows", "<i8")),
        *(("sums", "<f8", "tags", SUMS), ("sketch", "<f8", "tags", DIRECTIONS)),
    ],
    "ledger": [
        *((name, "<i8") for name in ("events", "labs", "commands", "episodes", "onsets")),  # items in each stream
        *(("onsets_from", "<i8"), ("onsets_until", "<i8")),  # the rows that are yet to be kept around an event
        ("peaks", "<f8", len(STRIDES) - 1, 4),  # the indices and alerts since each thinned level's last point
        *(("usual", "<f8", "tags"), ("usual_rows", "<i8")),  # the mean residual of healthy rows, and of how many
    ],
}
ROW_FIELDS: tuple[str, ...] = tuple(field[0] for field in _KINDS["row"])
CALL_FIELDS = ("measured", *Results._fields)  # the same, in the order in which a call has them


class Columns:
    """The tags and targets of one version of a model."""

    def __init__(self, version: str, tags: tuple[str, ...], targets: tuple[str, ...]) -> None:
        self.version, self.names = version, {"tags": tags, "targets": targets}
        self.encoded = zlib.compress(json.dumps([version, tags, targets]).encode())
        sizes = {"tags": len(tags), "targets": len(targets)}
        self.types = {
            kind: np.dtype([(name, of, tuple(sizes.get(axis, axis) for axis in shape)) for name, of, *shape in fields])
            for kind, fields in _KINDS.items()
        }
        # For `kernels.copy_rows`.
        self.plans = {
            kind: np.array([[*self._span("row", name), *self._span(kind, name)] for name in CALL_FIELDS], np.int64)
            for kind in ("row", "point", "onset")
        }

    def _span(self, kind: str, name: str) -> tuple[int, int]:
        """A field's start and size in bytes; no size if that kind of record lacks it."""
        record: Any = self.types[kind]
        return (record.fields[name][1], record[name].itemsize) if name in record.names else (0, 0)

    def zeros(self, kind: str, count: int) -> Table:
        return np.zeros(count, self.types[kind]).view(np.recarray)

    def read(self, kind: str, data: bytes) -> Table:
        return np.frombuffer(data, self.types[kind]).view(np.recarray)

    def split(self, rows: bytes) -> tuple[bytes, ...]:
        """Records of the kind `row`, one by one."""
        size = self.types["row"].itemsize
        return tuple([rows[start : start + size] for start in range(0, len(rows), size)])

    def conformed(self, kind: str, data: bytes, source: "Columns") -> bytes:
        """Another model's records in these columns. A tag or target that it lacks has no value, and no sums."""
        if source.names == self.names:
            return data
        old = source.read(kind, data)
        new = self.zeros(kind, len(old))
        for name, _, *shape in _KINDS[kind]:
            if not shape or shape[0] not in self.names:
                new[name] = old[name]
                continue
            places = {key: k for k, key in enumerate(source.names[shape[0]])}
            shared = {k: places[key] for k, key in enumerate(self.names[shape[0]]) if key in places}
            if kind not in ("episode", "ledger") and new[name].dtype.kind == "f":
                new[name] = np.nan
            new[name][:, list(shared)] = old[name][:, list(shared.values())]
        return new.tobytes()

    def sealed(self, data: bytes | memoryview) -> bytes:
        """With a header, by which any model and any later release can read it."""
        return seal(data, self.encoded)

    def opened(self, kind: str, items: list[bytes]) -> Table:
        """The records of sealed items, in these columns."""
        return self.read(
            kind, b"".join(self.conformed(kind, data, decode(names)) for data, names in map(unseal, items))
        )


def seal(data: bytes | memoryview, names: bytes = b"") -> bytes:
    return b"".join([_HEADER.pack(FORMAT, crc32(data, crc32(names)), len(names)), names, data])


def unseal(item: bytes) -> tuple[bytes, bytes]:
    """The data, and the encoded names."""
    if len(item) < _HEADER.size:
        raise StateError("its history is damaged")
    stored_format, checksum, length = _HEADER.unpack_from(item)
    if stored_format > FORMAT:
        raise StateError(f"its history has format {stored_format}; this release reads {FORMAT}: upgrade covary")
    names, data = item[_HEADER.size : _HEADER.size + length], item[_HEADER.size + length :]
    if crc32(data, crc32(names)) != checksum:
        raise StateError("its history is damaged: a checksum does not match")
    return data, names


@lru_cache(maxsize=1024)
def decode(encoded: bytes) -> Columns:
    version, tags, targets = json.loads(zlib.decompress(encoded))
    return Columns(version, tuple(tags), tuple(targets))
