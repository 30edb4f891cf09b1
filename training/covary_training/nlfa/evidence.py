"""Weight decay chosen from the training rows by MacKay's evidence rule.

Each group of weights gets the decay (noise variance) x (weights that the data determine) / (their sum of squares).
"""

from dataclasses import dataclass

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa.objective import Decay, Problem, State, cholesky

MAX_CHANGE = 4.0  # per update; a free jump would flatten a network that has not learnt yet
LIMITS = (1e-13, 1e6)  # times the total weight of the rows


@dataclass(frozen=True)
class Determined:
    """Effective numbers of weights."""

    inner: float
    outer: Floats  # (heads, 2), as in `Decay`

    @property
    def total(self) -> float:
        return self.inner + float(self.outer.sum())


def determined(problem: Problem, state: State, inner: float, spread: list[Floats] | None = None) -> Determined:
    """Add the output layer's counts to `inner`.

    `spread` holds, per head and feature, the posterior variance that the inner weights pass on to the output layer.
    """
    counts: list[list[float]] = []
    for block, done in zip(problem.blocks, state.passes, strict=True):
        direct = len(done.gram) - len(done.nodes) - 1
        for head, ridge in zip(block.heads, done.ridges, strict=True):
            outputs = head.outputs.stop - head.outputs.start
            variance = outputs * (np.linalg.inv(cholesky(done.gram, ridge)) ** 2).sum(axis=0)
            each = np.maximum(outputs - ridge * (variance + (spread[len(counts)] if spread else 0.0)), 0.0)
            counts.append([each[:direct].sum(), each[direct:-1].sum()])
    return Determined(max(inner, 0.0), np.array(counts))


def observations(problem: Problem) -> Floats:
    """Per head, the number of independent residuals."""
    return np.array([block.rows * head.free for block in problem.blocks for head in block.heads])


def update(problem: Problem, state: State, counts: Determined) -> Decay:
    sizes = np.array(
        [
            [np.sum(done.bypass[:, head.outputs] ** 2), np.sum(done.output[:, head.outputs] ** 2)]
            for block, done in zip(problem.blocks, state.passes, strict=True)
            for head in block.heads
        ]
    )
    seen = observations(problem)
    left = np.maximum(seen - counts.outer.sum(axis=1) - counts.inner * seen / seen.sum(), 0.05 * seen)
    mass = float(np.sum(problem.blocks[0].root ** 2))

    def bounded(old: Floats | float, noise: Floats | float, count: Floats | float, size: Floats | float) -> Floats:
        wanted = noise * (count + 1e-9) / (size + 1e-100)
        return np.clip(np.clip(wanted, old / MAX_CHANGE, old * MAX_CHANGE), LIMITS[0] * mass, LIMITS[1] * mass)

    flat = state.inner.flat
    inner = bounded(state.decay.inner, state.errors.sum() / left.sum(), counts.inner, float(flat @ flat))
    return Decay(float(inner), bounded(state.decay.outer, (state.errors / left)[:, None], counts.outer, sizes))
