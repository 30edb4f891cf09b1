"""Adding to a unit's history. No I/O: the new journal and items are stored in the same write as the unit's state.

Most calls only append their row to the journal's tail. Every TAIL_ROWS rows, and at an event, the rest is worked out.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from covary.arrays import Bools, Bytes, Floats, Ints
from covary.engine import Engine
from covary.events import ACCEPTANCE, Event
from covary.patterns import LEAST_ROWS, MOST_ROWS, Pattern, Patterns, Troubled
from covary.rows import Results
from covary.state.overrides import NO_OVERRIDES, Command, Overrides
from covary.state.stored import State
from covary_service.history import kernels
from covary_service.history.journal import ENTRIES, KEPT, TAIL_ROWS, TRENDS, Item, Journal, results_of
from covary_service.history.records import STRIDES, Columns, Table, seal
from covary_service.v1 import covary_pb2 as pb

QUIET_ROWS = 16  # an episode ends after so many rows without trouble
_USUAL_STRIDE, _USUAL_PRIOR, _USUAL_MEMORY = 32, 8, 32  # rows between samples; samples that training is worth, and kept
_STREAMS = {"event": "events", "lab": "labs"}  # by an entry's kind; the others go with the commands


class Recorded(NamedTuple):
    journal: Journal
    items: Sequence[Item] = ()


class _Scored(NamedTuple):
    """A call's rows, with the fields of a `row` record."""

    measured: Floats
    results: Results

    def field(self, name: str) -> Any:
        return self.measured if name == "measured" else getattr(self.results, name)


class Recorder:
    """Writes history for one version of a model. Safe to share between threads."""

    def __init__(self, model: Engine, scale: float) -> None:
        self.kept = {stream: round(scale * count) for stream, count in KEPT.items()}
        self.columns = Columns(model.version, model.schema.tags, model.schema.targets)
        self.patterns = Patterns(model)
        self._no_tail = np.empty((0, self.columns.types["row"].itemsize), np.uint8)
        none = self.columns.zeros("row", 0)
        self.no_rows = _Scored(none["measured"].copy(), results_of(none))
        # Loads the kernels now, since the first call would do so on the event loop.
        one = self.columns.zeros("row", 1)
        self.after_rows(None, (None, model.fresh_state()), one["measured"], results_of(one), ())

    def after_rows(
        self,
        journal: Journal | None,
        states: tuple[State | None, State],
        measured: Floats,
        results: Results,
        events: Sequence[Event],
    ) -> Recorded:
        """`states` are the one that was stored, and the one after these rows."""
        before, after = states
        unchanged = before is not None and before.overrides is after.overrides and not events
        measured = np.ascontiguousarray(measured, np.float64)
        fits = journal and journal.columns.encoded == self.columns.encoded
        if unchanged and journal and fits and (rows := journal.rows + len(measured)) - journal.written <= TAIL_ROWS:
            tail = self.slid(journal.tail, measured, results)
            journal = Journal(self.columns, rows, journal.written, tail, journal.ledger, journal.episode)
            return Recorded(journal) if rows - journal.written < TAIL_ROWS else self.settled(journal)
        writing = _Writing(self, journal, before, _Scored(measured, results))
        if not unchanged:
            # An acceptance has an event, which says more than its command.
            accepted = any(event.kind == ACCEPTANCE for event in events)
            for command in _new_commands(before, after.overrides):
                if not (accepted and command.action == "accept_normal"):
                    writing.enter(command=logged(command))
        writing.write_rows(events)
        return writing.finished()

    def after_edit(self, journal: Journal | None, states: tuple[State | None, State], **entry: Any) -> Recorded:
        """After a lab result, a label or a command. `entry` is the `HistoryEntry`'s content, if it is no command."""
        writing = _Writing(self, journal, states[0])
        if entry:
            writing.enter(**entry)
        for command in _new_commands(states[0], states[1].overrides):
            writing.enter(command=logged(command))
        return writing.finished()

    def settled(self, journal: Journal) -> Recorded:
        """In this model's columns, and with the items of the rows that still wait in the tail."""
        writing = _Writing(self, journal.in_columns(self.columns), None)
        writing.write_rows(())
        return writing.finished()

    def slid(self, tail: tuple[bytes, ...], measured: Floats, results: Results) -> tuple[bytes, ...]:
        """A journal's tail after these rows."""
        places = _last_places(len(measured))
        added = np.empty((len(places), self._no_tail.shape[1]), np.uint8)
        kernels.copy_rows(self.columns.plans["row"], self._no_tail, (measured, *results), places, added)
        return (*tail, *self.columns.split(added.tobytes()))[-TAIL_ROWS:]


@lru_cache(maxsize=64)
def _last_places(count: int) -> Ints:
    return np.arange(count)[-TAIL_ROWS:].copy()


class _Writing:
    """One change of a journal."""

    def __init__(
        self, recorder: Recorder, journal: Journal | None, before: State | None, scored: _Scored | None = None
    ) -> None:
        self._columns = columns = recorder.columns
        self._patterns, self._kept, self._scored = recorder.patterns, recorder.kept, scored or recorder.no_rows
        previous = journal.columns.version if journal else before.version if before else ""
        if journal is None:
            journal = Journal(columns, 0, 0, (), columns.zeros("ledger", 1).tobytes(), b"")
        journal = journal.in_columns(columns)
        self._slid = recorder.slid(journal.tail, *scored) if scored else journal.tail
        # Plain arrays: a record array takes several times as long to index.
        self._tail = np.frombuffer(tail := bytearray().join(journal.tail), columns.types["row"])
        self._tail_bytes = np.ndarray((len(self._tail), self._tail.itemsize), np.uint8, tail)
        self._ledger = np.frombuffer(bytearray(journal.ledger), columns.types["ledger"])[0]
        self._episode = np.frombuffer(bytearray(journal.episode), columns.types["episode"])
        self._held, self._written = journal.rows, journal.written  # the last row in the tail, and in the streams
        self._rows = journal.rows + len(self._scored.measured)
        self._entries: dict[str, list[pb.HistoryEntry]] = {}
        self._items: list[Item] = []
        if previous != columns.version:
            self.enter(model_change=pb.ModelChange(replaces=previous))

    def enter(self, **content: Any) -> pb.HistoryEntry:
        """Add an entry. Unless it is an event, it has the time of the call's first row, or else of the unit's last."""
        (kind,), now = content, time.time()
        stream = _STREAMS.get(kind, "commands")
        self._ledger[stream] += 1
        times = self._scored.results.times[:1] if self._rows > self._held else self._tail["times"][-1:]
        entry = pb.HistoryEntry(
            id=sum(int(self._ledger[name]) for name in ENTRIES),
            time=times.item() if len(times) else now,
            recorded=now,
            model_version=self._columns.version,
            **content,
        )
        self._entries.setdefault(stream, []).append(entry)
        return entry

    def write_rows(self, events: Sequence[Event]) -> None:
        """Account for every row so far. `events` are the call's."""
        if self._rows == self._written:
            return
        first, raised = self._written + 1, []
        troubled = self._write_trend()
        for event in events:
            row = self._held + event.row + 1
            self._follow(troubled, first, row)
            entry = self.enter(event=event_message(event, row))
            entry.time = event.time
            if event.raised:
                raised.append(row)
                if troubled[row - first]:
                    self._open_episode(entry, row)
            if len(self._episode):
                entry.event.episode = int(self._episode["number"][0])
        self._follow(troubled, first, self._rows + 1)
        if raised or self._ledger["onsets_until"] >= first:
            self._write_onsets(raised)

    def finished(self) -> Recorded:
        for stream, entries in self._entries.items():
            last, kept = int(self._ledger[stream]), entries[-self._kept[stream] :]
            data = seal(pb.GetHistoryResponse(entries=kept).SerializeToString())
            self._file(stream, last - len(entries) + 1, last, data)
        parts = (self._slid, self._ledger.tobytes(), self._episode.tobytes())
        return Recorded(Journal(self._columns, self._rows, self._written, *parts), self._items)

    def _write_trend(self) -> Bools:
        """Tells which of the unwritten rows are troubled."""
        due, spans, count = [], [], 0
        for stream, stride in zip(TRENDS, STRIDES, strict=True):
            first, last = self._written // stride + 1, self._rows // stride
            kept = min(last + 1 - first, self._kept[stream])
            due.append((last + 1 - kept) * stride)
            if last >= first:
                spans.append((stream, first, last, slice(count, count := count + kept)))
        data = np.empty((count, self._columns.types["point"].itemsize), np.uint8)
        places, troubled = np.empty(count, np.int64), np.empty(self._rows - self._written, np.bool_)
        call, trend = (self._scored.measured, *self._scored.results), (tuple(due), self._ledger["peaks"], places, data)
        kernels.thin(self._columns.plans["point"], self._tail_bytes, call, self._held, *trend, troubled)
        for stream, first, last, span in spans:
            self._file(stream, first, last, self._columns.sealed(data[span].data))
        return troubled

    def _write_onsets(self, raised: list[int]) -> None:
        """Keep the rows on both sides of each event that begins something, once each."""
        ledger = self._ledger
        spans = [(1, int(ledger["onsets_until"])), *((row - TAIL_ROWS, row + TAIL_ROWS) for row in raised)]
        least = max(int(ledger["onsets_from"]), 1)
        wanted = [np.arange(max(start, least), min(stop, self._rows) + 1) for start, stop in spans]
        numbers = np.unique(np.concatenate(wanted))[-self._kept["onsets"] :]
        ledger["onsets_from"], ledger["onsets_until"] = numbers[-1] + 1, spans[-1][1]
        self._add("onsets", self._onsets(numbers))

    def _follow(self, troubled: Bools, first: int, stop: int) -> None:
        """Take in the unwritten rows before `stop`. `troubled` has a flag for each row from `first` on."""
        start, self._written = self._written + 1, stop - 1
        if len(self._episode):
            episode = self._episode[0]
            numbers = np.flatnonzero(troubled[start - first : stop - first]) + start
            pauses = np.flatnonzero(np.diff(numbers, prepend=episode["last_row"], append=stop) > QUIET_ROWS)
            numbers = numbers[: pauses[0]] if len(pauses) else numbers
            episode["last_row"] = numbers.max(initial=episode["last_row"])
            fleeting = len(pauses) and episode["rows"] + len(numbers) < LEAST_ROWS  # its pattern would not be kept
            if len(numbers := numbers[: MOST_ROWS - episode["rows"]]) and not fleeting:
                rows = Troubled._make(self._values(numbers, name) for name in Troubled._fields)
                pattern = self._patterns.extended(pattern_of(episode), rows, self._ledger["usual"])
                episode["rows"], episode["sums"], episode["sketch"] = pattern
            if len(pauses):
                self._close_episode()
        sampled = range(start + -start % _USUAL_STRIDE, stop, _USUAL_STRIDE)
        if healthy := [row for row in sampled if not troubled[row - first]]:
            self._learn_usual(np.array(healthy[-_USUAL_MEMORY:]))

    def _learn_usual(self, numbers: Ints) -> None:
        usual = self._ledger["usual"]
        self._ledger["usual_rows"] = count = int(self._ledger["usual_rows"]) + len(numbers)
        residuals = self._patterns.residuals(self._values(numbers, "measured"), self._values(numbers, "corrected"))
        usual += (residuals - usual).sum(axis=0) / min(count + _USUAL_PRIOR, _USUAL_MEMORY)

    def _open_episode(self, entry: pb.HistoryEntry, row: int) -> None:
        """Unless one is open that can still learn from it. Under a fault that has stood for long, this is another."""
        if len(self._episode) and self._episode["rows"][0] == MOST_ROWS:
            self._close_episode()
        if not len(self._episode):
            self._episode = episode = np.zeros(1, self._episode.dtype)
            episode["number"], episode["opened"], episode["last_row"] = entry.id, entry.recorded, row

    def _close_episode(self) -> None:
        if self._episode["rows"][0] >= LEAST_ROWS:
            self._add("episodes", self._episode)
        self._episode = self._episode[:0]

    def _add(self, stream: str, records: Any) -> None:
        first = int(self._ledger[stream]) + 1
        self._ledger[stream] += len(records)
        self._file(stream, first, first + len(records) - 1, self._columns.sealed(records.tobytes()))

    def _file(self, stream: str, first: int, last: int, data: bytes) -> None:
        self._items.append(Item(stream, first, last, data, last - self._kept[stream]))

    def _values(self, numbers: Ints, name: str) -> Any:
        """One field of the rows with these rising numbers, which are in the tail or in the call."""
        places = numbers - (self._held + 1)
        if (old := places.searchsorted(0)) == len(places):
            return self._tail[name][places]
        new = self._scored.field(name)[places[old:]]
        return np.concatenate([self._tail[name][places[:old]], new]) if old else new

    def _onsets(self, numbers: Ints) -> Bytes:
        """The records of such rows, as (rows, bytes)."""
        record, (measured, results) = self._columns.types["onset"], self._scored
        data, places = np.empty((len(numbers), record.itemsize), np.uint8), numbers - (self._held + 1)
        kernels.copy_rows(self._columns.plans["onset"], self._tail_bytes, (measured, *results), places, data)
        np.frombuffer(data, record)["number"] = numbers
        return data


def pattern_of(episode: Table | np.void) -> Pattern:
    return Pattern(int(episode["rows"]), episode["sums"], episode["sketch"])


def event_message(event: Event, row: int) -> pb.Event:
    fields: dict[str, Any] = asdict(event) | {"row": row}
    del fields["time"]
    return pb.Event(**fields)


def logged(done: Command) -> pb.LoggedCommand:
    command = pb.Command(action=f"ACTION_{done.action.upper()}", name=done.name, value=done.value, note=done.note)
    return pb.LoggedCommand(command=command, who=done.who, when=done.when)


def _new_commands(before: State | None, after: Overrides) -> list[Command]:
    """Those of operators, and those that covary gives itself when an outage lapses or a model changes."""
    known = set((before.overrides if before else NO_OVERRIDES).log)
    return [command for command in after.log if command not in known]
