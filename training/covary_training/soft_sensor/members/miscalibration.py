"""Training for next year's sensors.

A flexible model gains a little by leaning on small differences between related tags, and those are the first thing
that a recalibration changes. So members learn from rows whose tags carry random offsets, as large as costs next to
nothing on held-out blocks. Where such differences are the signal, even small offsets cost much, and none are used.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from covary.arrays import Floats
from covary_training.numerics.parallel import in_threads
from covary_training.numerics.series import persistence, thinned
from covary_training.soft_sensor.folds import Fold, improvement_bound
from covary_training.soft_sensor.members.kernel_ridge import SHARPNESS, fit_kernel
from covary_training.soft_sensor.members.training_set import TrainingSet

DRIFTS = (0.2, 0.1, 0.04)  # standard deviations of a tag
PRICE = 0.04  # the share of held-out error that may be given up, if all of that error lasts between results
DRAWS = 4099  # a prime, so that no cycle of the plant keeps meeting the same offset
PROBE_ROWS = 1200
FEWEST_RESULTS = 100  # with fewer, the offsets do not average out and are only noise
DRIFT_PER_PERSISTENCE = 0.3


def unit_offsets(tags: Sequence[str | None], scales: Floats, seed: int) -> Floats:
    """(draws, f) in standardised units. All lags of a tag move by the same amount in engineering units."""
    random, offsets = np.random.default_rng(seed), np.zeros((DRAWS, len(tags)))
    for tag in dict.fromkeys(filter(None, tags)):
        own = np.array([each == tag for each in tags])
        offsets[:, own] = random.standard_normal((DRAWS, 1)) * scales[own].max() / scales[own]
    return offsets


def affordable_drift(training_sets: Sequence[TrainingSet], folds: Sequence[Fold], offsets: Floats) -> float:
    """The largest of `DRIFTS` that a small kernel model bears. Errors that last are the sign of a plant that drifts."""

    def fold_errors(drift: float, k: int) -> Floats:
        training, held = training_sets[k].sample(PROBE_ROWS).miscalibrated(offsets, drift), folds[k].held
        rows = held.start + thinned(held.stop - held.start, PROBE_ROWS)
        metric = training.components(0.5, None, weighted=True)
        model = fit_kernel(training, metric, 0, rounds=1, centres=64, tried=SHARPNESS[1:2])
        return np.asarray(training.targets[rows] - model(training.table[rows]))

    def errors(drift: float) -> Floats:
        return np.concatenate(in_threads(partial(fold_errors, drift), range(len(folds))))

    if folds[-1].held.stop < FEWEST_RESULTS:
        return 0.0
    exact = errors(0.0)
    rho = persistence(exact)
    plausible = (drift for drift in DRIFTS if drift <= DRIFT_PER_PERSISTENCE * rho)
    return next((drift for drift in plausible if improvement_bound(errors(drift), exact) <= PRICE * rho), 0.0)
