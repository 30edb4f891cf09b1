"""What training has learned about the relation, in the form that kernels read.

A row becomes q independent *channels* of unit variance: r weighted residuals, then p weighted factors. Each channel
is a slow level, plus a part that fades from row to row, plus noise.
"""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple, cast

import numpy as np

from covary._numba.structs import Records, Struct
from covary.arrays import Floats, Singles
from covary.bundle.manifest import Limits, Manifest, Tag
from covary.checks.alerts import AlertRule
from covary.checks.feed import slow_pace_limit, still_rows
from covary.checks.tags import TagRule, tag_rule
from covary.monitor.decoder import Decoder, Relation, relation
from covary.prediction.bias import HARMLESS, Z90
from covary.prediction.lags import depth

CARRY_OVER, INNOVATION_VARIANCE, MEAN_VARIANCE, ROW_VARIANCE, ALLOWANCE = range(5)  # rows of `channels`
LOG_ONSET, LOG_ONSET_WANDERING = -12.0, -14.0  # that a given tag fails on a given row
SLOW_DRIFTS = 11.0  # an offset under so many drift allowances is within what the plant does by itself


class MonitorSettings(Struct):
    """`Limits`, and what the checks need to know of the model."""

    instant: float
    smoothed: float
    shifted: float
    dynamic: float
    distance: float
    hole: float
    memory: float
    bend: float
    unsettled: float
    log_onset: float
    wander: float  # the offset that the plant may reach by itself, in standard deviations
    level_gain: float  # the share of each row's deviation that the level takes
    level_prior: float  # rows that the trained level counts for
    residuals: float  # r
    deadband: float
    period: float
    depth: float
    still_rows: float
    pace_limit: float


@dataclass(frozen=True)
class MonitorArrays:
    """A bundle's arrays: m tags, p factors, r residual directions, k operating modes."""

    decoder: Decoder  # rows and columns of zeros for tags outside the relation
    weights: Floats  # (m, r) turns residuals into independent ones of unit variance
    factors: Floats  # (m, p) the same for the factors
    centre: Floats  # (r + p,) their means
    # (5, r + p) about the level: each channel's regression on its previous value; the variance that this leaves, that
    # of its running mean, and that of a row; and the part of its unit variance that allows for drift
    channels: Floats
    norms: Floats  # (m,) mean squared length of each tag's row of the Jacobian
    mode_centres: Floats  # (k, p) empty unless there are holes between modes
    mode_weights: Floats  # (k, p, p)

    def relation(self) -> Relation:
        rel = relation(self.decoder, self.weights, self.factors)
        return rel._replace(offset=rel.offset - self.centre)

    def check(self, tags: int) -> None:
        """Kernels check no bounds, so every shape is checked here."""
        m, (p, h), r, k = tags, self.decoder.hidden.shape, self.weights.shape[-1], len(self.mode_centres)
        expected = [(m, p), (m,), (m,), (p, h), (h,), (h, m), (p, m), (m,)]
        expected += [(m, r), (m, p), (r + p,), (5, r + p), (m,), (k, p), (k, p, p)]
        arrays = [*self.decoder, *(getattr(self, field.name) for field in fields(self)[1:])]
        for array, shape in zip(arrays, expected, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"expected finite numbers of shape {shape}, found shape {array.shape}")


class Monitor(NamedTuple):
    settings: Records[MonitorSettings]  # (1,)
    alerting: Records[AlertRule]  # (1,)
    rules: Records[TagRule]  # (m,)
    sentinels: Floats  # (m, codes) padded with NaN
    rel: Relation
    # Transposes of the relation's matrices, for the gradient. In single precision the large ones stay in cache.
    linear_t: Singles  # (q, m)
    squares_t: Singles  # (q, m) the squares of that
    inner_t: Floats  # (h, m)
    outer_t: Floats  # (q, h)
    restore: Floats  # (p + h + 1, m) x' from the weighted factors, the nodes and 1
    norm: Floats  # (m,) see `MonitorArrays.norms`; and its reciprocal, since division is slow
    per_norm: Floats
    channels: Floats
    mode_centres: Floats
    mode_weights: Floats


def sudden_limit(rebuild_error: float, largest_move: float, drift_allowance: float, redundant: bool) -> float:
    """`Tag.offset_limit`: well past what the other tags, or the tag's own past, leave unknown; and past mere drift."""
    return max(min((3 if redundant else 4) * rebuild_error, 1.25 * largest_move), 2 * drift_allowance, 0.008)


def level_rates(limits: Limits) -> tuple[float, float]:
    """`MonitorSettings.level_gain` and `level_prior`. A plant that has not wandered yet is followed too, but slowly."""
    if not limits.memory:
        return 0.0, np.inf
    return (1 / 50, 5.0) if limits.drift_allowance else (1 / 1500, 500.0)


def log_onset(limits: Limits) -> float:
    """A plant that wanders jumps by itself too. One whose rows are nearly all normal leaves less room for misfit."""
    return LOG_ONSET_WANDERING if limits.drift_allowance else LOG_ONSET - 0.5 * math.log(max(limits.unsettled, 0.01))


def compile_monitor(manifest: Manifest, learned: MonitorArrays, deciding: list[int]) -> Monitor:
    """`deciding` are the tags that the running condition reads."""
    tags, limits, r = manifest.tags, manifest.limits, learned.weights.shape[1]
    gain, prior = level_rates(limits)
    wander = SLOW_DRIFTS * limits.drift_allowance
    settings = MonitorSettings.array(
        1,
        **limits.model_dump(exclude={"drift_allowance"}),
        log_onset=log_onset(limits),
        wander=wander,
        level_gain=gain,
        level_prior=prior,
        residuals=r,
        deadband=manifest.alerting.deadband,
        period=manifest.period or 0.0,
        depth=depth(manifest.features),
        still_rows=still_rows(manifest),
        pace_limit=slow_pace_limit(manifest),
    )
    sentinels = np.full((len(tags), max(len(tag.sentinels) for tag in tags)), np.nan)
    for row, tag in zip(sentinels, tags, strict=True):
        row[: len(tag.sentinels)] = tag.sentinels
    rel, decoder, norms = learned.relation(), learned.decoder, np.maximum(learned.norms, 1e-12)
    bypass = np.linalg.lstsq(learned.factors, decoder.encoder @ decoder.bypass, rcond=None)[0]
    rules = np.concatenate(
        [tag_rule(tag, j in deciding, wander, _harmless(manifest, tag)) for j, tag in enumerate(tags)]
    )
    return Monitor(
        settings,
        AlertRule.array(1, **manifest.alerting.model_dump(include={"on_delay", "off_delay", "deadband"})),
        TagRule.like(cast(Records[TagRule], rules)),
        sentinels,
        rel,
        np.array(rel.linear.T, np.float32, order="C"),
        np.array(rel.linear.T**2, np.float32, order="C"),
        _packed(rel.inner.T),
        _packed(rel.outer.T),
        _packed(np.vstack([bypass, decoder.output, decoder.bias + learned.centre[r:] @ bypass])),
        *map(_packed, (norms, 1 / norms, learned.channels, learned.mode_centres, learned.mode_weights)),
    )


def _harmless(manifest: Manifest, tag: Tag) -> float:
    errors_per_deviation = [Z90 * t.sensitivity.get(tag.name, 0.0) / t.half_width for t in manifest.targets]
    return HARMLESS / max([*errors_per_deviation, 1e-12])


def _packed(array: Floats) -> Floats:
    return np.array(array, dtype=np.float64, order="C")
