"""From training rows to a calibrated monitor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from covary.arrays import Bools, Floats, Ints
from covary.bundle.manifest import Alerting, Limits, Manifest, Tag
from covary.monitor.decoder import Decoder
from covary.monitor.parameters import MonitorArrays
from covary_training.monitoring import tag_statistics
from covary_training.monitoring.calibration import Calibrated, calibrate
from covary_training.monitoring.decoders import restated, selected
from covary_training.monitoring.sample import BLOCKS, MonitorSample, build_sample, stretches
from covary_training.monitoring.selection import choose_size, linear_factors
from covary_training.monitoring.settings import MonitorSettings
from covary_training.monitoring.weighting import drift_allowance, errors
from covary_training.nlfa.scaled import ScaledNetwork, fit_network, with_targets
from covary_training.nlfa.training import FitSettings
from covary_training.numerics.parallel import in_threads

FIT_ROWS = 4000


@dataclass(frozen=True)
class FittedMonitor(Calibrated):
    nlfa: ScaledNetwork  # over the related tags, in engineering units
    unseen: Bools  # (sampled rows, m) where a block of the history lies outside the ranges of the others


def fit_monitor(
    tags: Sequence[Tag],
    values: Floats,
    segment: Ints,
    targets: Floats,
    alerting: Alerting,
    settings: MonitorSettings,
    progress: Callable[[str], None],
) -> FittedMonitor:
    """`values` (n, m) and `targets` (n, t) are running rows in time order, with NaN where missing.

    `segment` (n,) numbers their unbroken stretches.
    `tags` say what is known beforehand; the rest of each is learned here.
    """
    dynamic = _has_dynamics(values, segment)
    tags = [_with_statistics(tag, column, segment, dynamic) for tag, column in zip(tags, values.T, strict=True)]
    if not any(tag.related for tag in tags):
        raise ValueError("no tag varies, so there is nothing to learn")
    sample = _sample(tags, values, segment)
    mean, scale = (np.array([getattr(tag, name) for tag in tags if tag.related]) for name in ("mean", "scale"))
    x = sample.z * scale + mean

    def fit(size: tuple[int, int], rows: Ints) -> ScaledNetwork:
        plan = FitSettings(*size, reconstructs=True, iterations=60, tolerance=3e-4)
        return fit_network(x[rows], np.empty((len(rows), 0)), plan, settings.seed)

    def decoder(size: tuple[int, int], rows: Ints) -> Decoder:
        return restated(fit(size, rows), mean, scale)

    every = sample.spread(sample.sound, FIT_ROWS)
    factors = linear_factors(sample.z[sample.sound])
    linear = decoder((factors, 0), every)
    wanders = dynamic and drift_allowance(linear, errors(linear, sample.z[sample.sound])) > 0
    size = choose_size(sample, decoder, factors, settings, 0.05 if wanders else 0.002)
    progress("setting the alert limits")
    learned_rows = [every, *(sample.spread(sample.block != k, FIT_ROWS) for k in range(BLOCKS))]
    models = in_threads(partial(fit, size), learned_rows)
    final, *folds = (restated(model, mean, scale) for model in models)
    calibrated = calibrate(tags, values, sample, folds, final, alerting, settings, dynamic)
    columns = zip(tags, values[sample.rows].T, strict=True)
    unseen = [tag_statistics.beyond_the_rest(x, sample.block, tag.low, tag.high, tag.margin) for tag, x in columns]
    y = targets[sample.rows[every]]
    known = np.isfinite(y).sum(axis=0) > 1
    nlfa = with_targets(models[0], x[every], y[:, known]) if known.any() else models[0]
    return FittedMonitor(**vars(calibrated), nlfa=nlfa, unseen=np.column_stack(unseen))


def rebaseline(
    manifest: Manifest, learned: MonitorArrays, values: Floats, segment: Ints, settings: MonitorSettings
) -> tuple[tuple[Tag, ...], MonitorArrays, Limits]:
    """New weights and limits for the same decoder. The training region only grows, since the models still know it."""
    dynamic, tags = manifest.limits.memory > 0, []
    for tag, column in zip(manifest.tags, values.T, strict=True):
        if not np.isfinite(column).any():
            raise ValueError(f"tag {tag.name!r} has no value in the approved period")
        low, high = tag_statistics.usual_range(column[np.isfinite(column)])
        tags.append(
            tag if tag.levels else tag.model_copy(update={"low": min(low, tag.low), "high": max(high, tag.high)})
        )
    related = np.array([tag.related for tag in tags])
    decoder, sample = selected(learned.decoder, related), _sample(tags, values, segment)
    again = calibrate(tags, values, sample, [decoder] * BLOCKS, decoder, manifest.alerting, settings, dynamic)
    fresh = again.learned
    r, old = fresh.weights.shape[1], learned.weights.shape[1]
    v = sample.z[sample.sound] @ learned.factors[related] - learned.centre[old:]
    distance = max(manifest.limits.distance, 1.2 * float(np.quantile((v**2).sum(axis=1), 0.999)))
    centre = np.concatenate([fresh.centre[:r], learned.centre[old:]])
    channels = np.hstack([fresh.channels[:, :r], learned.channels[:, old:]])
    fresh = replace(fresh, factors=learned.factors, centre=centre, channels=channels)
    modes, hole = (learned.mode_centres, learned.mode_weights), manifest.limits.hole
    if len(learned.mode_centres):  # the approved period becomes one more mode
        covariance = np.atleast_2d(np.cov(v.T)) + 0.01 * np.eye(v.shape[1])
        weights = np.linalg.inv(np.linalg.cholesky(covariance))
        modes = (np.vstack([modes[0], v.mean(axis=0)]), np.concatenate([modes[1], weights[None]]))
    fresh = replace(fresh, mode_centres=modes[0], mode_weights=modes[1])
    return again.tags, fresh, again.limits.model_copy(update={"distance": distance, "hole": hole})


def _has_dynamics(values: Floats, segment: Ints) -> bool:
    """Whether a row says anything about the next; not so for a designed experiment or shuffled rows."""
    rows = stretches(*values.shape)
    rho = [
        tag_statistics.robust_autocorrelation(column, segment[rows])
        for column in values[rows].T
        if np.isfinite(column).any()
    ]
    return bool(np.quantile(rho, 0.8) > max(0.3, 3 / np.sqrt(len(values))))


def _with_statistics(tag: Tag, column: Floats, segment: Ints, dynamic: bool) -> Tag:
    known, known_segment = column[np.isfinite(column)], segment[np.isfinite(column)]
    if tag.levels:  # any other number is an unknown level, and so beyond the range
        typical = float(np.bincount(known.astype(np.int64)).argmax())
        return tag.model_copy(update={"typical": typical, "high": len(tag.levels) - 1, "margin": 0.5, "related": False})
    low, high = tag_statistics.usual_range(known)
    usual = known[(known >= low) & (known <= high)]
    varies = high - low > 1e-12 * max(abs(low), abs(high))
    scale = float(usual.std()) if varies else 1.0
    learned = {"mean": float(usual.mean()), "scale": scale, "typical": float(np.quantile(usual, 0.5, method="lower"))}
    update: dict[str, object] = {**learned, "low": low, "high": high, "related": varies}
    update["rests"] = tag_statistics.resting_ends(known, low, high)
    update["margin"] = tag_statistics.margin(known, known_segment, low, high if varies else low)
    if varies and tag.role != "setpoint":
        step, spike = tag_statistics.step_sizes(column, segment, scale) if dynamic else (None, None)
        update |= {
            "step": step,
            "spike": spike,
            "frozen_rows": tag_statistics.frozen_rows(known, known_segment, low, high) if dynamic else None,
        }
    # What the engineer or the commissioning rules have settled stands.
    return tag.model_copy(update={name: value for name, value in update.items() if name not in tag.model_fields_set})


def _sample(tags: Sequence[Tag], values: Floats, segment: Ints) -> MonitorSample:
    rows = stretches(*values.shape)
    columns = [
        (np.where((x < tag.low - tag.margin) | (x > tag.high + tag.margin), np.nan, x) - tag.mean) / tag.scale
        for tag, x in zip(tags, values[rows].T, strict=True)
        if tag.related
    ]
    return build_sample(rows, segment[rows], np.column_stack(columns))
