"""The scale on which the target is learned: as it is, or its square root.

An impurity or an emission lies near a floor and has peaks. Tags then move it less near the floor than in a peak, and
so does noise. On a square-root scale their effects add up, and a few peaks do not decide every slope.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.soft_sensor.basis import Line
from covary_training.soft_sensor.folds import Fold, improvement_bound
from covary_training.soft_sensor.ridge import fit_base

ORIGIN_MARGIN = 0.2  # standard deviations beyond the last result
LEAST_SKEW = 0.2
CAUTION = 0.5  # standard errors


@dataclass(frozen=True)
class Identity:
    def __call__(self, y: Floats) -> Floats:
        return y

    def inverse(self, u: Floats) -> Floats:
        return u

    def add_inverse(self, graph: GraphBuilder, u: str) -> str:
        return u


@dataclass(frozen=True)
class SquareRoot:
    """From a standardised target to its standardised root. Past the training range it goes on as a straight line."""

    side: float  # 1 for a floor, -1 for a ceiling
    origin: float
    mean: float  # of the roots, as are the rest
    scale: float
    low: float
    high: float

    @classmethod
    def of(cls, y: Floats, side: float) -> Self:
        origin = side * float(np.min(side * y) - ORIGIN_MARGIN)
        roots = np.sqrt(side * (y - origin))
        return cls(side, origin, float(roots.mean()), side * float(roots.std()), float(roots.min()), float(roots.max()))

    def __call__(self, y: Floats) -> Floats:
        """Only within the training range."""
        return (np.sqrt(self.side * (y - self.origin)) - self.mean) / self.scale

    def inverse(self, u: Floats) -> Floats:
        root = u * self.scale + self.mean
        within = np.clip(root, self.low, self.high)
        return np.asarray(self.side * within * (2 * root - within) + self.origin)

    def add_inverse(self, graph: GraphBuilder, u: str) -> str:
        root = graph.node("Gemm", u, [[self.scale]], [self.mean])
        within = graph.node("Clip", root, self.low, self.high)
        square = graph.node("Mul", within, graph.node("Sub", graph.node("Add", root, root), within))
        return graph.node("Gemm", square, [[self.side]], [self.origin])


Link = Identity | SquareRoot


def choose_link(
    z: Floats, y: Floats, folds: Sequence[Fold], present: Bools, straight: tuple[list[Line], Floats]
) -> tuple[Link, list[Line]]:
    """The link under which the base errs less in the target's own units, and that base. `straight` is `fit_base`'s."""
    lines, errors = straight
    skew = float(np.mean(y**3))
    if abs(skew) > LEAST_SKEW:
        link = SquareRoot.of(y, np.sign(skew))
        linked, root_errors = fit_base(z, link(y), folds, present)
        if improvement_bound(errors, y - link.inverse(link(y) - root_errors), CAUTION) > 0:
            return link, linked
    return Identity(), lines
