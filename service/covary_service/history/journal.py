"""The part of a unit's history that lies in its record, and the streams of items that hold the rest."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from covary.rows import Results
from covary_service.history.records import STRIDES, Columns, Table, decode, unseal

TAIL_ROWS = 8  # the last rows, which wait to be written together, and are the ones before an event
TRENDS = tuple(f"trend-{stride}" for stride in STRIDES)
ENTRIES = ("events", "labs", "commands")  # apart, so that a chattering tag or an analyser pushes out only its own kind
LABELS = "labels"  # a model's, under the unit with no name
LASTING = (*ENTRIES, "episodes", LABELS)  # what backups hold, and a rebuilt state file saves
# How many entries, episodes, rows or points each stream keeps, times --history-scale.
KEPT = {"events": 500, "labs": 500, "commands": 500, "episodes": 200, "onsets": 2048} | dict.fromkeys(TRENDS, 240)
_NUMBERS = struct.Struct("<qqII")  # rows, written, and the lengths of the tail and the ledger


class Item(NamedTuple):
    """What is numbered `first` to `last` in a stream.

    A store files it under `last`. It drops what is filed under `first` or later, which a state that has since been
    lost wrote, and under `expired` or earlier.
    """

    stream: str
    first: int
    last: int
    data: bytes
    expired: int = 0


Streams = dict[str, list[Item]]


def file_items(streams: Streams, items: Iterable[Item]) -> None:
    """Add items in order, and drop those that a store would then no longer have."""
    for item in items:
        own = streams.setdefault(item.stream, [])
        while own and own[0].last <= item.expired:
            del own[0]
        own.append(item)


class Journal(NamedTuple):
    """Bytes, so that a call which only adds a row has nothing to decode. `records` describes each kind."""

    columns: Columns
    rows: int  # that the unit has had; they are numbered from 1
    written: int  # of those, how many the streams account for
    tail: tuple[bytes, ...]  # the last TAIL_ROWS rows, apart so that a call need not copy them
    ledger: bytes
    episode: bytes  # the one that is open, if any

    def to_bytes(self) -> bytes:
        numbers = _NUMBERS.pack(self.rows, self.written, sum(map(len, self.tail)), len(self.ledger))
        return self.columns.sealed(b"".join([numbers, *self.tail, self.ledger, self.episode]))

    @staticmethod
    def from_bytes(item: bytes) -> "Journal":
        data, names = unseal(item)
        rows, written, tail, ledger = _NUMBERS.unpack_from(data)
        tail += _NUMBERS.size
        columns, rest = decode(names), (data[tail : tail + ledger], data[tail + ledger :])
        return Journal(columns, rows, written, columns.split(data[_NUMBERS.size : tail]), *rest)

    def in_columns(self, columns: Columns) -> "Journal":
        if columns.encoded == self.columns.encoded:
            return self
        parts = zip(("row", "ledger", "episode"), (b"".join(self.tail), self.ledger, self.episode), strict=True)
        tail, ledger, episode = (columns.conformed(*part, self.columns) for part in parts)
        return Journal(columns, self.rows, self.written, columns.split(tail), ledger, episode)

    @property
    def last_rows(self) -> Table:
        return self.columns.read("row", b"".join(self.tail))

    @property
    def last_row(self) -> Table:
        """Of one record, or of none."""
        return self.columns.read("row", b"".join(self.tail[-1:]))


def results_of(rows: Table) -> Results:
    return Results._make(rows[name].copy() for name in Results._fields)
