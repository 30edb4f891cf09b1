"""One whole fit: outliers, features, blend, and what the held-out errors say."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Drift, Feature
from covary_training.numerics.blas import single_blas_thread
from covary_training.numerics.rows import standardise
from covary_training.numerics.series import rms, thinned
from covary_training.soft_sensor.blend import Blend
from covary_training.soft_sensor.folds import Fold, contiguous_folds, unit_folds
from covary_training.soft_sensor.forward_check import ForwardCheck, forward_check
from covary_training.soft_sensor.influence import influence, ranked_tags, wrong_signs
from covary_training.soft_sensor.inputs import Inputs, is_present
from covary_training.soft_sensor.lags.selection import choose_features, lookback
from covary_training.soft_sensor.link import SquareRoot
from covary_training.soft_sensor.outliers import gross_outliers, without_spikes
from covary_training.soft_sensor.ridge import fit_base
from covary_training.soft_sensor.settings import FEWEST_RESULTS, ModelSettings
from covary_training.soft_sensor.uncertainty import fit_drift, fit_scatter, half_width, independent_samples
from covary_training.soft_sensor.units import first_halves, fixed_effects

PROBED_ROWS, FEWEST_PROBED, PROBES = 400, 100, 30_000  # each tag is moved on each row
MOST_SPIKED = 0.1  # of the results
LEAST_LEARNED = 0.25  # of the results: a unit that has more than the rest cannot be left out whole
GAP_SHARE = 0.01  # of the table, unless the lags reach further


@dataclass(frozen=True)
class SoftSensor:
    features: tuple[Feature, ...]
    estimator: Blend  # over `features`
    rows: Ints  # the rows of the inputs that were learned from
    held_out: Floats  # their predictions by models that had not seen them
    outliers: Ints  # rows left out for a gross error in the result or a spike in a tag
    error: float  # the RMSE to expect on later rows: that of `held_out`, times `forward.optimism`
    forward: ForwardCheck
    unit_offsets: Floats  # by unit: to be added to the estimator's prediction. `held_out` includes them
    held_signs: tuple[str, ...]  # the tags whose gain had to be held to its sign
    free_held_out: Floats  # `held_out` as it was before that
    half_width: float  # of the 90% interval
    scatter: tuple[float, float]
    drift: Drift
    sensitivity: dict[str, float]  # RMS move of the prediction per standard deviation of each input
    deviations: dict[str, float]  # those standard deviations, which leave out spikes
    gains: dict[str, float]  # mean steady-state slope, in engineering units
    independent_samples: float


@dataclass(frozen=True)
class Design:
    """What is settled before any nonlinear model is fitted."""

    inputs: Inputs  # without spikes
    features: list[Feature]
    rows: Ints
    outliers: Ints
    folds: list[Fold]
    gap: int
    unit_offsets: Floats
    y: Floats  # on every row, less its unit's offset


def fit_soft_sensor(
    inputs: Inputs,
    y: Floats,
    settings: ModelSettings,
    progress: Callable[[str], None] = lambda _: None,
    signs: Mapping[str, float] | None = None,
) -> SoftSensor:
    """`y` is NaN on rows with no usable result. `signs` are ±1 for the tags whose gain is known to have that sign."""
    with single_blas_thread():
        progress("looking for outliers, dead times and filters")
        design = _design(inputs, y, settings)
        inputs, rows, results = design.inputs, design.rows, design.y[design.rows]
        signs = {tag: sign for tag, sign in (signs or {}).items() if tag not in inputs.levels}

        def fitted(features: list[Feature], held: Mapping[str, float] | None = None) -> Blend:
            progress(f"validating on {len(design.folds)} blocks with {len(features)} features")
            return Blend(settings).fit(inputs.table(features, rows), results, design.folds, features, held)

        features, blend = design.features, fitted(design.features)
        if settings.fewest_inputs_within is not None:
            order = ranked_tags(blend, features, inputs.table(features, rows[thinned(len(rows), 5 * PROBED_ROWS)]))
            features, blend = _fewest_inputs(features, blend, order, fitted, results, settings.fewest_inputs_within)
        x = inputs.table(features, rows)
        free, held, probed = blend, dict[str, float](), x[thinned(len(rows), PROBED_ROWS)]
        while wrong := wrong_signs(blend, features, probed, {tag: s for tag, s in signs.items() if tag not in held}):
            held |= {tag: signs[tag] for tag in wrong}
            blend = fitted(features, held)
        sensitivity, gains = influence(
            blend, features, probed[thinned(len(probed), max(PROBES // len(inputs.names), FEWEST_PROBED))], inputs
        )
        units = inputs.units(rows)
        errors, offsets = results - blend.held_out_, design.unit_offsets[units]
        base_errors = results - blend.line_held_out_
        forward = forward_check(
            x, results, base_errors, errors, rows, first_halves(units), is_present(features), design.gap
        )
        error = forward.optimism * rms(errors)
        return SoftSensor(
            features=tuple(features),
            estimator=blend,
            rows=rows,
            held_out=blend.held_out_ + offsets,
            outliers=design.outliers,
            error=error,
            forward=forward,
            unit_offsets=design.unit_offsets,
            held_signs=tuple(held),
            free_held_out=free.held_out_ + offsets,
            half_width=max(half_width(errors, len(design.outliers), forward.optimism), 1e-9 * blend.target_scale_),
            scatter=fit_scatter(blend.held_out_, errors) if isinstance(blend.link_, SquareRoot) else (1.0, 0.0),
            drift=fit_drift(inputs.history_rows[rows], errors),
            sensitivity=sensitivity,
            deviations={name: inputs.deviation(name) for name in inputs.names},
            gains=gains,
            independent_samples=independent_samples(results, errors),
        )


def quick_error(inputs: Inputs, y: Floats, settings: ModelSettings) -> float:
    """The held-out RMSE of the linear base with its lags."""
    with single_blas_thread():
        design = _design(inputs, y, settings)
        z = standardise(design.inputs.table(design.features, design.rows))[0]
        target, _, scale = standardise(design.y[design.rows])
        return rms(fit_base(z, target, design.folds)[1] * scale)


def _design(inputs: Inputs, y: Floats, settings: ModelSettings) -> Design:
    given = np.flatnonzero(np.isfinite(y))
    _require_enough(y[given])
    inputs, spiked = without_spikes(inputs)
    # Their repaired values are good enough as other rows' history, and to learn from if they cannot be spared.
    known = given[~spiked[given]] if spiked[given].mean() < MOST_SPIKED and len(given) > 2 * FEWEST_RESULTS else given

    units = inputs.units(np.arange(len(y)))

    def clean(features: list[Feature], y: Floats) -> Ints:
        rows = known[~gross_outliers(inputs.table(features, known), y[known])]
        return rows if len(rows) >= FEWEST_RESULTS else known

    def levelled(features: list[Feature], rows: Ints) -> Floats:
        offsets = np.zeros(len(inputs.unit_starts))
        if np.ptp(units[rows]):
            folds, x = contiguous_folds(rows, settings.folds, 0), inputs.table(features, rows)
            found = fixed_effects(x, y[rows], units[rows], folds, is_present(features))
            offsets[: len(found)] = found
        return offsets

    static = choose_features(inputs, known, y[known], settings.model_copy(update={"max_lag": 0}))
    rows = clean(static, y)
    shared = y - levelled(static, rows)[units]
    features = choose_features(inputs, rows, shared[rows], settings)
    if features != static or np.ptp(units):  # the past, or its unit, may explain what the present could not
        rows = clean(features, shared)
    gap = max(lookback(features), int(GAP_SHARE * len(y))) if settings.gap is None else settings.gap
    folds = contiguous_folds(rows, settings.folds, gap)
    if np.ptp(units[rows]):
        by_unit = unit_folds(units[rows], settings.folds)
        folds = by_unit if min(len(fold.learned(len(rows))) for fold in by_unit) >= LEAST_LEARNED * len(rows) else folds
    offsets = levelled(features, rows)
    return Design(inputs, features, rows, np.setdiff1d(given, rows), folds, gap, offsets, y - offsets[units])


def _require_enough(results: Floats) -> None:
    if len(results) < FEWEST_RESULTS:
        raise ValueError(f"it has {len(results)} usable results, and {FEWEST_RESULTS} are the fewest. Add more data.")
    if not np.ptp(results):
        raise ValueError(f"it is constant: every result is {results[0]:g}. Use a period in which it varies.")


def _fewest_inputs(
    features: list[Feature],
    whole: Blend,
    order: list[str],
    fitted: Callable[[list[Feature]], Blend],
    results: Floats,
    percent: float,
) -> tuple[list[Feature], Blend]:
    """The shortest start of `order` that does within `percent` of all tags, by bisection."""

    @cache
    def with_first(count: int) -> tuple[list[Feature], Blend]:
        kept = [feature for feature in features if feature.tag in order[:count]]
        return kept, whole if count == len(order) else fitted(kept)

    allowed = (1 + percent / 100) * rms(results - whole.held_out_)
    counts = range(1, len(order))
    return with_first(1 + bisect_left(counts, True, key=lambda n: rms(results - with_first(n)[1].held_out_) <= allowed))
