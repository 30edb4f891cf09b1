"""One large file in bounded memory, with the same result as `read`.

A first pass decides everything that depends on the whole file, including whether it is in time order. So no chunk is
handed out that a later row could prove wrong: a file that is out of order is read whole instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from covary_tables import reading, sentinels
from covary_tables.account import Ledger, TableError
from covary_tables.aligning import is_event_log
from covary_tables.columns import Columns
from covary_tables.dates import HOUR, ORDERS
from covary_tables.layouts import is_plain, wide_part
from covary_tables.options import ReadOptions
from covary_tables.ordering import Piece, in_order
from covary_tables.source import Reader, Source
from covary_tables.stacking import concatenated
from covary_tables.stamps import NO_TIME, Calendar
from covary_tables.table import Table
from covary_tables.timing import RowFilter, Timing, time_columns


@dataclass(frozen=True)
class _Plan:
    source: Source
    reader: Reader
    timing: Timing | None
    columns: Columns
    calendar: Calendar
    units: dict[str, str]
    ledger: Ledger


def read_chunks(
    paths: Sequence[str | Path],
    options: ReadOptions = reading.DEFAULTS,
    *,
    sparse: Sequence[str] = (),
    rows: int = 50_000,
) -> Iterator[Table]:
    """`read` in chunks of up to `rows` rows. The last chunk carries the account of the whole file.

    Anything but one time-ordered wide CSV or Parquet file comes as a single chunk.
    """
    if rows < 1:
        raise TableError(f"rows is {rows}; a chunk needs at least one.")
    ledger = Ledger()
    alone = len(paths) == 1 and not options.period and not options.hold
    sources = reading.open_all(paths, options, ledger) if alone else []
    if len(sources) == 1:
        source = sources[0]
        with reading.naming(source.name):
            timings = time_columns(source, options)
            timing = timings[0] if timings else None
            if is_plain(source, timings, options) and (
                plan := source.attempt(lambda reader: _plan(source, reader, timing, options, sparse))
            ):
                ledger.absorb(plan.ledger)
                yield from _chunks(plan, reading.time_name(source, timings), options, rows, ledger)
                return
    yield reading.read(paths, options, sparse=sparse)


def _plan(
    source: Source, reader: Reader, timing: Timing | None, options: ReadOptions, sparse: Sequence[str]
) -> _Plan | None:
    ledger = Ledger()
    calendar, row_filter = Calendar(options, ledger), RowFilter(source, timing, ledger)
    columns, count, zoned = None, 0, set()
    latest, ordered = [NO_TIME] * len(ORDERS), [True] * len(ORDERS)  # under each reading of the dates
    for block in reader(False, ledger):
        part = wide_part(source, timing, *row_filter.apply(block))
        columns = columns or Columns(part.names, source.mark, calendar, bool(timing), source.header.found)
        columns.see(part.block)
        count += part.rows
        if part.stamps and part.rows:
            calendar.see(part.stamps)
            zoned.add(part.stamps.in_utc())
            for order in range(len(ORDERS)):
                hours = part.stamps.under(order) // HOUR
                ordered[order] &= bool(hours[0] >= latest[order] and (np.diff(hours) >= 0).all())
                latest[order] = hours[-1]
            if not any(ordered) or len(zoned) > 1:
                return None
    row_filter.finish()
    assert columns is not None
    units = reading.settle(columns, part, options, sparse, ledger)
    reading.require_tags(columns.tags)
    if timing and (not ordered[calendar.order()] or is_event_log(columns.filled(), count)):
        return None
    return _Plan(source, reader, timing, columns, calendar, units, ledger)


def _chunks(plan: _Plan, time_column: str | None, options: ReadOptions, rows: int, ledger: Ledger) -> Iterator[Table]:
    finder = sentinels.Finder()
    for frame in _frames(plan, options, Ledger()) if options.find_sentinels else ():
        finder.see(frame)
    found = finder.codes()
    waiting = None
    for frame in _frames(plan, options, ledger):
        codes = sentinels.all_codes(frame, found, options)
        frame = sentinels.blank(frame, codes, ledger)
        for start in range(0, len(frame), rows):
            if waiting:
                yield waiting
            waiting = Table(frame.iloc[start : start + rows], time_column, plan.units, codes, ())
    if waiting:
        yield replace(waiting, account=ledger.notes())


def _frames(plan: _Plan, options: ReadOptions, ledger: Ledger) -> Iterator[pd.DataFrame]:
    def finished(pieces: list[Piece]) -> pd.DataFrame:
        piece = in_order(concatenated(pieces), options.timezone, ledger)
        reading.note_shared_times(piece, ledger)
        return piece.indexed()

    counted = Ledger()  # the first pass has accounted for the rows
    row_filter = RowFilter(plan.source, plan.timing, counted)
    last_hour: list[Piece] = []  # kept back, since its order and repeats may depend on the next block
    done = 0
    for block in plan.reader(False, counted):
        part = wide_part(plan.source, plan.timing, *row_filter.apply(block))
        frame = plan.columns.frame(plan.columns.parse(part.block), part.rows, ledger)
        if not plan.timing:
            frame.index = pd.RangeIndex(done, done := done + part.rows)
            yield frame
        elif part.rows:
            piece = reading.piece_of(part, frame, plan.calendar, plan.source)
            hours = piece.times // HOUR
            cut = int(np.searchsorted(hours, hours[-1]))
            if cut or (last_hour and last_hour[0].times[0] // HOUR < hours[0]):
                yield finished([*last_hour, piece[:cut]])
                last_hour = []
            last_hour.append(piece[cut:])
    if last_hour:
        yield finished(last_hour)
