"""KE's batch over bottleneck sizes: several restarts each, judged on held-out rows, beside the linear model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import _safe_indexing, check_array, check_consistent_length, check_random_state

from covary.arrays import Floats, Ints
from covary_training.nlfa.estimator import NLFA, harmonic_factors

LEAST_ROWS = 10


@dataclass(frozen=True)
class Sweep:
    """Errors are mean squares on the held-out rows, in units of each variable's variance."""

    sizes: Ints  # (s,) ascending
    errors: Floats  # (s, restarts)
    linear_errors: Floats  # (s,) of PCA, or with targets of reduced-rank regression
    n_factors: int
    model: NLFA  # the best restart of that size, trained on with all rows


def sweep(
    estimator: NLFA,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    sizes: Iterable[int] | None = None,
    restarts: int = 3,
    held_out: float = 0.2,
    shuffle: bool = False,
    slack: float = 0.01,
    n_jobs: int | None = None,
) -> Sweep:
    """Choose `n_factors`: the smallest whose held-out error is within `slack` of the best.

    Every further factor reconstructs better, so for x' `slack` is a share of the variance. For the bottleneck
    network, which only predicts, it is a share of the best error.

    The last rows are held out, as suits a time series, unless `shuffle` is set. `sizes` defaults to the
    harmonic-mean rule and every size below it, and then grows while the largest size is still the choice.
    """
    x = check_array(X, dtype=np.float64)
    check_consistent_length(x, y)
    if restarts < 1 or not 0 < held_out < 1 or slack < 0:
        raise ValueError(f"Need restarts >= 1, 0 < held_out < 1 and slack >= 0, not {restarts}, {held_out}, {slack}.")
    if len(x) < LEAST_ROWS:
        raise ValueError(f"A sweep needs at least {LEAST_ROWS} rows to hold some out, not {len(x)}.")
    if estimator.association == "plain" and y is not None:
        raise ValueError('The plain network has no bottleneck to sweep. Use association="bottleneck".')
    rng = check_random_state(estimator.random_state)
    seeds = rng.randint(2**31, size=restarts)
    order = rng.permutation(len(x)) if shuffle else np.arange(len(x))
    cut = int(np.clip(round(len(x) * (1 - held_out)), 2, len(x) - 1))
    fitting, judging = ((x[rows], None if y is None else _safe_indexing(y, rows)) for rows in np.split(order, [cut]))

    def trial(**settings: Any) -> tuple[float, NLFA]:
        model = clone(estimator).set_params(**settings).fit(*fitting)
        return _error(model, *judging), model

    # With as many factors as inputs, reconstruction is exact and says nothing.
    most = max(x.shape[1] - (y is None), 1)
    waiting = sorted(set(sizes)) if sizes is not None else _first_sizes(estimator, x.shape[1], most)
    if not waiting or waiting[0] < 1 or waiting[-1] > x.shape[1]:
        raise ValueError(f"sizes must be between 1 and the {x.shape[1]} inputs, not {waiting}.")
    predicts_only = estimator.association == "bottleneck" and y is not None
    trials: dict[int, list[tuple[float, NLFA]]] = {}
    with Parallel(n_jobs, prefer="threads") as parallel:
        while waiting:
            for size in waiting:
                trials[size] = parallel(delayed(trial)(n_factors=size, random_state=int(seed)) for seed in seeds)
            errors = np.array([[error for error, _ in each] for each in trials.values()])
            index = int(
                np.argmax(errors.min(axis=1) <= errors.min() + slack * (errors.min() if predicts_only else 1.0))
            )
            chosen = list(trials)[index]
            waiting = [chosen + 1] if sizes is None and chosen == max(trials) < most else []
    linear = [trial(n_factors=size, n_hidden=0, n_encoder_hidden=0, bypass=True)[0] for size in trials]
    model = trials[chosen][errors[index].argmin()][1].set_params(warm_start=True).fit(X, y)
    return Sweep(np.array(list(trials)), errors, np.array(linear), chosen, model.set_params(warm_start=False))


def _first_sizes(estimator: NLFA, inputs: int, most: int) -> list[int]:
    return list(range(1, min(harmonic_factors(inputs, estimator.n_hidden or inputs), most) + 1))


def _error(model: NLFA, x: Floats, y: ArrayLike | None) -> float:
    """Over the network's outputs; in mixed association the tags and the targets count half each."""
    if y is None:
        return float(np.mean(((model.reconstruct(x) - x) / model.scale_) ** 2))
    targets = np.asarray(y, dtype=np.float64).reshape(len(x), -1)
    if model.association == "implicit":
        return float(np.mean(((model.reconstruct(x, y) - np.hstack([x, targets])) / model.scale_) ** 2))
    if np.isnan(targets).all():
        raise ValueError("The held-out rows have no value of y. Raise held_out, or set shuffle=True.")
    error = float(np.nanmean(((model.predict(x).reshape(targets.shape) - targets) / model.target_scale_) ** 2))
    return (error + _error(model, x, None)) / 2 if model.association == "mixed" else error
