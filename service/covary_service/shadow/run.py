"""One candidate beside one version of a model. Scoring drops its work here, and a thread takes it up later."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from covary import Model
from covary.arrays import Floats
from covary.evidence import Evidence, Translation
from covary.rows import Results, Rows
from covary.state.stored import State
from covary_service.batching.batch import ScoredBatch, joined_rows
from covary_service.shadow.unit import ShadowUnit

MOST_WAITING, MOST_WAITING_VALUES = 2000, 1_000_000  # beyond these, rows are passed over rather than waited for
SAMPLED_UNITS = 4


class Work(NamedTuple):
    unit: str
    state: State | None  # the live one, before any rows; None for a new unit
    scored: ScoredBatch | None  # None for a lab result or a command


@dataclass(frozen=True)
class Summary:
    """Made by the thread, and never changed, so that a scrape can read it."""

    evidence: Evidence = field(default_factory=Evidence)
    latest: dict[str, dict[str, float]] = field(default_factory=dict)  # by unit, then target


class ShadowRun:
    def __init__(self, live: Model, candidate: Model, most_units: int) -> None:
        Translation(live.schema, candidate.schema)  # which refuses tags that the live model does not take
        self.live, self.candidate, self.started = live, candidate, time.time()
        self.summary = Summary()
        self.skipped = Counter({"busy": 0, "unit_limit": 0})  # rows
        self._most_units = most_units
        self._admitted: set[str] = set()
        self._waiting: list[Work] = []
        self._waiting_values = 0
        # Only the thread touches these.
        self._units: dict[str, ShadowUnit] = {}
        self._totals = Evidence()
        self._labs_changed = False

    def offer(self, unit: str, state: State | None, scored: ScoredBatch | None = None) -> None:
        """On the event loop, so it only keeps references."""
        rows = len(scored.results.status) if scored else 0
        if unit not in self._admitted and (not scored or len(self._admitted) >= self._most_units):
            self.skipped["unit_limit"] += rows
        elif len(self._waiting) >= MOST_WAITING or self._waiting_values >= MOST_WAITING_VALUES:
            self.skipped["busy"] += rows
        else:
            self._admitted.add(unit)
            self._waiting.append(Work(unit, state, scored))
            self._waiting_values += rows * len(self.live.schema.tags)

    def take(self) -> list[Work]:
        waiting, self._waiting, self._waiting_values = self._waiting, [], 0
        return waiting

    def work(self, waiting: list[Work]) -> None:
        by_unit = defaultdict(list)
        for item in waiting:
            by_unit[item.unit].append(item)
        for name, items in by_unit.items():
            self._follow(name, items)
        tables = self.summary.evidence.pairs
        if self._labs_changed:
            pairs: dict[str, list[Floats]] = defaultdict(list)
            for unit in self._units.values():
                for target, own in unit.pairs.items():
                    pairs[target] += own.values()
            tables = {target: np.array(rows).reshape(-1, 7) for target, rows in pairs.items()}
            self._labs_changed = False
        evidence = replace(self._totals, counts=self._totals.counts.copy(), pairs=tables)
        self.summary = Summary(evidence, {name: unit.latest for name, unit in self._units.items()})

    def samples(self) -> list[Rows]:
        """Of the units that have the most rows. For the thread."""
        return sorted((unit.sample() for unit in self._units.values()), key=lambda r: -len(r.values))[:SAMPLED_UNITS]

    def _follow(self, name: str, items: list[Work]) -> None:
        """Rows with nothing between them are scored in one pass."""
        unit, batches = self._units.get(name), list[ScoredBatch]()
        for _, state, scored in items:
            if unit is None or state is None:
                self._score(unit, batches)
                earlier, unit = unit, ShadowUnit(self.live, self.candidate, name, state)
                unit.pairs, self._units[name] = (earlier or unit).pairs, unit
            elif unit.is_behind(state):
                self._score(unit, batches)
                unit.catch_up(state)
                self._labs_changed = True
            batches += [scored] if scored else []
        self._score(unit, batches)

    def _score(self, unit: ShadowUnit | None, batches: list[ScoredBatch]) -> None:
        if unit and batches:
            rows = joined_rows([call.rows for scored in batches for call in scored.batch.calls])
            unit.score(rows, Results.joined(scored.results for scored in batches), self._totals)
            batches.clear()
