"""The derivatives against finite differences of a slow, obvious network."""

from dataclasses import replace

import numpy as np
import pytest

from covary_training.nlfa import levenberg
from covary_training.nlfa.curvature import curvature
from covary_training.nlfa.objective import Block, Decay, Head, InnerWeights, Problem, evaluate, gradient
from covary_training.numerics.tanh import _tanh_in_place

M, P, H = 4, 2, 3


def example(*, bypass=True, plain=False, front=0):
    """Two blocks with uneven row weights; the first has two heads, one with more outputs than features."""
    rng = np.random.default_rng(0)

    def block(rows, spans):
        root = rng.uniform(0.5, 2, rows)
        heads = tuple(Head(slice(*span), 1.0, 1.0, 1.0, False) for span in spans)
        return Block(rng.normal(size=(M, rows)), rng.normal(size=(spans[-1][1], rows)) * root, root, heads)

    problem = Problem((block(530, [(0, 1), (1, 9)]), block(20, [(0, 1)])), bypass)
    shapes = (0, 0) if plain else (P, M + front), (H, (M if plain else P) + 1), (front, M + 1) if front else (0, 0)
    inner = InnerWeights(*(0.7 * rng.normal(size=shape) for shape in shapes))
    return problem, evaluate(problem, inner, Decay(0.3, rng.uniform(0.1, 1, (3, 2))))


def slow_residuals(problem, state, weights):
    """Residuals whose squares sum to the loss, as a function of the inner and the output weights."""
    size = len(state.inner.flat)
    inner, rest = state.inner.like(weights[:size]), weights[size:]
    parts = [np.sqrt(state.decay.inner) * inner.flat]
    for block, forward in zip(problem.blocks, state.passes, strict=True):
        layer, rest = rest[: forward.layer.size].reshape(forward.layer.shape), rest[forward.layer.size :]
        ones = np.ones(len(block.root))
        read = np.vstack([block.z, np.tanh(inner.front @ np.vstack([block.z, ones]))]) if inner.front.size else block.z
        factors = inner.encoder @ read if inner.encoder.size else read
        nodes = np.tanh(inner.hidden @ np.vstack([factors, ones]))
        features = np.vstack([factors, nodes, ones] if problem.bypass else [nodes, ones])
        parts.append((layer.T @ features * block.root - block.targets).ravel())
        for head, ridge in zip(block.heads, forward.ridges, strict=True):
            parts.append((np.sqrt(ridge)[:, None] * layer[:, head.outputs]).ravel())
    return np.concatenate(parts)


def slow_system(problem, state):
    weights = np.concatenate([state.inner.flat, *(forward.layer.ravel() for forward in state.passes)])
    columns = [
        (slow_residuals(problem, state, weights + step) - slow_residuals(problem, state, weights - step)) / 2e-6
        for step in 1e-6 * np.eye(len(weights))
    ]
    return slow_residuals(problem, state, weights), np.column_stack(columns)


@pytest.mark.parametrize("shape", [{}, {"bypass": False}, {"plain": True}, {"front": 2}])
def test_loss_gradient_and_optimal_output_layer(shape):
    problem, state = example(**shape)
    residuals, jacobian = slow_system(problem, state)
    size = len(state.inner.flat)
    assert state.loss == pytest.approx(residuals @ residuals)
    np.testing.assert_allclose(gradient(problem, state), (residuals @ jacobian)[:size], atol=1e-5)
    np.testing.assert_allclose((residuals @ jacobian)[size:], 0, atol=1e-5)


@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-7), (np.float32, 1e-4)])
@pytest.mark.parametrize("shape", [{}, {"bypass": False}, {"plain": True}])
def test_curvature_is_the_schur_complement_of_gauss_newton(shape, dtype, tolerance):
    problem, state = example(**shape)
    jacobian, size = slow_system(problem, state)[1], len(state.inner.flat)
    expected = np.linalg.inv(np.linalg.inv(jacobian.T @ jacobian)[:size, :size]) - state.decay.inner * np.eye(size)
    found = curvature(problem, state, 1000, dtype).matrix
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def test_effective_weights_are_the_trace_of_the_hat_matrix():
    problem, state = example()
    jacobian = slow_system(problem, state)[1]
    silent = replace(problem, blocks=tuple(replace(block, root=0 * block.root) for block in problem.blocks))
    prior = slow_system(silent, state)[1]
    lost = np.trace(np.linalg.solve(jacobian.T @ jacobian, prior.T @ prior))
    biases = sum(len(block.targets) for block in problem.blocks)
    counts = levenberg._effective_parameters(problem, state, curvature(problem, state, 1000, np.float64))
    assert counts.inner + counts.outer.sum() == pytest.approx(jacobian.shape[1] - biases - lost, rel=1e-6)


def test_tanh_kernel():
    values = np.r_[np.linspace(-25, 25, 10_001), 1e-200, -1e300, 1e300][None]
    found = values.copy()
    _tanh_in_place(found, np.zeros(1))
    np.testing.assert_allclose(found, np.tanh(values), rtol=2e-15, atol=0)
