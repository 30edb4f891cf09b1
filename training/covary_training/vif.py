"""Variance inflation factors (De Veaux and Ungar, equation 4)."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from covary_training.mars.projection import correlations
from covary_training.mars.sample import canonical_sample
from covary_training.numerics.blas import single_blas_thread

# Reported for a tag that the others determine exactly.
MAX_VIF = 1e10


def vif(table: ArrayLike) -> pd.Series:
    """1 / (1 − R²) of each tag on all the others, from 1 (unrelated, or constant) to `MAX_VIF`."""
    x = np.asarray_chkfinite(table, np.float64)
    if x.ndim != 2 or not x.size:
        raise ValueError(f"The table has the shape {x.shape}. Give at least one row, with a column for each tag.")
    sample = canonical_sample(x, np.zeros((len(x), 1)))
    with single_blas_thread():
        correlation = correlations(sample.standardise(sample.x)[0], sample)
        variances, directions = np.linalg.eigh(correlation)
    # The diagonal of the inverse. With a floor at rounding level, an exact dependency inflates only the tags in it.
    factors = (directions**2 / np.maximum(variances, np.finfo(np.float64).eps)).sum(axis=1)
    return pd.Series(np.clip(factors, 1, MAX_VIF), index=getattr(table, "columns", None), name="vif").where(
        correlation.diagonal() > 0, 1.0
    )
