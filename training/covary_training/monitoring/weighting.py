"""Weights that make a decoder's residuals independent and of unit variance, from their held-out covariance."""

from dataclasses import replace

import numpy as np

from covary._numba.jit import kernel
from covary.arrays import Bools, Floats
from covary.bundle.manifest import Limits
from covary.monitor.decoder import Decoder, Relation, complete, derivatives
from covary.monitor.parameters import MonitorArrays, level_rates
from covary_training.nlfa.network import Network

LEAST_NOISE = 1e-3  # standard deviations: keeps exact copies of a tag from giving infinite weights
MOST_DRIFT = 0.1
WANDER_RATIO = 1.5
MEDIAN_VARIANCE = 1.43  # of the median of five normal values, over that of their mean
MEDIAN_CHI2 = 0.84  # the median of their sample variance
SHORT_DRIFT = 0.2  # of the allowance: what any tag may do from one row to the next, however quiet its history
DRIFT_AHEAD = 5.0  # a model serves for longer than its history, through overhauls and recalibrations


def errors(decoder: Decoder, z: Floats) -> Floats:
    """z - x' for each row."""
    return z - Network.of(decoder).apply(z)


def whitening(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    result: Floats = axes / np.sqrt(np.maximum(variances, LEAST_NOISE**2))
    return result


def across(decoder: Decoder) -> Floats:
    """(m, m - p): the directions that the factors do not move along."""
    tags, factors = decoder.encoder.shape
    basis: Floats = np.linalg.svd(decoder.bypass)[2].T
    return basis[:, factors:tags]


def drift_allowance(decoder: Decoder, held_out: Floats) -> float:
    """How far any sensor may drift, in standard deviations; 0 unless the relation is seen to wander.

    It wanders if the residuals' means differ more from block to block than their short-term swings can explain.
    A plant that has wandered will wander again, and not only along the same directions.
    """
    r = held_out @ across(decoder)
    blocks, sub_blocks = min(max(len(r) // 100, 5), 25), 5
    length = len(r) // (blocks * sub_blocks)
    if length < 3 or not r.shape[1]:
        return 0.0
    r = r[: length * blocks * sub_blocks] @ np.linalg.eigh(np.atleast_2d(np.cov(r.T)))[1]
    means = r.reshape(blocks, sub_blocks, length, -1).mean(axis=2)
    # Medians, so that a few upsets neither hide wandering nor pass for it.
    between = np.median(means, axis=1).var(axis=0, ddof=1) / MEDIAN_VARIANCE
    within = np.median(means.var(axis=1, ddof=1), axis=0) / (sub_blocks * MEDIAN_CHI2)
    ratio = np.mean(between / (within + LEAST_NOISE**2))
    wanders = ratio > WANDER_RATIO + 3.0 * np.sqrt(2 / (r.shape[1] * (blocks - 1)))  # three standard errors
    return (
        min(MOST_DRIFT, DRIFT_AHEAD * float(np.sqrt(means.mean(axis=1).var(axis=0, ddof=1).mean()))) if wanders else 0.0
    )


def weigh(
    decoder: Decoder, z: Floats, held_out: Floats, follows: Bools, hidden: Floats, limits: Limits
) -> MonitorArrays:
    """`held_out` are the residuals of the rows `z`, of which those marked `follows` come right after the one before.

    `hidden` (m,) is noise that the history does not show. `limits` gives the memory and the drift allowance.
    """
    basis, drift = across(decoder), limits.drift_allowance
    mean = errors(decoder, z).mean(axis=0)
    r, centred = (held_out - mean) @ basis, z - z.mean(axis=0)
    count, size = r.shape
    covariance = r.T @ r / count
    # With hardly more rows than tags the smallest variances are chance, so they are drawn towards the typical one.
    scarce = max(0.0, 1 - count / (3 * size + 1)) ** 2 * float(np.median(np.diag(covariance))) if size else 0.0
    weights = whitening(covariance + (basis.T * (drift**2 + hidden**2 + scarce)) @ basis)
    spread = (
        np.atleast_2d(np.cov((z @ decoder.encoder).T)) + (decoder.encoder.T * (drift**2 + hidden**2)) @ decoder.encoder
    )
    factors = decoder.encoder @ whitening(spread)
    if limits.memory and follows.sum() > 2:
        weights, factors = weights @ _slow_axes(r @ weights, follows), factors @ _slow_axes(centred @ factors, follows)
    e, weights = np.hstack([r @ weights, centred @ factors]), basis @ weights
    least = ((SHORT_DRIFT * drift) ** 2 + hidden**2 + scarce + LEAST_NOISE**2) @ np.hstack([weights, factors]) ** 2
    centre, p = np.concatenate([mean @ weights, z.mean(axis=0) @ factors]), factors.shape[1]
    channels = _channels(e, follows, least, limits)
    learned = MonitorArrays(
        decoder, weights, factors, centre, channels, 0 * mean, np.empty((0, p)), np.empty((0, p, p))
    )
    return replace(learned, norms=_norms(learned.relation(), z))


def _slow_axes(e: Floats, follows: Bools) -> Floats:
    """The rotation of white channels under which their changes are uncorrelated too (slow feature analysis). Each
    channel then follows only its own past, so the dynamics cost one product per channel."""
    changes = np.diff(e, axis=0)[follows[1:]]
    axes: Floats = np.linalg.eigh(changes.T @ changes)[1]
    return axes


def running_mean(e: Floats, gain: float) -> Floats:
    """Exponentially weighted, down each column."""
    _accumulate(result := np.multiply(gain, e, order="C"), 1.0 - gain)
    return result


@kernel
def _accumulate(values: Floats, kept: float) -> None:
    for i in range(1, len(values)):
        for j in range(values.shape[1]):
            values[i, j] += kept * values[i - 1, j]


def _channels(e: Floats, follows: Bools, least: Floats, limits: Limits) -> Floats:
    """See `MonitorArrays.channels`. No variance is under `least`."""
    level = running_mean(e, level_rates(limits)[0])
    x = e - np.vstack([0 * e[:1], level[:-1]])
    now, before = (x[follows], x[np.flatnonzero(follows) - 1]) if follows.sum() > 2 else (x, 0 * x)
    carry_over = np.clip((now * before).sum(axis=0) / ((before**2).sum(axis=0) + 1e-9), -0.9, 0.995) * (
        limits.memory > 0
    )
    deviations = (now - carry_over * before, running_mean(x, 1 - limits.memory), x)
    variances = [(each**2).mean(axis=0) + least for each in deviations]
    return np.array([carry_over, *variances, np.maximum(1 - (e**2).mean(axis=0) - least, 1e-3)])


def rebuild_errors(rel: Relation, z: Floats, tags: list[int]) -> Floats:
    """(n, tags): each tag's value less the value that the others give it."""
    unknown = np.eye(z.shape[1], dtype=bool)
    return np.column_stack([z[:, j] - complete(rel, z, unknown[j], steps=6, tolerance=0.01)[0][:, j] for j in tags])


def _norms(rel: Relation, z: Floats) -> Floats:
    rows = z[:: max(1, len(z) // 64)] if len(rel.inner_bias) else z[:1]
    result: Floats = np.mean([(derivatives(rel, row.clip(rel.low, rel.high)) ** 2).sum(axis=1) for row in rows], axis=0)
    return result
