"""One large file in bounded memory, with the same result as `read`.

A first pass decides everything that depends on the whole file, including whether it is in time order. So no chunk is
handed out that a later row could prove wrong: a file that is out of order is read whole instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from covary_tables.account import Account, TableError
from covary_tables.combine.aligning import EVENT_FILL, is_event_log
from covary_tables.combine.stacking import concatenated
from covary_tables.formats.source import Reader, Source
from covary_tables.layouts.roles import Layout, find_layout
from covary_tables.layouts.splitting import split
from covary_tables.names import TIME
from covary_tables.options import ReadOptions
from covary_tables.overlap import ahead
from covary_tables.reading import DEFAULTS, Table, naming, open_all, read
from covary_tables.time.dates import HOUR, ORDERS
from covary_tables.time.ordering import TimedFrame, in_order
from covary_tables.time.timestamps import NO_TIME, DateOrder
from covary_tables.values.columns import Columns
from covary_tables.values.sentinels import Sentinels


def read_chunks(
    paths: Sequence[str | Path], options: ReadOptions = DEFAULTS, *, sparse: Sequence[str] = (), rows: int = 50_000
) -> Iterator[Table]:
    """`read` in chunks of up to `rows` rows. The last chunk carries the account of the whole file.

    Anything but one time-ordered wide CSV or Parquet file comes as a single chunk.
    """
    if rows < 1:
        raise TableError(f"rows is {rows}; a chunk needs at least one.")
    account = Account()
    alone = len(paths) == 1 and not options.period and not options.hold
    if alone and len(sources := open_all(paths, replace(options, keep=(*options.keep, *sparse)), account)) == 1:
        with naming((source := sources[0]).name):
            layout = find_layout(source)
            if not (layout.tags or layout.pairs or layout.qualities or layout.one_tag):
                reader, columns = source.attempt(lambda reader: (reader, _survey(source, layout, reader, account)))
                if columns:
                    yield from _chunks(columns, layout, reader, rows, account)
                    return
    yield read(paths, options, sparse=sparse)


def _survey(source: Source, layout: Layout, reader: Reader, account: Account) -> Columns | None:
    """The settled columns, or None if the file must be read whole."""
    columns, zoned = None, set()
    latest, ordered = np.full((len(ORDERS), 1), NO_TIME // HOUR), np.ones(len(ORDERS), bool)  # by order of dates
    for tags in split(source, layout, ahead(reader(False, Account())), Account()):
        if tags.layout != "wide":
            return None
        columns = columns or Columns(source, tags, DateOrder(source.options.date_order, account))
        columns.see(tags)
        if tags.stamps:
            zoned.add(tags.stamps.zoned)
            hours = np.array([tags.stamps.under(order) // HOUR for order in range(len(ORDERS))])
            latest, ordered = hours[:, -1:], ordered & (np.diff(hours, prepend=latest) >= 0).all(axis=1)
            if not any(ordered) or len(zoned) > 1:
                return None
    if columns is None or (layout.time and not ordered[columns.date_order.order]):
        return None
    columns.settle(account)
    thin = min(columns.filled(states=True), default=columns.count) < EVENT_FILL * columns.count
    on_change = layout.time and (thin or is_event_log(columns.filled(), columns.count))
    return columns if columns.filled() and not on_change else None


def _chunks(columns: Columns, layout: Layout, reader: Reader, rows: int, account: Account) -> Iterator[Table]:
    sentinels = Sentinels(_frames(columns, layout, reader, Account()), columns.source.options)
    time = (columns.source.header.names[layout.time.column] or TIME) if layout.time else None
    frames = (sentinels.blanked(frame, account) for frame in _frames(columns, layout, reader, account))
    chunks = (frame.iloc[start : start + rows] for frame in frames for start in range(0, len(frame), rows))
    left, chunk = columns.count, next(chunks, None)
    while chunk is not None:
        following = next(chunks, None)
        notes, left = (account.notes(), 0) if following is None else ((), left - len(chunk))
        yield Table(chunk, time, columns.units, sentinels.codes, notes, rows_after=left)
        chunk = following


def _frames(columns: Columns, layout: Layout, reader: Reader, account: Account) -> Iterator[pd.DataFrame]:
    last_hour: list[TimedFrame] = []  # kept back, since its order and repeats may depend on the next block
    done, zone = 0, columns.source.options.timezone
    for tags in split(columns.source, layout, reader(False, account), account):
        rows = columns.rows(tags, account)
        if not layout.time:
            rows.frame.index = pd.RangeIndex(done, done := done + len(rows.frame))
            yield rows.frame
        elif len(hours := rows.times // HOUR):
            cut = int(np.searchsorted(hours, hours[-1]))
            if cut or (last_hour and last_hour[0].times[0] // HOUR < hours[0]):
                yield in_order(concatenated([*last_hour, rows[:cut]]), zone, account).indexed(account)
                last_hour = []
            last_hour.append(rows[cut:])
    if last_hour:
        yield in_order(concatenated(last_hour), zone, account).indexed(account)
