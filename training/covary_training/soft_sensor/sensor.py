"""One whole fit: features, blend, and what the held-out errors say."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats, Ints
from covary.manifest import Drift, Feature, Member
from covary_training.mars import MARS
from covary_training.soft_sensor.blend import Blend
from covary_training.soft_sensor.inputs import Inputs
from covary_training.soft_sensor.settings import ModelSettings

FEWEST_RESULTS = 10


@dataclass(frozen=True)
class SoftSensor:
    features: tuple[Feature, ...]
    estimator: Blend  # over `features`
    members: tuple[Member, ...]
    rows: Ints  # the rows that were validated
    held_out: Floats  # their predictions by models that had not seen them
    error: float  # held-out RMSE
    linear_error: float
    half_width: float  # of the 90% interval
    drift: Drift
    sensitivity: dict[str, float]  # RMS move of the prediction per standard deviation of each input
    gains: dict[str, float]  # mean steady-state slope, in engineering units
    independent_samples: float
    readable: MARS | None  # over `features`, for curves and loadings


def fit_soft_sensor(
    inputs: Inputs, y: Floats, settings: ModelSettings, progress: Callable[[str], None] = lambda _: None
) -> SoftSensor:
    rows = np.flatnonzero(np.isfinite(y))
    if len(rows) < FEWEST_RESULTS or not np.ptp(y[rows]):
        raise ValueError(f"The target needs at least {FEWEST_RESULTS} results that differ, and has {len(rows)}.")
    features = tuple(feature for name in inputs.names for feature in inputs.present(name))
    x = inputs.table(features, rows)
    progress("blending")
    blend = Blend().fit(x, y[rows])
    errors = y[rows] - blend.held_out_
    error = float(np.sqrt(np.mean(errors**2)))
    slopes = dict(zip((feature.tag for feature in features), blend.ridge_.coef_.tolist(), strict=True))
    return SoftSensor(
        features,
        blend,
        blend.members_,
        rows,
        blend.held_out_,
        error,
        blend.members_[0].error,
        float(np.quantile(np.abs(errors), 0.9)),
        Drift(noise=error**2 / 2, fading=error**2 / 2, fading_rows=50.0, walk=0.0),
        {name: abs(slope) for name, slope in slopes.items()},
        {f.tag: slopes[f.tag] / float(scale) for f, scale in zip(features, blend.scale_, strict=True)},
        float(len(rows)),
        None,
    )


def quick_error(inputs: Inputs, y: Floats, settings: ModelSettings) -> float:
    return fit_soft_sensor(inputs, y, settings).linear_error
