"""What every store must do."""

import asyncio
import logging
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from covary_service.errors import StoreDown
from covary_service.observability.logs import log
from covary_service.stores.cache import UnitCache
from covary_service.stores.retries import Span
from covary_service.stores.stored_unit import StoredUnit, UnitKey, UnitUpdate

WRITE_ATTEMPTS = 20  # at a unit that other replicas are writing too


async def back_off(attempt: int) -> None:
    await asyncio.sleep(random.random() * 0.002 * attempt)


class Store(ABC):
    """Every method that touches stored data raises StoreDown if it cannot. One unit has one operation at a time."""

    up = True
    cache: UnitCache
    unattended: Mapping[UnitKey, float] = {}  # the time of the last row of each unit whose last replica has gone
    concurrent_batches = math.inf  # of small calls; beyond this they wait, and so gather into larger batches

    @abstractmethod
    async def load(self, keys: Sequence[UnitKey]) -> list[StoredUnit]:
        """Where the store has lost a record, what stands in for it."""

    @abstractmethod
    async def save_rows(self, updates: Sequence[UnitUpdate]) -> list[bool]:
        """Keep the state after scoring. False where another replica wrote first, and nothing was changed."""

    @abstractmethod
    async def save_durably(self, update: UnitUpdate) -> bool:
        """The same for a lab result or a command, which must be safe before it is acknowledged."""

    @abstractmethod
    async def answers(self, key: UnitKey, spans: Sequence[Span]) -> list[bytes | None]:
        """The stored `FirstAnswer` of each call; None if it has expired."""

    @abstractmethod
    async def items(self, key: UnitKey, streams: Sequence[str]) -> list[list[tuple[int, bytes]]]:
        """For each stream of a unit's history, the number and data of its items, in order."""

    @abstractmethod
    async def put_label(self, model: str, number: int, data: bytes) -> None:
        """Add or replace an item in the model's stream of labels, durably."""

    async def keys(self) -> list[UnitKey]:
        """Of every unit in the store, and perhaps of some that were forgotten."""
        self._require_up()
        return list(self.cache.edited)

    @abstractmethod
    async def forget(self, key: UnitKey) -> bool:
        """Delete a unit with its history, and tell whether there was one."""

    @abstractmethod
    async def maintain(self) -> None:
        """Run until cancelled: background writes, and finding out when a store that was down is back."""

    @abstractmethod
    async def close(self) -> None: ...

    async def start(self) -> dict[UnitKey, float]:
        """Connect, and give the time of the last row of each unit that this server was scoring when it stopped."""
        return {}

    def in_memory(self, key: UnitKey) -> StoredUnit | None:
        """The unit's record, if it can be read and replaced with no I/O."""
        return None

    def keep(self, update: UnitUpdate) -> None:
        """`save_rows` for a record that came from `in_memory`."""
        raise NotImplementedError

    def unsaved_from(self, key: UnitKey) -> int | None:
        """The number of the unit's first answered row that a kill would lose, if there is one."""
        return None

    async def flush(self) -> None:
        """Return once no answered row is unsaved."""
        return None

    async def moved(self, keys: Sequence[UnitKey]) -> list[UnitKey]:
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
