"""Adding to a unit's history. No I/O: the new journal and items are stored in the same write as the unit's state.

Most calls only append their row to the journal's tail. Every TAIL_ROWS rows, and at an event, the rest is worked out.
"""

import time
from collections.abc import Sequence
from dataclasses import asdict
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from covary.arrays import Bools, Bytes, Floats, Ints
from covary.engine import Engine
from covary.events import ACCEPTANCE, Event
from covary.patterns import LEAST_ROWS, MOST_ROWS, Pattern, Patterns, Troubled
from covary.rows import SENSOR_FAULTS, Results
from covary.state.overrides import NO_OVERRIDES, Command, Overrides
from covary.state.stored import State
from covary_service.history import kernels
from covary_service.history.journal import ENTRIES, KEPT, TAIL_ROWS, TRENDS, Item, Journal, results_of
from covary_service.history.records import ROW_FIELDS, STRIDES, Columns, Table, seal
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


_MEASURED = ROW_FIELDS.index("measured")
_before_measured, _after_measured = attrgetter(*ROW_FIELDS[:_MEASURED]), attrgetter(*ROW_FIELDS[_MEASURED + 1 :])
_to_bytes = np.ndarray.tobytes


class Recorder:
    """Writes history for one version of a model. Safe to share between threads."""

    def __init__(self, model: Engine, scale: float) -> None:
        self.kept = {stream: round(scale * count) for stream, count in KEPT.items()}
        self.columns = Columns(model.version, model.schema.tags, model.schema.targets)
        self.patterns = Patterns(model)
        self._kept_tail = (TAIL_ROWS - 1) * self.columns.types["row"].itemsize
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
        waits = unchanged and len(measured) == 1 and journal and journal.rows + 1 - journal.written < TAIL_ROWS
        if waits and journal and journal.columns.encoded == self.columns.encoded:
            fields = (*_before_measured(results), measured.astype("<f8", copy=False), *_after_measured(results))
            tail = b"".join([memoryview(journal.tail)[-self._kept_tail :], *map(_to_bytes, fields)])
            return Recorded(Journal(self.columns, journal.rows + 1, journal.written, tail, *journal[4:]))
        writing = _Writing(self, journal, before, _Scored(np.ascontiguousarray(measured, np.float64), results))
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
        """For reading: in this model's columns, and with the items of the rows that still wait in the tail."""
        writing = _Writing(self, journal.in_columns(self.columns), None)
        writing.write_rows(())
        return writing.finished()


class _Writing:
    """One change of a journal."""

    def __init__(
        self, recorder: Recorder, journal: Journal | None, before: State | None, scored: _Scored | None = None
    ) -> None:
        self._columns = columns = recorder.columns
        self._patterns, self._kept, self._scored = recorder.patterns, recorder.kept, scored or recorder.no_rows
        previous = journal.columns.version if journal else before.version if before else ""
        if journal is None:
            journal = Journal(columns, 0, 0, b"", columns.zeros("ledger", 1).tobytes(), b"")
        elif journal.columns.encoded != columns.encoded:
            journal = journal.in_columns(columns)
        # Plain arrays: a record array takes several times as long to index.
        self._tail = np.frombuffer(journal.tail, columns.types["row"])
        self._tail_bytes = np.frombuffer(journal.tail, np.uint8).reshape(-1, self._tail.itemsize)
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
        alerts = self._unwritten("alerts")
        troubled = alerts[:, 0] | alerts[:, 1] | (self._unwritten("reasons") & SENSOR_FAULTS > 0)
        self._write_trend(alerts)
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
        tail = self._take(np.arange(max(self._rows - TAIL_ROWS, 0) + 1, self._rows + 1), "row")
        parts = (tail.tobytes(), self._ledger.tobytes(), self._episode.tobytes())
        return Recorded(Journal(self._columns, self._rows, self._written, *parts), self._items)

    def _write_trend(self, alerts: Bools) -> None:
        due, spans, count = [], [], 0
        for stream, stride in zip(TRENDS, STRIDES, strict=True):
            first, last = self._written // stride + 1, self._rows // stride
            kept = min(last + 1 - first, self._kept[stream])
            due.append((stride, (last + 1 - kept) * stride))
            if last >= first:
                spans.append((stream, first, last, slice(count, count := count + kept)))
        numbers, peaks = np.empty(count, np.int64), np.empty((count, 4))
        indices, running = self._unwritten("indices"), self._ledger["peaks"]
        kernels.thin(indices, alerts, self._written + 1, np.array(due, np.int64), running, numbers, peaks)
        data = self._take(numbers, "point")
        points = np.frombuffer(data, self._columns.types["point"])
        points["indices"], points["alerts"] = peaks[:, :2], peaks[:, 2:]
        for stream, first, last, span in spans:
            self._file(stream, first, last, self._columns.sealed(data[span].data))

    def _write_onsets(self, raised: list[int]) -> None:
        """Keep the rows on both sides of each event that begins something, once each."""
        ledger = self._ledger
        spans = [(1, int(ledger["onsets_until"])), *((row - TAIL_ROWS, row + TAIL_ROWS) for row in raised)]
        least = max(int(ledger["onsets_from"]), 1)
        wanted = [np.arange(max(start, least), min(stop, self._rows) + 1) for start, stop in spans]
        numbers = np.unique(np.concatenate(wanted))[-self._kept["onsets"] :]
        ledger["onsets_from"], ledger["onsets_until"] = numbers[-1] + 1, spans[-1][1]
        self._add("onsets", self._take(numbers, "onset"))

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
        if (sampled := start + -start % _USUAL_STRIDE) < stop:
            numbers = np.arange(sampled, stop, _USUAL_STRIDE)
            if len(numbers := numbers[~troubled[numbers - first]][-_USUAL_MEMORY:]):
                self._ledger["usual_rows"] += len(numbers)
                residuals = self._patterns.residuals(*(self._values(numbers, n) for n in ("measured", "corrected")))
                weight = min(int(self._ledger["usual_rows"]) + _USUAL_PRIOR, _USUAL_MEMORY)
                self._ledger["usual"] += (residuals - self._ledger["usual"]).sum(axis=0) / weight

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

    def _unwritten(self, name: str) -> Any:
        """One field of every row that the streams lack."""
        waiting = self._tail[name][len(self._tail) - self._held + self._written :]
        return np.concatenate([waiting, self._scored.field(name)])

    def _values(self, numbers: Ints, name: str) -> Any:
        """One field of the rows with these rising numbers, which are in the tail or in the call."""
        places = numbers - (self._held + 1)
        old = places.searchsorted(0)
        new = self._scored.field(name)[places[old:]]
        return np.concatenate([self._tail[name][places[:old]], new]) if old else new

    def _take(self, numbers: Ints, kind: str) -> Bytes:
        """Whole records of such rows, as (rows, bytes)."""
        record, (measured, results) = self._columns.types[kind], self._scored
        data, places = np.empty((len(numbers), record.itemsize), np.uint8), numbers - (self._held + 1)
        kernels.copy_rows(self._columns.plans[kind], self._tail_bytes, (measured, *results), places, data)
        if kind != "row":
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
