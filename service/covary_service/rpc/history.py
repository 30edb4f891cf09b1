"""The RPCs that read history, the worklist and known faults."""

import math
from dataclasses import dataclass

from covary.errors import InputError
from covary.events import explained
from covary.rows import ALERTS, Rows
from covary_service.errors import NotFound
from covary_service.history import reading
from covary_service.history.instruments import Instruments
from covary_service.history.journal import ENTRIES, TRENDS, Journal, results_of
from covary_service.history.labels import Labels
from covary_service.history.recording import event_message
from covary_service.history.records import Table
from covary_service.registry import Registry, ServedModel
from covary_service.rpc.handlers import Context, Handlers
from covary_service.rpc.scoring import PATH
from covary_service.security import Right
from covary_service.settings import check_name
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import StoredUnit, UnitKey
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire import by_name
from covary_service.wire.answers import Answer

_MOST_INSTRUMENTS = 1000  # in a reply, unless the caller says otherwise


@dataclass(frozen=True)
class HistoryServicer:
    registry: Registry
    store: Store
    labels: Labels
    instruments: Instruments

    def add_to(self, handlers: Handlers) -> None:
        handlers.unary(PATH + "GetHistory", Right.READ, pb.GetHistoryRequest, self._history)
        handlers.unary(PATH + "ListSensors", Right.READ, pb.ListSensorsRequest, self._sensors)
        handlers.unary(PATH + "ListLabels", Right.READ, pb.ListLabelsRequest, self._labels)

    async def add_present(self, served: ServedModel, key: UnitKey, journal: Journal, unit: pb.Unit) -> None:
        """Fill in a unit's last row, and what stands."""
        history = await reading.read(self.store, served, key, journal, ["events"])
        last = history.journal.last_row
        if not len(last):
            return
        results = results_of(last)
        by_name.write_row(Answer(served.version, served.names, results).row(), (), unit.last_row)
        for k in results.alerts[0].nonzero()[0].tolist():
            entry = reading.latest(history.entries, ALERTS[k]) or pb.HistoryEntry(time=results.onsets.item())
            if math.isfinite(results.indices[0, k]):  # else the cause with which it was raised is the last known
                event = event_message(explained(served.model, Rows(last["measured"]), results, 0, k), entry.event.row)
                event.episode = entry.event.episode
                entry.event.CopyFrom(event)
            entry.event.kind, entry.event.raised = ALERTS[k], True
            unit.alerts.append(entry)
        if citation := (await self.labels.of(served)).standing(key.unit, history.journal):
            unit.known_fault.CopyFrom(citation)

    async def _history(self, request: pb.GetHistoryRequest, context: Context) -> pb.GetHistoryResponse:
        served, key = self.registry.get(request.model), unit_key(request.model, request.unit)
        if math.isnan(request.since) or not request.span >= 0:
            raise InputError("since must be a time, and span a number of seconds that is not negative")
        journal = (await existing(self.store, key)).journal
        response = pb.GetHistoryResponse(tags=served.names.tags if request.event else ())
        if journal is None:  # it has had no call since the upgrade that brought history
            return response
        streams = [*ENTRIES, "episodes", *(TRENDS if request.trend else ()), *(["onsets"] if request.event else ())]
        history = await reading.read(self.store, served, key, journal, streams)
        since = request.since if request.HasField("since") else -math.inf
        since = max(since, history.now - request.span) if request.HasField("span") else since
        entries = [entry for entry in history.entries if entry.time >= since]
        if request.event:
            entries = [find_event(history, request.event)]
            for row in history.around(entries[0].event):
                response.rows.add(time=row.times, measured=row.measured.tolist(), corrected=row.corrected.tolist())
        (await self.labels.of(served)).cite(key.unit, history, entries)
        response.entries.extend(entries)
        if request.trend:
            points = history.trend()
            _write_trend(served, points[points.times >= since], response)
        return response

    async def _sensors(self, request: pb.ListSensorsRequest, context: Context) -> pb.ListSensorsResponse:
        if request.model:
            self.registry.get(request.model)
        if request.model and request.unit:
            await existing(self.store, unit_key(request.model, request.unit))
        found = await self.instruments.ranked(request.model, request.unit)
        return pb.ListSensorsResponse(instruments=found[: request.limit or _MOST_INSTRUMENTS], total=len(found))

    async def _labels(self, request: pb.ListLabelsRequest, context: Context) -> pb.ListLabelsResponse:
        known = await self.labels.of(self.registry.get(request.model))
        return pb.ListLabelsResponse(labels=sorted(known.labels, key=lambda label: label.when))


def unit_key(model: str, unit: str) -> UnitKey:
    check_name(unit, "unit")
    return UnitKey(model, unit)


async def existing(store: Store, key: UnitKey) -> StoredUnit:
    (stored,) = await store.load([key])
    if not stored.exists:
        raise NotFound(f"model {key.model!r} has no unit {key.unit!r}; a unit exists from its first row")
    return stored


def find_event(history: reading.History, number: int) -> pb.HistoryEntry:
    for entry in history.entries:
        if entry.id == number and entry.HasField("event"):
            return entry
    raise NotFound(f"the unit's history has no alert, suspect or upset with the id {number}")


def _write_trend(served: ServedModel, points: Table, response: pb.GetHistoryResponse) -> None:
    fields = ("times", "status", "indices", "alerts", "estimates", "target_status")
    for time, status, indices, alerts, estimates, statuses in zip(*(points[f].tolist() for f in fields), strict=True):
        point = response.trend.add(time=time, status=by_name.STATUSES[status])
        point.collinearity, point.extrapolation = indices
        point.collinearity_alert, point.extrapolation_alert = alerts
        for target, numbers, own in zip(served.names.targets, estimates, statuses, strict=True):
            entry = point.estimates[target]
            entry.value, entry.raw, entry.low, entry.high = numbers
            entry.status = by_name.STATUSES[own]
