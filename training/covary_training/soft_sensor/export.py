"""Soft sensors as one ONNX graph."""

from collections.abc import Sequence

from covary.bundle.manifest import Feature
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.soft_sensor.fitting import SoftSensor


def predict_graph(sensors: Sequence[SoftSensor]) -> tuple[tuple[Feature, ...], bytes]:
    """The union of the sensors' features, and a graph from "features" (n, f) to "prediction" (n, sensors)."""
    features = tuple(dict.fromkeys(feature for sensor in sensors for feature in sensor.features))
    places, graph, outputs = {feature: k for k, feature in enumerate(features)}, GraphBuilder(), []
    for sensor in sensors:
        columns = [places[feature] for feature in sensor.features]
        rows = "features" if sensor.features == features else graph.node("Gather", "features", columns, axis=1)
        outputs.append(sensor.estimator.add_to(graph, rows))
    graph.name_output(graph.node("Concat", *outputs, axis=1) if len(outputs) > 1 else outputs[0], "prediction")
    return features, graph.model("predict", {"features": len(features)}, {"prediction": len(sensors)})
