"""The penalised squared error as a function of the inner weights alone (variable projection).

The output layer is linear, so it is always solved exactly and never searched for. Arrays here have one
column per row of data, which keeps the long axis contiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from covary.arrays import Floats
from covary_training.numerics.tanh import tanh_layer

JITTER = 1e-13  # of the diagonal of a Gram matrix: just above its rounding error
NO_LAYER = np.empty((0, 0))


@dataclass(frozen=True)
class Head:
    """Outputs that share a noise level, and so their weight decay."""

    outputs: slice  # of the block's targets
    free: float  # residual degrees of freedom per row
    signal: float  # the weighted sum of squares of its targets
    weight: float  # of its squared errors; the targets are scaled by its root
    reconstructs: bool


@dataclass(frozen=True)
class Block:
    """Rows on which the same outputs are known."""

    z: Floats  # (m, n)
    targets: Floats  # (q, n), times `root`
    root: Floats  # (n,) square roots of the row weights
    heads: tuple[Head, ...]

    @cached_property
    def rows(self) -> float:
        """Kish's effective number of rows."""
        return float((self.root**2).sum() ** 2 / (self.root**4).sum())

    def sample(self, rows: int) -> "Block":
        """The first rows, weighted to stand for all."""
        if rows >= len(self.root):
            return self
        gain = np.linalg.norm(self.root) / np.linalg.norm(self.root[:rows])
        return replace(self, z=self.z[:, :rows], targets=self.targets[:, :rows] * gain, root=self.root[:rows] * gain)


@dataclass(frozen=True)
class Problem:
    blocks: tuple[Block, ...]
    bypass: bool

    @property
    def heads(self) -> list[Head]:
        return [head for block in self.blocks for head in block.heads]

    @property
    def autoassociative(self) -> bool:
        return all(head.reconstructs for head in self.heads)

    def sample(self, rows: int) -> "Problem":
        return replace(self, blocks=tuple(block.sample(rows) for block in self.blocks))


class InnerWeights(NamedTuple):
    """The weights that are searched for. The last column of `hidden` and of `front` is the bias."""

    encoder: Floats  # (p, m + g); (0, 0) in the plain network, whose factors are its inputs
    hidden: Floats  # (h, p + 1)
    front: Floats = NO_LAYER  # (g, m + 1)

    @property
    def flat(self) -> Floats:
        return np.concatenate([layer.ravel() for layer in self])

    def like(self, flat: Floats) -> "InnerWeights":
        first, second = self.encoder.size, self.encoder.size + self.hidden.size
        parts = flat[:first], flat[first:second], flat[second:]
        return InnerWeights(*(part.reshape(layer.shape) for part, layer in zip(parts, self, strict=True)))


@dataclass(frozen=True)
class Decay:
    inner: float
    outer: Floats  # (heads, 2): for the bypass, and for the sigmoidal nodes' outputs

    @staticmethod
    def uniform(alpha: float, problem: Problem) -> "Decay":
        return Decay(alpha, np.full((len(problem.heads), 2), alpha))


@dataclass(frozen=True)
class Activations:
    """One block taken through the inner layers. The output layer reads k features: bypass, nodes and a constant."""

    front_nodes: Floats  # (g, n) outputs of the front nodes
    factors: Floats  # (p, n)
    nodes: Floats  # (h, n)
    features: Floats  # (k, n), times `root`
    gram: Floats  # (k, k)


@dataclass(frozen=True)
class ForwardPass(Activations):
    ridges: Floats  # (heads, k)
    layer: Floats  # (k, q)
    residuals: Floats  # (q, n), times `root`

    @property
    def bypass(self) -> Floats:
        direct = self.layer[: -len(self.nodes) - 1]
        return direct if len(direct) else np.zeros((len(self.factors), self.layer.shape[1]))

    @property
    def output(self) -> Floats:
        return self.layer[-len(self.nodes) - 1 : -1]


@dataclass(frozen=True)
class Iterate:
    inner: InnerWeights
    decay: Decay
    passes: tuple[ForwardPass, ...]
    errors: Floats  # (heads,) weighted sums of squared residuals
    loss: float


def evaluate(problem: Problem, inner: InnerWeights, decay: Decay) -> Iterate:
    """The loss at `inner`, with the output layer at its ridge optimum."""
    return _solved(problem, inner, decay, [_activations(block, inner, problem.bypass) for block in problem.blocks])


def with_decay(problem: Problem, state: Iterate, decay: Decay) -> Iterate:
    """`evaluate` at the same inner weights, so that only the output layer is found again."""
    return _solved(problem, state.inner, decay, state.passes)


def _solved(problem: Problem, inner: InnerWeights, decay: Decay, activations: Sequence[Activations]) -> Iterate:
    passes: list[ForwardPass] = []
    errors: list[float] = []
    penalty = decay.inner * sum(float(np.vdot(layer, layer)) for layer in inner)
    for block, own in zip(problem.blocks, activations, strict=True):
        forward = _forward(block, own, decay.outer[len(errors) :][: len(block.heads)])
        passes.append(forward)
        for head, ridge in zip(block.heads, forward.ridges, strict=True):
            errors.append(float(np.vdot(forward.residuals[head.outputs], forward.residuals[head.outputs])))
            penalty += float(ridge @ (forward.layer[:, head.outputs] ** 2).sum(axis=1))
    return Iterate(inner, decay, tuple(passes), np.array(errors), sum(errors) + penalty)


def gradient(problem: Problem, state: Iterate) -> Floats:
    """Half the gradient of the loss. The output layer is at its optimum, so its movement adds nothing."""
    inner = state.inner
    encoder, hidden, front = total = inner.like(state.decay.inner * inner.flat)
    for block, forward in zip(problem.blocks, state.passes, strict=True):
        back = np.dot(forward.layer[:-1], forward.residuals)
        back *= block.root
        direct = len(back) - len(forward.nodes)
        at_nodes = back[direct:]
        at_nodes *= 1.0 - forward.nodes**2
        hidden[:, :-1] += at_nodes @ forward.factors.T
        hidden[:, -1] += at_nodes.sum(axis=1)
        if not encoder.size:
            continue
        at_factors = inner.hidden[:, :-1].T @ at_nodes
        at_factors[:direct] += back[:direct]
        inputs = len(block.z)
        encoder[:, :inputs] += at_factors @ block.z.T
        if len(front):
            encoder[:, inputs:] += at_factors @ forward.front_nodes.T
            at_front = np.dot(inner.encoder[:, inputs:].T, at_factors) * (1.0 - forward.front_nodes**2)
            front[:, :-1] += at_front @ block.z.T
            front[:, -1] += at_front.sum(axis=1)
    return total.flat


def cholesky(gram: Floats, ridge: Floats | float) -> Floats:
    """The lower factor of a Gram matrix plus a ridge. Dead or equal features do not break it."""
    shifted = gram.copy()
    shifted.ravel()[:: len(gram) + 1] += ridge + JITTER * (gram.diagonal() + 1e-3 * gram[-1, -1])
    lower, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the Gram matrix of the network's features is not positive definite")
    return np.asarray(lower)


def inverse(lower: Floats) -> Floats:
    """Of a Cholesky factor. LAPACK is called directly, since on small systems SciPy's checks cost more than it does."""
    return np.asarray(lapack.dtrtri(lower, lower=True)[0])


def _activate(layer: Floats, inputs: Floats) -> Floats:
    return tanh_layer(layer[:, :-1], layer[:, -1], inputs)


def _activations(block: Block, inner: InnerWeights, bypass: bool) -> Activations:
    inputs, rows = block.z.shape
    factors = inner.encoder[:, :inputs] @ block.z if inner.encoder.size else block.z
    front_nodes = np.empty((0, rows))
    if len(inner.front):
        front_nodes = _activate(inner.front, block.z)
        factors += inner.encoder[:, inputs:] @ front_nodes
    nodes = _activate(inner.hidden, factors)
    direct = len(factors) if bypass else 0
    features = np.empty((direct + len(nodes) + 1, rows))
    np.multiply(factors[:direct], block.root, out=features[:direct])
    np.multiply(nodes, block.root, out=features[direct:-1])
    features[-1] = block.root
    return Activations(front_nodes, factors, nodes, features, features @ features.T)


def _forward(block: Block, given: Activations, decays: Floats) -> ForwardPass:
    features, gram, direct = given.features, given.gram, len(given.gram) - len(given.nodes) - 1
    ridges = np.zeros((len(decays), len(gram)))
    ridges[:, :direct], ridges[:, direct:-1] = decays[:, :1], decays[:, 1:]
    layer = np.dot(features, block.targets.T)  # for so small a result, `@` would keep the GIL
    for head, ridge in zip(block.heads, ridges, strict=True):
        layer[:, head.outputs] = lapack.dpotrs(cholesky(gram, ridge), layer[:, head.outputs], lower=True)[0]
    residuals = layer.T @ features
    residuals -= block.targets
    return ForwardPass(given.front_nodes, given.factors, given.nodes, features, gram, ridges, layer, residuals)
