"""Weight decay chosen from the training rows by MacKay's evidence rule.

Each group of weights gets the decay (noise variance) x (weights that the data determine) / (their sum of squares).
"""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa.objective import Decay, Iterate, Problem, cholesky, inverse

# The rule takes the network to be linear in its weights, but nodes move to fit noise as MARS's knots do. Counting
# their weights once left errors up to twice the linear model's on tables of 40 to 100 rows.
SEARCH_COST = 2.0
COST_PER_WEIGHT = 2.0 * SEARCH_COST  # in deviance; Akaike charges 2
MAX_CHANGE = 4.0  # per update; a free jump would flatten a network that has not learnt yet
LEAST_LEFT = 0.05
LIMITS = (1e-13, 1e6)  # times the total weight of the rows


@dataclass(frozen=True)
class EffectiveParameters:
    """Effective numbers of weights."""

    inner: float
    outer: Floats  # (heads, 2), as in `Decay`


def effective_parameters(
    problem: Problem, state: Iterate, inner: float, spread: list[Floats] | None = None
) -> EffectiveParameters:
    """Add the output layer's counts to `inner`.

    `spread` holds, per head and feature, the posterior variance that the inner weights pass on to the output layer.
    """
    counts: list[list[float]] = []
    for block, forward in zip(problem.blocks, state.passes, strict=True):
        direct = len(forward.gram) - len(forward.nodes) - 1
        for head, ridge in zip(block.heads, forward.ridges, strict=True):
            outputs = head.outputs.stop - head.outputs.start
            variance = outputs * (inverse(cholesky(forward.gram, ridge)) ** 2).sum(axis=0)
            each = np.maximum(outputs - ridge * (variance + (spread[len(counts)] if spread else 0.0)), 0.0)
            counts.append([each[:direct].sum(), each[direct:-1].sum()])
    return EffectiveParameters(max(inner, 0.0), np.array(counts))


def observations(problem: Problem) -> Floats:
    """Per head, the number of independent residuals."""
    return np.array([block.rows * head.free for block in problem.blocks for head in block.heads])


def first_decay(problem: Problem, linear: Iterate) -> Decay:
    """As if all weights had unit variance, and the linear model's errors were noise."""
    noises = linear.errors / observations(problem) + 1e-10 * np.mean(problem.blocks[0].root ** 2)
    return Decay(float(noises @ _shares(problem)), np.outer(noises / _weights(problem), [1.0, 1.0]))


def sizes_of(problem: Problem, state: Iterate) -> Floats:
    """(heads, 2) sums of squares of the output weights, as in `Decay`."""
    return np.array(
        [
            [np.sum(forward.bypass[:, head.outputs] ** 2), np.sum(forward.output[:, head.outputs] ** 2)]
            for block, forward in zip(problem.blocks, state.passes, strict=True)
            for head in block.heads
        ]
    )


def update(problem: Problem, state: Iterate, counts: EffectiveParameters, slopes: Floats) -> Decay:
    """`slopes` (heads,) are the sizes of the linear model's bypass, over orthonormal factors."""
    sizes, encoder = sizes_of(problem, state), state.inner.encoder
    # A steeper bypass than the linear model's is there to cancel nodes, and runs away where they are clipped.
    stretch = np.sum(encoder**2) / len(encoder) + 1e-100 if encoder.size else 1.0
    sizes[:, 0] = np.minimum(sizes[:, 0], slopes / stretch)
    noises = _noise_variances(problem, state, counts)
    wanted = noises[:, None] * (counts.outer + 1e-9) / (sizes + 1e-100)
    # The nodes' input and output weights share one prior. Apart, one side shrinks while the other grows,
    # until the nodes are a high-order polynomial that nothing restrains. Heads differ only among themselves.
    noise, flat = noises @ _shares(problem), state.inner.flat
    count, size = counts.outer[:, 1].sum() + 1e-9, sizes[:, 1] @ (1.0 / _weights(problem)) + 1e-100
    shared = SEARCH_COST * noise * (counts.inner + count) / (flat @ flat + size)
    wanted[:, 1] *= shared / (noise * count / size + 1e-300)
    mass = float(np.sum(problem.blocks[0].root ** 2))

    def bounded(new: Floats, old: Floats | float) -> Floats:
        return np.clip(np.clip(new, old / MAX_CHANGE, old * MAX_CHANGE), LIMITS[0] * mass, LIMITS[1] * mass)

    return Decay(float(bounded(shared, state.decay.inner)), bounded(wanted, state.decay.outer))


def nodes_pay(
    problem: Problem, state: Iterate, counts: EffectiveParameters, linear: Iterate, linear_weights: float
) -> bool:
    """Whether any head gains enough over the linear model for the effective weights that the nodes add."""
    gains = observations(problem) * np.log((linear.errors + 1e-300) / (state.errors + 1e-300))
    inner = max(counts.inner + counts.outer[:, 0].sum() - linear_weights, 0.0)
    return bool(np.any(gains > COST_PER_WEIGHT * np.maximum(counts.outer[:, 1] + inner * _shares(problem), 1.0)))


def _noise_variances(problem: Problem, state: Iterate, counts: EffectiveParameters) -> Floats:
    """Per head, the squared error over the residuals that fitting has not used up."""
    seen = observations(problem)
    spent = counts.outer.sum(axis=1) + SEARCH_COST * counts.inner * _shares(problem)
    variances: Floats = state.errors / np.maximum(seen - spent, LEAST_LEFT * seen)
    return variances


def _shares(problem: Problem) -> Floats:
    """Each head's say in the inner weights."""
    signals = np.array([head.signal for head in problem.heads]) + 1e-300
    shares: Floats = signals / signals.sum()
    return shares


def _weights(problem: Problem) -> Floats:
    return np.array([head.weight for head in problem.heads])
