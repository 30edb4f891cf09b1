"""Each tag's dead time and filter, by forward selection among all means over a span of past rows.

A span is the difference of two running sums, so one small Gram matrix per tag scores all of its spans at once.
"""

from itertools import pairwise

import numpy as np

from covary._numba.jit import kernel
from covary.arrays import Floats, Ints, Singles
from covary.bundle.manifest import Feature
from covary_training.numerics.parallel import in_threads
from covary_training.numerics.series import persistence
from covary_training.soft_sensor.folds import batch_sums
from covary_training.soft_sensor.inputs import Inputs

MOST_TAGS = 64  # searched together; with more, those that best explain the target alone
MOST_STEPS = 40
LEAST_PERSISTENCE, MOST_PERSISTENCE = 0.3, 0.9
CLUSTERS = 40
ROUNDING = 1e-5  # of a span's squared length: less than this is lost in single precision

Span = tuple[int, int, int]  # source, first edge, last edge


def _edges(depth: int) -> Ints:
    """Where spans may start and end: on every row up to 128, then ever further apart."""
    edges = [0]
    while edges[-1] < depth:
        edges.append(min(edges[-1] + max(edges[-1] // 64, 1), depth))
    return np.array(edges)


def _shortest_spans(inputs: Inputs, name: str, rows: Ints, edges: Ints) -> Singles:
    """(2, edges - 1, rows) sums between neighbouring edges, of the standardised tag and of its square.

    The square reveals an effect with no overall slope. Single precision halves a search that memory limits.
    """
    spans = [Feature(tag=name, lag=a, window=b - a) for a, b in pairwise(edges.tolist())]
    z = inputs.table(spans, rows).T
    z = np.clip(((z - z[0].mean()) / (z[0].std() or 1.0)).astype(np.float32, order="C"), -5.0, 5.0)
    parts = np.stack([z, z**2])
    parts -= parts.mean(axis=2, keepdims=True)
    parts *= np.diff(edges).astype(np.float32)[:, None]
    return parts


def _running(values: Singles | Floats, axis: int = -1) -> Floats:
    return np.insert(np.cumsum(values, axis, np.float64), 0, 0.0, axis)


def _products(parts: Singles, column: Floats) -> Floats:
    """(sources, edges) of each running sum with `column`."""
    return _running(parts @ column.astype(np.float32))


def _span_squares(parts: Singles) -> Floats:
    """[source, a, b] is the squared length of running sum b less running sum a."""
    gram = _running(_running(parts @ parts.mT), -2)
    diagonal = np.einsum("sii->si", gram)
    return np.asarray(diagonal[:, :, None] + diagonal[:, None, :] - 2 * gram)


@kernel
def best_span(whole: Floats, squares: Floats, along: Floats, cross: Floats) -> tuple[float, int, int, int]:
    """The most that one span lowers the squared error, its source, and its edges.

    First `squares`, which began as `whole`, loses the direction that was picked last. `along` and `cross` hold the
    running sums' products with that direction and with the residual.
    """
    best, edges = (0.0, 0, 0, 1), squares.shape[1]
    for s in range(len(squares)):
        for a in range(edges):
            for b in range(a + 1, edges):
                squares[s, a, b] -= (along[s, b] - along[s, a]) ** 2
                # Of spans that do equally well the present row is preferred, then the shorter history.
                favour = 1.0 if b == 1 else 0.9 - 0.1 * b / (edges - 1)
                drop = favour * (cross[s, b] - cross[s, a]) ** 2
                length = abs(squares[s, a, b]) + ROUNDING * whole[s, a, b] + 1e-6
                if drop > best[0] * length:
                    best = (drop / length, s, a, b)
    return best


def _best_gain(parts: Singles, y: Floats) -> float:
    squares, cross = _span_squares(parts), _products(parts, y)
    return best_span(squares, squares, np.zeros_like(cross), cross)[0]


def _forward(parts: Singles, y: Floats, cost: float) -> dict[Span, Floats]:
    """Spans and their columns, of unit length, in the order in which they lower the error."""
    whole, cross = _span_squares(parts), _products(parts, y)
    squares, along, residual, basis = whole.copy(), np.zeros_like(cross), y.copy(), np.empty((0, len(y)))
    picks: dict[Span, Floats] = {}
    for _ in range(min(MOST_STEPS, len(y) // 5)):
        gain, source, a, b = best_span(whole, squares, along, cross)
        if gain * len(y) <= 0.5 * cost * max(residual @ residual, 1e-8 * (y @ y)) or (source, a, b) in picks:
            break
        column = parts[source, a:b].sum(axis=0, dtype=np.float64)
        picks[source, a, b] = column / np.linalg.norm(column)
        column -= (basis @ column) @ basis
        column /= np.linalg.norm(column)
        along, step = _products(parts, column), column @ residual
        cross, residual, basis = cross - step * along, residual - step * column, np.vstack([basis, column])
    return picks


def _significant(columns: Floats, y: Floats, cost: float) -> list[int]:
    """Drop the weakest column until each pays its cost, judged by a variance that allows for correlated errors."""
    kept = list(range(len(columns)))
    while kept:
        inverse = np.linalg.pinv(columns[kept] @ columns[kept].T, hermitian=True) @ columns[kept]
        slopes = inverse @ y
        residual = y - slopes @ columns[kept]
        plain = (inverse**2).sum(axis=1) * (residual @ residual + 1e-12 * (y @ y)) / (len(y) - len(kept) - 1)
        clustered = (batch_sums((inverse * residual).T, CLUSTERS) ** 2).sum(axis=0)
        scores = slopes**2 / (np.maximum(plain, clustered) + 1e-300)
        if scores.min() >= cost:
            break
        del kept[int(scores.argmin())]
    return kept


def chance_gain(tags: int, depth: int) -> float:
    """The squared t statistic that the best span among so many reaches by chance."""
    return float(2.0 * np.log(2 * tags * len(_edges(depth))) + 4.0)


def select_spans(
    inputs: Inputs, names: list[str], rows: Ints, y: Floats, depth: int, rho: float | None = None
) -> tuple[list[Feature], float]:
    """The spans within `depth` rows that explain `y` beyond chance, strongest first. Some may be present values.

    Slow errors blur dead times and invent long ones, so rows are differenced by the errors' persistence `rho`. Unless
    that is given, a first search finds it. It is returned too.
    """
    edges, y = _edges(depth), (y - y.mean()) / y.std()
    if len(names) > MOST_TAGS:
        gains = np.array(in_threads(lambda name: _best_gain(_shortest_spans(inputs, name, rows, edges), y), names))
        names = [names[k] for k in np.argsort(-gains, kind="stable")[:MOST_TAGS]]
    parts = np.empty((2 * len(names), len(edges) - 1, len(rows)), np.float32)
    for k, name in enumerate(names):
        parts[2 * k : 2 * k + 2] = _shortest_spans(inputs, name, rows, edges)
    cost = chance_gain(len(names), depth)

    def chosen() -> tuple[list[Span], Floats]:
        picks = _forward(parts, y, cost)
        columns = np.array(list(picks.values())).reshape(len(picks), len(y))
        kept = _significant(columns, y, cost)
        return [list(picks)[k] for k in kept], columns[kept].T

    if not rho:
        picks, columns = chosen()
    if rho is None:
        rho = min(persistence(y - columns @ np.linalg.lstsq(columns, y)[0]), MOST_PERSISTENCE)
        rho *= rho > LEAST_PERSISTENCE
    if rho:
        for source in [*parts, y]:
            source[..., 1:] -= rho * source[..., :-1]
            source[..., 0] *= np.sqrt(1 - rho**2)
        picks, _ = chosen()
    spans = (Feature(tag=names[s // 2], lag=int(edges[a]), window=int(edges[b] - edges[a])) for s, a, b in picks)
    return list(dict.fromkeys(spans)), rho
