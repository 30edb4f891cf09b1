"""The embedded store. Calls work on memory, and a thread writes what has changed a few times a second."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from covary.state.stored import StateError
from covary_service.errors import StoreDown
from covary_service.history.journal import LABELS, Streams, file_items
from covary_service.pacing import paced
from covary_service.settings import RETRY_SECONDS
from covary_service.stores import sqlite_tables as tables
from covary_service.stores.base import Store
from covary_service.stores.cache import UnitCache
from covary_service.stores.retries import FirstAnswer, Span
from covary_service.stores.state_file import FORMAT, StateFile
from covary_service.stores.stored_unit import HEAD_SIZE, UNKNOWN_UNIT, Head, StoredUnit, UnitKey, UnitUpdate

T = TypeVar("T")

_FLUSH_SECONDS = 0.25
_EXPIRE_SECONDS = 90.0


@dataclass(slots=True)
class _Unwritten:
    """What the file lacks of a cached unit, besides its record."""

    written: StoredUnit = UNKNOWN_UNIT  # the record that it has, if that is known
    answers: list[FirstAnswer] = field(default_factory=list)
    items: Streams = field(default_factory=dict)

    def take_written(self) -> StoredUnit:
        """Once, so that a slow disk does not keep a third record of every unit in memory."""
        written, self.written = self.written, UNKNOWN_UNIT
        return written


class SqliteStore(Store):
    def __init__(self, path: str, capacity: int) -> None:
        try:
            self._file = StateFile(path)
        except (OSError, sqlite3.Error) as error:
            busy = getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
            cause = "another server is using it (replicas share state through Redis)" if busy else str(error)
            raise ValueError(f"cannot open the state file {path}: {cause}; choose another with --state") from error
        self.path = self._file.path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._using_file = asyncio.Lock()
        self.cache = UnitCache(capacity)
        self.cache.edited.update(self._file.roster.edited)
        self._unwritten: dict[UnitKey, _Unwritten] = {}
        self._unsaved_from: dict[UnitKey, int] = {}  # the first row that the file lacks, also during a write
        self._rebuilds = 0  # of the file, after which the cache has been written back

    async def start(self) -> dict[UnitKey, float]:
        def rehearse(db: sqlite3.Connection) -> None:
            db.execute(tables.PUT_UNIT, ("", "", 0, b""))
            db.rollback()

        try:
            await self._run(tables.arrivals)
            await self._run(rehearse)
            self._rebuilds = self._file.rebuilds  # so far there is nothing to write back
            await self._survey()
            return await self._run(tables.arrivals)
        except StoreDown as error:
            raise ValueError(f"cannot keep state in {self.path}: {error.__cause__}") from error

    async def load(self, keys: Sequence[UnitKey]) -> list[StoredUnit]:
        self._require_up()
        units = {key: self.cache.units.get(key) for key in keys}
        if not all(units.values()):
            async with self._using_file:
                units |= await self._read([key for key, unit in units.items() if unit is None])
        return [units[key] or UNKNOWN_UNIT for key in keys]

    async def save_rows(self, updates: Sequence[UnitUpdate]) -> list[bool]:
        for update in updates:
            self.keep(update)
        return [True] * len(updates)

    def in_memory(self, key: UnitKey) -> StoredUnit | None:
        return self.cache.units.get(key) if self.up else None

    def keep(self, update: UnitUpdate) -> None:
        key, before, unit, answers, items = update
        self.cache.keep(key, unit)
        if (unwritten := self._unwritten.get(key)) is None:
            unwritten = self._unwritten[key] = _Unwritten(before)
        if key not in self._unsaved_from:
            self._unsaved_from[key] = before.sequence + 1
        if answers:
            waiting, start = unwritten.answers, unit.window_start
            waiting += answers
            while waiting[0].first < start:
                del waiting[0]
        if items:
            file_items(unwritten.items, self._fitted(items))

    def unsaved_from(self, key: UnitKey) -> int | None:
        return self._unsaved_from.get(key)

    async def flush(self) -> None:
        async with self._using_file:
            await self._flush()

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` on a file that is up to date."""
        async with self._using_file:
            await self._flush()
            return await self._run(work)

    async def save_durably(self, update: UnitUpdate) -> bool:
        key, unit, streams = update.key, update.after, Streams()
        file_items(streams, update.items)

        def write(db: sqlite3.Connection) -> None:
            tables.put_units(db, [(key, UNKNOWN_UNIT, unit)], self._file.free)
            tables.put_items(db, [(key, streams)])

        async with self._using_file:
            await self._flush()
            await self._run(write, {key: unit.edited})
            self.cache.keep(key, unit)
        return True

    async def answers(self, key: UnitKey, spans: Sequence[Span]) -> list[bytes | None]:
        query = "SELECT answer FROM answers WHERE model = ? AND unit = ? AND first = ?"
        rows = await self.read(lambda db: [db.execute(query, (*key, first)).fetchone() for first, _ in spans])
        return [row[0] if row else None for row in rows]

    async def items(self, key: UnitKey, streams: Sequence[str]) -> list[list[tuple[int, bytes]]]:
        query = "SELECT number, item FROM history WHERE model = ? AND unit = ? AND stream = ? ORDER BY number"
        self._require_up()
        async with self._using_file:
            if key in self._unwritten and self._unwritten[key].items:
                await self._flush()
            return await self._run(lambda db: [db.execute(query, (*key, stream)).fetchall() for stream in streams])

    async def put_label(self, model: str, number: int, data: bytes) -> None:
        await self.read(lambda db: db.execute(tables.PUT_ITEM, (model, "", LABELS, number, data)).rowcount)

    async def forget(self, key: UnitKey) -> bool:
        def delete(db: sqlite3.Connection) -> None:
            tables.delete_unit(db, key)
            self._file.free.pop(key, None)

        async with self._using_file:
            await self._flush()
            await self._run(delete, {key: UNKNOWN_UNIT.edited})
            self._unsaved_from.pop(key, None)
            return self.cache.drop(key)

    async def maintain(self) -> None:
        def expire(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM answers WHERE arrived < ?", (time.time() - RETRY_SECONDS,))
            db.execute(f"PRAGMA user_version = {FORMAT}")  # a write, which shows whether the disk takes them

        swept = time.monotonic()
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            with suppress(StoreDown):
                async with self._using_file:
                    await self._look_at_room()
                    await self._bring_up_to_date()
                    self.cache.trim(self._unwritten)
                    if not self.up or time.monotonic() - swept > _EXPIRE_SECONDS:
                        await self._run(expire)
                        swept = time.monotonic()
                        self._came_up()

    async def close(self) -> None:
        try:
            await self._bring_up_to_date()
        finally:
            self._thread.shutdown()
            self._file.close()

    async def _look_at_room(self) -> None:
        self._note_room(await self._run(self._file.cramped))

    async def _bring_up_to_date(self) -> None:
        await self._flush()
        await self._run(lambda db: None)  # an idle server must notice a lost file too
        while (rebuilds := self._file.rebuilds) > self._rebuilds:
            held = list(self.cache.units)
            for key in held:
                self._unwritten.setdefault(key, _Unwritten())
            await self._flush()
            for key in held + await self._survey():
                self.cache.report(key, lost=False)
            self._rebuilds = rebuilds

    async def _survey(self) -> list[UnitKey]:
        """Compare the file with what is known, and stand in for what it lacks. Returns the units left on disk."""
        query = f"SELECT model, unit, substr(record, 1, {HEAD_SIZE}) FROM units"
        rows = await self._run(lambda db: db.execute(query).fetchall())
        heads = {UnitKey(model, unit): Head.from_bytes(head) for model, unit, head in rows}
        uncached = [key for key in self.cache.edited | heads if key not in self.cache.units]
        behind = {key for key in uncached if self.cache.needs_reading(key, heads.get(key, Head()))}
        for key in behind:
            with suppress(StateError):
                await self._read([key])
        await self._run(lambda db: None, {key: head.edited for key, head in heads.items()})
        await self._flush()
        return [key for key in uncached if key not in behind]

    async def _read(self, keys: list[UnitKey]) -> dict[UnitKey, StoredUnit]:
        rows = await self._run(lambda db: [tables.read_record(db, key) for key in keys])
        for key, data in zip(keys, rows, strict=True):
            if key in self.cache.units:
                continue
            found = UNKNOWN_UNIT if data is None else StoredUnit.from_bytes(key, data)
            if found.edited < self.cache.edited.get(key, 0):
                self.cache.keep(key, self.cache.stand_in(key, found, sole_writer=True))
                self.cache.report(key, lost=True)
                self._unwritten[key] = _Unwritten()
            elif data is not None:
                self.cache.keep(key, found)
        return {key: self.cache.units.get(key, UNKNOWN_UNIT) for key in keys}

    async def _flush(self) -> None:
        if not self._unwritten:
            return
        # A record, its answers and its history are taken at one moment, so that the file never holds only some.
        taken = [(key, self.cache.units[key], unwritten) for key, unwritten in self._unwritten.items()]
        self._unwritten = {}
        now = time.time()
        added: list[tables.Row] = []
        oldest: list[tables.Row] = []

        def write(db: sqlite3.Connection) -> None:
            tables.put_units(db, ((key, own.take_written(), unit) for key, unit, own in taken), self._file.free)
            tables.put_answers(db, added, oldest)
            tables.put_items(db, [(key, own.items) for key, _, own in taken])

        try:
            async for key, unit, own in paced(taken, pauses=1):  # answered rows are unsaved meanwhile
                if own.answers:
                    added += [(*key, answer.first, now, answer.to_bytes()) for answer in own.answers]
                    oldest.append((*key, unit.window_start))
            await self._run(write, {key: unit.edited for key, unit, _ in taken})
        except (StoreDown, asyncio.CancelledError):
            for key, _, own in taken:
                later = self._unwritten.get(key, _Unwritten())
                self._unwritten[key] = again = _Unwritten(UNKNOWN_UNIT, own.answers + later.answers)
                file_items(again.items, chain(*own.items.values(), *later.items.values()))
            raise
        for key, unit, _ in taken:
            if key in self._unwritten:
                self._unsaved_from[key] = unit.sequence + 1
            else:
                self._unsaved_from.pop(key, None)

    async def _run(self, work: Callable[[sqlite3.Connection], T], edited: Mapping[UnitKey, int] | None = None) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._file.run, work, edited)
        except (sqlite3.Error, OSError) as error:
            raise self._went_down(error) from error
