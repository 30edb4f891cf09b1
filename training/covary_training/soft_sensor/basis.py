"""The basis expansions that a predictor sums. Each maps standardised features (n, f) to (n,), in numpy and ONNX."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from covary.arrays import Floats
from covary_training.mars.export import add_spline
from covary_training.mars.fitting import SplineFit
from covary_training.mars.projection import Projection
from covary_training.mars.spline import Spline, Term
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.numerics.tanh import tanh_layer


@dataclass(frozen=True)
class Line:
    slopes: Floats
    bias: float

    def __call__(self, z: Floats) -> Floats:
        return z @ self.slopes + self.bias

    def add_to(self, graph: GraphBuilder, z: str) -> str:
        return graph.node("Gemm", z, self.slopes[:, None], [self.bias])

    def times(self, weight: float) -> Self:
        return replace(self, slopes=weight * self.slopes, bias=weight * self.bias)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(np.sum([part.slopes for part in parts], axis=0), sum(part.bias for part in parts))


@dataclass(frozen=True)
class Sigmoids:
    weights: Floats  # (f, h)
    offsets: Floats  # (h,)
    coefficients: Floats  # (h,)

    def __call__(self, z: Floats) -> Floats:
        return self.coefficients @ tanh_layer(self.weights.T, self.offsets, z.T)

    def add_to(self, graph: GraphBuilder, z: str) -> str:
        nodes = graph.node("Tanh", graph.node("Gemm", z, self.weights, self.offsets))
        return graph.node("MatMul", nodes, self.coefficients[:, None])

    def times(self, weight: float) -> Self:
        return replace(self, coefficients=weight * self.coefficients)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        weights, offsets, coefficients = zip(*((p.weights, p.offsets, p.coefficients) for p in parts), strict=True)
        return cls(np.hstack(weights), np.hstack(offsets), np.hstack(coefficients))


@dataclass(frozen=True)
class Centres:
    """Points in a projection of the features."""

    matrix: Floats  # (f, r)
    points: Floats  # (k, r)

    def log_kernel(self, z: Floats) -> Floats:
        """(n, k) minus the squared distances."""
        u = z @ self.matrix
        out: Floats = u @ (2 * self.points.T)
        out -= (self.points**2).sum(axis=1)
        out -= (u**2).sum(axis=1, keepdims=True)
        return out

    def add_log_kernel(self, graph: GraphBuilder, z: str) -> str:
        u = graph.node("MatMul", z, self.matrix)
        cross = graph.node("Gemm", u, 2 * self.points.T, -(self.points**2).sum(axis=1))
        return graph.node("Sub", cross, graph.reduce_rows("ReduceSumSquare", u))


@dataclass(frozen=True)
class RadialBasis:
    """Gaussian radial basis functions."""

    centres: Centres
    coefficients: Floats

    def __call__(self, z: Floats) -> Floats:
        return np.exp(self.centres.log_kernel(z)) @ self.coefficients

    def add_to(self, graph: GraphBuilder, z: str) -> str:
        kernel = graph.node("Exp", self.centres.add_log_kernel(graph, z))
        return graph.node("MatMul", kernel, self.coefficients[:, None])

    def times(self, weight: float) -> Self:
        return replace(self, coefficients=weight * self.coefficients)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of parts that share their centres."""
        return cls(parts[0].centres, np.sum([part.coefficients for part in parts], axis=0))


@dataclass(frozen=True)
class Hinges:
    """A MARS spline over a projection of the features, which is held to its training range."""

    matrix: Floats  # (f, k)
    spline: Spline
    low: Floats  # (k,)
    high: Floats

    @classmethod
    def of(cls, fit: SplineFit, projection: Projection | None, matrix: Floats, margin: float = 0.0) -> Self:
        """From a fit to `z @ matrix`. Its outer hinges run on for `margin` of each input's range."""
        beyond = margin * (fit.high - fit.low)
        low, high = fit.low - beyond, fit.high + beyond
        if projection is None:
            return cls(matrix, fit.spline, low, high)
        shift = projection.mean @ projection.matrix
        terms = tuple(tuple(replace(f, knot=f.knot + shift[f.input]) for f in term) for term in fit.spline.terms)
        return cls(matrix @ projection.matrix, replace(fit.spline, terms=terms), low + shift, high + shift)

    def __call__(self, z: Floats) -> Floats:
        return self.spline.predict(np.clip(z @ self.matrix, self.low, self.high))[:, 0]

    def add_to(self, graph: GraphBuilder, z: str) -> str:
        return add_spline(graph, self.spline, z, self.matrix, (self.low, self.high))

    def times(self, weight: float) -> Self:
        return replace(self, spline=Spline(self.spline.terms, weight * self.spline.coefficients))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """One spline over the distinct inputs that any part uses, each held to the widest of its ranges."""
        places: dict[bytes, int] = {}
        columns: list[Floats] = []
        lows, highs = [], []
        coefficients: dict[Term, float] = {(): 0.0}
        for part in parts:
            renumbered = {}
            for used in part.spline.used_inputs or [0]:
                place = renumbered[used] = places.setdefault(part.matrix[:, used].tobytes(), len(places))
                if place == len(columns):
                    columns.append(part.matrix[:, used])
                    lows.append(np.inf)
                    highs.append(-np.inf)
                lows[place], highs[place] = min(lows[place], part.low[used]), max(highs[place], part.high[used])
            for term, coefficient in zip(part.spline.terms, part.spline.coefficients[:, 0], strict=True):
                key = tuple(replace(factor, input=renumbered[factor.input]) for factor in term)
                coefficients[key] = coefficients.get(key, 0.0) + coefficient
        spline = Spline(tuple(coefficients), np.array(list(coefficients.values()))[:, None])
        return cls(np.column_stack(columns), spline, np.array(lows), np.array(highs))


Expansion = Line | Sigmoids | RadialBasis | Hinges


@dataclass(frozen=True)
class BasisModel:
    expansions: tuple[Expansion, ...]

    def __call__(self, z: Floats) -> Floats:
        return sum((expansion(z) for expansion in self.expansions), np.zeros(len(z)))

    def add_to(self, graph: GraphBuilder, z: str) -> str:
        return graph.node("Sum", *(expansion.add_to(graph, z) for expansion in self.expansions))


def weighted_sum(weighted: Iterable[tuple[float, BasisModel]]) -> BasisModel:
    """A weighted sum, with like expansions merged so that the graph has a few wide nodes however many fits it holds."""
    expansions = [expansion.times(weight) for weight, surface in weighted for expansion in surface.expansions]
    kernels: dict[int, list[RadialBasis]] = {}
    for expansion in expansions:
        if isinstance(expansion, RadialBasis):
            kernels.setdefault(id(expansion.centres), []).append(expansion)
    merged: list[Expansion] = [RadialBasis.joined(parts) for parts in kernels.values()]
    if lines := [expansion for expansion in expansions if isinstance(expansion, Line)]:
        merged.append(Line.joined(lines))
    if nodes := [expansion for expansion in expansions if isinstance(expansion, Sigmoids)]:
        merged.append(Sigmoids.joined(nodes))
    if hinges := [expansion for expansion in expansions if isinstance(expansion, Hinges)]:
        merged.append(Hinges.joined(hinges))
    return BasisModel(tuple(merged))
