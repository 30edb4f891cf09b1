"""What a store keeps for a unit, and its form in bytes."""

import struct
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from covary.state.stored import State, StateError
from covary_service.history.journal import Item, Journal
from covary_service.stores.retries import FirstAnswer, Span

# Format 3, and format 2, which has no journal. Format 1 began with its number of spans, and had no `edited` either.
_MARK, _MARK_2 = 0x8003, 0x8002
_LENGTH = struct.Struct("<I")
_HEADER = struct.Struct("<HH?qd")  # mark, number of spans, lost, edited, arrived
HEAD_SIZE = _HEADER.size + 1  # enough of a record for its `Head`
_LOST, _BEGUN, _FORMAT_1 = 1, 2, 3  # values of `edited` below any time, from the least worth keeping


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

    def in_window(self, answers: Iterable[FirstAnswer]) -> list[FirstAnswer]:
        start = self.window_start
        return [answer for answer in answers if answer.first >= start]

    def after_rows(self, state: State, spans: tuple[Span, ...], journal: Journal | None) -> "StoredUnit":
        edited = self.edited if self.exists else max(self.edited + 1, _BEGUN)
        return StoredUnit(state, spans, edited, time.time(), journal)

    def after_edit(self, state: State | None, journal: Journal | None = None) -> "StoredUnit":
        """After a lab result or a command; with no state, after forgetting the unit."""
        edited = max(self.edited + 1, time.time_ns())
        if state is None:
            return StoredUnit(None, edited=edited)
        return StoredUnit(state, self.spans, edited, self.arrived, journal)

    def to_bytes(self, prefix: bytes = b"") -> bytes:
        spans = struct.pack(f"<{2 * len(self.spans)}q", *chain.from_iterable(self.spans))
        header = prefix + _HEADER.pack(_MARK, len(self.spans), self.lost, self.edited, self.arrived)
        if self.state is None:
            return header
        journal = self.journal.to_bytes() if self.journal else b""
        return b"".join([header, spans, _LENGTH.pack(len(journal)), journal, *self.state.pieces()])

    @staticmethod
    def from_bytes(key: UnitKey, data: bytes, stamp: bytes = b"") -> "StoredUnit":
        try:
            mark, count, _, edited, arrived = _HEADER.unpack_from(data)
            start = _HEADER.size
            if mark > _MARK:
                raise StateError("its record is damaged, or was written by a later release")
            if mark < _MARK_2:
                count, edited, arrived, start = mark, _FORMAT_1, 0.0, 2
            numbers = struct.unpack_from(f"<{2 * count}q", data, start)
            start, journal = start + 16 * count, None
            if mark == _MARK and len(data) >= HEAD_SIZE:
                (length,) = _LENGTH.unpack_from(data, start)
                start += _LENGTH.size + length
                journal = Journal.from_bytes(data[start - length : start]) if length else None
            state = State.from_bytes(data[start:]) if len(data) >= HEAD_SIZE else None
        except (struct.error, StateError) as error:
            raise StateError(f"unit {key.unit!r}: {error}; `covary unit forget` starts it afresh") from error
        spans = tuple(zip(numbers[::2], numbers[1::2], strict=True))
        return StoredUnit(state, spans, edited, arrived, journal, stamp)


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
