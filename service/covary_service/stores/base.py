"""What every store must do."""

import asyncio
import logging
import math
import random
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from covary_service.errors import StoreDown
from covary_service.history.journal import LASTING, Item
from covary_service.observability.logs import log
from covary_service.stores.cache import UnitCache
from covary_service.stores.retries import Span
from covary_service.stores.stored_unit import StoredUnit, UnitKey, UnitUpdate

WRITE_ATTEMPTS = 20  # at a unit that other replicas are writing too
_SHORTENING = 10  # a store that is short of room keeps so many times fewer trend points, and rows around events
_SHORTENED_SECONDS = 3600.0  # for which that is reported, since shortening makes room at once


async def back_off(attempt: int) -> None:
    await asyncio.sleep(random.random() * 0.002 * attempt)


class Store(ABC):
    """Every method that touches stored data raises StoreDown if it cannot. One unit has one operation at a time."""

    up = True
    cache: UnitCache
    unattended: Mapping[UnitKey, float] = {}  # the time of the last row of each unit whose last replica has gone
    concurrent_batches = math.inf  # of small calls; beyond this they wait, and so gather into larger batches
    _cramped, _last_cramped = False, -math.inf

    @property
    def history_shortened(self) -> bool:
        """Whether the store has lately been short of room."""
        return time.monotonic() - self._last_cramped < _SHORTENED_SECONDS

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

    def presumed(self, key: UnitKey) -> StoredUnit | None:
        """What the store most likely holds, to score from without reading it. If it does not, `save_rows` says so."""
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

    def _note_room(self, cramped: bool) -> None:
        if cramped:
            if not self.history_shortened:
                advice = "the store is nearly full: give it more room, forget units, or lower --history-scale"
                log("history_shortened", logging.WARNING, advice=advice)
            self._last_cramped = time.monotonic()
        self._cramped = cramped

    def _fitted(self, items: Sequence[Item]) -> Sequence[Item]:
        """Trends give way before the store is full, since then no row would be good."""
        if not self._cramped:
            return items
        return [
            item
            if item.stream in LASTING
            else item._replace(expired=item.last - (item.last - item.expired) // _SHORTENING)
            for item in items
        ]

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
