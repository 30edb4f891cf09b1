"""The stored form of history: arrays of fixed records, each headed by the names of its tags and targets."""

import json
import struct
import zlib
from functools import lru_cache
from typing import Any

import numpy as np

from covary.patterns import DIRECTIONS, SUMS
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
FROM_ROWS = {kind: [name for name, *_ in _KINDS[kind] if name in ROW_FIELDS] for kind in ("row", "point", "onset")}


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
        self._copies = {kind: _copies(self.types["row"], self.types[kind], names) for kind, names in FROM_ROWS.items()}

    def copy_rows(self, rows: Any, kind: str, records: Any) -> None:
        """Fill `records` from `row` records. By runs of bytes, since numpy takes microseconds over every field."""
        runs, converted = self._copies[kind]
        source, target = (table.view(np.uint8).reshape(len(rows), -1) for table in (rows, records))
        for start, place, size in runs:
            target[:, place : place + size] = source[:, start : start + size]
        for name in converted:
            records[name] = rows[name]

    def zeros(self, kind: str, count: int) -> Table:
        return np.zeros(count, self.types[kind]).view(np.recarray)

    def read(self, kind: str, data: bytes) -> Table:
        return np.frombuffer(data, self.types[kind]).view(np.recarray)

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

    def sealed(self, data: bytes) -> bytes:
        """With a header, by which any model and any later release can read it."""
        return seal(data, self.encoded)

    def opened(self, kind: str, items: list[bytes]) -> Table:
        """The records of sealed items, in these columns."""
        return self.read(
            kind, b"".join(self.conformed(kind, data, decode(names)) for data, names in map(unseal, items))
        )


def _copies(source: Any, target: Any, names: list[str]) -> tuple[list[list[int]], list[str]]:
    """Runs of like fields, as their start in each record type and their size; and the fields whose type differs."""
    runs: list[list[int]] = []
    converted = [name for name in names if source[name] != target[name]]
    for name in (name for name in names if name not in converted):
        start, place = source.fields[name][1], target.fields[name][1]
        if not runs or [start, place] != [edge + runs[-1][2] for edge in runs[-1][:2]]:
            runs.append([start, place, 0])
        runs[-1][2] += source[name].itemsize
    return runs, converted


def seal(data: bytes, names: bytes = b"") -> bytes:
    return b"".join([_HEADER.pack(FORMAT, zlib.crc32(data, zlib.crc32(names)), len(names)), names, data])


def unseal(item: bytes) -> tuple[bytes, bytes]:
    """The data, and the encoded names."""
    if len(item) < _HEADER.size:
        raise StateError("its history is damaged")
    stored_format, checksum, length = _HEADER.unpack_from(item)
    if stored_format > FORMAT:
        raise StateError(f"its history has format {stored_format}; this release reads {FORMAT}: upgrade covary")
    names, data = item[_HEADER.size : _HEADER.size + length], item[_HEADER.size + length :]
    if zlib.crc32(data, zlib.crc32(names)) != checksum:
        raise StateError("its history is damaged: a checksum does not match")
    return data, names


@lru_cache(maxsize=1024)
def decode(encoded: bytes) -> Columns:
    version, tags, targets = json.loads(zlib.decompress(encoded))
    return Columns(version, tuple(tags), tuple(targets))
