"""What the estimators' skl2onnx converters share. A graph works in float64; a float32 model is cast at its two ends."""

from collections.abc import Callable, Iterable
from typing import Any

from onnx import TensorProto, helper
from skl2onnx import update_registered_converter
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from covary_training.numerics.onnx_builder import GraphBuilder


def convert(scope: Any, operator: Any, container: Any, build: Callable[[GraphBuilder, str], Iterable[str]]) -> None:
    """`build(graph, rows)` adds the nodes, and returns the value of each of the operator's outputs."""
    graph = GraphBuilder(container.target_opset, scope.get_unique_variable_name)
    parts = [  # a frame's columns arrive as one input each
        each.full_name if _is_double(each) else graph.node("Cast", each.full_name, to=TensorProto.DOUBLE)
        for each in operator.inputs
    ]
    values = build(graph, parts[0] if len(parts) == 1 else graph.node("Concat", *parts, axis=1))
    for output, value in zip(operator.outputs, values, strict=True):
        typed = value if _is_double(output) else graph.node("Cast", value, to=TensorProto.FLOAT)
        graph.name_output(typed, output.full_name)
    for constant in graph.constants:
        container.add_initializer(constant.name, constant.data_type, None, constant)
    for node in graph.nodes:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        name = scope.get_unique_operator_name(node.op_type)
        container.add_node(node.op_type, list(node.input), list(node.output), name=name, **attributes)


def _is_double(variable: Any) -> bool:
    return isinstance(variable.type, DoubleTensorType)


def output_type(inputs: Iterable[Any], shape: list[int | None] | None = None) -> Any:
    """float32 only if all inputs are."""
    return (DoubleTensorType if any(map(_is_double, inputs)) else FloatTensorType)(shape)


def type_outputs(operator: Any, widths: Iterable[int]) -> None:
    for output, width in zip(operator.outputs, widths, strict=True):
        output.type = output_type(operator.inputs, [operator.inputs[0].get_first_dimension(), width])


def register(estimator: type, build: Callable[[Any, GraphBuilder, str], str], width: Callable[[Any], int]) -> None:
    """Teach `skl2onnx.to_onnx` an estimator with one output, of shape (rows, `width(fitted)`)."""

    def shape(operator: Any) -> None:
        type_outputs(operator, [width(operator.raw_operator)])

    def converter(scope: Any, operator: Any, container: Any) -> None:
        convert(scope, operator, container, lambda graph, rows: [build(operator.raw_operator, graph, rows)])

    update_registered_converter(estimator, f"Covary{estimator.__name__}", shape, converter)
