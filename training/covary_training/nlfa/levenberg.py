"""Levenberg-Marquardt on the inner weights."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from covary.arrays import Floats
from covary_training.nlfa import evidence
from covary_training.nlfa.curvature import Curvature, curvature
from covary_training.nlfa.objective import Iterate, Problem, evaluate, gradient, with_decay
from covary_training.numerics.lapack import call

WINDOW = 4  # iterations over which progress is judged
RETRIES = 12
FLOAT32_ERROR = 3e-7  # of the largest diagonal entry; a ridge above it hides the rounding
EVIDENCE_EVERY = 2
EVIDENCE_AFTER = 4


@dataclass(frozen=True)
class Budget:
    iterations: int
    tolerance: float
    slopes: Floats | None  # for `evidence.update`; None keeps the decay as it is


@dataclass(frozen=True)
class SolverResult:
    state: Iterate
    iterations: int
    converged: bool
    counts: evidence.EffectiveParameters | None  # known only where the decay was adapted


def curvature_rows(problem: Problem, weights: int) -> int:
    """The gradient uses every row, but a sample of this size gives steps nearly as good.

    A row that is reconstructed has many residuals, and so tells more than one with a target.
    """
    return max(768, 3 * weights) if problem.autoassociative else max(2048, 6 * weights)


def minimise(problem: Problem, state: Iterate, budget: Budget) -> SolverResult:
    rows = curvature_rows(problem, len(state.inner.flat))
    damping, largest, counts = 1e-2 * state.loss, 0.0, None
    gains: list[float] = []
    for iteration in range(1, budget.iterations + 1):
        slopes = budget.slopes if iteration >= EVIDENCE_AFTER and iteration % EVIDENCE_EVERY == 0 else None
        ridge = state.decay.inner + (damping if slopes is None else 0.0)
        hessian = curvature(problem, state, rows, np.float32 if ridge > FLOAT32_ERROR * largest else np.float64)
        largest = hessian.largest
        if slopes is not None:
            counts = _effective_parameters(problem, state, hessian)
            state = with_decay(problem, state, evidence.update(problem, state, counts, slopes))
        before = state.loss
        state, damping = _step(problem, state, hessian, max(damping, 1e-15 * largest))
        gains.append(1.0 - state.loss / before if before else 0.0)
        if len(gains) >= WINDOW and sum(gains[-WINDOW:]) <= WINDOW * budget.tolerance:
            return SolverResult(state, iteration, True, counts)
    return SolverResult(state, budget.iterations, False, counts)


def _factor(matrix: Floats, ridge: float) -> Floats | None:
    """The lower Cholesky factor. What lies above its diagonal has no meaning."""
    shifted = matrix.copy()
    shifted.ravel()[:: len(matrix) + 1] += ridge
    return None if call("dpotrf", "L", len(matrix), shifted, len(matrix)) else shifted.T


def _step(problem: Problem, state: Iterate, hessian: Curvature, damping: float) -> tuple[Iterate, float]:
    """The first step that lowers the loss, and the next damping by Nielsen's rule."""
    slope, flat, growth = gradient(problem, state), state.inner.flat, 3.0
    for _ in range(RETRIES if slope.any() else 0):
        lower = _factor(hessian.matrix, state.decay.inner + damping)
        if lower is not None:
            step = -lapack.dpotrs(lower, slope, lower=True)[0]
            promised = float(step @ (damping * step - slope))
            if promised <= 1e-14 * state.loss:
                break
            trial = evaluate(problem, state.inner.like(flat + step), state.decay)
            ratio = (state.loss - trial.loss) / promised
            if ratio > 0.0:
                return trial, damping * max(0.25, 1.0 - (2.0 * min(ratio, 1.0) - 1.0) ** 3)
        damping, growth = damping * growth, growth * 1.5
    return state, damping


def _effective_parameters(problem: Problem, state: Iterate, hessian: Curvature) -> evidence.EffectiveParameters:
    ridge = state.decay.inner
    while (lower := _factor(hessian.matrix, ridge)) is None:  # rounding outweighs the decay
        ridge = max(4.0 * ridge, 1e-15 * hessian.largest)
    call("dtrtri", "L", "N", len(lower), lower, len(lower))
    root = np.tril(lower)
    spread = []
    for coupling in hessian.couplings:
        features = len(coupling.unmix)
        moved = (coupling.unmix.T @ coupling.follows.reshape(features, -1)).reshape(-1, len(root))
        spread.append(((moved @ root.T).reshape(features, -1) ** 2).sum(axis=1))
    return evidence.effective_parameters(problem, state, len(root) - ridge * float(np.vdot(root.T, root.T)), spread)
