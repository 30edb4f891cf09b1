"""Soft sensors as one ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.base import BaseEstimator

from covary.bundle.manifest import Feature
from covary_training.numerics.onnx_builder import OPSET, GraphBuilder, register
from covary_training.soft_sensor.blend import Blend, add_blend
from covary_training.soft_sensor.fitting import SoftSensor


@dataclass(eq=False)
class SideBySide(BaseEstimator):  # type: ignore[misc]
    """Fitted blends, each with the columns that it reads of one shared table."""

    blends: list[Blend]
    columns: list[list[int]]


def predict_graph(sensors: Sequence[SoftSensor]) -> tuple[tuple[Feature, ...], bytes]:
    """The union of the sensors' features, and a graph from "features" (n, f) to "prediction" (n, sensors)."""
    features = tuple(dict.fromkeys(feature for sensor in sensors for feature in sensor.features))
    columns = [[features.index(feature) for feature in sensor.features] for sensor in sensors]
    model = convert_sklearn(
        SideBySide([sensor.estimator for sensor in sensors], columns),
        name="predict",
        initial_types=[("features", DoubleTensorType([None, len(features)]))],
        final_types=[("prediction", DoubleTensorType([None, len(sensors)]))],
        target_opset=OPSET,
    )
    return features, model.SerializeToString(deterministic=True)


def _add_all(graph: GraphBuilder, model: SideBySide, rows: str) -> str:
    every = list(range(1 + max(map(max, model.columns))))
    outputs = [
        add_blend(graph, blend, rows if columns == every else graph.node("Gather", rows, columns, axis=1))
        for blend, columns in zip(model.blends, model.columns, strict=True)
    ]
    return graph.node("Concat", *outputs, axis=1) if len(outputs) > 1 else outputs[0]


register(SideBySide, _add_all, lambda model: len(model.blends))
