"""The bundle's `monitor` graph."""

from covary_training.nlfa.scaled import ScaledNetwork
from covary_training.numerics.onnx_builder import GraphBuilder


def monitor_graph(nlfa: ScaledNetwork) -> bytes:
    """Input `row`: the related tags in engineering units. Outputs `corrected` and `residual`, and `prediction` (y')
    if there were targets."""
    graph = GraphBuilder()
    for name, value in nlfa.add_to(graph, "row").items():
        graph.name_output(value, name)
    outputs = dict(sorted(nlfa.widths.items(), key=lambda output: output[0] != "corrected"))
    return graph.model("monitor", {"row": len(nlfa.mean)}, outputs)
