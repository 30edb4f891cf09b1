"""The Gauss-Newton matrix of the inner weights, with the output layer eliminated.

The Jacobian is formed only for a single output. Every output depends on the inner weights through the same factors and
nodes, so several enter only through inner products of output weights, and 500 cost about as much as two.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary.arrays import Floats
from covary_training.nlfa.objective import Block, ForwardPass, InnerWeights, Iterate, Problem, cholesky, inverse

CHUNK = 512  # rows at a time: the products then stay in cache
Reals = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Coupling:
    """How one head's output layer follows the inner weights."""

    unmix: Floats  # (k, k) inverse Cholesky factor of its ridge system
    follows: Floats  # (k, q, P) `unmix` times the mixed second derivatives


@dataclass(frozen=True)
class Curvature:
    matrix: Floats  # (P, P), without the decay
    largest: float  # the largest diagonal entry before elimination, which sets the rounding error
    couplings: list[Coupling]


def curvature(problem: Problem, state: Iterate, rows: int, dtype: type[np.floating[Any]]) -> Curvature:
    """Estimated from the first `rows` of each block, with products in `dtype`."""
    inner = state.inner
    size = inner.encoder.size + inner.hidden.size
    matrix, diagonal, couplings = np.zeros((size, size)), np.zeros(size), []
    for whole, forward in zip(problem.blocks, state.passes, strict=True):
        block, features, gram = whole.sample(rows), forward.features, forward.gram
        if block is not whole:
            features = features[:, :rows] * (block.root[0] / whole.root[0])
            gram = features @ features.T
        lower = cholesky(gram, 0.0)
        # Made orthonormal in float64 first, or elimination would amplify the rounding of float32.
        basis = (inverse(lower) @ features).astype(dtype)
        full, each_mixed = (_of_one_output if len(block.targets) == 1 else _of_many)(block, forward, inner, basis)
        matrix += full
        diagonal += full.diagonal()
        for mixed, ridge in zip(each_mixed, forward.ridges, strict=True):
            unmix = inverse(cholesky(gram, ridge))
            follows = (unmix @ lower @ mixed.reshape(len(gram), -1)).reshape(-1, size)
            matrix -= follows.T @ follows
            couplings.append(Coupling(unmix, follows.reshape(mixed.shape)))
    return Curvature(matrix, float(diagonal.max()), couplings)


def _pairs(first: Reals, second: Reals) -> Reals:
    """Every row of `first` times every row of `second`."""
    return (first[:, None, :] * second).reshape(-1, first.shape[1])


def _of_one_output(
    block: Block, forward: ForwardPass, inner: InnerWeights, basis: Reals
) -> tuple[Floats, list[Floats]]:
    """J'J (P, P), and for each head basis @ J (k, q, P)."""
    dtype, (k, n), p = basis.dtype, basis.shape, len(inner.encoder)
    size = inner.encoder.size + inner.hidden.size
    full, mixed = np.zeros((size, size)), np.zeros((k, size))
    for start in range(0, n, CHUNK):
        root = block.root[part := slice(start, min(start + CHUNK, n))]
        slopes = (1.0 - forward.nodes[:, part] ** 2) * forward.output * root
        fed = np.vstack([forward.factors[:, part], np.ones(len(root))], dtype=dtype)
        jacobian = _pairs(slopes.astype(dtype), fed)
        if p:
            by_factors = (forward.bypass[:p] * root + inner.hidden[:, :p].T @ slopes).astype(dtype)
            jacobian = np.vstack([_pairs(by_factors, block.z[:, part].astype(dtype)), jacobian])
        full += jacobian @ jacobian.T
        mixed += basis[:, part] @ jacobian.T
    return full, [mixed[:, None]]


def _of_many(block: Block, forward: ForwardPass, inner: InnerWeights, basis: Reals) -> tuple[Floats, list[Floats]]:
    full, *sums = _sums(block, forward, inner, basis)
    return full, [_mixed(inner, forward.bypass[:, h.outputs], forward.output[:, h.outputs], *sums) for h in block.heads]


def _sums(block: Block, forward: ForwardPass, inner: InnerWeights, basis: Reals) -> tuple[Floats, Floats, Floats]:
    """J'J (P, P), and the sums over rows from which J' @ basis is put together for any outputs."""
    dtype, (k, n) = basis.dtype, basis.shape
    p, m = inner.encoder.shape
    h, width = inner.hidden.shape
    weights = inner.hidden[:, :p].T  # (p, h)
    outputs = forward.output @ forward.output.T
    bypass = forward.bypass[:p]
    across = bypass @ forward.output.T
    # With G the slope of the outputs in the factors, G @ output.T and G @ bypass.T are linear in the nodes' slopes.
    to_output = np.concatenate([across[:, :, None], weights[:, None, :] * outputs], axis=2)
    to_bypass = np.concatenate([(bypass @ bypass.T)[:, :, None], weights[:, None] * across], axis=2)
    to_output, to_bypass = (part.reshape(-1, h + 1).astype(dtype) for part in (to_output, to_bypass))
    weights = weights.astype(dtype)

    hidden_hidden, by_hidden = np.zeros((h * width, h * width)), np.zeros((k, h * width))
    encoder_encoder, encoder_hidden = np.zeros((p * m, p * m)), np.zeros((p * h, m * width))
    by_encoder = np.zeros((k * (h + 1), m))
    for start in range(0, n, CHUNK):
        part = slice(start, min(start + CHUNK, n))
        root, count = block.root[part], part.stop - start
        slopes, fed = np.empty((h + 1, count), dtype), np.empty((width, count), dtype)
        slopes[0], slopes[1:] = 1.0, 1.0 - forward.nodes[:, part] ** 2
        fed[:-1], fed[-1] = forward.factors[:, part] * root, root
        moved = _pairs(slopes[1:], fed)
        hidden_hidden += moved @ moved.T
        by_hidden += basis[:, part] @ moved.T
        if not p:
            continue
        z = (block.z[:, part] * root).astype(dtype)
        cross = (to_output @ slopes).reshape(p, h, count) * slopes[1:]
        metric = (to_bypass @ slopes).reshape(p, p, count) + weights @ cross
        for i in range(p):
            encoder_encoder[i * m :, i * m : (i + 1) * m] += _pairs(metric[i, i:], z) @ z.T
        encoder_hidden += cross.reshape(p * h, count) @ _pairs(z, fed).T
        by_encoder += _pairs(basis[:, part], slopes) @ z.T

    full, edge = np.empty((p * m + h * width,) * 2), p * m
    full[:edge, :edge] = np.where(np.tri(edge, dtype=bool), encoder_encoder, encoder_encoder.T)
    full[:edge, edge:] = encoder_hidden.reshape(p, h, m, width).transpose(0, 2, 1, 3).reshape(edge, h * width)
    full[edge:, :edge] = full[:edge, edge:].T
    full[edge:, edge:] = hidden_hidden * outputs.repeat(width, 0).repeat(width, 1)
    return full, by_encoder.reshape(k, h + 1, m), by_hidden.reshape(k, h, width)


def _mixed(inner: InnerWeights, bypass: Floats, output: Floats, by_encoder: Floats, by_hidden: Floats) -> Floats:
    """basis @ J for each output, (k, q, P)."""
    (p, m), k = inner.encoder.shape, len(by_hidden)
    layer = np.vstack([bypass[:p], output])
    if layer.shape[1] > len(layer):  # outputs may be rotated freely, and most then have no weights
        layer = np.linalg.qr(layer.T).R.T
    h, q = len(output), layer.shape[1]
    slopes = np.concatenate([layer[:p].T[:, :, None], layer[p:].T[:, None, :] * inner.hidden[:, :p].T], axis=2)
    encoder = (slopes.reshape(q * p, h + 1) @ by_encoder).reshape(k, q, p * m)
    hidden = (layer[p:].T[:, :, None] * by_hidden[:, None]).reshape(k, q, inner.hidden.size)
    return np.concatenate([encoder, hidden], axis=2)
