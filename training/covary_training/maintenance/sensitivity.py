"""The smallest detectable fault of each tag, found by adding offsets to real rows and scoring them.

A limit in the manifest would not do: what a monitor notices also depends on how far it has followed the plant.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from covary.arrays import Bools, Floats
from covary.engine import Engine
from covary.rows import Results, Rows, Status
from covary.state.stored import State

FAULT_ROWS, TRIALS = 30, 24
SMALLEST, LARGEST, HALVINGS = 0.002, 16.0, 8  # standard deviations; the result is good to 4%


class Sensitivity(NamedTuple):
    size: float  # in engineering units
    suspect: bool  # on most rows, with no fault added


def smallest_faults(model: Engine, stretches: Sequence[Rows], scales: Mapping[str, float]) -> dict[str, Sensitivity]:
    """For each tag in `scales`, the sudden offset that is noticed in half of the trials; infinite if none is.

    An offset is noticed if, on half of its rows, it makes its tag suspect or raises an alert that is not on without it.
    """
    states, parts = _trials(model, stretches)
    if not states:
        return {}
    rows = Rows._make(None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))
    bounds, signs = FAULT_ROWS * np.arange(len(states) + 1), (-1.0) ** np.arange(len(states))
    healthy = model.step_many(states, rows, bounds)[0]

    def noticed(j: int, offsets: Floats) -> Bools:
        values = rows.values.copy()
        values[:, j] += np.repeat(signs * offsets, FAULT_ROWS)
        faulty = model.step_many(states, rows._replace(values=values), bounds)[0]
        new = (_flags(faulty, j) & ~_flags(healthy, j)).any(axis=1)
        return np.asarray(new.reshape(-1, FAULT_ROWS).mean(axis=1) >= 0.5)

    found = {}
    for name, scale in scales.items():
        j = model.schema.position(name)
        low, high = np.full(len(states), SMALLEST * scale), np.full(len(states), LARGEST * scale)
        for _ in range(HALVINGS):
            middle = np.sqrt(low * high)
            hit = noticed(j, middle)
            low, high = np.where(hit, low, middle), np.where(hit, middle, high)
        size = float(np.median(np.where(high < LARGEST * scale, high, math.inf)))
        found[name] = Sensitivity(size, bool(np.mean(healthy.suspects[:, j] > 0) >= 0.5))
    return found


def _trials(model: Engine, stretches: Sequence[Rows]) -> tuple[list[State], list[Rows]]:
    """Evenly spread pieces, each with the state in which the model reaches it."""
    states, parts = list[State](), list[Rows]()
    usable = [rows for rows in stretches if len(rows.values) >= 2 * FAULT_ROWS]
    for rows in usable:
        count = math.ceil(TRIALS * len(rows.values) / sum(len(each.values) for each in usable))
        state, reached = model.fresh_state(), 0
        for start in np.unique(np.linspace(FAULT_ROWS, len(rows.values) - FAULT_ROWS, count + 1)[1:].astype(int)):
            state, reached = model.step(state, rows.part(reached, start))[1], start
            states.append(state)
            parts.append(rows.part(start, start + FAULT_ROWS))
    return states, parts


def _flags(results: Results, j: int) -> Bools:
    return np.column_stack([results.alerts, results.suspects[:, j] > 0, results.status == Status.BAD])
