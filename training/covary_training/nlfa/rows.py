"""Training rows in one canonical order, and their standardisation."""

import numpy as np

from covary.arrays import Floats

SAFE_MAGNITUDE = 1e150  # squares of larger values overflow


def canonical(table: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Distinct rows with their summed weights, in an order that depends on their values alone.

    Training amplifies rounding, so only a fixed order gives the same model for shuffled or repeated rows.
    The order is that of a hash, which also makes every prefix a fair sample.
    """
    table = np.ascontiguousarray(table[weights > 0]) + 0.0  # -0.0 becomes 0.0
    table[np.isnan(table)] = np.nan  # one bit pattern
    weights = weights[weights > 0]
    bits = table.view(np.uint64)
    multipliers = np.asarray(np.random.PCG64(0).random_raw(table.shape[1])) | np.uint64(1)
    keys = (bits ^ (bits >> np.uint64(29)) ^ (bits >> np.uint64(47))) @ multipliers
    keys = (keys ^ (keys >> np.uint64(32))) * multipliers[0]
    order = np.lexsort((weights, keys))
    bits = bits[order]
    firsts = np.flatnonzero(np.r_[True, (bits[1:] != bits[:-1]).any(axis=1)])
    return bits[firsts].view(np.float64), np.add.reduceat(weights[order], firsts)


def standardise(table: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The standardised table, its means and its scales. NaN stays NaN; a constant column is 0 with scale 1."""
    missing = np.isnan(table)
    origin = table[missing.argmin(axis=0), np.arange(table.shape[1])]  # a tag may sit at 1e7 and move by 0.1
    z = table - origin
    z[missing] = 0.0
    if max(np.abs(origin).max(), z.max(), -z.min()) > SAFE_MAGNITUDE:
        raise ValueError(f"The data hold values beyond {SAFE_MAGNITUDE:g}. Remove or rescale them.")
    totals = weights @ ~missing
    mean = origin + weights @ z / totals
    np.subtract(table, mean, out=z, where=~missing)
    scale = np.sqrt(np.einsum("n,nm,nm->m", weights, z, z) / totals)
    scale[scale == 0.0] = 1.0
    z /= scale
    z[missing] = np.nan
    return z, mean, scale
