"""What a store keeps for a unit, and its form in bytes."""

import random
import struct
import time
from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from covary.state.stored import State, StateError
from covary_service.history.journal import Item, Journal
from covary_service.stores import changes
from covary_service.stores.retries import FirstAnswer, Span

# Format 3, and format 2, which has no journal. Format 1 began with its number of spans, and had no `edited` either.
_MARK, _MARK_2 = 0x8003, 0x8002
_LENGTHS = struct.Struct("<III")  # in format 3, of the spans, the journal and the state. Changes may follow those
_HEADER = struct.Struct("<HH?qd")  # mark, number of spans (format 2 only), lost, edited, arrived
_SPAN = struct.Struct("<qq")
HEAD_SIZE = _HEADER.size + 1  # enough of a record for its `Head`
_LOST, _BEGUN, _FORMAT_1 = 1, 2, 3  # values of `edited` below any time, from the least worth keeping
# Changes may lengthen a record by so many times its size. It is drawn, or a fleet would be written whole all at once.
_GROWTH = 1.5, 3.0  # Redis doubles a string's room as it grows, and would do so a third time beyond this


class UnitKey(NamedTuple):
    model: str
    unit: str  # empty for calls without a unit, which keep no state


class StoredUnit(NamedTuple):
    """A unit's record. Without a state it is `UNKNOWN_UNIT`, `LOST_UNIT`, or what is left of a forgotten unit."""

    state: State | None
    spans: tuple[Span, ...] = ()  # the calls whose answers are kept for retries, oldest first
    edited: int = 0  # when a lab result or an operator last changed it, in ns; lower than it once was means a loss
    arrived: float = 0.0  # when its last row did, so that a dead feed still shows after a restart; 0 if not known
    journal: Journal | None = None  # None until its first call under a release that keeps history
    stamp: bytes = b""  # a shared store's mark of the write that this was read from
    free: range = range(0)  # the bytes after the record, in a shared store, in which its writer may put changes

    @property
    def exists(self) -> bool:
        return self.state is not None or self.edited == _LOST

    @property
    def lost(self) -> bool:
        return self.edited == _LOST if self.state is None else self.state.overrides.state_lost

    @property
    def sequence(self) -> int:
        return -1 if self.state is None else self.state.sequence

    @property
    def window_start(self) -> int:
        """The first row whose answer is kept for retries. A store drops the answers before it."""
        return self.spans[0][0] if self.spans else 0

    def after_rows(self, state: State, spans: tuple[Span, ...], journal: Journal | None) -> "StoredUnit":
        edited = self.edited if self.exists else max(self.edited + 1, _BEGUN)
        return StoredUnit(state, spans, edited, time.time(), journal)

    def after_edit(self, state: State | None, journal: Journal | None = None) -> "StoredUnit":
        """After a lab result or a command; with no state, after forgetting the unit."""
        edited = max(self.edited + 1, time.time_ns())
        if state is None:
            return StoredUnit(None, edited=edited)
        return StoredUnit(state, self.spans, edited, self.arrived, journal)

    def header(self) -> bytes:
        return _HEADER.pack(_MARK, 0, self.lost, self.edited, self.arrived)

    def to_bytes(self, prefix: bytes = b"") -> bytes:
        if self.state is None:
            return prefix + self.header()
        spans, journal, state = (
            _packed(self.spans),
            self.journal.to_bytes() if self.journal else b"",
            self.state.pieces(),
        )
        lengths = _LENGTHS.pack(len(spans), len(journal), sum(map(len, state)))
        return b"".join([prefix, self.header(), lengths, spans, journal, *state])

    def written_over(self, before: "StoredUnit", free: range, prefix: bytes = b"") -> tuple[bytes, bytes, range]:
        """The record's new start, a change to put in `free`, and what is then free. With none, the start is all."""
        change = self.change_from(before) if free else None
        if change and len(change) <= len(free):
            return prefix + self.header(), change, free[len(change) :]
        whole = self.to_bytes(prefix)
        return whole, b"", range(len(whole), round(len(whole) * (1 + random.uniform(*_GROWTH))))

    def change_from(self, before: "StoredUnit") -> bytes | None:
        """What makes this of the record of `before`, when appended to it under the new header. None if nothing can."""
        if not (before.state and before.journal and self.state and self.journal):
            return None
        old = before.state, before.journal, _packed(before.spans)
        return changes.difference(old, (self.state, self.journal, _packed(self.spans)))

    @staticmethod
    def from_bytes(key: UnitKey, data: bytes, stamp: bytes = b"") -> "StoredUnit":
        try:
            mark, count, _, edited, arrived = _HEADER.unpack_from(data)
            start = _HEADER.size
            if mark > _MARK:
                raise StateError("its record is damaged, or was written by a later release")
            if mark < _MARK_2:
                count, edited, arrived, start = mark, _FORMAT_1, 0.0, 2
            if len(data) < HEAD_SIZE:
                return StoredUnit(None, (), edited, arrived, None, stamp)
            if mark == _MARK:
                state, journal, packed = _content(data)
            else:
                stop = start + _SPAN.size * count
                state, journal, packed = State.from_bytes(data[stop:]), None, data[start:stop]
            spans = tuple(_SPAN.iter_unpack(packed))
        except (struct.error, StateError) as error:
            raise StateError(f"unit {key.unit!r}: {error}; `covary unit forget` starts it afresh") from error
        return StoredUnit(state, spans, edited, arrived, journal, stamp)


def _packed(spans: Sequence[Span]) -> bytes:
    return b"".join(starmap(_SPAN.pack, spans))


def _content(data: bytes) -> tuple[State, Journal | None, bytes]:
    """Of a record of format 3, with its changes made."""
    edges = accumulate(_LENGTHS.unpack_from(data, _HEADER.size), initial=_HEADER.size + _LENGTHS.size)
    spans, sealed, stored, changed = [data[start:stop] for start, stop in pairwise([*edges, len(data)])]
    state, journal = State.from_bytes(stored), Journal.from_bytes(sealed) if sealed else None
    return changes.applied((state, journal, spans), changed) if changed and journal else (state, journal, spans)


UNKNOWN_UNIT = StoredUnit(None)  # the store has never heard of the unit
LOST_UNIT = StoredUnit(None, edited=_LOST)  # it had a state, of which nothing is left


class Head(NamedTuple):
    """What the first HEAD_SIZE bytes of a record tell. The defaults are those of no record."""

    edited: int = 0
    lost: bool = False
    arrived: float = 0.0
    stateless: bool = False

    @staticmethod
    def from_bytes(data: bytes) -> "Head":
        if len(data) < _HEADER.size or _HEADER.unpack_from(data)[0] not in (_MARK, _MARK_2):
            return Head(_FORMAT_1) if data else Head()
        _, _, lost, edited, arrived = _HEADER.unpack_from(data)
        return Head(edited, lost, arrived, stateless=len(data) == _HEADER.size)


class UnitUpdate(NamedTuple):
    key: UnitKey
    before: StoredUnit  # as loaded
    after: StoredUnit
    answers: Sequence[FirstAnswer] = ()
    items: Sequence[Item] = ()  # for its history
