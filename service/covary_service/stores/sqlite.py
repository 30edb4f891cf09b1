"""The embedded store. Calls work on memory, and a thread writes what has changed a few times a second."""

import asyncio
import os
import sqlite3
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from covary_service.errors import StoreDown
from covary_service.pacing import paced
from covary_service.retries import FirstAnswer, Span
from covary_service.settings import RETRY_SECONDS
from covary_service.stores.records import Change, Key, Record, Store

T = TypeVar("T")

_FLUSH_SECONDS = 0.25
_IDLE_SECONDS = 90.0  # a unit that is silent for one to two of these leaves memory
_FORMAT = 1
_SETUP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA journal_size_limit = 67108864;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS units (model TEXT, unit TEXT, arrived REAL, record BLOB, PRIMARY KEY (model, unit));
CREATE TABLE IF NOT EXISTS answers (
    model TEXT, unit TEXT, first INTEGER, arrived REAL, answer BLOB, PRIMARY KEY (model, unit, first)
);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_PUT_UNIT = """
INSERT INTO units VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET arrived = coalesce(excluded.arrived, arrived), record = excluded.record
"""


class SqliteStore(Store):
    def __init__(self, path: str) -> None:
        self._db = _connect(path)
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._flushing = asyncio.Lock()
        self._recent: dict[Key, Record] = {}
        self._older: dict[Key, Record] = {}
        self._unwritten: dict[Key, deque[FirstAnswer]] = {}  # a subset of _recent

    async def start(self) -> dict[Key, float]:
        rows = await self._run(lambda: self._db.execute("SELECT model, unit, arrived FROM units").fetchall())
        return {(model, unit): arrived for model, unit, arrived in rows if arrived is not None}

    async def load(self, keys: Sequence[Key]) -> list[Record | None]:
        self._require_up()
        records = [self.in_memory(key) for key in keys]
        if all(records):
            return records
        absent = [key for key, record in zip(keys, records, strict=True) if record is None]
        query = "SELECT record FROM units WHERE model = ? AND unit = ?"
        found = await self._run(lambda: {key: self._db.execute(query, key).fetchone() for key in absent})
        stored = {key: Record.from_bytes(key, row[0]) for key, row in found.items() if row}
        return [record or stored.get(key) for key, record in zip(keys, records, strict=True)]

    async def save_rows(self, changes: Sequence[Change]) -> list[bool]:
        for change in changes:
            self.keep(change)
        return [True] * len(changes)

    def in_memory(self, key: Key) -> Record | None:
        return (self._recent.get(key) or self._older.get(key)) if self.up else None

    def keep(self, change: Change) -> None:
        key, _, record, answers = change
        self._recent[key] = record
        unwritten = self._unwritten.get(key)
        if unwritten is None:
            unwritten = self._unwritten[key] = deque()
        unwritten.extend(answers)
        while len(unwritten) > len(record.spans):
            unwritten.popleft()

    async def save_durably(self, change: Change) -> bool:
        def write() -> None:
            self._db.execute(_PUT_UNIT, (*change.key, None, change.after.to_bytes()))

        async with self._flushing:
            await self._flush()
            await self._run(write)
            self._recent[change.key] = change.after
        return True

    async def answers(self, key: Key, spans: Sequence[Span]) -> list[bytes | None]:
        query = "SELECT answer FROM answers WHERE model = ? AND unit = ? AND first = ?"
        async with self._flushing:
            await self._flush()
            rows = await self._run(lambda: [self._db.execute(query, (*key, first)).fetchone() for first, _ in spans])
        return [row[0] if row else None for row in rows]

    async def forget(self, key: Key) -> bool:
        def delete() -> bool:
            self._db.execute("DELETE FROM answers WHERE model = ? AND unit = ?", key)
            return self._db.execute("DELETE FROM units WHERE model = ? AND unit = ?", key).rowcount > 0

        async with self._flushing:
            await self._flush()
            known = await self._run(delete)
            self._recent.pop(key, None)
            self._older.pop(key, None)
        return known

    async def maintain(self) -> None:
        def expire() -> None:
            self._db.execute("DELETE FROM answers WHERE arrived < ?", (time.time() - RETRY_SECONDS,))
            self._db.execute(f"PRAGMA user_version = {_FORMAT}")  # a write, which shows whether the disk takes them

        swept = time.monotonic()
        while True:
            await asyncio.sleep(_FLUSH_SECONDS)
            with suppress(StoreDown):
                async with self._flushing:
                    await self._flush()
                    if not self.up or time.monotonic() - swept > _IDLE_SECONDS:
                        await self._run(expire)
                        self._older, self._recent = self._recent, {key: self._recent[key] for key in self._unwritten}
                        swept = time.monotonic()
                        self._came_up()

    async def close(self) -> None:
        try:
            await self._flush()
        finally:
            self._thread.shutdown()
            self._db.close()

    async def _flush(self) -> None:
        if not self._unwritten:
            return
        # A record and its answers are taken at one moment, so that the file never holds one without the other.
        taken = [(key, self._recent[key], answers) for key, answers in self._unwritten.items()]
        self._unwritten = {}
        now = time.time()
        units: list[tuple[object, ...]] = []
        added: list[tuple[object, ...]] = []
        oldest: list[tuple[object, ...]] = []

        def write() -> None:
            self._db.executemany(_PUT_UNIT, units)
            self._db.executemany("DELETE FROM answers WHERE model = ? AND unit = ? AND first < ?", oldest)
            self._db.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", added)

        try:
            async for key, record, answers in paced(taken):
                units.append((*key, now, record.to_bytes()))
                if answers:
                    added += [(*key, answer.first, now, answer.to_bytes()) for answer in answers]
                    oldest.append((*key, record.spans[0][0]))
            await self._run(write)
        except (StoreDown, asyncio.CancelledError):
            for key, _, answers in taken:
                answers.extend(self._unwritten.get(key, ()))
                self._unwritten[key] = answers
            raise

    async def _run(self, work: Callable[[], T]) -> T:
        def transaction() -> T:
            with self._db:
                return work()

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, transaction)
        except sqlite3.Error as error:
            raise self._went_down(error) from error


def _connect(path: str) -> sqlite3.Connection:
    path = os.path.abspath(path)
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # it holds plant data
        db = sqlite3.connect(path, timeout=1, check_same_thread=False)
        # Held until the process ends: a second server would overwrite this one's units from its own memory.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if db.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
            raise ValueError(f"the state file {path} was written by a later release: upgrade covary")
        db.executescript(_SETUP)
    except (OSError, sqlite3.Error) as error:
        busy = getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"
        cause = "another server is using it (replicas share state through Redis)" if busy else str(error)
        raise ValueError(f"cannot open the state file {path}: {cause}; choose another with --state") from error
    return db
