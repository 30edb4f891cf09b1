"""L-BFGS for networks too large for Levenberg-Marquardt, and for Kramer's encoder.

Each layer's curvature is close to a Kronecker product of two small matrices. The search runs in variables that
this product makes round, and is restarted as the product changes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from covary.arrays import Floats
from covary_training.nlfa import evidence
from covary_training.nlfa.levenberg import Budget, SolverResult
from covary_training.nlfa.objective import Iterate, Problem, evaluate, gradient, with_decay

STEPS_PER_ITERATION = 3
ITERATIONS_PER_RESTART = 5
SAMPLE = 2048
DAMPING = 1e-3  # times the loss


@dataclass(frozen=True)
class Kronecker:
    """Eigenvectors on either side of one layer, and the curvature along each pair of them."""

    left: Floats
    right: Floats
    values: Floats

    @staticmethod
    def of(outputs: Floats, inputs: Floats) -> "Kronecker":
        (after, left), (before, right) = np.linalg.eigh(outputs), np.linalg.eigh(inputs)
        return Kronecker(left, right, np.outer(np.maximum(after, 0.0), np.maximum(before, 0.0)))


def minimise(problem: Problem, state: Iterate, budget: Budget) -> SolverResult:
    counts, spent = None, 0
    while spent < budget.iterations:
        layers = _curvature(problem, state)
        if budget.slopes is not None and spent:
            inner = sum(float(np.sum(layer.values / (layer.values + state.decay.inner))) for layer in layers)
            counts = evidence.effective_parameters(problem, state, inner)
            state = with_decay(problem, state, evidence.update(problem, state, counts, budget.slopes))
        iterations, before = min(ITERATIONS_PER_RESTART, budget.iterations - spent), state.loss
        state = _lbfgs_run(problem, state, layers, STEPS_PER_ITERATION * iterations) if before else state
        spent += iterations
        if before - state.loss <= iterations * budget.tolerance * before:
            return SolverResult(state, spent, True, counts)
    return SolverResult(state, spent, False, counts)


def _lbfgs_run(problem: Problem, start: Iterate, layers: list[Kronecker], steps: int) -> Iterate:
    # In these units a step of length 1 is worth about a hundredth of the loss, which suits L-BFGS's first trial.
    unit = 0.01 * start.loss
    lengths = [np.sqrt(unit / (layer.values + start.decay.inner + DAMPING * start.loss)) for layer in layers]
    origin, best = start.inner.flat, start

    def objective(position: Floats) -> tuple[float, Floats]:
        nonlocal best
        parts = zip(layers, lengths, start.inner.like(position), strict=True)
        shift = np.concatenate(
            [(layer.left @ (part * length) @ layer.right.T).ravel() for layer, length, part in parts]
        )
        state = evaluate(problem, start.inner.like(origin + shift), start.decay) if position.any() else start
        best = state if state.loss < best.loss else best
        parts = zip(layers, lengths, start.inner.like(gradient(problem, state)), strict=True)
        slope = np.concatenate([(layer.left.T @ part @ layer.right * length).ravel() for layer, length, part in parts])
        return state.loss / unit, 2.0 * slope / unit

    options = {"maxiter": steps, "maxfun": 2 * steps + 5, "maxcor": steps, "ftol": 1e-12, "gtol": 1e-10}
    minimize(objective, np.zeros_like(origin), jac=True, method="L-BFGS-B", options=options)
    return best


def _curvature(problem: Problem, state: Iterate) -> list[Kronecker]:
    """One factor per layer: the mean metric of its outputs, and the Gram matrix of its inputs."""
    inner = state.inner
    weights = inner.hidden[:, :-1]
    after = [np.zeros((len(layer),) * 2) for layer in inner]
    before = [np.zeros((layer.shape[1],) * 2) for layer in inner]
    shares = np.array([np.sum(block.root**2) for block in problem.blocks])
    for block, forward, share in zip(problem.sample(SAMPLE).blocks, state.passes, shares / shares.sum(), strict=True):
        root = block.root
        slopes, outputs = 1.0 - forward.nodes[:, :SAMPLE] ** 2, forward.output @ forward.output.T
        mean = slopes.mean(axis=1)
        varying = (slopes @ slopes.T / len(root) - np.outer(mean, mean)) * outputs
        # A node's mean slope moves the outputs linearly, and the bypass takes that back.
        metrics = {1: varying + (0.01 if problem.bypass else 1.0) * np.outer(mean, mean) * outputs}
        inputs = {1: np.vstack([forward.factors[:, :SAMPLE] * root, root])}
        if inner.encoder.size:
            linear = forward.bypass + (weights.T * mean) @ forward.output
            metrics[0] = linear @ linear.T + weights.T @ varying @ weights
            inputs[0] = np.vstack([block.z, forward.front_nodes[:, :SAMPLE]]) * root
        if len(inner.front):
            onward, slopes = inner.encoder[:, len(block.z) :], 1.0 - forward.front_nodes[:, :SAMPLE] ** 2
            metrics[2] = onward.T @ metrics[0] @ onward * (slopes @ slopes.T / len(root))
            inputs[2] = np.vstack([block.z * root, root])
        for layer, metric in metrics.items():
            after[layer] += share * metric
            before[layer] += inputs[layer] @ inputs[layer].T
    return [Kronecker.of(*pair) for pair in zip(after, before, strict=True)]
