"""Each unit's last row and counts, for metrics, listings and the live page. Scoring only drops its results here.

A unit is listed from its first row. After --unit-timeout of silence it is dormant: only the time of its last row is
left, by which its feed shows as dead until a row comes or it is forgotten.
"""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from covary.arrays import Floats
from covary.events import ACCEPTANCE, SUSPECT, UPSET, Event
from covary.rows import ALERTS, BEHIND_CLOCK, Results
from covary.state.stored import State
from covary_service.batching.batch import ScoredBatch, UnitBatch
from covary_service.errors import OverLimit, StoreDown
from covary_service.history.journal import Journal
from covary_service.observability.logs import log
from covary_service.pacing import paced, rest_since
from covary_service.registry import Registry, ServedModel
from covary_service.settings import Settings, check_name
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UNKNOWN_UNIT, StoredUnit, UnitKey
from covary_service.wire.answers import Answer

UNIT_SERIES, TARGET_SERIES = 13, 11  # what every unit exports, and adds for each target
_SWEEP_SECONDS = 1.0
_SCRAPED_SECONDS = 300.0  # what is left of a moved or forgotten unit stays for this long, so that it is scraped
_LOG_NAMES = {  # when it ends, and when it begins
    SUSPECT: ("suspect_cleared", "suspect_named"),
    UPSET: ("upset_ended", "upset_began"),
    ACCEPTANCE: ("", "normal_accepted"),
}
_MOVED_CHECKS = 100  # units per request to the store, whose encoding and decoding hold up calls


class LastRow(NamedTuple):
    """A unit's last row, and its state since."""

    served: ServedModel
    values: Floats  # (m,) as measured
    results: Results  # of one row
    state: State
    journal: Journal | None = None  # None if the row was not stored

    def detached(self) -> "LastRow":
        """With copies of the last row: views keep alive the whole batch that it was scored in."""
        results = Results._make([part[-1:].copy() for part in self.results])
        return self._replace(values=self.values.copy(), results=results)

    @property
    def answer(self) -> Answer:
        return Answer(self.served.version, self.served.names, self.results, self.state.overrides)


@dataclass(slots=True)
class TrackedUnit:
    arrived: float = 0.0  # when its last row arrived
    series: int = 0  # metric series reserved for it
    advanced: float = 0.0  # when the last row arrived that moved its clock on
    last: LastRow | None = None  # None if stateless, and until the first row since the server started
    stateless: bool = False  # it stands for a model's calls without a unit
    moved: bool = False  # another replica has scored it since
    rows: list[int] = field(default_factory=lambda: [0, 0, 0])  # by Status
    alerts: list[int] = field(default_factory=lambda: [0, 0])  # raised, in the order of ALERTS

    @property
    def active(self) -> bool:
        """Whether it is a named unit that this server is scoring."""
        return not (self.stateless or self.moved)


class UnitTracker:
    def __init__(self, settings: Settings, registry: Registry, store: Store) -> None:
        self.units: dict[UnitKey, TrackedUnit] = {}
        self.dormant: dict[UnitKey, float] = {}  # `advanced` of the units that are no longer listed, but not forgotten
        self.forgotten: dict[UnitKey, float] = {}  # when, for those forgotten lately that this server was not scoring
        self.series = 0
        self._unit_count = 0
        self._settings = settings
        self._registry = registry
        self._store = store

    def admit(self, served: ServedModel, key: UnitKey) -> TrackedUnit:
        tracked = self.units.get(key)
        if tracked is not None:
            return tracked
        series = UNIT_SERIES + TARGET_SERIES * len(served.names.targets)
        if key.unit:
            check_name(key.unit, "unit")
            remedy = "raise it, add a replica, or forget units that are no longer used"
            if self._unit_count >= self._settings.max_units:
                raise OverLimit(
                    f"this server has its limit of {self._settings.max_units} units (--max-units): {remedy}"
                )
            if self.series + series > self._settings.max_series:
                limit = self._settings.max_series
                raise OverLimit(f"another unit would pass the limit of {limit} metric series (--max-series): {remedy}")
        return self._add(key, TrackedUnit(arrived=time.time(), series=series))

    def restore(self, arrivals: dict[UnitKey, float]) -> None:
        """List the units that were live before a restart, so that a feed that never comes back shows as dead."""
        for key, arrived in sorted(arrivals.items(), key=lambda item: -item[1]):
            if key in self.units:
                continue
            self.dormant[key] = arrived
            served = self._registry.models.get(key.model)
            if served and time.time() - arrived < self._settings.unit_timeout:
                with suppress(OverLimit):
                    self.admit(served, key).arrived = arrived

    def record(self, served: ServedModel, scored: ScoredBatch, store_up: bool) -> None:
        batch, results = scored.batch, scored.results
        # It was admitted when its call came, but may have been dropped while the call waited.
        tracked = self.units.get(batch.key) or self._add(batch.key, TrackedUnit())
        _note_arrival(tracked, results)
        statuses = results.status.tobytes()
        for status in range(3):
            tracked.rows[status] += statuses.count(status)
        if batch.key.unit:
            if store_up:
                _log_restart(batch, tracked, served)
                if served.shadow:
                    served.shadow(batch.key.unit, batch.before.state, scored)
            journal = scored.recorded.journal if scored.recorded else None
            last = LastRow(served, batch.calls[-1].rows.values[-1], scored.answers[-1].results, scored.state, journal)
            tracked.last, tracked.moved = last.detached() if len(last.results.status) > 1 else last, False
        for event in scored.events:
            if event.kind in ALERTS:
                tracked.alerts[ALERTS.index(event.kind)] += event.raised
            _log_event(batch.key, served, event)

    def amend(self, key: UnitKey, served: ServedModel, state: State) -> None:
        """Show the effect of a lab result or a command before the next row comes."""
        if served.shadow:
            served.shadow(key.unit, state)
        tracked = self.units.get(key)
        if tracked and tracked.last and tracked.last.served.version == served.version:
            tracked.last = tracked.last._replace(state=state)

    def last_seen(self, key: UnitKey) -> StoredUnit:
        tracked = self.units.get(key)
        return StoredUnit(tracked.last.state) if tracked and tracked.last else UNKNOWN_UNIT

    def drop(self, key: UnitKey) -> None:
        """For a unit that is forgotten. If it has no series here to end, Prometheus may be carrying on another's."""
        if key not in self.dormant and (key not in self.units or self.units[key].moved):
            self.forgotten[key] = time.time()
        self._unlist(key)
        self.dormant.pop(key, None)

    async def maintain(self) -> None:
        next_check = 0.0
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now, timeout = time.time(), self._settings.unit_timeout
            self.forgotten = {key: when for key, when in self.forgotten.items() if now - when < _SCRAPED_SECONDS}
            quiet = list(self.dormant)
            async for key in paced(list(self.units)):
                if (tracked := self.units.get(key)) is None:
                    continue
                patience = min(timeout, _SCRAPED_SECONDS) if tracked.moved else timeout
                if key.model not in self._registry.models or now - tracked.arrived > patience:
                    self._unlist(key)
                    if tracked.active:
                        self.dormant[key] = tracked.advanced
                elif tracked.last and not tracked.moved and now - tracked.arrived > _SWEEP_SECONDS:
                    quiet.append(key)
                    if tracked.last.results.status.base is not None:
                        tracked.last = tracked.last.detached()
            if (began := time.monotonic()) >= next_check:
                with suppress(StoreDown):
                    await self._mark_moved(quiet, now)
                next_check = time.monotonic() + rest_since(began)

    async def _mark_moved(self, quiet: list[UnitKey], since: float) -> None:
        for start in range(0, len(quiet), _MOVED_CHECKS):
            for key in await self._store.moved(quiet[start : start + _MOVED_CHECKS]):
                self.dormant.pop(key, None)
                if (found := self.units.get(key)) and found.arrived < since:
                    found.moved = True

    def _add(self, key: UnitKey, tracked: TrackedUnit) -> TrackedUnit:
        tracked.stateless, tracked.advanced = not key.unit, self.dormant.pop(key, time.time())
        self.forgotten.pop(key, None)
        self.units[key] = tracked
        self.series += tracked.series
        self._unit_count += bool(key.unit)
        return tracked

    def _unlist(self, key: UnitKey) -> None:
        if tracked := self.units.pop(key, None):
            self.series -= tracked.series
            self._unit_count -= bool(key.unit)


def _note_arrival(tracked: TrackedUnit, results: Results) -> None:
    tracked.arrived = time.time()
    if not (results.reasons.item(-1) & BEHIND_CLOCK and np.all(results.reasons & BEHIND_CLOCK)):
        tracked.advanced = tracked.arrived
    elif tracked.last is None or tracked.moved:
        # This process did not see the clock stop, so the row's own time is the best word on when it did.
        tracked.advanced = min(tracked.arrived if tracked.moved else tracked.advanced, results.times.item(-1))


def _log_event(key: UnitKey, served: ServedModel, event: Event) -> None:
    fields = asdict(event)
    del fields["row"]
    name = _LOG_NAMES.get(event.kind, ("alert_cleared", "alert_raised"))[fields.pop("raised")]
    level = logging.WARNING if name == "alert_raised" or event.kind == ACCEPTANCE else logging.INFO
    fields["row_time"] = fields.pop("time")
    log(name, level, **key._asdict(), version=served.version, **fields)


def _log_restart(batch: UnitBatch, tracked: TrackedUnit, served: ServedModel) -> None:
    """Say so when a unit's model changes; and when its timers start again, account for the alerts that this ends."""
    before, last = batch.before, None if tracked.moved else tracked.last
    # A command may have carried the stored state over to this version already.
    previous = last.served.version if last else before.state.version if before.state else served.version
    if before.state is not None:
        if previous != served.version:
            log("model_changed", **batch.key._asdict(), version=served.version, replaces=previous)
        return
    cause = "state_lost" if before.lost else "unit_forgotten"
    for kind, standing in zip(ALERTS, last.results.alerts[0] if last else (), strict=False):
        if standing:
            log("alert_cleared", **batch.key._asdict(), version=served.version, kind=kind, cause=cause)
