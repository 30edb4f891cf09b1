"""Building ONNX graphs node by node, for a bundle or for skl2onnx."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSET = 17  # of bundles' graphs; fixed, so that a bundle also runs on an older onnxruntime than the trainer's


def _numbering() -> Callable[[str], str]:
    numbers = count()
    return lambda stem: f"{stem}{next(numbers)}"


@dataclass(frozen=True)
class GraphBuilder:
    """Values are known by name, and all are float64."""

    opset: int = OPSET
    new_name: Callable[[str], str] = field(default_factory=_numbering)
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)

    def node(self, op: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add one node and return its output's name. Inputs that are not names become constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(op, names, [output := self.new_name(op.lower())], **attributes))
        return output

    def constant(self, value: ArrayLike) -> str:
        """Store an array: whole-number types as int64, the others as float64."""
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)
        self.constants.append(numpy_helper.from_array(array, name := self.new_name("constant")))
        return name

    def clip(self, value: str, low: ArrayLike, high: ArrayLike) -> str:
        """ONNX's own Clip takes only scalar limits."""
        return self.node("Min", self.node("Max", value, low), high)

    def reduce_rows(self, op: str, value: str) -> str:
        """Operator set 18 turned the axes from an attribute into an input."""
        return self.node(op, value, [1]) if self.opset >= 18 else self.node(op, value, axes=[1])

    def name_output(self, value: str, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))

    def model(self, name: str, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> bytes:
        """The finished graph. Its ends are given by name, each with its number of columns."""
        ends = (
            [helper.make_tensor_value_info(end, TensorProto.DOUBLE, [None, width]) for end, width in side.items()]
            for side in (inputs, outputs)
        )
        graph = helper.make_graph(self.nodes, name, next(ends), next(ends), self.constants)
        model = helper.make_model_gen_version(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], producer_name="covary"
        )
        return bytes(model.SerializeToString(deterministic=True))
