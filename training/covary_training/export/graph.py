"""A bundle's `predict` graph, run on expressions in place of numbers.

So the formula is what the bundle computes, whichever estimator or release made it.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from covary_training.export.algebra import Sum, as_sum, at_least, call, combined, limit, named

Tensor = NDArray[Any]  # of numbers, or (1, k) of `Sum`


def _each(function: Callable[..., Sum]) -> Callable[..., Tensor]:
    return lambda *tensors: np.frompyfunc(lambda *row: function(*map(as_sum, row)), len(tensors), 1)(*tensors)


def _row(values: Sequence[Sum]) -> Tensor:
    return np.array([values], dtype=object)


def _greater(value: Sum, other: Sum) -> Sum:
    return call("max", value, other) if other.terms else at_least(value, other.constant)


def _lesser(value: Sum, other: Sum) -> Sum:
    return call("min", value, other) if other.terms else limit(value, -math.inf, other.constant)


def _affine(rows: Tensor, matrix: Tensor, offsets: Tensor | float = 0.0) -> Tensor:
    return np.asarray(_row([combined(zip(column, rows[0], strict=True)) for column in matrix.T.tolist()]) + offsets)


def _squares(rows: Tensor) -> Sum:
    return named("squares", combined((1.0, each * each) for each in rows[0]))


# With the attributes that each is written with; one that has others would mean something else.
_OPERATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, object]]] = {
    "Add": (_each(Sum.__add__), {}),
    "Sub": (_each(Sum.__sub__), {}),
    "Mul": (_each(Sum.__mul__), {}),
    "Div": (_each(Sum.__truediv__), {}),
    "Sum": (_each(lambda *parts: reduce(Sum.__add__, parts)), {}),
    "Max": (_each(_greater), {}),
    "Min": (_each(_lesser), {}),
    "Clip": (_each(lambda value, low, high: _lesser(_greater(value, low), high)), {}),
    "Tanh": (_each(lambda value: call("tanh", value)), {}),
    "Gemm": (_affine, {}),
    "MatMul": (_affine, {}),
    "Gather": (lambda rows, columns: rows[:, columns], {"axis": 1}),
    "Slice": (lambda rows, start, stop, _: rows[:, start[0] : stop[0]], {}),
    "Concat": (lambda *parts: np.hstack(parts), {"axis": 1}),
    "ReduceMax": (lambda rows: _row([call("max", *rows[0])]), {"axes": [1]}),
    "ReduceSumSquare": (lambda rows: _row([_squares(rows)]), {"axes": [1]}),
}


class _Graph:
    def __init__(self, data: bytes) -> None:
        graph = onnx.load_from_string(data).graph
        self.constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
        self._makers = {node.output[0]: node for node in graph.node}
        self._output = graph.output[0].name

    def maker(self, name: str) -> onnx.NodeProto | None:
        """None for a constant, and for the features."""
        return self._makers.get(name)

    def column(self, target: int) -> str:
        """Targets lie side by side, and one may have a formula where another has none."""
        name = self._output
        while self._makers[name].op_type in ("Identity", "Cast"):
            name = self._makers[name].input[0]
        return str(self._makers[name].input[target] if self._makers[name].op_type == "Concat" else name)


def unwritable(data: bytes, target: int) -> set[str]:
    """The target's operations that have no formula here, such as the exponential of a kernel over training rows."""
    graph = _Graph(data)

    @cache
    def unknown(name: str) -> set[str]:
        if (node := graph.maker(name)) is None:
            return set()
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        known = node.op_type in _OPERATIONS and _OPERATIONS[node.op_type][1] == attributes
        return set([node.op_type] * (not known)).union(*map(unknown, node.input))

    return unknown(graph.column(target))


def prediction(data: bytes, features: Sequence[Sum], target: int) -> Sum:
    """One column of the graph's output, in which nothing is `unwritable`."""
    graph = _Graph(data)

    @cache
    def value(name: str) -> Tensor:
        if (node := graph.maker(name)) is None:
            return graph.constants[name] if name in graph.constants else _row(features)
        return _OPERATIONS[node.op_type][0](*map(value, node.input))

    return as_sum(value(graph.column(target)).item())
