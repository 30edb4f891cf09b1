"""Training rows as every estimator takes them: weighted, distinct, in one order, and standardised."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from covary._numba.jit import kernel
from covary.arrays import Bools, Floats, Ints

CONSTANT_RANGE = 1e-14  # a column whose whole range is this small a part of its size holds only rounding noise
SAFE_MAGNITUDE = 1e150  # squares of larger values overflow
_MAGNITUDE_BITS, _INFINITY_BITS, _NAN_BITS = np.uint64(2**63 - 1), np.uint64(0x7FF << 52), np.uint64(0xFFF << 51)


def distinct_rows(tables: Sequence[Floats], weights: Floats | None = None) -> tuple[Ints, Floats]:
    """The distinct rows of the tables side by side, and their summed weights, in an order set by their values alone.

    Training amplifies rounding, so only a fixed order gives the same model for shuffled or repeated rows.
    The order is that of a hash, which also makes every prefix a fair sample. Rows of no weight are left out.
    """
    ends = np.cumsum([table.shape[1] for table in tables])
    multipliers = np.asarray(np.random.PCG64(0).random_raw(ends[-1])) | np.uint64(1)
    keys = np.zeros(len(tables[0]), np.uint64)
    for table, own in zip(tables, np.split(multipliers, ends[:-1]), strict=True):
        _add_hashes(np.require(table, np.float64, ["C", "W"]).view(np.uint64), own, keys)
    keys = (keys ^ (keys >> np.uint64(32))) * multipliers[0]
    if weights is None:
        order, weights = np.argsort(keys), np.ones(len(keys))
    else:
        order = np.lexsort((weights, keys))
        order = order[weights[order] > 0]
    repeats = np.flatnonzero(np.diff(keys[order]) == 0) + 1
    for table in tables:  # different rows may share a hash
        repeats = repeats[np.isclose(table[order[repeats]], table[order[repeats - 1]], 0, 0, True).all(axis=1)]
    firsts = np.delete(np.arange(len(order)), repeats)
    return order[firsts], np.add.reduceat(weights[order], firsts)


@kernel
def _add_hashes(bits: NDArray[np.uint64], multipliers: NDArray[np.uint64], keys: NDArray[np.uint64]) -> None:
    """Both zeros hash alike, and so does every NaN."""
    for row in range(bits.shape[0]):
        key = keys[row]
        for column in range(bits.shape[1]):
            size = bits[row, column] & _MAGNITUDE_BITS
            value = _NAN_BITS if size > _INFINITY_BITS else bits[row, column] if size else size
            key += (value ^ (value >> np.uint64(29)) ^ (value >> np.uint64(47))) * multipliers[column]
        keys[row] = key


def is_constant(low: Floats, high: Floats) -> Bools:
    return high - low <= CONSTANT_RANGE * np.abs(high)


def standardise(table: Floats, weights: Floats | None = None) -> tuple[Floats, Floats, Floats]:
    """Standard scores of (n,) or (n, m), with the means and scales. NaN stays; a constant column is 0 with scale 1."""
    weights = np.ones(len(table)) if weights is None else weights
    low, high, missing = np.fmin.reduce(table), np.fmax.reduce(table), np.isnan(table)
    if max(-low.min(), high.max()) > SAFE_MAGNITUDE:
        raise ValueError(f"The data hold values beyond {SAFE_MAGNITUDE:g}. Remove or rescale them.")
    # Sums are measured from the first known value, since a tag may sit at 1e7 and move by 0.1.
    origin = np.take_along_axis(table, missing.argmin(axis=0, keepdims=True), axis=0)[0]
    z = table - origin
    z[missing] = 0.0
    totals = np.einsum("n,n...->...", weights, ~missing)
    mean = origin + weights @ z / totals
    np.subtract(table, mean, out=z, where=~missing)
    scale = np.sqrt(np.einsum("n,n...,n...->...", weights, z, z) / totals)
    constant = is_constant(low, high) | (scale == 0.0)
    z /= np.where(constant, np.inf, scale)
    z[missing] = np.nan
    return z, mean, np.where(constant, 1.0, scale)
