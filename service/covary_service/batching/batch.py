"""Scoring the waiting calls of many units in one pass of the engine. No I/O, so a thread can do it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from covary import commands
from covary.arrays import Floats
from covary.events import Event, events
from covary.rows import Reason, Results, Rows
from covary.state.stored import State
from covary_service.history.recording import Recorded
from covary_service.registry import ServedModel
from covary_service.settings import EVENT_ROWS
from covary_service.stores.retries import FirstAnswer, window
from covary_service.stores.stored_unit import UNKNOWN_UNIT, StoredUnit, UnitKey, UnitUpdate
from covary_service.wire.answers import Answer


@dataclass(slots=True)
class ScoreCall:
    served: ServedModel
    rows: Rows
    sequence: int | None
    reply: "asyncio.Future[Answer]"
    earlier: Answer | None = None  # for leading rows that were scored before; `rows` are then the rest


@dataclass(slots=True)
class UnitBatch:
    """One unit's calls, scored as one run of rows."""

    key: UnitKey
    calls: list[ScoreCall]
    before: StoredUnit = UNKNOWN_UNIT


@dataclass(slots=True)
class ScoredBatch:
    batch: UnitBatch
    state: State
    results: Results  # for all the batch's rows
    answers: list[Answer]  # one for each call
    events: Sequence[Event]
    recorded: Recorded | None  # None if nothing is to be stored

    def to_update(self) -> UnitUpdate:
        before = self.batch.before
        numbered = [
            FirstAnswer(call.sequence, call.rows.values, answer)
            for call, answer in zip(self.batch.calls, self.answers, strict=True)
            if call.sequence is not None
        ]
        state, spans = self.state, before.spans
        if numbered:
            spans = window(spans, [(first, len(values)) for first, values, _ in numbered])
            first, count = spans[-1]
            state = State(state.layout, state.memory, state.labs, state.overrides, first + count - 1, state.revision)
        journal, items = self.recorded or (None, ())
        return UnitUpdate(self.batch.key, before, before.after_rows(state, spans, journal), numbered, items)


def current_state(served: ServedModel, stored: StoredUnit, unit: str) -> State:
    """The stored state as the model in service needs it now."""
    if stored.state is None:
        first = commands.first_state(served.model, unit)
        return commands.mark_lost(first) if stored.lost else first
    state = served.model.adopt(stored.state)
    return commands.expire(served.model, state, time.time()) if state.overrides.out_of_service else state


def score(served: ServedModel, batches: Sequence[UnitBatch], store_up: bool = True) -> list[ScoredBatch]:
    """Without `store_up` the states did not come from the store, and every answer says so."""
    parts = [joined_rows([call.rows for call in batch.calls]) for batch in batches]
    states = [current_state(served, batch.before, batch.key.unit) for batch in batches]
    if len(batches) == 1:
        results, state = served.model.step(states[0], parts[0])
        by_unit, states = [results], [state]
    else:
        bounds = [0, *accumulate([len(part.values) for part in parts])]
        results, states = served.model.step_many(states, joined_rows(parts), np.array(bounds))
        by_unit = _split(results, bounds)
    if not store_up:
        results.distrust(Reason.STATE_UNAVAILABLE)
    changed, scored = _has_events(results), []
    for batch, rows, own, state in zip(batches, parts, by_unit, states, strict=True):
        before, kept = batch.before, store_up and batch.key.unit != ""
        by_call = [own]
        if len(batch.calls) > 1:
            by_call = _split(own, [0, *accumulate([len(call.rows.values) for call in batch.calls])])
        answers = [Answer(served.version, served.names, part, state.overrides) for part in by_call]
        if kept and before.state is None:
            answers[0] = answers[0]._replace(new_unit=True)
        found = events(served.model, rows, own, EVENT_ROWS) if changed and _has_events(own) else ()
        recorded = None
        if kept:
            recorded = served.recorder.after_rows(before.journal, (before.state, state), rows.values, own, found)
        scored.append(ScoredBatch(batch, state, own, answers, found, recorded))
    return scored


def _has_events(results: Results) -> bool:
    flags = results.changes.tobytes() + results.marks.tobytes()
    return flags != bytes(len(flags))


def _split(results: Results, bounds: list[int]) -> list[Results]:
    if bounds[-1] == len(bounds) - 1:  # single rows, as most are: numpy then makes the views twice as fast
        return [*map(Results._make, zip(*[cast(Floats, field)[:, None] for field in results], strict=True))]
    return [results.part(start, stop) for start, stop in pairwise(bounds)]


def joined_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    values, times, distrusted, ages = zip(*parts, strict=True)
    optional = (
        _joined(times, values, np.nan, 1),
        _joined(distrusted, values, False, 2),
        _joined(ages, values, np.nan, 2),
    )
    return Rows(np.concatenate(values), *optional)


def _joined(arrays: Sequence[NDArray[Any] | None], values: Sequence[Floats], absent: float, axes: int) -> Any:
    if not [array for array in arrays if array is not None]:
        return None
    pairs = zip(arrays, values, strict=True)
    return np.concatenate([np.full(like.shape[:axes], absent) if got is None else got for got, like in pairs])
