"""The SQLite file, watched: SQLite itself goes on committing to a file that has been deleted or emptied.

A file that is lost or damaged is replaced by a new one, with every record that can still be read.
"""

import fcntl
import logging
import os
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import TypeVar

from covary.commands import mark_lost
from covary.state.stored import StateError
from covary_service.observability.logs import log
from covary_service.stores.roster import Roster
from covary_service.stores.sqlite_tables import (
    PUT_ITEM,
    PUT_UNIT,
    READ_LASTING,
    TABLES,
    Change,
    Free,
    changes_of,
    with_changes,
)
from covary_service.stores.stored_unit import LOST_UNIT, StoredUnit, UnitKey

T = TypeVar("T")

OLDEST_SQLITE = (3, 24)  # for ON CONFLICT
FORMAT = 3  # 1 and 2 have no history or changes, and records of no later format than their own
_JOURNAL_LIMIT = 64 << 20  # SQLite shortens its log to this, and otherwise neither file shrinks
_SPARE_PAGES = 0.05  # of the file: with so many free pages in it, it need not grow
_SETUP = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = FAST;  -- some builds would write every freed page again, as zeros
PRAGMA journal_size_limit = {_JOURNAL_LIMIT};
BEGIN EXCLUSIVE;
{TABLES}
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def is_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


class StateFile:
    """For one thread at a time. Its methods raise sqlite3.Error or OSError."""

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            oldest = ".".join(map(str, OLDEST_SQLITE))
            raise ValueError(f"this Python has SQLite {sqlite3.sqlite_version}; a state file needs {oldest} or later")
        self.rebuilds = 0
        self.free: Free = {}
        self.path = os.path.realpath(path)  # SQLite keeps its log beside the target of a link
        self._salvaged: dict[UnitKey, tuple[float | None, bytes]] | None = None  # while a rebuild is unfinished
        self._salvaged_items: list[tuple[object, ...]] = []
        self._descriptors: list[int] = []
        self._seen: list[os.stat_result] = []  # as the last transaction left the files; empty if they are unsound
        self.roster = Roster(self.path + "-units")
        if os.path.isfile(self.path) and not os.path.getsize(self.path):
            log("state_file_empty", logging.WARNING, path=self.path, known_units=len(self.roster.edited))
        self._open()

    def run(self, work: Callable[[sqlite3.Connection], T], edited: Mapping[UnitKey, int] | None = None) -> T:
        """One transaction, whose changes are in the file that a restart would open. It may be run twice.

        `edited` goes on the roster once it is committed.
        """
        for _ in range(2):
            if self._salvaged is not None or not self._untouched():
                self._rebuild()
            try:
                with self._db:
                    result = work(self._db)
            except Exception as error:
                self.free.clear()
                if not is_damage(error):
                    raise
                log("state_file_damaged", logging.ERROR, path=self.path, error=str(error))
                self._seen = []
            finally:
                survived = self._survived()
            if survived:
                self.roster.update(edited or {})
                return result
        raise OSError(f"something else keeps changing or damaging {self.path}")

    def cramped(self, db: sqlite3.Connection) -> bool:
        """Whether the file is about to grow into the room that its log and its backups need."""
        pages, spare = (db.execute(f"PRAGMA {count}").fetchone()[0] for count in ("page_count", "freelist_count"))
        needed = _JOURNAL_LIMIT + os.fstat(self._descriptors[0]).st_size // 2
        return bool(spare < _SPARE_PAGES * pages and shutil.disk_usage(self._descriptors[0]).free < needed)

    def close(self) -> None:
        self._db.close()
        while self._descriptors:  # not before: closing any descriptor of a file drops the process's locks on it
            os.close(self._descriptors.pop())

    def _open(self) -> None:
        os.makedirs(os.path.dirname(self.path), exist_ok=True)
        self._descriptors.append(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))  # it holds plant data
        self._db = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
        # Held until the process ends: a second server would overwrite this one's units from its own memory.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            raise ValueError(f"the state file {self.path} was written by a later release: upgrade covary")
        self._db.executescript(_SETUP)
        self._descriptors.append(os.open(self.path + "-wal", os.O_RDONLY))
        self._seen = self._look()

    def _look(self) -> list[os.stat_result]:
        """The database and its log as found by name; nothing if either is gone."""
        try:
            return [os.stat(self.path), os.stat(self.path + "-wal")]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def _untouched(self) -> bool:
        """Whether the files are as the last transaction left them."""
        now, then = ([(s.st_ino, s.st_size, s.st_mtime_ns) for s in found] for found in (self._look(), self._seen))
        return bool(now) and now == then

    def _survived(self) -> bool:
        """The same across a transaction, which changes them itself. A write to an emptied file leaves a hole."""
        now = self._look()
        sound = bool(now and self._seen) and all(
            os.path.samestat(found, os.fstat(descriptor))
            and found.st_size >= min(before.st_size, _JOURNAL_LIMIT)
            and any(os.pread(descriptor, 4, 0))
            for found, before, descriptor in zip(now, self._seen, self._descriptors, strict=True)
        )
        self._seen = now if sound else []
        return sound

    def _rebuild(self) -> None:
        """Start a new file with the records that can still be read: all of them, if the old one was only deleted."""
        self.free.clear()
        if self._salvaged is None:
            log("state_file_lost", logging.ERROR, path=self.path)
            self._salvaged = dict(self._readable())
            with suppress(sqlite3.Error):  # keeps those before the damage
                self._salvaged_items.extend(self._db.execute(READ_LASTING))
        self.close()
        with suppress(FileNotFoundError), open(self.path, "r+b") as other:
            fcntl.lockf(other, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails if another server has started on this path
            os.replace(self.path, self.path + "-displaced")  # it may be someone's backup
        with suppress(FileNotFoundError):
            os.remove(self.path + "-wal")
        self._open()
        with self._db:
            rows = [(*key, *row) for key, row in self._salvaged.items()]
            self._db.executemany(PUT_UNIT, rows)
            self._db.executemany(PUT_ITEM, self._salvaged_items)
        self._seen, self._salvaged, self._salvaged_items = self._look(), None, []
        self.rebuilds += 1

    def _readable(self) -> Iterator[tuple[UnitKey, tuple[float | None, bytes]]]:
        """A scan stops at a damaged page of the table, and a look-up fails at one of the index, so both are tried."""
        keys = set(self.roster.edited)
        with suppress(sqlite3.Error):
            keys.update(map(UnitKey._make, self._db.execute("SELECT model, unit FROM units")))
        for key in keys - self.roster.edited.keys():  # unless it is read below, nothing else would show its loss
            yield key, (None, LOST_UNIT.to_bytes())
        look_ups = [("WHERE model = ? AND unit = ?", key) for key in keys]
        scanned_changes, found = cache(self._scan_changes), set()
        for clause, parameters in [("ORDER BY rowid", ()), ("ORDER BY rowid DESC", ()), *look_ups]:
            with suppress(sqlite3.Error):
                for model, unit, arrived, data in self._db.execute(f"SELECT * FROM units {clause}", parameters):
                    if (key := UnitKey(model, unit)) not in found:
                        with suppress(StateError, TypeError):
                            yield key, self._brought_up_to_date(key, arrived, data, scanned_changes)
                            found.add(key)

    def _brought_up_to_date(
        self, key: UnitKey, arrived: float | None, data: bytes, scanned: Callable[[], Mapping[UnitKey, list[Change]]]
    ) -> tuple[float | None, bytes]:
        """A checked record with its changes. Without them it still has every command, but is marked as lost."""
        unit = StoredUnit.from_bytes(key, data)
        for by_index in True, False:
            with suppress(sqlite3.Error, StateError, TypeError):
                row = with_changes(arrived, data, changes_of(self._db, key) if by_index else scanned()[key])
                StoredUnit.from_bytes(key, row[1])
                return row
        return arrived, unit._replace(state=unit.state and mark_lost(unit.state)).to_bytes()

    def _scan_changes(self) -> Mapping[UnitKey, list[Change]]:
        changes = defaultdict(list)
        for model, unit, _, arrived, header, change in self._db.execute("SELECT * FROM changes ORDER BY rowid"):
            changes[UnitKey(model, unit)].append((arrived, header, change))
        return changes
