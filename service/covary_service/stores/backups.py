"""Backup and restore of a state file while it is in use. Only its server can read it, so the server does both.

One rule serves both ways: of two records of a unit, the one with the later lab result or command is worth more.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, closing, suppress
from pathlib import Path
from typing import Any

from covary.commands import mark_lost
from covary.files import replacing
from covary.state.stored import StateError
from covary_service.errors import StoreDown
from covary_service.history.journal import LABELS, Item
from covary_service.observability.logs import log
from covary_service.stores.sqlite import SqliteStore
from covary_service.stores.sqlite_tables import HISTORY, PUT_ITEM, READ_LASTING, READ_UNIT, UNITS, has_table, records
from covary_service.stores.state_file import FORMAT, is_damage
from covary_service.stores.stored_unit import UNKNOWN_UNIT, StoredUnit, UnitKey, UnitUpdate

_LOOK_SECONDS = 1.0
_ADD_LABEL = "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?)"  # one that is there is as new, or was deleted since


class Backups:
    def __init__(self, store: SqliteStore, exclusive: Callable[[UnitKey], AbstractAsyncContextManager[None]]) -> None:
        self._store = store
        self._exclusive = exclusive
        self._backup, self._offered = Path(f"{store.path}-backup"), Path(f"{store.path}-restore")

    async def maintain(self, interval: float) -> None:
        """Back up every `interval` seconds, unless that is 0, and restore from a file as soon as it is there."""
        written = time.time()
        if self._store.cache.edited:  # beside an empty state file, a backup may be waiting to be restored
            with suppress(OSError):
                written = self._backup.stat().st_mtime  # so that frequent restarts do not put it off for ever
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            with suppress(StoreDown):
                if self._offered.exists():
                    await self._restore()
                if interval and time.time() - written >= interval:
                    await self._store.read(self._write)
                    written = time.time()

    def _write(self, db: sqlite3.Connection) -> None:
        try:
            with replacing(self._backup, 0o600) as file, closing(sqlite3.connect(file.name)) as copy, copy:
                copy.executescript(f"PRAGMA journal_mode = OFF; PRAGMA user_version = {FORMAT}; {UNITS}")
                copy.execute(HISTORY)
                copy.executemany("INSERT INTO units VALUES (?, ?, ?, ?)", records(db))
                copy.executemany(PUT_ITEM, db.execute(READ_LASTING))
                with suppress(sqlite3.Error):  # a loss must not spread to the backup that could make it good
                    for key, earlier in _records(self._backup):
                        row = copy.execute(READ_UNIT, key).fetchone()
                        if row and row[0] != earlier and _worth(key, row[0]) < _worth(key, earlier):
                            copy.execute("UPDATE units SET record = ? WHERE model = ? AND unit = ?", (earlier, *key))
                            copy.execute("DELETE FROM history WHERE model = ? AND unit = ?", key)
                            copy.executemany(PUT_ITEM, _history(self._backup, "model = ? AND unit = ?", *key))
                    copy.executemany(_ADD_LABEL, _history(self._backup, "stream = ?", LABELS))
        except (sqlite3.Error, OSError) as error:
            if is_damage(error):
                raise  # the state file is then rebuilt, and this is run again
            log("backup_failed", logging.ERROR, path=self._backup, error=str(error))
        else:
            log("backup_written", path=self._backup)

    async def _restore(self) -> None:
        restored = 0
        try:
            for key, data in _records(self._offered):
                with suppress(StateError):
                    restored += await self._take(key, StoredUnit.from_bytes(key, data))
            labels = _history(self._offered, "stream = ?", LABELS)
            await self._store.read(lambda db: db.executemany(_ADD_LABEL, labels).rowcount)
        except sqlite3.Error as error:
            log("restore_failed", logging.ERROR, path=self._offered, units=restored, error=str(error))
        else:
            log("restore_finished", path=self._offered, units=restored)
        with suppress(OSError):
            self._offered.replace(f"{self._offered}-done")

    async def _take(self, key: UnitKey, saved: StoredUnit) -> bool:
        async with self._exclusive(key):
            try:
                (present,) = await self._store.load([key])
            except StateError:
                present = UNKNOWN_UNIT
            if saved.state is None or (present.state is not None and present.edited >= saved.edited):
                return False
            # Marked, since it may lack later commands. Its numbering must not change under a caller.
            state = mark_lost(saved.state)._replace(sequence=(present.state or saved.state).sequence)
            unit = StoredUnit(state, present.spans, saved.edited, present.arrived or saved.arrived, saved.journal)
            rows = _history(self._offered, "model = ? AND unit = ?", *key)
            items = [Item(stream, number, number, data) for _, _, stream, number, data in rows]
            return await self._store.save_durably(UnitUpdate(key, present, unit, items=items))


def _worth(key: UnitKey, data: bytes) -> int:
    """A damaged record is worth least. SQLite does not see damage inside one, which only its checksum shows."""
    try:
        return StoredUnit.from_bytes(key, data).edited
    except (StateError, TypeError):
        return -1


def _records(path: Path) -> Iterator[tuple[UnitKey, bytes]]:
    with _reading(path) as db:
        for model, unit, _, data in records(db):
            yield UnitKey(model, unit), data


def _history(path: Path, condition: str, *values: str) -> list[tuple[Any, ...]]:
    with _reading(path) as db:
        if not has_table(db, "history"):
            return []  # an earlier release wrote it
        return db.execute(f"SELECT * FROM history WHERE {condition} ORDER BY stream, number", values).fetchall()


def _reading(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True))
