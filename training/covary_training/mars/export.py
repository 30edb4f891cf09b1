"""A fitted model as ONNX nodes. All terms are computed side by side, so their number does not add nodes."""

from functools import partial, reduce
from itertools import pairwise

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.mars.spline import CUBE, FLOOR, KNOT, LEAD, SIGN, SQUARE, TRAIL, WIDTH, Spline
from covary_training.numerics.onnx_builder import GraphBuilder


def add_spline(
    graph: GraphBuilder, spline: Spline, rows: str, matrix: Floats | None, limits: tuple[Floats, Floats] | None
) -> str:
    """The spline's inputs are `rows @ matrix`, held within `limits`."""
    inputs, numbers = spline.layout
    used = np.array(spline.used_inputs or [0])
    values = graph.node("Gather", rows, used, axis=1) if matrix is None else graph.node("MatMul", rows, matrix[:, used])
    if limits:
        values = graph.clip(values, limits[0][used], limits[1][used])
    # The terms of one factor come first, and then the interactions, layer by layer.
    joint = np.array([len(term) > 1 for term in spline.terms])
    layers = [(0, ~joint), *((d, joint) for d in range(len(inputs) * joint.any()))]
    places = np.concatenate([inputs[d, own] for d, own in layers])
    factors = _factors(graph, values, used[:, None] == places, np.hstack([numbers[:, d, own] for d, own in layers]))
    # The constant is added last, so that a target far from zero does not round the other terms one by one.
    slopes = spline.coefficients.copy()
    slopes[0] = 0.0
    if not joint.any():
        return graph.node("Add", graph.node("MatMul", factors, slopes), spline.coefficients[0])
    edges = np.cumsum([0, *(own.sum() for _, own in layers)])
    single, *others = (graph.node("Slice", factors, [a], [b], [1]) for a, b in pairwise(edges))
    products = graph.node("MatMul", reduce(partial(graph.node, "Mul"), others), slopes[joint])
    return graph.node("Sum", graph.node("MatMul", single, slopes[~joint]), products, spline.coefficients[0])


def _factors(graph: GraphBuilder, values: str, picks: Bools, numbers: Floats) -> str:
    """`picks` (inputs, factors) marks the input of each; onnxruntime multiplies by it faster than it gathers."""
    distance = graph.node("Gemm", values, picks * numbers[SIGN], -numbers[KNOT] * numbers[SIGN])
    if not numbers[WIDTH].any():
        return graph.node("Max", distance, numbers[FLOOR])
    inside = graph.clip(graph.node("Add", distance, numbers[LEAD]), np.zeros(1), numbers[WIDTH])
    bend = graph.node("Add", graph.node("Mul", inside, numbers[CUBE]), numbers[SQUARE])
    cubic = graph.node("Mul", graph.node("Mul", inside, inside), bend)
    return graph.node("Add", graph.node("Max", graph.node("Sub", distance, numbers[TRAIL]), numbers[FLOOR]), cubic)
