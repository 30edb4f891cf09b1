"""The skl2onnx converter of `NLFA`."""

from typing import Any

from skl2onnx import update_registered_converter

from covary_training.numerics.converters import convert, output_type, type_outputs
from covary_training.numerics.onnx_builder import GraphBuilder


def register(estimator: type) -> None:
    options = {"factors": [True, False]}
    update_registered_converter(estimator, "CovaryNLFA", _shape, _convert, parser=_parse, options=options)


def _widths(model: Any, *, factors: bool) -> dict[str, int]:
    """The graph's outputs, in order."""
    return {"factors": model.n_factors_} if factors else dict(model.scaled_.widths)


def _parse(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list[Any]:
    operator = scope.declare_local_operator("CovaryNLFA", model)
    operator.inputs = inputs
    for name in _widths(model, **scope.get_options(model, {"factors": False})):
        operator.outputs.append(scope.declare_local_variable(name, output_type(inputs)))
    return list(operator.outputs)


def _shape(operator: Any) -> None:
    model = operator.raw_operator
    given = [variable.get_second_dimension() for variable in operator.inputs]
    if None not in given and sum(given) != len(model.mean_):
        raise ValueError(
            f"This NLFA's graph takes {len(model.mean_)} columns, not {sum(given)}. "
            "That of an implicit model takes the tags followed by the targets."
        )
    widths = _widths(model, **operator.scope_inst.get_options(model, {"factors": False}))
    type_outputs(operator, widths.values())


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    factors = container.get_options(model, {"factors": False})["factors"]
    readers = [reader for variable in operator.outputs for reader in variable.operators_inputs_]
    if not factors and any(reader.raw_operator is not None for reader in readers):
        raise ValueError("To pass an NLFA's factors to a later step, export with options={NLFA: {'factors': True}}.")

    def build(graph: GraphBuilder, rows: str) -> list[str]:
        return list(model.scaled_.add_to(graph, rows, only_factors=factors).values())

    convert(scope, operator, container, build)
