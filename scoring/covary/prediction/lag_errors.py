"""What a doubtful past adds to an estimate's error: rows that are missing, untrusted or rebuilt stay in the lags.

A past row's doubt is counted in moves, the RMS change of the tags from one row to the next. The tags are taken to be
random walks, so a gap is a Brownian bridge. Smooth tags keep their direction, and so leave a past that is known at one
end only faster than a walk does. `LagErrors` says what one move at each lag does to each estimate.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary._numba.jit import inline_subroutine
from covary._numba.structs import Records, Struct
from covary.arrays import Floats
from covary.bundle.manifest import LagErrors
from covary.checks.clock import RESTART
from covary.prediction.lags import plan, steady_features
from covary.schema import Schema


class Slot(Struct):
    """The doubt of one past row, in moves."""

    unseen: float  # it was filled in
    stray: float  # it was not trusted, and lay so far from the last that was


class Newest(Struct):
    """Where the lag history stands."""

    head: float  # its newest slot
    rows: float  # that have entered it
    behind: float = RESTART  # periods since that slot
    doubtful: float  # for so many more periods a slot within the lags has some doubt


class InputDoubt(Struct):
    trusted: float = math.nan  # the tag's value on the last trusted row
    error: float  # the largest error of a rebuilt value that is still in its lags, in standard deviations
    age: float  # rows since that


class Weights(NamedTuple):
    per_lag: Floats  # (t, depth) see `LagErrors`
    metric: Floats  # (m,) turns the tags' squared changes into squared moves
    farthest: float  # moves between two unrelated rows
    hurst: float  # rows that are k apart differ by k to this power, in moves: from 0.5 for a walk to 1 for a ramp
    sensitivity: Floats  # (t, m)
    reach: Floats  # (m,) each tag's deepest lag


def measure(schema: Schema, predict: Callable[[Floats], Floats], before: Floats, after: Floats) -> LagErrors:
    """From pairs of consecutive rows, (n, m) each."""
    manifest = schema.manifest
    if not len(before):  # no row follows another, so no lag was learned from either
        before = after = np.full((1, len(manifest.tags)), np.nan)
    typical = np.array([tag.typical for tag in manifest.tags])
    known = np.isfinite(before + after)
    before, after = (schema.with_calculated(np.where(known, rows, typical)) for rows in (before, after))
    table, depth = plan(manifest.features, schema.inputs)
    base, moved = (steady_features(manifest.features, schema.inputs, rows) for rows in (before, after))
    start, per_lag = predict(base), np.zeros((depth, len(manifest.targets)))
    for lag in range(1, depth):
        share = ((table[:, 1] <= lag) & (lag < table[:, 1] + table[:, 2])) / table[:, 2]
        per_lag[lag] = np.sqrt(np.mean((predict(base + share * (moved - base)) - start) ** 2, axis=0))
    moves = np.sqrt(np.mean((after - before) ** 2, axis=0))
    return LagErrors(
        moves={schema.tags[j]: moves[j] for j in np.flatnonzero(_reach(schema))},
        per_lag=dict(zip(schema.targets, map(tuple, per_lag.T.tolist()), strict=True)),
    )


def weights(schema: Schema, errors: LagErrors) -> Weights:
    targets, tags = schema.manifest.targets, schema.tags
    sensitivity = np.array([[target.sensitivity.get(name, 0.0) for name in tags] for target in targets])
    sensitivity = sensitivity.reshape(len(targets), len(tags))
    moves = np.array([errors.moves.get(name, 0.0) for name in tags])
    need = np.array([target.half_width**-2 for target in targets]) @ sensitivity**2 * (moves > 0) / schema.scales**2
    metric = need / (need @ moves**2 or 1.0)
    depth = plan(schema.manifest.features, schema.inputs).depth
    per_lag = np.array([errors.per_lag[name] for name in schema.targets]).reshape(len(targets), depth)
    far = math.sqrt(max(metric @ np.array([errors.far_moves.get(name, 0.0) for name in tags]) ** 2, 1.0))
    hurst = min(max(math.log(far, max(depth - 1, 2)), 0.5), 1.0)
    farthest = math.sqrt(max(2 * metric @ schema.scales**2, 1.0))
    return Weights(per_lag, metric, farthest, hurst, sensitivity, _reach(schema))


def _reach(schema: Schema) -> Floats:
    formulas = {tag.name: tag.formula for tag in schema.manifest.calculated}
    reach = np.zeros(len(schema.tags))
    for feature in schema.manifest.features:
        tags = schema.read_by(formulas[feature.tag]) if feature.tag in formulas else [schema.position(feature.tag)]
        reach[tags] = np.maximum(reach[tags], feature.lag + feature.window - 1)
    return reach


@inline_subroutine
def note_gap(slots: Records[Slot], head: int, step: int, depth: int, hurst: float) -> None:
    """Follows `covary.prediction.lags.push`."""
    for back in range(max(step, 1) if step <= depth else len(slots)):
        slot = slots[head - back]
        slot.unseen = math.sqrt(back * (step - back) / step) if 0 < back < step <= depth else back**hurst
        slot.stray = 0.0


@inline_subroutine
def note_trust(weights: Weights, tags: Records[InputDoubt], row: Floats, distrust: float, slot: Slot) -> None:
    """`distrust` runs from 0 for a row that is believed to 1 for one that says nothing about the plant."""
    squares = 0.0
    for j in range(len(tags)):
        if not distrust:
            tags[j].trusted = row[j]
        elif weights.metric[j]:
            squares += weights.metric[j] * (row[j] - tags[j].trusted) ** 2
    slot.stray = distrust * (weights.farthest if math.isnan(squares) else math.sqrt(squares))


@inline_subroutine
def rebuilt_variance(weights: Weights, tags: Records[InputDoubt], errors: Floats, step: int, out: Floats) -> None:
    """Add to each target's variance what rebuilt tags cost, for as long as a feature reads them."""
    for j in range(len(tags)):
        tag, error = tags[j], errors[j]
        if error or tag.error:
            kept = tag.error if tag.age + max(step, 0) <= weights.reach[j] else 0.0
            if step >= 0:
                tag.error, tag.age = (error, 0.0) if error >= 0.5 * kept else (kept, tag.age + step)
                tag.error = max(tag.error, error)
            for t in range(len(out)):
                out[t] += (max(error, kept) * weights.sensitivity[t, j]) ** 2


@inline_subroutine
def past_variance(per_lag: Floats, farthest: float, slots: Records[Slot], head: int, pace: float, stray: bool) -> float:
    """Errors add up along a run of doubtful rows, and runs are independent. At `pace` squared moves a row, every
    past row is further back than it is taken to be."""
    variance, run = 0.0, 0.0
    for lag in range(1, len(per_lag)):
        slot = slots[head - lag]
        doubt = min(math.sqrt(slot.unseen**2 + lag * (pace - 1)), farthest) + stray * slot.stray
        if doubt:
            run += doubt * per_lag[lag]
        else:
            variance, run = variance + run**2, 0.0
    return variance + run**2
