"""From standardised rows to a fitted network."""

from dataclasses import dataclass, replace

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa import evidence, initialisation, levenberg, linear, quasi_newton
from covary_training.nlfa.levenberg import Budget, SolverResult
from covary_training.nlfa.network import Network
from covary_training.nlfa.objective import NO_LAYER, Block, Decay, Head, InnerWeights, Iterate, Problem, evaluate

NULL_VARIANCE = 1e-15  # of the largest: directions below it hold only rounding
COARSE_ROWS = 4096
MAX_SECOND_ORDER_WEIGHTS = 5000
SECOND_ORDER_FLOPS = {True: 3e8, False: 4e9}  # per iteration, by whether the network is autoassociative


@dataclass(frozen=True)
class FitSettings:
    factors: int | None  # None for the plain network
    nodes: int
    reconstructs: bool
    front: int = 0
    bypass: bool = True
    target_weight: float = 1.0
    alpha: float | None = None  # None for the evidence rule
    solver: str = "auto"
    iterations: int = 100
    tolerance: float = 1e-4


@dataclass(frozen=True)
class NetworkFit:
    network: Network  # outputs: the targets, then x'
    plan: FitSettings
    decay: Decay
    solver: str
    iterations: int
    stop_reason: str


def train(
    z: Floats, y: Floats, weights: Floats, plan: FitSettings, rng: np.random.RandomState, warm: NetworkFit | None = None
) -> NetworkFit:
    """`z` is (n, m) and `y` is (n, targets), with NaN where a target is unknown."""
    basis = _principal_axes(z, weights, plan, autoassociative=not y.size)
    scores = basis.T @ z.T
    problem, _ = _problem(scores, scores, y, weights, plan)
    outcome, solver, reason = _search(problem, plan, basis, rng, warm)
    # Solved once more over the tags themselves, so that the output layer is exact whatever the basis left out.
    final, order = _problem(scores, z.T, y, weights, plan)
    state = evaluate(final, outcome.state.inner, outcome.state.decay) if plan.reconstructs else outcome.state
    network = _network(state, basis, z, order, y.shape[1], plan).with_clip_margin(z)
    if plan.factors is not None:
        network = _rotated(network, z, weights)
    return NetworkFit(network, plan, state.decay, solver, outcome.iterations, reason)


def _principal_axes(z: Floats, weights: Floats, plan: FitSettings, *, autoassociative: bool) -> Floats:
    """(m, r). The search runs on these scores: constant and duplicate tags vanish, and wide tables shrink."""
    weighted = z * np.sqrt(weights)[:, None]
    gram = weighted.T @ weighted
    values, vectors = np.linalg.eigh(gram)
    rank = int(np.sum(values > NULL_VARIANCE * values[-1]))
    if autoassociative:  # the outputs span at most p + h directions, and the loss is ruled by the large ones
        rank = min(rank, 2 * ((plan.factors or 0) + plan.nodes) + 16)
    axes: Floats = vectors[:, ::-1][:, : max(rank, plan.factors or 1)] * (gram.diagonal() > 0.0)[:, None]
    return axes


def _problem(scores: Floats, x: Floats, y: Floats, weights: Floats, plan: FitSettings) -> tuple[Problem, list[int]]:
    """One block for each pattern of missing targets, and the network output that each of their targets is."""
    groups: dict[bytes, list[int]] = {np.ones(len(y), bool).tobytes(): []} if plan.reconstructs else {}
    for column, known in enumerate(~np.isnan(y.T)):
        groups.setdefault(known.tobytes(), []).append(column)
    blocks: list[Block] = []
    order: list[int] = []
    for pattern, columns in groups.items():
        known = np.frombuffer(pattern, bool)
        rows = slice(None) if known.all() else known
        root, rebuilds = np.sqrt(weights[rows]), plan.reconstructs and not blocks
        targets = np.vstack([y.T[columns][:, rows] * np.sqrt(plan.target_weight), *([x] if rebuilds else [])])
        targets *= root
        squares, count = np.einsum("qn,qn->q", targets, targets), len(columns)
        heads = [Head(slice(i, i + 1), 1.0, squares[i], plan.target_weight, False) for i in range(count)]
        order += columns
        if rebuilds:
            # The factors of a row are its own, so that many of its residuals vanish for free.
            free = max(len(x) - (plan.factors or 0), 1.0)
            heads.append(Head(slice(count, count + len(x)), free, squares[count:].sum(), 1.0, True))
            order += range(y.shape[1], y.shape[1] + len(x))
        blocks.append(Block(scores[:, rows], targets, root, tuple(heads)))
    return Problem(tuple(blocks), plan.bypass), order


def _search(
    problem: Problem, plan: FitSettings, basis: Floats, rng: np.random.RandomState, warm: NetworkFit | None
) -> tuple[SolverResult, str, str]:
    """The trained state, the solver's name, and why it stopped."""
    block, factors = problem.blocks[0], plan.factors or 0
    if problem.autoassociative:
        baseline = linear.principal_components(replace(problem, bypass=True), factors)
        baseline_weights = factors * (2.0 * len(block.z) - factors)
    else:
        baseline, baseline_weights = linear.regression(replace(problem, bypass=True), plan.factors, plan.alpha)
    if not plan.nodes:
        return SolverResult(baseline, 1, True, None), "closed form", "the linear model has a closed form"

    decay = evidence.first_decay(problem, baseline) if plan.alpha is None else Decay.uniform(plan.alpha, problem)
    if warm is not None and warm.network.output.any():
        inner = _inner(warm.network, basis, plan)
        if plan.alpha is None and warm.decay.outer.shape == decay.outer.shape:
            decay = replace(warm.decay, inner=warm.decay.inner * plan.target_weight / warm.plan.target_weight)
    else:
        inner = initialisation.initial_weights(problem, baseline.inner.encoder, plan.nodes, plan.front, decay, rng)
    solver = _solver(problem, inner, plan)
    slopes = evidence.sizes_of(problem, baseline)[:, 0] if plan.alpha is None else None
    outcome = _descend(problem, inner, decay, Budget(plan.iterations, plan.tolerance, slopes), solver)
    counts = outcome.counts
    if plan.bypass and counts and not evidence.nodes_pay(problem, outcome.state, counts, baseline, baseline_weights):
        return replace(outcome, state=baseline), solver, "the linear model explains the data as well"
    return outcome, solver, "the error stopped falling" if outcome.converged else "max_iter was reached"


def _solver(problem: Problem, inner: InnerWeights, plan: FitSettings) -> str:
    size, features = len(inner.flat), sum(inner.hidden.shape)
    if plan.solver == "lm" and size > MAX_SECOND_ORDER_WEIGHTS:
        raise ValueError(f'{size} inner weights are over the {MAX_SECOND_ORDER_WEIGHTS} that "lm" takes. Use "lbfgs".')
    if plan.solver != "auto":
        return plan.solver
    rows = sum(
        min(len(block.root), levenberg.curvature_rows(problem, size)) + features * min(features, len(block.targets))
        for block in problem.blocks
    )
    return "lbfgs" if plan.front or (rows + size) * size**2 > SECOND_ORDER_FLOPS[problem.autoassociative] else "lm"


def _descend(problem: Problem, inner: InnerWeights, decay: Decay, budget: Budget, solver: str) -> SolverResult:
    """Long tables spend most iterations on a sample of their rows, and the last eighth on all."""
    minimise = levenberg.minimise if solver == "lm" else quasi_newton.minimise
    iterations, spent = budget.iterations, 0
    coarse = max(COARSE_ROWS, levenberg.curvature_rows(problem, len(inner.flat)) if solver == "lm" else 0)
    if max(len(block.root) for block in problem.blocks) > 2 * coarse and iterations >= 8:
        sample, last = problem.sample(coarse), iterations // 8
        rough = minimise(sample, evaluate(sample, inner, decay), replace(budget, iterations=iterations - last))
        inner, decay, spent = rough.state.inner, rough.state.decay, rough.iterations
        budget = replace(budget, iterations=last)
    outcome = minimise(problem, evaluate(problem, inner, decay), budget)
    return replace(outcome, iterations=outcome.iterations + spent)


def _inner(network: Network, basis: Floats, plan: FitSettings) -> InnerWeights:
    """The inner weights of a network, over the principal scores."""
    if plan.factors is None:
        hidden = (network.encoder @ network.hidden).T @ basis
        return InnerWeights(NO_LAYER, np.column_stack([hidden, network.hidden_bias]))
    return InnerWeights(
        np.hstack([network.encoder.T @ basis, network.front_output.T]),
        np.column_stack([network.hidden.T, network.hidden_bias]),
        np.column_stack([network.front.T @ basis, network.front_bias]) if plan.front else NO_LAYER,
    )


def _network(state: Iterate, basis: Floats, z: Floats, order: list[int], targets: int, plan: FitSettings) -> Network:
    """Back over the tags, in the planned shape: nodes that were dropped have zero weights."""
    inner, (inputs, rank) = state.inner, basis.shape
    layer = np.hstack([np.vstack([forward.bypass, forward.output, forward.layer[-1]]) for forward in state.passes])
    layer = layer[:, np.argsort(order)]
    layer[:, :targets] /= np.sqrt(plan.target_weight)
    factors, dropped = plan.factors or rank, ((0, plan.nodes - len(inner.hidden)), (0, 0))
    bypass, output, hidden = layer[:factors], np.pad(layer[factors:-1], dropped), np.pad(inner.hidden, dropped)
    front = inner.front if len(inner.front) else np.zeros((plan.front, rank + 1))
    if plan.factors is None:
        encoder, onward = np.eye(inputs), np.empty((0, inputs))
        bypass, weights = basis @ bypass, basis @ hidden[:, :-1].T
    else:
        encoder, weights = basis @ inner.encoder[:, :rank].T, hidden[:, :-1].T
        onward = inner.encoder[:, rank:].T if len(inner.front) else np.zeros((plan.front, factors))
    return Network(
        encoder=encoder,
        low=z.min(axis=0),
        high=z.max(axis=0),
        hidden=weights,
        hidden_bias=hidden[:, -1],
        output=output,
        bypass=bypass,
        bias=layer[-1],
        front=basis @ front[:, :-1].T,
        front_bias=front[:, -1],
        front_output=onward,
    )


def _rotated(network: Network, z: Floats, weights: Floats) -> Network:
    """Uncorrelated factors, largest first, each with its largest loading positive. The decay is blind to rotation."""
    factors = network.encode(z)
    factors = (factors - np.average(factors, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    rotation = np.linalg.eigh(factors.T @ factors)[1][:, ::-1]
    loadings = network.encoder @ rotation
    largest = loadings[np.abs(loadings).argmax(axis=0), np.arange(len(rotation))]
    return network.mixed(rotation * np.where(largest < 0.0, -1.0, 1.0))
