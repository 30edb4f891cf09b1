"""The one scoring path: (model, state, rows) -> (results, state)."""

import copy
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from covary._numba.references import pinned
from covary.arrays import Bools, Bytes, Floats, Ints
from covary.bundle.manifest import LagErrors, Manifest
from covary.checks.clock import place
from covary.errors import InputError
from covary.judge import NOTHING, REGION, Given, Judged, judge
from covary.monitor.charts import STATISTICS
from covary.monitor.memory import Scratch, new_scratch
from covary.monitor.parameters import MonitorArrays, compile_monitor
from covary.prediction import archive, lag_errors, lags, position
from covary.prediction.archive import Prediction
from covary.prediction.bias import target_rules
from covary.prediction.estimates import LabWork, Predicted, finish
from covary.prediction.features import Features, make_features
from covary.prediction.lab import LogEntry, confirms, read_log, stored_log
from covary.rows import Mark, Reason, Results, Rows
from covary.schema import Schema
from covary.state import memory
from covary.state.handover import Handover
from covary.state.overrides import AUTOMATIC, Command, Overrides
from covary.state.stored import LabHistory, State

PREDICT_ROWS = 2048  # per run of the graph, so that its intermediate arrays stay in cache
CUT_ROWS = 64  # per pass while a cut is likely, since rows after it are scored again
_FLOAT, _BOOL = np.dtype(np.float64), np.dtype(np.bool_)


class Engine:
    """Safe to share between threads. Training runs one with no targets to calibrate limits and repair its rows."""

    def __init__(
        self,
        manifest: Manifest,
        learned: MonitorArrays,
        predict: Callable[[Floats], Floats] | None = None,
        version: str = "",
    ) -> None:
        self.manifest, self.learned, self.version, self.schema = manifest, learned, version, Schema(manifest)
        self.rules = target_rules(manifest)
        self.layout, self._fresh = memory.fresh(self.schema, learned, version)
        self._starts = self.layout.starts
        self._predict = predict
        self._monitor = pinned(compile_monitor(manifest, learned, self.schema.read_by(manifest.running or "0")))
        self._running = self.schema.formula(manifest.running) if manifest.running else None
        self._lags = lags.plan(manifest.features, self.schema.inputs)
        self._weights = lag_errors.weights(self.schema, manifest.lag_errors or self._lag_errors())
        self._space = position.space(self.schema, predict) if predict else None
        self._no_labs = np.empty((0, len(self.rules), 2)), LogEntry.array(len(self.rules), 0)
        self._handover = Handover(self.schema, learned, predict, self._weights, self.fresh_state())
        self._accept_after = manifest.alerting.accept_after or 0
        self._threads = threading.local()

    def accepting_after(self, rows: int) -> Self:
        """The same model, taking whatever has stood for so many rows as the new normal; 0 for never."""
        if not hasattr(rows, "__index__") or not 0 <= rows < 2**62:
            raise InputError(f"accept_after is {rows!r}; it must be a whole number of rows, or 0 for never")
        other = copy.copy(self)
        other._accept_after = int(rows)
        return other

    def helped_by(self, helper: Executor) -> Self:
        """The same model, with `helper` running the graph on half of each long stretch of rows."""
        other, predict = copy.copy(self), self._predict

        def shared(features: Floats) -> Floats:
            assert predict is not None
            if len(features) < PREDICT_ROWS // 2:
                return predict(features)
            later = helper.submit(predict, features[(half := len(features) // 2) :])
            return np.concatenate([predict(features[:half]), later.result()])

        other._predict = shared if predict else None
        return other

    def fresh_state(self) -> State:
        return State(self.layout, self._fresh, (LabHistory(),) * len(self.rules))

    def adopt(self, state: State) -> State:
        """The state in this model's terms. It may come from another model or release."""
        if state.layout is self.layout:
            return state
        if state.layout.encoded == self.layout.encoded:
            return State(self.layout, *state[1:])
        return self._handover.carry(state)

    def step(self, state: State, rows: Rows, labs: Floats | None = None) -> tuple[Results, State]:
        """Score one unit's next rows. `labs` is (n, t, 2): value and sampling time of results that arrive with them."""
        state = self.adopt(state)
        if labs is None:
            return self._step(state, rows, None)
        # A result that arrives during extrapolation may change what is normal, so the pass is cut there.
        count, pieces, start = len(rows.values), list[Results](), 0
        labs = _checked("lab results", labs, (count, len(self.rules), 2), _FLOAT)
        arrives = np.isfinite(labs[:, :, 0]).sum(axis=1) > 0
        while start < count or not pieces:
            stop = min(count, start + (CUT_ROWS if self._is_outside(state) else PREDICT_ROWS * 8))
            results, after = self._step(state, rows.part(start, stop), labs[start:stop])
            if len(cuts := np.flatnonzero(arrives[start:stop] & results.alerts[:, 1])):
                if (cut := start + int(cuts[0]) + 1) < stop:
                    stop = cut
                    results, after = self._step(state, rows.part(start, stop), labs[start:stop])
                after = self.with_confirmed_region(after)
            pieces.append(results)
            state, start = after, stop
        return Results.joined(pieces), state

    def with_confirmed_region(self, state: State) -> State:
        """Take in the region that the unit has moved to, if the lab has confirmed every estimate there."""
        since = self.layout.view(state.memory, "standing")[0, 0].onset
        confirmed = (confirms(self.rules[t], history, since) for t, history in enumerate(state.labs))
        if not (self._is_outside(state) and all(confirmed)):
            return state
        values, note = state.memory.copy(), "lab results have confirmed the estimates in a new operating region"
        overrides = self.change_normal(values, state.overrides, REGION).after(_own_acceptance(note))
        return state._replace(memory=values, overrides=overrides)

    def _is_outside(self, state: State) -> bool:
        return bool(self.layout.view(state.memory, "alerts")[1, 0].on)

    def _step(self, state: State, rows: Rows, labs: Floats | None) -> tuple[Results, State]:
        memories = state.memory[None].copy()
        results, (histories,) = self._score([state], memories, _whole(len(rows.values)), rows, labs)
        return results, self._after(state, memories[0], histories, results.marks)

    def step_many(self, states: Sequence[State], rows: Rows, bounds: Ints) -> tuple[Results, list[State]]:
        """Score several units at once; unit k owns rows bounds[k]:bounds[k + 1]."""
        edges = bounds.tolist()
        if len(edges) != len(states) + 1 or edges[0] != 0 or edges[-1] != len(rows.values) or edges != sorted(edges):
            raise ValueError("bounds must rise from 0 to the number of rows, with one interval for each state")
        states = [self.adopt(state) for state in states]
        memories = np.array([state.memory for state in states]).reshape(len(states), len(self._fresh))
        results, histories = self._score(states, memories, np.array(edges, dtype=np.int64), rows, None)
        # Copies, so that one idle unit does not keep a whole batch's memory alive.
        return results, [
            self._after(state, memories[k].copy(), histories[k], results.marks[edges[k] : edges[k + 1]])
            for k, state in enumerate(states)
        ]

    def change_normal(self, values: Floats, overrides: Overrides, change: int) -> Overrides:
        """Make a `Given.change` to the memory `values`, in place. Returns overrides that agree."""
        self._judge(values[None], _whole(0), Rows(np.empty((0, len(self.schema.tags)))), 0, change)
        return self._with_offsets(overrides, values)

    def _after(self, state: State, values: Floats, labs: tuple[LabHistory, ...], marks: Bytes) -> State:
        overrides = state.overrides
        for _ in range(np.count_nonzero(marks & int(Mark.ACCEPTED)) if self._accept_after else 0):
            command = _own_acceptance(f"it had stood for {self._accept_after} rows")
            overrides = self._with_offsets(overrides, values).after(command)
        if overrides.offsets and (marks & int(Mark.GIVEN_BACK)).any():
            overrides = self._with_returns(overrides, values)
        return State(self.layout, values, labs, overrides, state.sequence, state.revision + 1)

    def _with_returns(self, before: Overrides, values: Floats) -> Overrides:
        overrides, note = self._with_offsets(before, values), "it has gone back towards its reading in training"
        for name, offset in before.offsets.items():
            if (left := overrides.offsets.get(name, 0.0)) != offset:
                overrides = overrides.after(
                    Command(action="accept_offset", name=name, who=AUTOMATIC, when=time.time(), value=left, note=note)
                )
        return overrides

    def _with_offsets(self, overrides: Overrides, values: Floats) -> Overrides:
        accepted = values[self.layout.places("sensors", "operator_offset")]
        now = self.layout.view(values, "clock")[0, 0]
        for name, offset in zip(self.schema.tags, accepted.tolist(), strict=True):
            if offset != overrides.offsets.get(name, 0.0):
                then = self.layout.view(values, "normal")[self.schema.position(name), 0].since or now.time
                overrides = overrides.accepting(name, offset, then if now.timed else None, time.time())
        return overrides

    def times(self, state: State, rows: Rows) -> Floats:
        """The times that `step` would give these rows."""
        times = np.full(len(rows.values), np.nan) if rows.times is None else np.array(rows.times, dtype=np.float64)
        place(self.layout.view(self.adopt(state).memory, "clock")[0, :].copy(), times, self.manifest.period or 0.0)
        return times

    def inspect(self, rows: Rows, *, trace: bool = False, chunk: int = 20_000) -> Iterator[tuple[Results, Judged]]:
        """The checks and repair alone, from a fresh state, a piece at a time; with their statistics if `trace`."""
        columns = STATISTICS if trace else 0
        memories = self._fresh[None].copy()
        for start in range(0, len(rows.values), chunk):
            piece = rows.part(start, start + chunk)
            yield self._judge(memories, _whole(len(piece.values)), piece, columns)

    def _score(
        self, states: Sequence[State], memories: Floats, bounds: Ints, rows: Rows, labs: Floats | None
    ) -> tuple[Results, list[tuple[LabHistory, ...]]]:
        results, judged = self._judge(memories, bounds, rows, 0)
        count, inputs = len(judged.steps), self.schema.with_calculated(judged.repaired)
        features = Features(np.zeros((count, len(self._lags.features))), np.zeros((count, len(self.rules))))
        make_features(self._lags, self._weights, self._starts, memories, bounds, inputs, judged, results, features)
        histories: list[tuple[LabHistory, ...]] = [()] * len(states)
        if self._predict is not None and self._space is not None:
            predicted = Predicted(np.empty_like(features.variances), features.variances, judged.steps, judged.repaired)
            for start in range(0, count, PREDICT_ROWS):
                part = slice(start, start + PREDICT_ROWS)
                predicted.raw[part] = self._predict(features.values[part])
            work = self._lab_work(states, count, labs)
            finish(self.rules, self._space, self._starts, memories, bounds, predicted, work, results)
            histories = self._histories(states, work)
        for k, state in enumerate(states):
            if state.overrides.state_lost:
                unconfirmed = [name not in state.overrides.confirmed for name in self.schema.targets]
                results.part(bounds[k], bounds[k + 1]).distrust(Reason.STATE_LOST, unconfirmed)
        return results, histories

    def _lab_work(self, states: Sequence[State], count: int, labs: Floats | None) -> LabWork:
        targets, ends = len(self.rules), np.zeros(len(states) + 1, np.int64)
        if labs is None or np.isnan(labs).all():
            return LabWork(*self._no_labs, np.empty((targets, count), Prediction.dtype), ends)  # type: ignore[arg-type]
        earlier = [archive.unpacked(history) for history in states[0].labs]
        ends[0] = most = max(map(len, earlier))
        table = Prediction.array(targets, most + count)
        for t, own in enumerate(earlier):
            table[t, most - len(own) : most] = own
        return LabWork(labs, np.stack([read_log(history) for history in states[0].labs]), table, ends)  # type: ignore[arg-type]

    def _histories(self, states: Sequence[State], work: LabWork) -> list[tuple[LabHistory, ...]]:
        ends, window, size = work.ends.tolist(), self.manifest.lab_window + 1, Prediction.dtype.itemsize
        written, row = work.predictions.tobytes(), work.predictions.strides[0]
        histories = []
        for state, start, stop in zip(states, ends, ends[1:], strict=False):
            own = [
                archive.appended(history, written[t * row + start * size : t * row + stop * size], window)
                for t, history in enumerate(state.labs)
            ]
            if len(work.arriving):
                own = [history._replace(log=stored_log(work.logs[t, :])) for t, history in enumerate(own)]
            histories.append(tuple(own))
        return histories

    def _judge(
        self, memories: Floats, bounds: Ints, rows: Rows, trace: int, change: int = NOTHING
    ) -> tuple[Results, Judged]:
        given = self._given(memories, bounds, rows, change)
        results, judged = self._outputs(len(given.values), trace)
        judge(self._monitor, self._starts, memories, bounds, given, self._scratch(), results, judged)
        return results, judged

    def _outputs(self, n: int, trace: int) -> tuple[Results, Judged]:
        m, t = len(self.schema.tags), len(self.rules)
        results = Results(
            np.empty(n),
            np.empty(n, np.uint8),
            np.empty(n, np.uint32),
            np.empty((n, 2)),
            np.empty((n, 2), np.bool_),
            np.empty((n, 2), np.int8),
            np.empty((n, m), np.uint8),
            np.empty((n, m)),
            np.empty((n, m)),
            np.empty((n, m)),
            np.empty((n, t, 4)),
            np.empty((n, t), np.uint8),
            np.empty((n, m)),
            np.empty((n, m)),
            np.empty(n),
            np.empty(n),
            np.empty((n, m), np.uint8),
            np.empty(n, np.uint8),
            np.empty(n),
        )
        judged = Judged(np.empty((n, m)), np.empty(n, np.int64), np.zeros((n, m)), np.empty(n), np.empty((n, trace)))
        return results, judged

    def _scratch(self) -> Scratch:
        if not hasattr(self._threads, "scratch"):
            scratch = new_scratch(self.learned.relation(), STATISTICS, self._starts[memory.CHECKED_PARTS])
            self._threads.scratch = pinned(scratch)
        return cast(Scratch, self._threads.scratch)

    def _given(self, memories: Floats, bounds: Ints, rows: Rows, change: int) -> Given:
        n, m = len(rows.values), len(self.schema.tags)
        values, (times, distrusted, ages, stopped) = _checked("values", rows.values, (n, m), _FLOAT), _unsaid(n)
        if rows.times is not None:
            times = _checked("times", rows.times, (n,), _FLOAT)
        if rows.distrusted is not None:
            distrusted = _checked("qualities", rows.distrusted, (n, m), _BOOL)
        if rows.ages is not None:
            ages = _checked("ages", rows.ages, (n, m), _FLOAT)
        if self._running is not None:
            offsets = memories[:, self.layout.places("sensors", "operator_offset")]
            stopped = self._running(values - offsets.repeat(np.diff(bounds), axis=0) if offsets.any() else values) == 0
        return Given(values, times, distrusted, ages, stopped, self._accept_after, change)

    def _lag_errors(self) -> LagErrors:
        """For a bundle of format 1, whose only rows are those of its self-test."""
        if self._predict is None:
            return LagErrors(moves={}, per_lag=dict.fromkeys(self.schema.targets, (0.0,) * self._lags.depth))
        if self.manifest.self_test is None:
            raise ValueError("a model with targets needs its lag errors or its test rows")
        rows = np.array(self.manifest.self_test.values, dtype=np.float64)
        return lag_errors.measure(self.schema, self._predict, rows[:-1], rows[1:])


def _own_acceptance(note: str) -> Command:
    return Command(action="accept_normal", name="", who=AUTOMATIC, when=time.time(), note=note)


# Most calls have the same few sizes, and making these would be a fifth of a one-row call. Kernels only read them.
@lru_cache(maxsize=4)
def _whole(count: int) -> Ints:
    return np.array([0, count], np.int64)


@lru_cache(maxsize=4)
def _unsaid(count: int) -> tuple[Floats, Bools, Floats, Bools]:
    return np.full(count, np.nan), np.empty((count, 0), _BOOL), np.empty((count, 0)), np.zeros(count, _BOOL)


def _checked(name: str, array: Floats | Bools, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """One layout only, since kernels check neither bounds nor types."""
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return array if array.dtype is dtype and array.flags.carray else np.array(array, dtype=dtype, order="C")
