"""Sample weights, as the estimators take them."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import _check_sample_weight

from covary.arrays import Floats


def checked_weights(sample_weight: ArrayLike | None, x: Floats) -> Floats:
    weights: Floats = _check_sample_weight(sample_weight, x, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give at least one row a positive weight.")
    return weights
