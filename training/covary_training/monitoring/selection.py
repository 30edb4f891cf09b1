"""The NLFA's size: the one that best rebuilds each tag from the others on held-out rows."""

from collections.abc import Callable

import numpy as np

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Limits
from covary.monitor.decoder import Decoder
from covary_training.monitoring.sample import MonitorSample
from covary_training.monitoring.settings import MonitorSettings
from covary_training.monitoring.weighting import errors, rebuild_errors, weigh
from covary_training.numerics.parallel import in_threads

FACTOR_VARIANCE = 0.25  # a direction with less, in tag variances, is a relation that the tags keep
MOST_FACTORS = 20
CURVE_MUST_GAIN = 0.85  # a curved monitor is used only if it leaves at most this share of the rebuild error
LARGER_MUST_GAIN = 0.95
LEAST_ROWS_FOR_CURVES = 100
TRIAL_ROWS, TRIAL_TAGS = 1500, 24

Fitter = Callable[[tuple[int, int], Ints], Decoder]  # from factors and nodes, and rows of the sample


def linear_factors(z: Floats) -> int:
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(z.T, bias=True)))
    return max(1, min(int((variances > FACTOR_VARIANCE).sum()), MOST_FACTORS, len(z) // 4))


def choose_size(
    sample: MonitorSample, fit: Fitter, linear: int, settings: MonitorSettings, least_error: float
) -> tuple[int, int]:
    """Factors and nodes, given the `linear_factors`. Errors under `least_error` count as equal."""
    tags = sample.z.shape[1]
    linear = min(settings.n_factors or linear, tags)
    held = sample.block % 2 == 1
    learn, check = sample.spread(~held, TRIAL_ROWS), sample.spread(held, 400)
    if settings.n_hidden == 0 or tags < 2 or min(len(learn), 2 * len(check)) < 0.6 * LEAST_ROWS_FOR_CURVES:
        return linear, settings.n_hidden or 0
    judged = list(range(0, tags, -(-tags // TRIAL_TAGS)))

    def error(size: tuple[int, int]) -> float:
        decoder, z = fit(size, learn), sample.z[learn]
        rel = weigh(decoder, z, errors(decoder, z), np.zeros(len(z), bool), np.zeros(tags), Limits()).relation()
        misses = np.abs(rebuild_errors(rel, sample.z[check], judged))
        return float(np.exp(np.log(np.quantile(misses, 0.8, axis=0) + least_error).mean()))

    # A curved relation needs fewer factors than its linear shadow, or a few more if they are weak ones.
    widths = [linear] if settings.n_factors else [-(-linear // 2), linear - 1, linear, linear + 1, linear + 2]
    widths = sorted({min(max(width, 1), tags - 1) for width in (widths if linear <= 8 else [linear // 4, linear // 2])})
    sizes = [(linear, 0), *((width, settings.n_hidden or 8) for width in widths)]
    base, *scores = in_threads(error, sizes)
    best, score = sizes[1], scores[0]
    for size, other in zip(sizes[2:], scores[1:], strict=True):
        if other < LARGER_MUST_GAIN * score:
            best, score = size, other
    if settings.n_hidden is not None:
        return best
    if score > CURVE_MUST_GAIN * base:
        return linear, 0
    for nodes in (16, 32):
        if len(learn) < 20 * nodes or (other := error((best[0], nodes))) > CURVE_MUST_GAIN * score:
            break
        best, score = (best[0], nodes), other
    return best
