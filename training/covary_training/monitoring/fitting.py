"""From training rows to a calibrated monitor."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace

import numpy as np
from joblib import cpu_count

from covary.arrays import Bools, Floats, Ints
from covary.decoder import Decoder, residuals
from covary.engine import Engine
from covary.manifest import Alerting, Limits, Manifest, Tag
from covary.monitor import Learned
from covary.rows import Rows
from covary_training.monitoring import habits
from covary_training.monitoring.limits import statistic_limits, tag_limits
from covary_training.monitoring.modes import find_modes
from covary_training.monitoring.sample import BLOCKS, Sample, build_sample, stretches
from covary_training.monitoring.selection import choose_size, linear_factors
from covary_training.monitoring.settings import MonitorSettings
from covary_training.monitoring.weighting import drift_allowance, errors, weigh
from covary_training.nlfa import NLFA

MEMORY = 0.9
BASELINE_ROWS = 300
FIT_ROWS = 4000


@dataclass(frozen=True)
class FittedMonitor:
    tags: tuple[Tag, ...]
    learned: Learned
    limits: Limits
    nlfa: NLFA  # over the related tags, in engineering units
    drift_allowance: float


def fit_monitor(
    tags: Sequence[Tag],
    values: Floats,
    targets: Floats,
    alerting: Alerting,
    settings: MonitorSettings,
    progress: Callable[[str], None],
) -> FittedMonitor:
    """`values` (n, m) and `targets` (n, t) are running rows in time order, with NaN where missing.

    `tags` say what is known beforehand; the rest of each is learned here.
    """
    dynamic = _has_dynamics(values)
    tags = [_with_habits(tag, column, dynamic) for tag, column in zip(tags, values.T, strict=True)]
    if not any(tag.related for tag in tags):
        raise ValueError("no tag varies, so there is nothing to learn")
    sample = _sample(tags, values)
    mean, scale = (np.array([getattr(tag, name) for tag in tags if tag.related]) for name in ("mean", "scale"))
    y = targets[sample.rows]

    def fit(size: tuple[int, int], rows: Ints) -> NLFA:
        # The targets are a hint of small weight, which must not bend the relation between the tags.
        known = np.isfinite(y[rows]).sum(axis=0) > 1
        model = NLFA(*size, target_weight=0.01, max_iter=60, random_state=settings.seed)
        return model.fit(sample.z[rows] * scale + mean, y[np.ix_(rows, known)] if known.any() else None)

    def decoder(size: tuple[int, int], rows: Ints) -> Decoder:
        return _restated(fit(size, rows), mean, scale)

    every = sample.spread(sample.sound, FIT_ROWS)
    linear = decoder((linear_factors(sample.z[sample.sound]), 0), every)
    wanders = dynamic and drift_allowance(linear, errors(linear, sample.z[sample.sound])) > 0
    progress("choosing the size of the NLFA")
    size = choose_size(sample, decoder, settings, 0.05 if wanders else 0.002)
    progress(f"fitting it with {size[0]} factors and {size[1]} nodes, and setting limits on held-out blocks")
    with ThreadPoolExecutor(cpu_count()) as pool:
        whole = pool.submit(fit, size, every)
        folds = list(pool.map(lambda k: decoder(size, sample.spread(sample.block != k, FIT_ROWS)), range(BLOCKS)))
    final = _restated(whole.result(), mean, scale)
    tags, learned, limits, drift = _calibrate(tags, values, sample, folds, final, alerting, settings, dynamic)
    return FittedMonitor(tuple(tags), learned, limits, whole.result(), drift)


def rebaseline(
    manifest: Manifest, learned: Learned, values: Floats, settings: MonitorSettings
) -> tuple[tuple[Tag, ...], Learned, Limits]:
    """New weights and limits for the same decoder. The training region only grows, since the models still know it."""
    dynamic, tags = manifest.limits.memory > 0, []
    for tag, column in zip(manifest.tags, values.T, strict=True):
        if not np.isfinite(column).any():
            raise ValueError(f"tag {tag.name!r} has no value in the approved period")
        low, high = habits.usual_range(column[np.isfinite(column)])
        tags.append(
            tag if tag.levels else tag.model_copy(update={"low": min(low, tag.low), "high": max(high, tag.high)})
        )
    related = np.array([tag.related for tag in tags])
    decoder, sample = _selected(learned.decoder, related), _sample(tags, values)
    arguments = (sample, [decoder] * BLOCKS, decoder, manifest.alerting, settings, dynamic)
    tags, fresh, limits, _ = _calibrate(tags, values, *arguments)
    r, old = fresh.weights.shape[1], learned.weights.shape[1]
    v = sample.z[sample.sound] @ learned.factors[related] - learned.centre[old:]
    distance = max(manifest.limits.distance, 1.2 * float(np.quantile((v**2).sum(axis=1), 0.999)))
    centre = np.concatenate([fresh.centre[:r], learned.centre[old:]])
    fresh = replace(fresh, factors=learned.factors, centre=centre)
    modes, hole = (learned.mode_centres, learned.mode_weights), manifest.limits.hole
    if len(learned.mode_centres):  # the approved period becomes one more mode
        covariance = np.atleast_2d(np.cov(v.T)) + 0.01 * np.eye(v.shape[1])
        weights = np.linalg.inv(np.linalg.cholesky(covariance))
        modes = (np.vstack([modes[0], v.mean(axis=0)]), np.concatenate([modes[1], weights[None]]))
    fresh = replace(fresh, mode_centres=modes[0], mode_weights=modes[1])
    return tuple(tags), fresh, limits.model_copy(update={"distance": distance, "hole": hole})


def _has_dynamics(values: Floats) -> bool:
    """Whether a row says anything about the next; not so for a designed experiment or shuffled rows."""
    lasting = [
        habits.autocorrelation(column) for column in values[stretches(*values.shape)].T if np.isfinite(column).any()
    ]
    return bool(np.quantile(lasting, 0.8) > max(0.3, 3 / np.sqrt(len(values))))


def _with_habits(tag: Tag, column: Floats, dynamic: bool) -> Tag:
    known = column[np.isfinite(column)]
    if tag.levels:  # any other number is an unknown level, and so beyond the range
        typical = float(np.bincount(known.astype(np.int64)).argmax())
        return tag.model_copy(update={"typical": typical, "high": len(tag.levels) - 1, "margin": 0.5, "related": False})
    low, high = habits.usual_range(known)
    usual = known[(known >= low) & (known <= high)]
    varies = high - low > 1e-12 * max(abs(low), abs(high))
    scale = float(usual.std()) if varies else 1.0
    learned = {"mean": float(usual.mean()), "scale": scale, "typical": float(np.quantile(usual, 0.5, method="lower"))}
    update: dict[str, object] = {**learned, "low": low, "high": high, "related": varies}
    update["margin"] = habits.margin(known, low, high if varies else low)
    if varies and tag.role != "setpoint":
        step, spike = habits.moves(column, scale) if dynamic else (None, None)
        update |= {
            "step": step,
            "spike": spike,
            "frozen_rows": habits.frozen_rows(known, low, high) if dynamic else None,
        }
    # What the engineer or the commissioning rules have settled stands.
    return tag.model_copy(update={name: value for name, value in update.items() if name not in tag.model_fields_set})


def _sample(tags: Sequence[Tag], values: Floats) -> Sample:
    rows = stretches(*values.shape)
    columns = [
        (np.where((x < tag.low - tag.margin) | (x > tag.high + tag.margin), np.nan, x) - tag.mean) / tag.scale
        for tag, x in zip(tags, values[rows].T, strict=True)
        if tag.related
    ]
    return build_sample(rows, np.column_stack(columns))


def _calibrate(
    tags: Sequence[Tag],
    values: Floats,
    sample: Sample,
    folds: Sequence[Decoder],
    final: Decoder,
    alerting: Alerting,
    settings: MonitorSettings,
    dynamic: bool,
) -> tuple[list[Tag], Learned, Limits, float]:
    """`folds[k]` has not seen block k. Neither have the weights with which the engine then scores that block."""
    related = np.array([tag.related for tag in tags])
    hidden = np.array([tag.hidden_noise for tag in tags])
    held_out = np.vstack([errors(fold, sample.z[sample.block == k]) for k, fold in enumerate(folds)])
    seen = drift_allowance(final, held_out[sample.sound]) if dynamic else 0.0
    drift = seen if settings.drift_allowance is None else settings.drift_allowance
    memory = MEMORY * dynamic if settings.memory is None else settings.memory

    def weighed(decoder: Decoder, wanted: Bools) -> Learned:
        rows = np.flatnonzero(wanted & sample.sound)
        follows = np.diff(sample.rows[rows], prepend=-2) == 1
        return weigh(decoder, sample.z[rows], held_out[rows], follows, np.hypot(drift, hidden[related]), memory)

    behaviour = {"memory": memory, "baseline_rows": BASELINE_ROWS if drift and dynamic else 0}
    untested = tuple(tag.model_copy(update={"offset_limit": None, "redundant": False}) for tag in tags)
    trial = Manifest(tags=untested, limits=Limits(**behaviour))
    traces = []
    for k, fold in enumerate(folds):
        engine = Engine(trial, _widened(weighed(fold, sample.block != k), related))
        # The block is run backwards and then forwards, so that its running means start warm.
        rows = np.flatnonzero((sample.block == k) & (sample.sound | np.isnan(values[sample.rows]).any(axis=1)))
        lead = rows[1:30][::-1]
        pieces = engine.inspect(Rows(values[sample.rows[np.r_[lead, rows]]]), trace=True)
        traces += [np.vstack([judged.trace for _, judged in pieces])[len(lead) :]] if len(rows) else []
    trace = np.vstack(traces)

    learned = weighed(final, np.ones(len(sample.z), bool))
    count, factors = learned.weights.shape[1], learned.factors.shape[1]
    rel, z = learned.relation(), sample.z[sample.spread(sample.sound, 2000)]
    e = residuals(rel, z)
    centres, weights, hole = find_modes(e[:, count:], drift, settings.seed)
    # How much of each residual the curved part explains, beyond any straight line through it.
    curved = (e - z @ rel.linear)[:, :count]
    design = np.column_stack([e[:, count:], np.ones(len(e))])
    bend = float((curved - design @ np.linalg.lstsq(design, curved, rcond=None)[0]).var(axis=0).sum())
    found = statistic_limits(trace, alerting.false_alert_rate, count, factors, drift > 0 or hidden.any())
    limits = Limits(**found, **behaviour, hole=hole, bend=bend if len(rel.inner_bias) else 0.0)
    each = tag_limits(trace, alerting.false_alert_rate, np.hypot(drift, hidden), dynamic)
    tags = [tag.model_copy(update=asdict(own)) if tag.related else tag for tag, own in zip(tags, each, strict=True)]
    return tags, _widened(replace(learned, mode_centres=centres, mode_weights=weights), related), limits, drift


def _restated(model: NLFA, mean: Floats, scale: Floats) -> Decoder:
    """The model's decoder over our standardisation, rather than that of the rows it was fitted to."""
    d, ratio, shift = model.decoder_, model.scale_ / scale, (model.mean_ - mean) / scale
    encoder = d.encoder / ratio[:, None]
    bias = (d.bias - shift @ encoder @ d.bypass) * ratio + shift
    limits = (d.low * ratio + shift, d.high * ratio + shift)
    hidden_bias = d.hidden_bias - shift @ encoder @ d.hidden
    return Decoder(encoder, *limits, d.hidden, hidden_bias, d.output * ratio, d.bypass * ratio, bias)


_TAG_AXES = {"encoder": 0, "low": 0, "high": 0, "output": 1, "bypass": 1, "bias": 0}


def _selected(decoder: Decoder, related: Bools) -> Decoder:
    return decoder._replace(
        **{name: getattr(decoder, name).compress(related, axis) for name, axis in _TAG_AXES.items()}
    )


def _widened(learned: Learned, related: Bools) -> Learned:
    """With zeros for the tags outside the relation."""

    def wide(array: Floats, axis: int = 0) -> Floats:
        moved = np.moveaxis(array, axis, 0)
        full = np.zeros((len(related), *moved.shape[1:]))
        full[related] = moved
        return np.ascontiguousarray(np.moveaxis(full, 0, axis))

    decoder = learned.decoder._replace(
        **{name: wide(getattr(learned.decoder, name), axis) for name, axis in _TAG_AXES.items()}
    )
    return replace(
        learned,
        decoder=decoder,
        weights=wide(learned.weights),
        factors=wide(learned.factors),
        norms=wide(learned.norms),
    )
