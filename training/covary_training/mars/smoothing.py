"""Continuous derivatives, F91 section 3.7: each hinge becomes a cubic between two side knots."""

from collections import defaultdict
from dataclasses import replace

from covary.arrays import Floats
from covary_training.mars.spline import Factor, Shape, Term, inputs_of


def smooth_terms(terms: list[Term], low: Floats, high: Floats) -> list[Term]:
    """Side knots lie halfway to the next knot on the same input in the same ANOVA function, or to the range's end."""
    knots: dict[tuple[tuple[int, ...], int], set[float]] = defaultdict(set)
    for term in terms:
        for factor in term:
            if factor.shape is not Shape.LINE:
                knots[inputs_of(term), factor.input].add(factor.knot)

    def smooth(factor: Factor, term: Term) -> Factor:
        if factor.shape is Shape.LINE:
            return factor
        neighbours = knots[inputs_of(term), factor.input]
        before = max((knot for knot in neighbours if knot < factor.knot), default=float(low[factor.input]))
        after = min((knot for knot in neighbours if knot > factor.knot), default=float(high[factor.input]))
        return replace(factor, sides=((before + factor.knot) / 2, (factor.knot + after) / 2))

    return [tuple(smooth(factor, term) for factor in term) for term in terms]
