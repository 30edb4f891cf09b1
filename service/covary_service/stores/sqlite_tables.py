"""The tables of a state file, and how units are written to them and read back."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import TypeVar

from covary.state.stored import StateError
from covary_service.history.journal import LASTING, Streams
from covary_service.stores.stored_unit import StoredUnit, UnitKey

T = TypeVar("T")
Row = tuple[object, ...]
Free = dict[UnitKey, tuple[bytes, range]]  # the header of each record as last written, and its room for changes
Change = tuple[float, bytes, bytes]  # when its last row arrived, the record's new header, and what to append

UNITS = "CREATE TABLE IF NOT EXISTS units (model TEXT, unit TEXT, arrived REAL, record BLOB, PRIMARY KEY (model, unit))"
HISTORY = """
CREATE TABLE IF NOT EXISTS history (
    model TEXT, unit TEXT, stream TEXT, number INTEGER, item BLOB, PRIMARY KEY (model, unit, stream, number)
)
"""
TABLES = f"""
{UNITS};
{HISTORY};
CREATE TABLE IF NOT EXISTS changes (
    model TEXT, unit TEXT, place INTEGER, arrived REAL, header BLOB, change BLOB, PRIMARY KEY (model, unit, place)
);
CREATE TABLE IF NOT EXISTS answers (
    model TEXT, unit TEXT, first INTEGER, arrived REAL, answer BLOB, PRIMARY KEY (model, unit, first)
);
"""
READ_UNIT = "SELECT record FROM units WHERE model = ? AND unit = ?"
PUT_UNIT = """
INSERT INTO units VALUES (?, ?, nullif(?, 0), ?)
ON CONFLICT (model, unit) DO UPDATE SET arrived = coalesce(excluded.arrived, arrived), record = excluded.record
"""
PUT_ITEM = "INSERT OR REPLACE INTO history VALUES (?, ?, ?, ?, ?)"
# Through the index, so that the trends are not read.
READ_LASTING = f"SELECT * FROM history WHERE rowid IN (SELECT rowid FROM history WHERE stream IN {LASTING!r})"
_ROWS_AT_ONCE = 32


def put_units(db: sqlite3.Connection, units: Iterable[tuple[UnitKey, StoredUnit, StoredUnit]], free: Free) -> None:
    """Each unit comes after the record that it was made from. If the file holds just that, only a change is added."""
    for part in _parts(units):  # or a second copy of every busy unit would be in memory
        wholes, changes = list[Row](), list[Row]()
        for key, before, unit in part:
            header, room = free.get(key, (b"", range(0)))
            start, change, left = unit.written_over(before, room if header == before.header() else range(0))
            free[key] = unit.header(), left
            if change:
                changes.append((*key, room.start, unit.arrived, start, change))
            else:
                wholes.append((*key, unit.arrived, start))
        _delete(db, "changes", [row[:2] for row in wholes])
        _execute(db, PUT_UNIT, wholes)
        _execute(db, "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)", changes)


def put_answers(db: sqlite3.Connection, answers: Sequence[Row], oldest: Sequence[Row]) -> None:
    """`oldest` has each unit's key, and its first answer to keep."""
    _delete(db, "answers", oldest, "AND first < column3")
    _execute(db, "INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?, ?)", answers)


def put_items(db: sqlite3.Connection, units: Iterable[tuple[UnitKey, Streams]]) -> None:
    streams = [((*key, name), items) for key, own in units for name, items in own.items()]
    numbers = "AND stream = column3 AND number"
    _delete(db, "history", [(*stream, items[0].first) for stream, items in streams], f"{numbers} >= column4")
    _execute(db, PUT_ITEM, [(*stream, item.last, item.data) for stream, items in streams for item in items])
    _delete(db, "history", [(*stream, items[-1].expired) for stream, items in streams], f"{numbers} <= column4")


def delete_unit(db: sqlite3.Connection, key: UnitKey) -> None:
    for table in ("answers", "history", "changes", "units"):
        _delete(db, table, [key])


def arrivals(db: sqlite3.Connection) -> dict[UnitKey, float]:
    """The time of each unit's last row."""
    later = "SELECT arrived FROM changes WHERE model = units.model AND unit = units.unit ORDER BY place DESC LIMIT 1"
    rows = db.execute(f"SELECT model, unit, coalesce(({later}), arrived) FROM units")
    return {UnitKey(model, unit): arrived for model, unit, arrived in rows if arrived is not None}


def read_record(db: sqlite3.Connection, key: UnitKey) -> bytes | None:
    row = db.execute(READ_UNIT, key).fetchone()
    return with_changes(None, row[0], changes_of(db, key))[1] if row else None


def records(db: sqlite3.Connection) -> Iterator[tuple[str, str, float | None, bytes]]:
    """The rows of `units`, with their changes made. Neither a backup nor a file of an earlier release has any."""
    changed = has_table(db, "changes")
    for model, unit, arrived, record in db.execute("SELECT * FROM units"):
        if changed and (changes := changes_of(db, key := UnitKey(model, unit))):
            arrived, record = with_changes(arrived, record, changes)
            with suppress(StateError):  # whoever reads it will find the damage
                record = StoredUnit.from_bytes(key, record).to_bytes()
        yield model, unit, arrived, record


def changes_of(db: sqlite3.Connection, key: UnitKey) -> list[Change]:
    query = "SELECT arrived, header, change FROM changes WHERE model = ? AND unit = ? ORDER BY place"
    return db.execute(query, key).fetchall()


def with_changes(arrived: float | None, record: bytes, changes: Sequence[Change]) -> tuple[float | None, bytes]:
    if not changes:
        return arrived, record
    arrived, header, _ = changes[-1]
    return arrived, b"".join([header, record[len(header) :], *(change for _, _, change in changes)])


def has_table(db: sqlite3.Connection, name: str) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _delete(db: sqlite3.Connection, table: str, rows: Sequence[Row], condition: str = "") -> None:
    """Each of `rows` is a unit's key, and then the values that `condition` names."""
    if rows:
        given = f"VALUES ({', '.join('?' * len(rows[0]))})"
        found = f"SELECT t.rowid FROM ({given}) CROSS JOIN {table} AS t WHERE model = column1 AND unit = column2"
        _execute(db, f"DELETE FROM {table} WHERE rowid IN ({found} {condition})", rows)


def _execute(db: sqlite3.Connection, statement: str, rows: Iterable[Row]) -> None:
    """As `executemany`, but with many rows to a statement: after each one, this thread takes the GIL from the calls."""
    start, marks, end = re.split(r"(?<=VALUES )(\(.*\?\))", statement)
    for part in _parts(rows):
        db.execute(f"{start}{', '.join([marks] * len(part))}{end}", [*chain(*part)])


def _parts(items: Iterable[T]) -> Iterator[list[T]]:
    left = iter(items)
    while part := list(islice(left, _ROWS_AT_ONCE)):
        yield part
