"""The smallest detectable fault of each tag, found by adding offsets to real rows and scoring them.

A limit in the manifest would not do: what a monitor notices also depends on how far it has followed the plant.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from covary.arrays import Bools, Floats, Ints
from covary.engine import Engine
from covary.rows import Results, Rows, Status
from covary.state.stored import State
from covary_training.numerics.parallel import in_threads
from covary_training.progress import reached

FAULT_ROWS, TRIALS = 30, 24
SMALLEST, LARGEST, HALVINGS = 0.002, 16.0, 8  # standard deviations; the result is good to 4%


class Sensitivity(NamedTuple):
    size: float  # in engineering units
    suspect: bool  # on most rows, with no fault added


def smallest_faults(model: Engine, stretches: Sequence[Rows], scales: Mapping[str, float]) -> dict[str, Sensitivity]:
    """For each tag in `scales`, the sudden offset that is noticed in half of the trials; infinite if none is.

    An offset is noticed if, on half of its rows, it makes its tag suspect or raises an alert that is not on without it.
    """
    monitor = Engine(
        model.manifest.model_copy(update={"targets": (), "features": (), "lag_errors": None}), model.learned
    )
    states, parts = _trials(monitor, stretches)
    if not states:
        return {}
    rows = Rows._make(None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))
    bounds, signs = FAULT_ROWS * np.arange(len(states) + 1), (-1.0) ** np.arange(len(states))
    healthy, done = monitor.step_many(states, rows, bounds)[0], count(1)

    def noticed(j: int, trials: Ints, offsets: Floats) -> Bools:
        places = (bounds[trials, None] + np.arange(FAULT_ROWS)).ravel()
        own = rows.chosen(places)
        own.values[:, j] += np.repeat(signs[trials] * offsets, FAULT_ROWS)
        faulty = monitor.step_many([states[k] for k in trials], own, bounds[: len(trials) + 1])[0]
        new = (_flags(faulty, j) & ~_flags(healthy, j)[places]).any(axis=1)
        return np.asarray(new.reshape(-1, FAULT_ROWS).mean(axis=1) >= 0.5)

    def search(name: str) -> Sensitivity:
        j, largest = model.schema.position(name), LARGEST * scales[name]
        low, high = np.full(len(states), SMALLEST * scales[name]), np.full(len(states), largest)
        for _ in range(HALVINGS):
            # Only the median counts, so a trial is dropped once it is known to lie on one side of it.
            trials = np.flatnonzero(np.isin(high, np.sort(high)[[(len(high) - 1) // 2, len(high) // 2]]))
            middle = np.sqrt(low[trials] * high[trials])
            hit = noticed(j, trials, middle)
            high[trials[hit]], low[trials[~hit]] = middle[hit], middle[~hit]
        reached("trying faults", next(done) / len(scales))
        size = float(np.median(np.where(high < largest, high, math.inf)))
        return Sensitivity(size, bool(np.mean(healthy.suspects[:, j] > 0) >= 0.5))

    return dict(zip(scales, in_threads(search, scales), strict=True))


def _trials(model: Engine, stretches: Sequence[Rows]) -> tuple[list[State], list[Rows]]:
    """Evenly spread pieces, each with the state in which the model reaches it."""
    states, parts = list[State](), list[Rows]()
    usable = [rows for rows in stretches if len(rows.values) >= 2 * FAULT_ROWS]
    for rows in usable:
        pieces = math.ceil(TRIALS * len(rows.values) / sum(len(each.values) for each in usable))
        state, scored = model.fresh_state(), 0
        for start in np.unique(np.linspace(FAULT_ROWS, len(rows.values) - FAULT_ROWS, pieces + 1)[1:].astype(int)):
            state, scored = model.step(state, rows.part(scored, start))[1], start
            states.append(state)
            parts.append(rows.part(start, start + FAULT_ROWS))
    return states, parts


def _flags(results: Results, j: int) -> Bools:
    return np.column_stack([results.alerts, results.suspects[:, j] > 0, results.status == Status.BAD])
