"""What the held-out errors say about errors to come."""

import numpy as np
from scipy.optimize import nnls

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Drift
from covary.prediction.bias import LEAST_SCATTER
from covary_training.numerics.series import autocorrelation, persistence

COVERAGE = 0.9
PERIODS = 10
FULL_PERSISTENCE = 0.9
MOST_WIDENING = 1.7
LEAST_NOISE = 0.01  # of the errors' mean square


def fit_drift(rows: Ints, errors: Floats) -> Drift:
    """White noise, a fading part and a random walk, fitted to half the mean squared change of the error over time."""
    size = float(np.mean(errors**2)) + 1e-300
    apart = np.unique(np.geomspace(1, max(len(errors) // 4, 2), 24).astype(int))
    distances = np.array([np.median(rows[k:] - rows[:-k]) for k in apart])
    variogram = np.array([np.mean((errors[k:] - errors[:-k]) ** 2) for k in apart]) / (2 * size) + LEAST_NOISE

    def fitted(time: float) -> tuple[float, float, Floats]:
        shapes = np.column_stack([np.ones(len(apart)), 1 - np.exp(-distances / time), distances / 2])
        parts, misfit = nnls(shapes / np.sqrt(variogram)[:, None], np.sqrt(variogram))
        return misfit, time, parts

    times = np.geomspace(distances[0], distances[-1], 24)
    _, time, (noise, fading, walk) = min(map(fitted, times), key=lambda fit: fit[0])
    return Drift(noise=max(noise, LEAST_NOISE) * size, fading=fading * size, fading_rows=time, walk=walk * size)


def _initial_positive(values: Floats) -> Floats:
    """The autocorrelation from lag 1 until it first falls to nothing."""
    later = autocorrelation(values - values.mean(), len(values) - 1)
    return later[: np.append(later <= 0, True).argmax()]


def independent_samples(y: Floats, errors: Floats) -> float:
    """Bartlett's count: results repeat each other as far as both the target and its errors persist."""
    of_target, of_errors = _initial_positive(y), _initial_positive(errors)
    shared = min(len(of_target), len(of_errors))
    return float(len(y) / (1 + 2 * of_target[:shared] @ of_errors[:shared]))


def half_width(errors: Floats, left_out: int, optimism: float = 1.0) -> float:
    """Of the 90% interval. The `left_out` outliers count as misses.

    Held-out blocks lie among the training rows, and later rows do not. So as far as errors persist, which shows a
    plant that changes, the interval is sized for the worst period so far rather than for the average one.
    It allows for at least half the `optimism` that a forward check found; online widening answers for the rest.
    """
    sizes = np.abs(errors)
    usual = float(np.quantile(sizes, min(COVERAGE * (len(sizes) + left_out + 1) / len(sizes), 0.97)))
    worst = max(float(np.quantile(period, COVERAGE)) for period in np.array_split(sizes, PERIODS))
    changing = min(persistence(errors) / FULL_PERSISTENCE, 1.0)
    return max(usual + changing * (min(worst, MOST_WIDENING * usual) - usual), (1 + optimism) / 2 * usual)


def width_factors(scatter: tuple[float, float], estimates: Floats) -> Floats:
    """What `Target.scatter` does to the interval's width at these estimates."""
    return np.sqrt(np.maximum(scatter[0] + scatter[1] * estimates, LEAST_SCATTER))


def fit_scatter(estimates: Floats, errors: Floats) -> tuple[float, float]:
    """`Target.scatter`: the errors' size regressed on the estimate (Glejser's test), scaled to the same coverage.

    The variance follows that line, as it does for noise under a square root; the width itself would run away in a peak.
    """
    sizes = np.abs(errors)
    if not (np.ptp(estimates) and np.quantile(sizes, COVERAGE)):
        return 1.0, 0.0
    centred = estimates - estimates.mean()
    slope = 2 * float(centred @ sizes / (centred @ centred) / sizes.mean())
    factors = width_factors((1.0, slope), centred)
    scale = (half_width(errors / factors, 0) / half_width(errors, 0)) ** 2  # the worst period is often just a peak
    return scale * (1 - slope * float(estimates.mean())), scale * slope
