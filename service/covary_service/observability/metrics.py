"""Prometheus metrics. Nothing about a unit is worked out until a scrape asks for it."""

import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np
import prometheus_client as prometheus
from grpc import StatusCode
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from covary import commands
from covary.rows import ALERTS, STATUS_NAMES, Reason, reason_names
from covary_service.errors import REFUSAL_CODES
from covary_service.history.labels import Labels
from covary_service.observability.catalogue import SERVER, UNIT, family
from covary_service.observability.tracker import LastRow, TrackedUnit, UnitTracker
from covary_service.pacing import paced
from covary_service.registry import Registry
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_SAMPLES_AT_ONCE = 32
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

Sample = tuple[str, str, float]  # a name from the catalogue, labels to add to the unit's, the value


class Metrics:
    def __init__(self, registry: Registry, store: Store, tracker: UnitTracker, labels: Labels, max_series: int) -> None:
        self._registry = registry
        self._store = store
        self._tracker = tracker
        self._labels = labels
        self._max_series = max_series
        self._dropped = 0
        # Plain numbers: only the event loop counts, so the locks of prometheus-client's own would be a cost per call.
        self._refusals: Counter[tuple[str, str]] = Counter()
        self._durations: dict[str, list[float]] = {}  # by method: the count in each bucket, then the sum
        self._collectors = prometheus.CollectorRegistry()
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        prometheus.ProcessCollector(registry=self._collectors)
        self._collectors.register(self)
        meaning, names = SERVER["lab_results_total"]
        self.lab_results = prometheus.Counter("covary_lab_results", meaning, names, registry=self._collectors)

    def gauge(self, name: str, read: Callable[[], float]) -> None:
        prometheus.Gauge(f"covary_{name}", SERVER[name].meaning, registry=self._collectors).set_function(read)

    def include(self, collector: Collector) -> None:
        self._collectors.register(collector)

    def refused(self, method: str, code: StatusCode) -> None:
        self._refusals[method, code.name] += 1

    def timer(self, method: str) -> Callable[[float], None]:
        """A function that counts one successful request, given its `time.perf_counter()` on arrival."""
        durations = self._durations[method] = [0.0] * (len(_BUCKETS) + 2)
        for code in REFUSAL_CODES:  # rate() does not see the first errors of a series that begins with them
            self._refusals[method, code.name] = 0

        def finished(started: float) -> None:
            seconds = time.perf_counter() - started
            durations[bisect_left(_BUCKETS, seconds)] += 1
            durations[-1] += seconds

        return finished

    def collect(self) -> Iterator[Metric]:
        yield from self._request_metrics()
        info, period = family("model_info"), family("model_period_seconds")
        failed, failures = family("model_load_failed"), family("model_load_failures_total")
        for name, version, error in self._registry.statuses():
            failed.add_metric([name], bool(error))
            failures.add_metric([name], self._registry.failures[name])
            if version:
                manifest = self._registry.models[name].model.manifest
                info.add_metric([name, version, manifest.verdict or "unknown", str(manifest.forced).lower()], 1)
                if seconds := manifest.period:
                    period.add_metric([name], seconds)
        labels = family("labels")
        for name, known in self._labels.known.items():
            labels.add_metric([name], len(known.labels))
        yield from (info, period, failed, failures, labels)
        yield family("store_up", self._store.up)
        yield family("history_shortened", self._store.history_shortened)
        losses = family("state_losses_total")
        for outcome, count in self._store.cache.losses.items():
            losses.add_metric([outcome], count)
        yield losses
        units = sum(tracked.active for tracked in self._tracker.units.values())
        yield family("units", units)
        yield family("series_dropped", self._dropped)

    def _request_metrics(self) -> Iterator[Metric]:
        requests = family("requests_total")
        meaning, names = SERVER["request_duration_seconds"]
        latency = HistogramMetricFamily("covary_request_duration_seconds", meaning, labels=names)
        for method, (*counts, seconds) in self._durations.items():
            requests.add_metric([method, "OK"], sum(counts))
            bounds = [*map(str, _BUCKETS), "+Inf"]
            latency.add_metric([method], list(zip(bounds, accumulate(counts), strict=True)), seconds)
        for labels, count in self._refusals.items():
            requests.add_metric(labels, count)
        yield from (requests, latency)

    async def render(self) -> list[bytes | bytearray]:
        """The page, in parts. No step works on all of it at once, since that would hold up calls."""
        # Units' lines are formatted here. prometheus-client would take several times as long.
        lines: dict[str, bytearray] = defaultdict(bytearray)
        tracker = self._tracker
        # At one moment, so that no unit is in two of them.
        units, dormant, forgotten = tracker.units.copy(), tracker.dormant.copy(), tracker.forgotten.copy()
        unattended = dict(self._store.unattended)
        lost = self._store.cache.lost  # such a unit alerts without waiting for its next row
        spare = max(self._max_series - tracker.series, 0)

        def add(key: UnitKey, samples: Iterable[Sample]) -> None:
            labels = f'model="{key.model.translate(_ESCAPES)}",unit="{key.unit.translate(_ESCAPES)}"'
            for name, more, value in samples:
                lines[name] += f"covary_{name}{{{labels}{more}}} {value}\n".encode()

        def add_if_room(key: UnitKey, samples: list[Sample]) -> None:
            nonlocal spare
            if samples and spare > 0:
                add(key, samples[:spare])
            spare -= len(samples)

        # Series that come and go share what is not reserved: reasons first, and tags, which can be many, last.
        current = {}
        async for key, tracked in paced(units.items()):
            add(key, _unit_samples(tracked))
            if tracked.active:
                unattended.pop(key, None)
            if tracked.last and not tracked.moved:
                current[key] = tracked.last
            if not tracked.moved:
                add_if_room(key, _reason_samples(tracked.last, key in lost))
        async for key, when in paced(forgotten.items()):
            unattended.pop(key, None)
            add_if_room(key, [("forgotten_timestamp_seconds", "", when)])
        async for key, when in paced((unattended | dormant).items()):
            if key.model in self._registry.models:
                add_if_room(key, [("last_sample_timestamp_seconds", "", when), *_reason_samples(None, key in lost)])
        async for key, last in paced(current.items()):
            add_if_room(key, [*self._fault_samples(key, last), *_tag_samples(last)])
        self._dropped = max(-spare, 0)
        parts: list[bytes | bytearray] = [part async for part in paced(_formatted(self._collectors.collect()))]
        for name, (description, _) in UNIT.items():
            kind = "counter" if name.endswith("_total") else "gauge"
            header = f"# HELP covary_{name} {description}\n# TYPE covary_{name} {kind}\n"
            parts += header.encode(), lines[name]
        return parts

    def _fault_samples(self, key: UnitKey, last: LastRow) -> Iterator[Sample]:
        known = self._labels.known.get(key.model)
        readable = known and known.served is last.served
        if known and readable and last.journal and (cited := known.standing(key.unit, last.journal)):
            yield "known_fault_likeness", f',label="{cited.label.text.translate(_ESCAPES)}"', cited.likeness


class _OneFamily(NamedTuple):
    family: Metric

    def collect(self) -> list[Metric]:
        return [self.family]


def _formatted(families: Iterable[Metric]) -> Iterator[bytes]:
    """A few samples at a time."""
    for whole in families:
        for start in range(0, len(whole.samples) or 1, _SAMPLES_AT_ONCE):
            part = copy(whole)
            part.samples = whole.samples[start : start + _SAMPLES_AT_ONCE]
            text = prometheus.generate_latest(cast(Collector, _OneFamily(part)))
            yield text.split(b"\n", 2)[2] if start else text  # HELP and TYPE stand once


def _unit_samples(tracked: TrackedUnit) -> Iterator[Sample]:
    for status, rows in zip(STATUS_NAMES, tracked.rows, strict=True):
        yield "rows_total", f',status="{status}"', rows
    for kind, raised in zip(ALERTS, tracked.alerts, strict=True):
        yield "alerts_total", f',kind="{kind}"', raised
    if not tracked.active:
        return
    yield "last_sample_timestamp_seconds", "", tracked.advanced
    if tracked.last is None:
        return
    results = tracked.last.results
    yield "status", "", int(results.status[0])
    for kind, index, alert in zip(ALERTS, results.indices[0].tolist(), results.alerts[0].tolist(), strict=True):
        yield f"{kind}_index", "", index
        yield f"{kind}_alert", "", int(alert)
    yield "process_change_probability", "", results.process_change.item()
    yield "drift_index", "", results.drift.item()
    summaries = commands.lab_summary(tracked.last.served.model, tracked.last.state)
    for t, lab in enumerate(summaries):
        target = f',target="{lab.target.translate(_ESCAPES)}"'
        value, _, low, high = results.estimates[0, t].tolist()
        yield "prediction", target, value
        yield "prediction_low", target, low
        yield "prediction_high", target, high
        yield "prediction_status", target, int(results.target_status[0, t])
        yield "lab_bias", target, lab.bias
        yield "lab_bias_alert", target, int(lab.at_limit)
        yield "lab_bias_frozen", target, int(lab.frozen)
        yield "lab_age_rows", target, round(lab.age_rows)
        yield "lab_age_index", target, lab.age
        yield "lab_expected_error", target, lab.expected_error
        if not np.isnan(lab.error):
            yield "lab_error", target, lab.error


def _reason_samples(last: LastRow | None, lost: bool) -> list[Sample]:
    reasons = (last.results.reasons.item() if last else 0) | (Reason.STATE_LOST if lost else 0)
    return [("reason", f',reason="{reason}"', 1) for reason in reason_names(int(reasons))]


def _tag_samples(last: LastRow) -> Iterator[Sample]:
    """The series that come and go."""

    def label(tag: str) -> str:
        return f',tag="{tag.translate(_ESCAPES)}"'

    results, tags, overrides = last.results, last.served.names.tags, last.state.overrides
    for j in results.suspects[0].nonzero()[0]:
        yield "sensor_suspect", label(tags[j]), 1
        yield "sensor_fault_probability", label(tags[j]), float(results.probabilities[0, j])
        if np.isfinite(deviation := float(last.values[j] - results.corrected[0, j])):
            yield "sensor_deviation", label(tags[j]), deviation
    if results.alerts[0, ALERTS.index("extrapolation")]:
        for j in np.flatnonzero(np.abs(results.excess[0]) > 0):
            yield "sensor_excess", label(tags[j]), float(results.excess[0, j])
    if last.served.worklist.listed(results.offsets[0], results.suspects[0]):
        for instrument in last.served.worklist.instruments(results, last.values[None]):
            yield "sensor_estimated_offset", label(instrument.tag), instrument.offset
            yield "sensor_cost", label(instrument.tag), instrument.cost
    for tag, expiry in overrides.out_of_service.items():
        if expiry > time.time():
            yield "sensor_out_of_service_until_timestamp_seconds", label(tag), expiry
    for tag, offset in overrides.offsets.items():
        yield "sensor_offset", label(tag), offset
