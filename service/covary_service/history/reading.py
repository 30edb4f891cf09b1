"""A unit's history, read back in the terms of the model in service."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

import numpy as np

from covary.arrays import Bools
from covary.patterns import LEAST_ROWS
from covary.rows import BEHIND_CLOCK
from covary.state.stored import StateError
from covary_service.history.journal import ENTRIES, TAIL_ROWS, TRENDS, Journal
from covary_service.history.records import ROW_FIELDS, STRIDES, Table, unseal
from covary_service.pacing import paced
from covary_service.registry import ServedModel
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import StoredUnit, UnitKey
from covary_service.v1 import covary_pb2 as pb

_UNITS_AT_ONCE = 32


@dataclass(frozen=True)
class History:
    """As of one journal. Only the streams that were read have anything in them."""

    journal: Journal
    items: dict[str, list[bytes]]
    kept: dict[str, int]  # an item may reach back further than its stream does

    @property
    def now(self) -> float:
        """The time of the last row that moved the unit's clock on; NaN if there is none."""
        return float(_in_order(self.journal.last_rows).times.max(initial=-math.inf)) if self.journal.rows else math.nan

    @cached_property
    def entries(self) -> list[pb.HistoryEntry]:
        """In the order in which they were recorded."""
        found = []
        for stream in ENTRIES:
            parts = (pb.GetHistoryResponse.FromString(unseal(item)[0]).entries for item in self.items.get(stream, ()))
            found += [entry for part in parts for entry in part][-self.kept[stream] :]
        return sorted(found, key=attrgetter("id"))

    @cached_property
    def episodes(self) -> Table:
        """Those with a pattern, in order; the last may be open."""
        found = self._table("episode", "episodes", self.journal.columns.sealed(self.journal.episode))
        return _rows(found, found.rows >= LEAST_ROWS)

    def trend(self, levels: int = len(TRENDS)) -> Table:
        """Points in order of time: at each moment, those of the finest level that reaches back so far."""
        columns, tail = self.journal.columns, self.journal.last_rows
        found = columns.zeros("point", len(tail))  # all that there is after a restore, since a backup has no trend
        found.number = np.arange(-len(tail), 0) + self.journal.rows + 1
        with np.errstate(over="ignore"):
            for name in set(ROW_FIELDS).intersection(columns.types["point"].names or ()):
                found[name] = tail[name]
        uncovered = self.journal.rows - len(tail)  # the last row that no point answers for
        for stream, stride in zip(TRENDS[:levels], STRIDES, strict=False):
            points = self._table("point", stream)[-self.kept[stream] :].view(np.recarray)
            # Finer points give way up to the one that spans the seam, or an alert just before them would be lost.
            if len(points := _rows(points, points.number - stride < uncovered)):
                found = columns.read("point", points.tobytes() + found[found.number > points.number[-1]].tobytes())
                uncovered = points.number[0] - stride
        return _in_order(found)

    def around(self, event: pb.Event) -> Table:
        """The rows that are kept on both sides of an event."""
        rows = self._table("onset", "onsets")
        return _rows(rows, np.abs(rows.number - event.row) <= TAIL_ROWS)

    def _table(self, kind: str, stream: str, *more: bytes) -> Table:
        return self.journal.columns.opened(kind, [*self.items.get(stream, ()), *more])


async def journals(store: Store, keys: Sequence[UnitKey]) -> AsyncIterator[tuple[UnitKey, Journal]]:
    """Of the units that have one. A damaged record is passed over, since its own calls report it."""

    async def load(part: Sequence[UnitKey]) -> list[tuple[UnitKey, StoredUnit]]:
        try:
            return list(zip(part, await store.load(part), strict=True))
        except StateError:
            return [pair for key in part for pair in await load([key])] if len(part) > 1 else []

    for start in range(0, len(keys), _UNITS_AT_ONCE):
        async for key, stored in paced(await load(keys[start : start + _UNITS_AT_ONCE])):
            if stored.journal and stored.journal.rows:
                yield key, stored.journal


async def read(store: Store, served: ServedModel, key: UnitKey, journal: Journal, streams: Sequence[str]) -> History:
    ledger = journal.columns.read("ledger", journal.ledger)[0]
    points = {stream: journal.written // stride for stream, stride in zip(TRENDS, STRIDES, strict=True)}
    history = unstored(served, journal)
    for stream, items in zip(streams, await store.items(key, streams), strict=True):
        last = points[stream] if stream in points else ledger[stream]  # more may have been written meanwhile
        history.items[stream][:0] = [data for number, data in items if number <= last]
    return history


def unstored(served: ServedModel, journal: Journal) -> History:
    """What the journal holds by itself."""
    settled, waiting = served.recorder.settled(journal)
    items = defaultdict(list)
    for item in waiting:
        items[item.stream].append(item.data)
    return History(settled, items, served.recorder.kept)


def latest(entries: Iterable[pb.HistoryEntry], kind: str) -> pb.HistoryEntry | None:
    """The last event that raised an alert of this kind, unless it has cleared since."""
    own = [entry for entry in entries if entry.event.kind == kind]
    return own[-1] if own and own[-1].event.raised else None


def _in_order(rows: Table) -> Table:
    """Without rows that came behind the clock, or whose times were gone through again, as in a replay."""
    if (ahead := rows.reasons & BEHIND_CLOCK == 0).any():
        rows = _rows(rows, ahead)
    return _rows(rows, rows.times <= np.minimum.accumulate(rows.times[::-1])[::-1])


def _rows(table: Table, chosen: Bools) -> Table:
    return table[chosen].view(np.recarray)
