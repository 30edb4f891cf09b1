"""The weight of the targets in mixed association.

With equal weights, whatever the factors cannot reconstruct of many tags drowns one target. Here the targets count
at least as much as all tags together, and more while their error is the smaller: a gain of 1% is then worth the
same on either side.
"""

from dataclasses import replace

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa.training import FitSettings, NetworkFit, train

MAX_BOOST = 1000.0  # for targets known on every row


def train_balanced(
    z: Floats, y: Floats, weights: Floats, plan: FitSettings, rng: np.random.RandomState, warm: NetworkFit | None = None
) -> NetworkFit:
    """As `train`. The weight comes from the linear model's errors, and is revised once on the way."""
    even = z.shape[1] / y.shape[1]
    fit = warm or train(z, y, weights, replace(plan, nodes=0, front=0, bypass=True, target_weight=even), rng)
    first, spent = plan.iterations // 3 if plan.nodes else 0, 0
    for iterations in filter(None, (first, plan.iterations - first)):
        stage = replace(plan, target_weight=even * _boost(fit, z, y, weights), iterations=iterations)
        fit = train(z, y, weights, stage, rng, fit)
        spent += fit.iterations
    return replace(fit, iterations=spent)


def _boost(fit: NetworkFit, z: Floats, y: Floats, weights: Floats) -> float:
    outputs, known = fit.network.apply(z), ~np.isnan(y)
    of_tags = np.average((outputs[:, y.shape[1] :] - z) ** 2, axis=0, weights=weights).mean()
    of_targets = np.nansum((outputs[:, : y.shape[1]] - y).T ** 2 * weights) / np.sum(weights @ known)
    # A few lab results are fitted closely whatever the network, so their small error earns them no more say.
    return float(max(min(of_tags / (of_targets + 1e-300), MAX_BOOST * known.mean() ** 2), 1.0))
