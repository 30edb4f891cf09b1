"""Every unit's condition, worst first."""

import asyncio
import time
import unicodedata
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from covary.names import folded
from covary.rows import STATUS_NAMES, Reason, Results, reason_names
from covary_service.errors import StoreDown
from covary_service.history.journal import results_of
from covary_service.history.reading import journals
from covary_service.observability.tracker import UnitTracker
from covary_service.pacing import paced
from covary_service.registry import Registry
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey

CONDITIONS = ("bad", "uncertain", "silent", "good")
# Faults of the plant and its instruments, then what stops the checks, and last what is planned or passes by itself.
GRAVITY = (
    *("dead_feed", "too_few_tags", "state_lost", "process_upset", "suspects", "sensor_or_process", "extrapolation"),
    *("collinearity", "no_model", "silent", "no_corrected_value", "unusual_pace", "unconfirmed", "lab_overdue"),
    *("bias_at_limit", "state_unavailable", "out_of_order", "repeated", "not_running", "out_of_service", "gap"),
    "warming_up",
)
MOST_LISTED = 200
_NO_ESTIMATE = ("dead_feed", "too_few_tags", "not_running")
_EXPLAINED = Reason.PROCESS_UPSET | Reason.INCONSISTENT | Reason.FROZEN  # each says more than `collinearity`
_SILENT_PERIODS, _SILENT_LEAST, _SILENT_IRREGULAR = 3, 10.0, 900.0  # the last two in seconds
_UNITS_A_SECOND = 1000  # a larger fleet is ranked less often, however many browsers ask
_STROKES = str.maketrans("øłđ", "old")  # Unicode does not take these apart


class Standing(NamedTuple):
    """How a unit stands. Its last row counts only if that is recent enough to stand for the present."""

    condition: str
    troubles: list[str]  # the first is the one to tell
    suspects: list[str]  # without those that an operator has taken out of service
    peak: float  # the larger of the two indices

    @property
    def gravity(self) -> tuple[int, float]:
        """A key that sorts the worst first. Indices count by powers of two, or the list would never stand still."""
        if not self.troubles:
            return len(GRAVITY), 0.0
        return GRAVITY.index(self.troubles[0]), -int(np.log2(min(max(self.peak, 1.0), 1e9)))


def standing(
    registry: Registry, key: UnitKey, arrived: float, last: tuple[Results, tuple[str, ...]] | None
) -> Standing:
    """`last` is the unit's last row, and the names of its tags."""
    if key.model not in registry.models:
        return Standing("silent", ["no_model"], [], 0.0)
    if last is None or not _recent(registry, key, arrived):
        return Standing("silent", ["silent"], [], 0.0)
    results, tags = last
    if not (reasons := results.reasons.item()):
        return Standing("good", [], [], 0.0)
    flags = results.suspects[0]
    suspects = [tags[j] for j in flags.nonzero()[0] if not flags[j] & Reason.OUT_OF_SERVICE]
    found = set(reason_names(reasons & ~Reason.COLLINEARITY if reasons & _EXPLAINED else reasons))
    troubles = [name for name in GRAVITY if name in found or (name == "suspects" and suspects)]
    troubles.sort(key=lambda name: name not in _NO_ESTIMATE)
    peak = float(np.nan_to_num(results.indices).max())
    return Standing(STATUS_NAMES[results.status.item()], troubles, suspects, peak)


def _recent(registry: Registry, key: UnitKey, arrived: float) -> bool:
    if (served := registry.models.get(key.model)) is None:
        return False
    period = served.model.manifest.period
    return time.time() - arrived <= (max(_SILENT_PERIODS * period, _SILENT_LEAST) if period else _SILENT_IRREGULAR)


class Fleet:
    def __init__(self, registry: Registry, store: Store, tracker: UnitTracker) -> None:
        self._registry, self._store, self._tracker = registry, store, tracker
        self._ranked: list[tuple[UnitKey, float, Standing]] = []  # each with the arrival of its last row
        self._good_until = 0.0
        self._ranking = asyncio.Lock()

    async def listing(self, search: str, only: str) -> dict[str, object]:
        """`search` is part of a name, and `only` one of CONDITIONS; either may be empty."""
        async with self._ranking:
            if time.monotonic() >= self._good_until:
                await self._rank()
        counts, found, search = dict.fromkeys(CONDITIONS, 0), [], _plain(search)
        async for key, arrived, state in paced(self._ranked):
            counts[state.condition] += 1
            if only in ("", state.condition) and (not search or search in _plain("/".join(key))):
                found.append((key, arrived, state))
        lines = [
            key._asdict() | state._asdict() | {"age": time.time() - arrived, "suspects": state.suspects[:4]}
            for key, arrived, state in found[:MOST_LISTED]
        ]
        models = [{"name": name, "version": at, "error": error} for name, at, error in self._registry.statuses()]
        loading = not self._registry.scanned
        return {"counts": counts, "found": len(found), "units": lines, "models": models, "loading": loading}

    async def _rank(self) -> None:
        arrivals, rows, tracker = {}, {}, self._tracker
        async for key in paced({*tracker.units, *tracker.dormant, *self._store.unattended}):
            tracked, last = tracker.units.get(key), None
            if tracked and tracked.active:
                arrived, last = tracked.arrived, tracked.last
            elif not (arrived := tracker.dormant.get(key) or self._store.unattended.get(key, 0.0)):
                continue
            arrivals[key] = arrived
            if last:
                rows[key] = last.results, last.served.names.tags
        # After a restart, or the loss of another replica, a standing fault must not wait for the unit's next row.
        unseen = [key for key, arrived in arrivals.items() if key not in rows and _recent(self._registry, key, arrived)]
        with suppress(StoreDown):
            async for key, journal in journals(self._store, unseen):
                rows[key] = results_of(journal.last_row), journal.columns.names["tags"]
        ranked = [
            (key, arrived, standing(self._registry, key, arrived, rows.get(key)))
            async for key, arrived in paced(arrivals.items())
        ]
        self._ranked = sorted(ranked, key=lambda line: (line[2].gravity, line[0]))
        self._good_until = time.monotonic() + len(ranked) / _UNITS_A_SECOND


def _plain(name: str) -> str:
    """Without case, spaces or accents."""
    letters = unicodedata.normalize("NFKD", folded(name)).translate(_STROKES)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
