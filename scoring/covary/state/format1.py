"""Unit state of format 1: one array by position, which only the model that wrote it can divide into parts."""

from itertools import accumulate, pairwise
from math import ceil
from typing import Any, cast

import numpy as np

from covary._numba.structs import Records, fields, record_type
from covary.arrays import Floats
from covary.checks.clock import RESTART
from covary.monitor.parameters import MonitorArrays
from covary.prediction import archive, lab
from covary.prediction.archive import Prediction
from covary.prediction.bias import COVARIANCE, FADING, KEY, MEAN, UPSET, Bias, target_rules
from covary.prediction.lags import depth
from covary.schema import Schema
from covary.state.draft import Draft
from covary.state.stored import State

_UNIT = (
    "started time slot_time behind behind_time settled judged smoothed dynamic baseline_rows unexplained upset "
    "doubtful leaping convictions abroad lag_head"
)
_TAG = "raw run changed_at z operator_offset out_of_service offset convicted calm deficit carry carry_share"
_TARGET = "frozen effect episode entries tick recent_count sparse_count sparse_rows"
_FILTER = "slow fading slow_var cross_var fading_var tick spread error accepted surprise episode"
_PREDICTION = "time tick raw issued input_variance episode"
_RESULT = f"sampled_at value outcome frozen final {_PREDICTION}"
_RECENT, _SPARSE, _LOG = 256, 128, 24
_FEEDBACK = [
    (_TARGET, 1),
    (_FILTER, 2),
    (_RESULT, _LOG),
    (_FILTER, _LOG),
    (_PREDICTION, _RECENT),
    (_PREDICTION, _SPARSE),
]


def upgraded(state: State, schema: Schema, learned: MonitorArrays, fresh: State) -> State:
    """In the layout of `fresh`. If another model wrote it, only the overrides can be read: the rest is lost."""
    manifest, (m, r), p = schema.manifest, learned.weights.shape, learned.factors.shape[1]
    rings, rows = list(dict.fromkeys((f.tag, f.level) for f in manifest.features)), depth(manifest.features)
    sections = [(_UNIT, 1), ("on count", 2), (_TAG, m), ("value", r), ("value", r), ("value", r + p)]
    sections += [("value", len(rings) * rows), *_FEEDBACK * len(manifest.targets)]
    edges = [0, *accumulate(len(names.split()) * count for names, count in sections)]
    draft = Draft(state._replace(layout=fresh.layout, memory=fresh.memory, labs=fresh.labs), target_rules(manifest))
    if len(state.memory) == edges[-1]:
        unit, alerts, tags, _, _, _, lags, *feedback = (
            cast(Records[Any], state.memory[start:stop].view(record_type(tuple(names.split()))))
            for (names, _), (start, stop) in zip(sections, pairwise(edges), strict=True)
        )
        now = dict(zip(schema.tags, tags["z"] * schema.scales + schema.means, strict=True))
        lagged = np.roll(lags["value"].reshape(-1, rows), -1 - int(unit[0].lag_head), axis=1)
        known = {tag: ring for (tag, level), ring in zip(rings, lagged, strict=True) if level is None}
        # A re-baselined or re-saved bundle has another version and the same scaling, which the newest row shows.
        alike = known and all(np.isclose(ring[-1], now.get(tag, ring[-1]), 1e-12, 0) for tag, ring in known.items())
        if state.version == fresh.version or alike:
            stored = {"clock": unit, "feed": unit, "alerts": alerts, "sensors": tags}
            suspicions = draft.part("suspicions")[:, 0]
            suspicions["named"] = suspicions["cause"] = tags["convicted"] > 0  # as an offset
            suspicions["error"], suspicions["onset"] = tags["offset"] * schema.scales, unit[0].time
            for name, records in stored.items():
                part = draft.part(name)
                for field in set(fields(part)) & set(fields(records)):
                    part[field] = records[field].reshape(part.shape)
            _take_history(draft, now, known, bool(unit[0].started))
            for t in range(len(manifest.targets)):
                _take_feedback(draft, t, feedback[t * len(_FEEDBACK) :], manifest.lab_window)
            return draft.finished()
    draft.overrides = draft.overrides.model_copy(
        update={"state_lost": draft.overrides.state_lost or bool(manifest.targets)}
    )
    return draft.finished()


def _take_history(draft: Draft, now: dict[str, float], lagged: dict[str, Floats], started: bool) -> None:
    history, newest = draft.part("history")["value"], draft.part("newest")[0, 0]
    for ring, name in zip(history, draft.layout.parts["history"].keys, strict=True):
        past = lagged.get(name, np.array([now.get(name, 0.0)]))
        ring[:] = np.pad(past, (len(ring) - len(past), 0), "edge")
    newest.head, newest.behind = history.shape[1] - 1, 0 if started else RESTART


def _take_feedback(draft: Draft, t: int, stored: list[Records[Any]], window: int) -> None:
    (target,), filters, results, before, recent, sparse = stored[: len(_FEEDBACK)]
    recent = np.roll(recent, -int(target.recent_count))[_RECENT - int(min(target.recent_count, _RECENT)) :]
    sparse = np.roll(sparse, -int(target.sparse_count))[_SPARSE - int(min(target.sparse_count, _SPARSE)) :]
    # Older rows were kept only as means over a stride, each of which now stands for all of its rows.
    stride = ceil(window / (_SPARSE - 2))
    older, offsets = Prediction.like(sparse.repeat(stride)), np.tile(np.arange(stride), len(sparse))
    spacing = draft.layout.period or np.ptp(recent["time"] if len(recent) else 0.0) / max(len(recent) - 1, 1)
    older["tick"] += offsets
    older["time"] += (offsets - (stride - 1) / 2) * spacing
    past = older[older["tick"] < recent["tick"][:1].sum()].tobytes() + Prediction.like(recent).tobytes()
    draft.labs[t] = archive.appended(draft.labs[t], past, window + 1)

    count = int(target.entries)
    with draft.feedback(t) as own:
        own.memory.frozen, own.memory.tick, own.memory.episode = target.frozen, target.tick, target.episode
        own.memory.entries = count
        own.log[:count] = lab.LogEntry.like(results[:count])
        own.log["kind"][:count] = lab.RESULT
        # The checkpoint is the filter as it was before its first result that can still be undone.
        undone = np.flatnonzero((results["final"] == 0) & (results["outcome"] != lab.RETRACTED))
        undone = undone[(undone < count) & (results["episode"][undone] == 0)]
        _take_filter(own, 0, filters[:1])
        _take_filter(own, len(own.filters) // 2, before[undone[:1]] if len(undone) else filters[:1])
        if target.episode and target.episode == filters[1].episode:  # an alert had a whole filter of its own
            table = own.tables[0]
            table[MEAN, FADING], own.filters[0].tick = filters[1].fading, filters[1].tick
            table[KEY, UPSET], table[MEAN, UPSET] = target.episode, filters[1].slow - filters[0].slow
            table[COVARIANCE + UPSET, UPSET], own.filters[0].accepted = filters[1].slow_var, filters[1].accepted
        own.log["separate"] = lab.REENTRY if own.rule.period else 1.0
        if count == _LOG:
            own.memory.horizon = results["tick"].min() - 1
        if target.frozen:
            lab.change_bias(own, lab.HOLD, np.nan)


def _take_filter(own: lab.Feedback, k: int, stored: Records[Any]) -> None:
    (old,) = stored
    own.filters[k], table = Bias.like(stored)[0], own.tables[k]
    own.filters[k].grade, own.filters[k].confirmed = 0.0, old.tick
    table[MEAN, :UPSET] = old.slow, old.fading
    table[COVARIANCE : COVARIANCE + UPSET, :UPSET] = [[old.slow_var, old.cross_var], [old.cross_var, old.fading_var]]
