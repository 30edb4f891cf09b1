"""All that the page shows of one unit."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict

from covary import commands
from covary.rows import ALERTS, reason_names
from covary.state.stored import StateError
from covary_service.batching.batch import current_state
from covary_service.errors import StoreDown
from covary_service.history import reading
from covary_service.history.journal import ENTRIES, TRENDS, results_of
from covary_service.history.labels import Labels
from covary_service.history.records import Table
from covary_service.live.fleet import standing
from covary_service.observability.tracker import LastRow, UnitTracker
from covary_service.registry import Registry, ServedModel
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey
from covary_service.v1 import covary_pb2 as pb

MOST_TAGS, MOST_ENTRIES = 60, 50
SUSPECT_CHARTS, OTHER_CHARTS = 4, 2  # more would push the indices off the screen

Json = dict[str, Any]


@dataclass(frozen=True)
class Details:
    registry: Registry
    store: Store
    tracker: UnitTracker
    labels: Labels

    async def describe(self, key: UnitKey, span: float | None) -> Json | None:
        """None for an unknown unit. `span` is in seconds back from its last row; None for the rows not yet thinned."""
        tracked = self.tracker.units.get(key)
        arrived = tracked.arrived if tracked and tracked.active else self.tracker.dormant.get(key, 0.0)
        served = self.registry.models.get(key.model)
        if served and key.unit:
            try:
                return await self._from_history(served, key, span)
            except (StoreDown, StateError) as error:
                last = tracked.last if tracked and tracked.active else None
                return self._head(key, arrived, last) | {"unreadable": str(error)}
        return self._head(key, arrived, None) if arrived and key.unit else None

    async def _from_history(self, served: ServedModel, key: UnitKey, span: float | None) -> Json | None:
        (stored,) = await self.store.load([key])
        if not stored.exists:
            return None
        if not (stored.journal and stored.journal.rows):
            return self._head(key, stored.arrived, None)
        levels = TRENDS[:1] if span is None else TRENDS
        history = await reading.read(self.store, served, key, stored.journal, [*ENTRIES, "episodes", *levels])
        row, state = history.journal.last_row, current_state(served, stored, key.unit)
        last = LastRow(served, row["measured"][0], results_of(row), state)
        trend = history.trend(len(levels))
        trend = trend[trend.times >= trend.times[-1] - (span or math.inf)]
        # Lab results are in the charts, and would crowd out the rest.
        entries = [entry for entry in history.entries if entry.lab.result.outcome != "accepted"][-MOST_ENTRIES:]
        known = await self.labels.of(served)
        known.cite(key.unit, history, entries)
        citation = known.standing(key.unit, history.journal)
        return self._head(key, stored.arrived, last) | {
            "version": served.version,
            "drift": last.results.drift.item(),
            "times": trend.times.tolist(),
            "indices": {
                kind: {"values": trend.indices[:, k].tolist(), "alerts": trend.alerts[:, k].tolist()}
                for k, kind in enumerate(ALERTS)
            },
            "targets": _targets(last, trend, history.entries),
            "tags": _tags(last, trend),
            "tag_count": len(last.values),
            "known_fault": as_json(citation) if citation else None,
            "entries": [as_json(entry) for entry in reversed(entries)],
        }

    def _head(self, key: UnitKey, arrived: float, last: LastRow | None) -> Json:
        state = standing(self.registry, key, arrived, (last.results, last.served.names.tags) if last else None)
        return key._asdict() | state._asdict() | {"age": time.time() - arrived if arrived else None}


def as_json(message: Any) -> Json:
    return dict(MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True))


def _targets(last: LastRow, trend: Table, entries: list[pb.HistoryEntry]) -> list[Json]:
    model, targets = last.served.model, []
    for t, (spec, lab) in enumerate(zip(model.manifest.targets, commands.lab_summary(model, last.state), strict=True)):
        values, _, low, high = trend.estimates[:, t].T.tolist()
        targets.append(
            {
                "name": spec.name,
                "engineering_unit": spec.engineering_unit,
                "values": values,
                "low": low,
                "high": high,
                "status": trend.target_status[:, t].tolist(),
                "labs": _lab_results(lab, entries),
                "lab_error": lab.error,
                "expected_error": lab.expected_error,
                "bias_frozen": lab.frozen,
            }
        )
    return targets


def _lab_results(lab: commands.LabSummary, entries: list[pb.HistoryEntry]) -> list[Json]:
    """In order of sampling, and for each sample the last word: a correction, a retraction, or the state's own log."""
    found: dict[float, tuple[float, str]] = {}
    for entry in entries:
        result, order = entry.lab.result, entry.command.command
        if entry.lab.target == lab.target:
            found[result.sampled_at] = result.value, result.outcome
        elif (order.action, order.name) == (pb.ACTION_RETRACT_LAB, lab.target) and order.value in found:
            found[order.value] = found[order.value][0], "retracted"
    found |= {at: (value, outcome.name.lower()) for at, value, outcome in lab.results}
    return [{"time": at, "value": value, "outcome": outcome} for at, (value, outcome) in sorted(found.items())]


def _tags(last: LastRow, trend: Table) -> list[Json]:
    """The suspects first, then tags outside their range, then those that were suspect within the trend."""
    results, specs, overrides = last.results, last.served.model.manifest.tags, last.state.overrides
    planned = np.array([spec.name in overrides.out_of_service for spec in specs])
    suspect, lately = results.suspects[0] > 0, (trend.suspects > 0).sum(axis=0)
    beyond = np.zeros(len(specs))
    if results.alerts[0, ALERTS.index("extrapolation")]:
        beyond = np.nan_to_num(np.abs(results.excess[0])) / [spec.margin for spec in specs]
    # Among a few tags the model's order is easier to follow; among many, the cut must spare those that matter.
    share = np.nan_to_num(np.abs(results.contributions[0])) * (len(specs) > MOST_TAGS)
    order = np.lexsort((-share, -lately * ~suspect, ~suspect, -beyond, planned | ~suspect))
    tags = []
    for place, j in enumerate(order[:MOST_TAGS].tolist()):
        spec = specs[j]
        tag: Json = spec.model_dump(include={"name", "engineering_unit", "levels", "low", "high", "scale"})
        tag |= {"measured": float(last.values[j]), "corrected": float(results.corrected[0, j])}
        tag |= {"causes": reason_names(int(results.suspects[0, j])), "outside": bool(beyond[j])}
        tag |= {"out_until": overrides.out_of_service.get(spec.name), "offset": overrides.offsets.get(spec.name)}
        room = SUSPECT_CHARTS if suspect[j] else OTHER_CHARTS if beyond[j] or lately[j] else 0
        if place < room and not spec.levels:
            tag["trend"] = {name: trend[name][:, j].tolist() for name in ("measured", "corrected", "suspects")}
        tags.append(tag)
    return tags
