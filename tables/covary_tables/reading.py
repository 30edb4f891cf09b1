"""Files in, one table out: open, find the layout, type the columns, order, blank codes, stack and align."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from covary.frames import level_text
from covary.names import find, listing
from covary_tables.account import Account, Note, TableError
from covary_tables.combine.aligning import align, held_states, needs_aligning
from covary_tables.combine.stacking import side_by_side, stack_timed, stack_untimed
from covary_tables.formats.opening import open_sources
from covary_tables.formats.source import Source
from covary_tables.layouts.roles import Layout, find_layout
from covary_tables.layouts.splitting import TagCells, split
from covary_tables.names import TIME, match
from covary_tables.options import ReadOptions
from covary_tables.time.ordering import TimedFrame, in_order
from covary_tables.time.timestamps import DateOrder
from covary_tables.values.columns import Columns
from covary_tables.values.sentinels import Sentinels
from covary_tables.vocabulary import VALUE_NAME, ZONE, named

DEFAULTS = ReadOptions()
MOST_UNITS = 1000


@dataclass(frozen=True)
class Table:
    """One column per tag: float64 with NaN for bad values, Categorical for modes, datetime64 for further times.

    The index is a DatetimeIndex named "time", in nanoseconds, or else a RangeIndex. It is in UTC when the zone is
    known, and otherwise naive; naive times step back where the clocks did.
    """

    frame: pd.DataFrame
    time_column: str | None
    units: dict[str, str]
    sentinels: dict[str, tuple[float, ...]]
    account: tuple[Note, ...]
    summary: tuple[str, ...] = ()  # how the files were understood; chunks have none
    rows_after: int = 0  # of the file, for the chunks that follow; some may yet be dropped


def read(
    paths: Sequence[str | Path], options: ReadOptions = DEFAULTS, *, sparse: Sequence[str] = (), only: str | None = None
) -> Table:
    """Read files as one table. `sparse` names lab values, which are put on one row and never held.

    `only` names a tag, and gives just the rows that came with it, at their own times.
    """
    return _joined(_parsed(paths, options, sparse), options, sparse, only)


def read_units(
    paths: Sequence[str | Path],
    column: str,
    options: ReadOptions = DEFAULTS,
    *,
    sparse: Sequence[str] = (),
    only: str | None = None,
) -> tuple[str, dict[str, Table]]:
    """The column's own spelling, and a table for each unit that it names. Files without it serve every unit.

    If no file has it, each file is a unit with the file's name. Rows without times keep their numbers.
    """
    parsed = _parsed(paths, replace(options, keep=(*options.keep, column)), sparse)
    spelt = find(column, (name for rows in parsed.tables for name in rows.frame))
    parts: dict[str, list[TimedFrame]] = defaultdict(list)
    shared, numbers, done = [], defaultdict(list), 0
    for rows, source in zip(parsed.tables, parsed.sources, strict=True):
        if spelt and spelt not in rows.frame:
            shared.append(rows)
            continue
        if spelt and (blank := rows.frame[spelt].isna().sum()):
            raise TableError(f"{rows.origin}: {blank:,} rows name no unit in column {spelt!r}.")
        codes, labels = pd.factorize(rows.frame[spelt] if spelt else np.full(len(rows.frame), source.title))
        if len(labels) > MOST_UNITS:
            raise TableError(f"{rows.origin}: column {spelt!r} has {len(labels):,} values, too many to be units.")
        for code, label in enumerate(labels):
            own = rows[codes == code]
            parts[level_text(label)].append(replace(own, frame=own.frame.drop(columns=spelt or [])))
            numbers[level_text(label)].append(done + np.flatnonzero(codes == code))
        done += len(codes)
    tables = {
        name: _joined(replace(parsed, tables=[*own, *shared]), options, sparse, only) for name, own in parts.items()
    }
    for name, table in tables.items():
        if table.time_column is None:
            table.frame.index = pd.Index(np.concatenate(numbers[name]))
    return spelt or column, tables


@dataclass(frozen=True)
class _Parsed:
    """Each file's typed columns, still in the file's order."""

    tables: list[TimedFrame]
    sources: list[Source]
    time_column: str | None
    units: dict[str, str]
    account: Account
    summary: list[str]


def _parsed(paths: Sequence[str | Path], options: ReadOptions, sparse: Sequence[str]) -> _Parsed:
    account = Account()
    # Files with one header come from one system, so each helps to settle the others' dates.
    orders: dict[tuple[str, ...], DateOrder] = defaultdict(lambda: DateOrder(options.date_order, account))
    seen, summary, time_names, zones = [], [], {}, set()
    for source in open_all(paths, replace(options, keep=(*options.keep, *sparse)), account):
        with naming(source.name):
            layout = find_layout(source)
            time_names[source.name] = (source.header.names[layout.time.column] or TIME) if layout.time else None
            block = source.attempt(lambda reader: next(reader(True, account)))
            if not (sets := list(split(source, layout, [block], account))):
                raise TableError("No column holds a tag's values. If they were not told apart, give --delimiter.")
            zones |= {frozenset(ZONE.findall(layout.time.name(source)))} if layout.time else set()
            summary.append(_describe_source(source, layout, len(block[0]), sets[0]))
            for tags in sets:
                seen.append((Columns(source, tags, orders[source.header.names]), tags))
                seen[-1][0].see(tags)
    untimed = [name for name, time in time_names.items() if time is None]
    if 0 < len(untimed) < len(time_names):
        raise TableError(f"No time column was found in {listing(untimed)}, so it cannot be joined. Give --time.")
    if len(zones) > 1 and not options.timezone and not all(tags.stamps and tags.stamps.zoned for _, tags in seen):
        raise TableError("The headings of the time columns state different zones, or only some do. Give --timezone.")
    tables, block = [], []  # the new `block` frees the last file's cells
    for columns, tags in seen:
        with naming(columns.source.name):
            columns.settle(account)
            tables.append(columns.rows(tags, account))
            tags.cells.clear()  # Arrow's copy of the values
    units = _share_names(tables, [columns for columns, _ in seen])
    return _Parsed(
        tables, [columns.source for columns, _ in seen], next(iter(time_names.values())), units, account, summary
    )


def _joined(parsed: _Parsed, options: ReadOptions, sparse: Sequence[str], only: str | None = None) -> Table:
    """Uses up `parsed.tables`, so that a large table is not held twice."""
    tables, account, untimed = [], parsed.account, parsed.time_column is None
    while parsed.tables:
        rows = parsed.tables.pop(0)
        with naming(rows.origin):
            tables.append(rows if untimed else in_order(rows, options.timezone, account))
    if only:
        tables = [rows for rows in tables if find(only, rows.frame.columns)] or tables[:1]
    tables = [stack_untimed(tables)] if untimed else stack_timed(tables, account)
    if only and len(tables) > 1:
        raise TableError(f"{only!r} is in files with different columns. Read them one at a time.")
    sentinels = Sentinels((rows.frame for rows in tables), options)
    tables = [replace(rows, frame=sentinels.blanked(rows.frame, account)) for rows in tables]
    frame = tables[0].frame
    if not untimed:
        labs = {found for name in sparse if (found := find(name, (tag for rows in tables for tag in rows.frame)))}
        tables = [held_states(rows, labs, account) for rows in tables]
        rows = align(tables, options, labs, account) if not only and needs_aligning(tables, options) else tables[0]
        frame = rows.indexed(account)
    summary = (*parsed.summary, _describe_table(frame))
    return Table(frame, parsed.time_column, parsed.units, sentinels.codes, account.notes(), summary)


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Say in which file an error arose."""
    try:
        yield
    except UnicodeError as error:
        raise TableError(f"{file}: The text cannot be decoded ({error}). Give --encoding, such as cp1252.") from None
    except (TableError, pa.ArrowException, OSError) as error:
        raise TableError(f"{file}: {error}") from None


def open_all(paths: Sequence[str | Path], options: ReadOptions, account: Account) -> list[Source]:
    if isinstance(paths, str | Path) or not paths:
        raise TableError("Give a list of one or more files to read.")
    sources = []
    files = {Path(path).resolve(): Path(path) for path in paths}
    account.add(len(paths) - len(files), "file", "named twice and read once")
    for path in files.values():
        with naming(str(path)):
            sources += open_sources(path, options, account)
    account.add(sum(len(s.header.titles) for s in sources), "row", "skipped: titles or descriptions above the data")
    # A file that covary wrote has lost the name that --time gives.
    if options.time and not any(source.find(options.time) or source.header.names[0] == TIME for source in sources):
        match(options.time, [name for source in sources for name in source.header.names if name])
    return sources


def _share_names(tables: Sequence[TimedFrame], origins: Sequence[Columns]) -> dict[str, str]:
    """Rename each tag as the first file that has it spells it, and return the engineering units."""
    bare = [rows for rows in tables if rows.frame.shape[1] == 1 and named(VALUE_NAME, rows.frame.columns[0])]
    by_file = {id(rows) for rows in bare} if side_by_side(bare) else set()
    known, units = dict[str, Source](), dict[str, str]()
    for rows, columns in zip(tables, origins, strict=True):
        names = {name: columns.source.title if id(rows) in by_file else name for name in rows.frame.columns}
        earlier = [name for name, origin in known.items() if origin is not columns.source and name not in names]
        for name in names.keys() - known.keys() if earlier and id(rows) not in by_file else ():
            if (found := find(name, earlier)) and find(found, names) == name:
                names[name] = found
        known |= {name: columns.source for name in names.values() if name not in known}
        for name, unit in columns.units.items():
            if (before := units.setdefault(names[name], unit)).casefold() != unit.casefold():
                raise TableError(f"{rows.origin}: {name!r} is in {unit!r} here but in {before!r} before. Convert one.")
        rows.frame.columns = list(names.values())
    if not known:
        raise TableError("No column holds a tag's values. If one was dropped wrongly, name it with --keep.")
    return units


def _describe_source(source: Source, layout: Layout, rows: int, tags: TagCells) -> str:
    time = "no time column"
    if layout.time and tags.stamps:
        form = f" (as by --time-format {layout.time.form})" if layout.time.form else ""
        zone = "UTC, as the times state" if tags.stamps.zoned else source.options.timezone or "none, times as written"
        used = listing(time.name(source) for time in layout.pairs.values() or [layout.time])
        time = f"time from {used}{form}; zone {zone}"
    return listing([f"{source.name}: {rows:,} rows; layout {tags.layout}; {time}."])


def _describe_table(frame: pd.DataFrame) -> str:
    line = f"Read as {len(frame):,} rows of {frame.shape[1]:,} tags"
    if isinstance(frame.index, pd.DatetimeIndex) and len(frame) > 1:
        seconds = frame.index.diff().median().total_seconds()
        size, unit = max([(1, "s")] + [u for u in ((60, "min"), (3600, "h"), (86400, "d")) if u[0] <= seconds])
        line += f" from {frame.index[0]} to {frame.index[-1]}, period {seconds / size:.4g} {unit}"
    return line + "."
