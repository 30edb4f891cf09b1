"""How much each tag moves a fitted blend, and which tags it could best do without."""

from collections.abc import Mapping, Sequence

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import Feature
from covary_training.numerics.parallel import in_threads
from covary_training.numerics.series import rms
from covary_training.soft_sensor.blend import Blend
from covary_training.soft_sensor.inputs import Inputs

NUDGE = 0.25  # standard deviations each way
ROUNDING = 1e-9  # of the target's spread


def _slopes(blend: Blend, x: Floats, move: Floats) -> Floats:
    return (blend.predict(x + NUDGE * move) - blend.predict(x - NUDGE * move)) / (2 * NUDGE)


def influence(
    blend: Blend, features: Sequence[Feature], x: Floats, inputs: Inputs
) -> tuple[dict[str, float], dict[str, float]]:
    """Each input's sensitivity and steady-state gain over the rows `x`. A categorical input has no gain."""
    sensitivity, gains = dict.fromkeys(inputs.names, 0.0), dict.fromkeys(inputs.names, 0.0)

    def measure(name: str) -> None:
        own = np.array([feature.tag == name for feature in features])
        if name in inputs.levels:
            swapped = np.where(own, np.random.default_rng(0).permutation(x), x)
            sensitivity[name] = rms(blend.predict(swapped) - blend.predict(x)) / np.sqrt(2)
        else:
            deviation = inputs.deviation(name)
            slopes = _slopes(blend, x, own * deviation)
            sensitivity[name], gains[name] = rms(slopes), float(slopes.mean()) / deviation

    in_threads(measure, dict.fromkeys(feature.tag for feature in features))
    return sensitivity, gains


def wrong_signs(blend: Blend, features: Sequence[Feature], x: Floats, signs: Mapping[str, float]) -> list[str]:
    """The tags whose steady-state gain has the other sign on any of the rows `x`."""
    moves = {name: np.array([feature.tag == name for feature in features]) for name in signs}
    return [
        name
        for name, own in moves.items()
        if own.any()
        and (signs[name] * _slopes(blend, x, own * blend.scale_[own].max())).min() < -ROUNDING * blend.target_scale_
    ]


def ranked_tags(blend: Blend, features: Sequence[Feature], x: Floats) -> list[str]:
    """The tags, most needed first. The least needed is the one whose loss the others, linearly, make up for best."""
    slopes = np.column_stack([_slopes(blend, x, move) for move in np.diag(blend.scale_)])
    z = (x - blend.mean_) / blend.scale_
    covariance = z.T @ z / len(z) + 1e-6 * np.eye(len(features))
    pull = covariance @ (slopes.T @ slopes) @ covariance
    tags = np.array([feature.tag for feature in features])
    left = list(dict.fromkeys(feature.tag for feature in features))
    dropped: list[str] = []
    while left:
        kept = np.flatnonzero(np.isin(tags, left))
        precision = np.linalg.inv(covariance[np.ix_(kept, kept)])
        reliance = precision @ pull[np.ix_(kept, kept)] @ precision
        blocks = {name: np.ix_(own, own) for name in left for own in [tags[kept] == name]}
        left.sort(key=lambda name: np.trace(np.linalg.solve(precision[blocks[name]], reliance[blocks[name]])))
        count = max(len(left) // 20, 1)
        dropped, left = dropped + left[:count], left[count:]
    return dropped[::-1]
