"""Scoring the waiting calls of many units in one pass of the engine. No I/O, so a thread can do it."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary import commands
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
            state = state._replace(sequence=first + count - 1)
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
        bounds = np.cumsum([0, *(len(part.values) for part in parts)])
        results, states = served.model.step_many(states, joined_rows(parts), bounds)
        by_unit = [results.part(start, stop) for start, stop in pairwise(bounds.tolist())]
    if not store_up:
        results.distrust(Reason.STATE_UNAVAILABLE)
    changed = np.count_nonzero(results.changes) or np.count_nonzero(results.marks)
    scored = []
    for batch, rows, own, state in zip(batches, parts, by_unit, states, strict=True):
        new_unit = store_up and batch.before.state is None and bool(batch.key.unit)
        answers, start = [], 0
        for call in batch.calls:
            stop = start + len(call.rows.values)
            part = own if len(batch.calls) == 1 else own.part(start, stop)
            answers.append(Answer(served.version, served.names, part, state.overrides, new_unit=new_unit and not start))
            start = stop
        changes = (
            events(served.model, rows, own, EVENT_ROWS) if changed and (own.changes.any() or own.marks.any()) else ()
        )
        before, recorded = batch.before, None
        if store_up and batch.key.unit:
            recorded = served.recorder.after_rows(before.journal, (before.state, state), rows.values, own, changes)
        scored.append(ScoredBatch(batch, state, own, answers, changes, recorded))
    return scored


def joined_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    values, times, distrusted, ages = zip(*parts, strict=True)

    def optional(arrays: Sequence[NDArray[Any] | None], absent: float, axes: int) -> NDArray[Any] | None:
        if not [array for array in arrays if array is not None]:
            return None
        pairs = zip(arrays, values, strict=True)
        return np.concatenate([np.full(like.shape[:axes], absent) if got is None else got for got, like in pairs])

    return Rows(
        np.concatenate(values), optional(times, np.nan, 1), optional(distrusted, False, 2), optional(ages, np.nan, 2)
    )
