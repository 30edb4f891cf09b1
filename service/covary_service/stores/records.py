"""What a store keeps for a unit, and what every store must do."""

import logging
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from covary.state import State, StateError
from covary_service.errors import StoreDown
from covary_service.logs import log
from covary_service.retries import FirstAnswer, Span

Key = tuple[str, str]  # model, unit


class Record(NamedTuple):
    state: State
    spans: tuple[Span, ...] = ()  # the calls whose answers are kept for retries, oldest first
    stamp: bytes = b""  # a shared store's mark of the write that this was read from

    def to_bytes(self) -> bytes:
        count = len(self.spans)
        return struct.pack(f"<H{2 * count}q", count, *chain.from_iterable(self.spans)) + self.state.to_bytes()

    @staticmethod
    def from_bytes(key: Key, data: bytes, stamp: bytes = b"") -> "Record":
        try:
            (count,) = struct.unpack_from("<H", data)
            numbers = struct.unpack_from(f"<{2 * count}q", data, 2)
            state = State.from_bytes(data[2 + 16 * count :])
        except (struct.error, StateError) as error:
            raise StateError(f"unit {key[1]!r}: {error}; `covary unit forget` starts it afresh") from error
        return Record(state, tuple(zip(numbers[::2], numbers[1::2], strict=True)), stamp)


class Change(NamedTuple):
    key: Key
    before: Record | None  # as loaded
    after: Record
    answers: Sequence[FirstAnswer] = ()


class Store(ABC):
    """Every method that touches stored data raises StoreDown if it cannot. One unit has one operation at a time."""

    up = True
    concurrent_rounds = math.inf  # of small calls; beyond this they wait, and so gather into larger rounds

    @abstractmethod
    async def load(self, keys: Sequence[Key]) -> list[Record | None]: ...

    @abstractmethod
    async def save_rows(self, changes: Sequence[Change]) -> list[bool]:
        """Keep the state after scoring. False where another replica wrote first, and nothing was changed."""

    @abstractmethod
    async def save_durably(self, change: Change) -> bool:
        """The same for a lab result or a command, which must be safe before it is acknowledged."""

    @abstractmethod
    async def answers(self, key: Key, spans: Sequence[Span]) -> list[bytes | None]:
        """The stored `FirstAnswer` of each call; None if it has expired."""

    @abstractmethod
    async def forget(self, key: Key) -> bool:
        """Delete a unit, and tell whether there was one."""

    @abstractmethod
    async def maintain(self) -> None:
        """Run until cancelled: background writes, and finding out when a store that was down is back."""

    @abstractmethod
    async def close(self) -> None: ...

    async def start(self) -> dict[Key, float]:
        """Connect, and give the time of the last row of each unit that this server was scoring when it stopped."""
        return {}

    def in_memory(self, key: Key) -> Record | None:
        """The unit's record, if it can be read and replaced with no I/O."""
        return None

    def keep(self, change: Change) -> None:
        """`save_rows` for a record that came from `in_memory`."""
        raise NotImplementedError

    async def moved(self, keys: Sequence[Key]) -> list[Key]:
        """The units whose last row was scored by another replica."""
        return []

    def _require_up(self) -> None:
        if not self.up:
            raise StoreDown("the state store is down; try again later")

    def _went_down(self, error: Exception) -> StoreDown:
        if self.up:
            log("store_down", logging.ERROR, error=f"{type(error).__name__}: {error}")
        self.up = False
        return StoreDown("the state store failed during this call; try again later")

    def _came_up(self) -> None:
        if not self.up:
            log("store_up")
        self.up = True
