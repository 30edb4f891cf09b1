"""The ANOVA decomposition of a fitted spline (F91 section 3.5)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from covary_training.mars.fitting import SplineFit
from covary_training.mars.spline import Effect, inputs_of


def functions(fit: SplineFit) -> list[tuple[tuple[int, ...], list[int], float]]:
    """Terms grouped by their inputs, with each group's standard deviation over the training rows, largest first."""
    groups = defaultdict(list)
    for number, term in enumerate(fit.spline.terms[1:], 1):
        groups[inputs_of(term)].append(number)
    factor = fit.problem.factor
    coefficients = np.linalg.solve(factor, fit.problem.fits) * fit.target_scale

    def spread(numbers: list[int]) -> float:
        centred = factor[1:, numbers] @ coefficients[numbers]  # the factor's first row is the mean
        return float(np.sqrt(np.square(centred).sum(axis=0).mean() / fit.chosen.criterion.rows))

    return sorted(((inputs, numbers, spread(numbers)) for inputs, numbers in groups.items()), key=lambda f: -f[2])


def effects(fit: SplineFit, names: Sequence[str], points: int, max_order: int) -> list[Effect]:
    """The `functions` of up to `max_order` inputs, each on a grid."""
    found = []
    for inputs, numbers, _ in functions(fit):
        if len(inputs) <= max_order:
            grids = tuple(np.linspace(fit.low[i], fit.high[i], points) for i in inputs)
            x = np.zeros((points ** len(inputs), len(names)))
            x[:, inputs] = np.column_stack([axis.ravel() for axis in np.meshgrid(*grids, indexing="ij")])
            values = fit.spline.part(numbers).predict(x).reshape(*[points] * len(inputs), -1)
            found.append(Effect(tuple(names[i] for i in inputs), grids, values))
    return found
