"""Weights and limits for a fitted decoder, from the engine's own statistics on held-out blocks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from covary.arrays import Bools, Floats
from covary.bundle.manifest import Alerting, Limits, Manifest, Tag
from covary.engine import Engine
from covary.monitor.decoder import Decoder, Relation, derivatives, residuals
from covary.monitor.parameters import CARRY_OVER, INNOVATION_VARIANCE, MonitorArrays
from covary.rows import Rows
from covary_training.monitoring.decoders import widened
from covary_training.monitoring.limits import statistic_limits, tag_limits
from covary_training.monitoring.modes import find_modes
from covary_training.monitoring.sample import MonitorSample
from covary_training.monitoring.settings import MonitorSettings
from covary_training.monitoring.weighting import drift_allowance, errors, weigh
from covary_training.numerics.parallel import in_threads
from covary_training.vif import vif

MEMORY = 0.92  # the weight of the past in running means, where a row says something about the next
LEAD_ROWS, PROBED_ROWS = 30, 100


@dataclass(frozen=True)
class Calibrated:
    tags: tuple[Tag, ...]
    learned: MonitorArrays
    limits: Limits


def calibrate(
    tags: Sequence[Tag],
    values: Floats,
    sample: MonitorSample,
    folds: Sequence[Decoder],
    final: Decoder,
    alerting: Alerting,
    settings: MonitorSettings,
    dynamic: bool,
) -> Calibrated:
    """`folds[k]` has not seen block k. Neither have the weights with which the engine then scores that block."""
    related, hidden = np.array([tag.related for tag in tags]), np.array([tag.hidden_noise for tag in tags])
    held_out = np.vstack([errors(fold, sample.z[sample.block == k]) for k, fold in enumerate(folds)])
    drift = settings.drift_allowance
    if drift is None:
        drift = drift_allowance(final, held_out[sample.sound]) if dynamic else 0.0
    limits = Limits(memory=MEMORY * dynamic if settings.memory is None else settings.memory, drift_allowance=drift)

    def weighed(decoder: Decoder, wanted: Bools) -> MonitorArrays:
        rows = np.flatnonzero(wanted & sample.sound)
        follows = (np.diff(sample.rows[rows], prepend=-2) == 1) & (np.diff(sample.segment[rows], prepend=-1) == 0)
        return weigh(decoder, sample.z[rows], held_out[rows], follows, hidden[related], limits)

    jobs = [(final, sample.sound), *((fold, sample.block != k) for k, fold in enumerate(folds))]
    learned, *monitors = in_threads(lambda job: weighed(*job), jobs)
    trace = _trace(tags, limits, [widened(monitor, related) for monitor in monitors], values, sample)

    z = sample.z[sample.spread(sample.sound, 2000)]
    count, factors, rel = learned.weights.shape[1], learned.factors.shape[1], learned.relation()
    centres, weights, hole = find_modes(residuals(rel, z)[:, count:], drift, settings.seed)
    found = statistic_limits(trace, alerting.false_alert_rate, count, factors, bool(drift or hidden.any()))
    limits = limits.model_copy(update=found | {"hole": hole, "bend": _bend(rel, z, count)})
    blocks = in_threads(lambda k: _tag_errors(monitors[k], sample, k), range(len(monitors)))
    held_out_errors, moves, changed = (np.vstack(parts) for parts in zip(*blocks, strict=True))
    each = iter(tag_limits(held_out_errors, moves, changed, vif(sample.z[sample.sound]).to_numpy(), drift))
    tags = tuple(tag.model_copy(update=asdict(next(each))) if tag.related else tag for tag in tags)
    return Calibrated(tags, widened(replace(learned, mode_centres=centres, mode_weights=weights), related), limits)


def _trace(
    tags: Sequence[Tag], limits: Limits, monitors: Sequence[MonitorArrays], values: Floats, sample: MonitorSample
) -> Floats:
    """The statistics of every block under its own monitor, with no tag ever blamed."""
    untested = tuple(tag.model_copy(update={"offset_limit": None, "redundant": False}) for tag in tags)
    wanted = sample.sound | np.isnan(values[sample.rows]).any(axis=1)

    def trace(k: int) -> Floats:
        rows = np.flatnonzero(wanted & (sample.block == k))
        lead = rows[1:LEAD_ROWS][::-1]  # run backwards first, so that the running means start warm
        order = np.r_[lead, rows]
        times = np.cumsum(1.0 + (np.diff(sample.segment[order], prepend=-1) != 0))  # a gap between two segments
        engine = Engine(Manifest(tags=untested, limits=limits, period=1.0), monitors[k])
        chunks = engine.inspect(Rows(values[sample.rows[order]], times), trace=True)
        return np.vstack([judged.trace for _, judged in chunks])[len(lead) :]

    return np.vstack(in_threads(trace, np.unique(sample.block[wanted]).tolist()))


def _tag_errors(monitor: MonitorArrays, sample: MonitorSample, block: int) -> tuple[Floats, Floats, Bools]:
    """On one block: each tag's error given the others, that given the row before too, and whether it has changed."""
    rows = np.flatnonzero(sample.sound & (sample.block == block))
    z, rel, channels = sample.z[rows], monitor.relation(), monitor.channels
    if len(rows) < 2:
        return z[:0], z[:0], z[:0] != 0
    e, slopes = residuals(rel, z), derivatives(rel, z.mean(axis=0))
    if len(rel.inner_bias):
        probed = range(0, len(z), len(z) // PROBED_ROWS + 1)
        errors = np.array([(at := derivatives(rel, z[i])) @ e[i] / ((at**2).sum(axis=1) + 1e-12) for i in probed])
    else:
        errors = e @ slopes.T / ((slopes**2).sum(axis=1) + 1e-12)
    x, follows = e - e.mean(axis=0), np.diff(sample.segment[rows]) == 0
    pairs, weights = follows | ~follows.any(), 1 / channels[INNOVATION_VARIANCE]
    weighted = (x[1:] - channels[CARRY_OVER] * x[:-1])[pairs] * weights
    return errors, weighted @ slopes.T / (slopes**2 @ weights + 1e-12), np.diff(z, axis=0)[pairs] != 0


def _bend(rel: Relation, z: Floats, count: int) -> float:
    """How much of the residuals the curved part explains, beyond any straight line through it."""
    if not len(rel.inner_bias):
        return 0.0
    e = residuals(rel, z)
    curved, design = (e - z @ rel.linear)[:, :count], np.column_stack([e[:, count:], np.ones(len(e))])
    return float((curved - design @ np.linalg.lstsq(design, curved, rcond=None)[0]).var(axis=0).sum())
