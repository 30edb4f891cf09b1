"""Statistics of values in time order, which are far from independent."""

import numpy as np

from covary.arrays import Bools, Floats, Ints


def rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def autocorrelation(values: Floats, lags: int = 1, *, adjusted: bool = False) -> Floats:
    """At lags 1 to `lags`, about zero, leaving out pairs with a NaN.

    Each lag's sum of products is divided by the number of values or, if `adjusted`, by its own number of pairs.
    """

    def lagged_sums(series: Floats) -> Floats:
        if lags == 1:
            return np.array([series @ series, series[1:] @ series[:-1]])
        size = 1 << (len(series) + lags).bit_length()
        return np.fft.irfft(np.abs(np.fft.rfft(series, size)) ** 2, size)[: lags + 1]

    known = np.isfinite(values)
    counts = lagged_sums(known.astype(np.float64)).round() if adjusted else known.sum()
    moments = lagged_sums(np.where(known, values, 0.0)) / np.maximum(counts, 1)
    return np.asarray(moments[1:] / (moments[0] + 1e-300))


def persistence(errors: Floats) -> float:
    """The AR(1) coefficient, if positive: the share of an error that lasts to the next."""
    return max(float(autocorrelation(errors)[0]), 0.0)


def persists(errors: Floats) -> bool:
    """Whether errors last from one to the next by more than chance."""
    return bool(persistence(errors) > 3 / np.sqrt(len(errors)))


def runs(marked: Bools) -> Ints:
    """(runs, 2): where each run of marked rows starts and stops."""
    return np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)


def thinned(count: int, most: int, seed: int = 0) -> Ints:
    """At most `most` positions, spread over the whole history. Jitter keeps them out of step with any cycle."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(seed).integers(edges[:-1], edges[1:])
