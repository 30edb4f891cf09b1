"""Lagged and filtered features from repaired rows. Training builds its features with the same kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from covary.arrays import Floats, Ints
from covary.jit import kernel, rowwise
from covary.manifest import Feature
from covary.memory import Shape, history, watch


class LagPlan(NamedTuple):
    sources: Ints  # (lagged,) the column of a row that feeds each ring
    levels: Ints  # (lagged,) the level that the ring indicates, or -1 for a plain value
    features: Ints  # (f, 3) ring, lag, window


def plan(features: Sequence[Feature], columns: Sequence[str]) -> LagPlan:
    keys = [(columns.index(f.tag), -1 if f.level is None else f.level) for f in features]
    rings = {key: ring for ring, key in enumerate(dict.fromkeys(keys))}
    sources, levels = np.array(list(rings), dtype=np.int64).reshape(-1, 2).T
    table = [(rings[key], f.lag, f.window) for key, f in zip(keys, features, strict=True)]
    return LagPlan(sources.copy(), levels.copy(), np.array(table, dtype=np.int64).reshape(-1, 3))


def lagged(
    features: Sequence[Feature], columns: Sequence[str], values: Floats, steps: Ints, wanted: Ints | None = None
) -> Floats:
    """The features of a whole table from a fresh start, for the ascending rows in `wanted` (default: all).

    `steps[i]` is the number of periods between row i and the one before it.
    """
    lags = plan(features, columns)
    wanted = np.arange(len(values)) if wanted is None else wanted
    slots = np.full(len(values), -1)
    slots[wanted] = np.arange(len(wanted))
    out = np.empty((len(wanted), len(features)))
    rings = np.zeros((len(lags.sources), max((f.lag + f.window for f in features), default=1)))
    _fill(lags, rings, -1, np.ascontiguousarray(values), steps, slots, out)
    return out


@kernel
def unit_features(lags: LagPlan, shape: Shape, memories: Floats, bounds: Ints, values: Floats, steps: Ints) -> Floats:
    out = np.empty((len(values), len(lags.features)))
    for k in range(len(memories)):
        unit, a, b = watch(memories[k], shape).unit[0], bounds[k], bounds[k + 1]
        rings = history(memories[k], shape)
        unit.lag_head = _fill(lags, rings, int(unit.lag_head), values[a:b], steps[a:b], np.arange(a, b), out)
    return out


@rowwise
def _input(lags: LagPlan, row: Floats, ring: int) -> float:
    value = row[lags.sources[ring]]
    return float(value) if lags.levels[ring] < 0 else 1.0 * (abs(value - lags.levels[ring]) < 0.5)


@kernel
def _fill(lags: LagPlan, rings: Floats, head: int, values: Floats, steps: Ints, slots: Ints, out: Floats) -> int:
    """Push each row into the rings and write its features to `out[slots[i]]`, if that is not -1. Returns the head."""
    depth = rings.shape[1]
    for i in range(len(values)):
        step = depth + 1 if head < 0 else steps[i]
        before, head = max(head, 0), (max(head, 0) + min(max(step, 0), depth)) % depth
        for ring in range(len(rings) if step >= 0 else 0):
            value, last = _input(lags, values[i], ring), rings[ring, before]
            for back in range(min(max(step, 1), depth)):
                # A short gap is bridged by a straight line; after a long one the past is taken to equal the present.
                rings[ring, head - back] = value + (last - value) * back / step if 1 < step <= depth else value
        for f in range(len(lags.features) if slots[i] >= 0 else 0):
            ring, lag, window = lags.features[f, 0], lags.features[f, 1], lags.features[f, 2]
            total = 0.0
            if step < 0 and lag == 0:  # a row behind the clock stands in for the newest, without entering
                total = _input(lags, values[i], ring) - rings[ring, head]
            for back in range(lag, lag + window):
                total += rings[ring, head - back]  # a negative index wraps round the ring
            out[slots[i], f] = total / window
    return head
