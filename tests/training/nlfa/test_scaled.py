import numpy as np
import onnx
import onnxruntime
import pytest

from covary_training.monitoring import monitor_graph
from covary_training.nlfa.scaled import fit_network, with_targets
from covary_training.nlfa.training import FitSettings


@pytest.mark.parametrize("nodes", [0, 4])
def test_targets_are_read_out_of_the_monitor_and_leave_its_relation_alone(nodes):
    random = np.random.default_rng(0)
    a, b = random.uniform(-1, 1, (2, 300))
    bent = a**2 if nodes else a - b
    x = 100 + np.column_stack([a, b, a + b, bent]) + 0.01 * random.normal(size=(300, 4))
    y = np.column_stack([1e4 + 50 * b, bent])
    alone = fit_network(x, x[:, :0], FitSettings(2, nodes, reconstructs=True, iterations=30), 0)
    both = with_targets(alone, x, np.where(np.arange(300)[:, None] % [2, 3], np.nan, y))

    def outputs(model):
        onnx.checker.check_model(graph := monitor_graph(model), full_check=True)
        session = onnxruntime.InferenceSession(graph)
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, {"row": x}), strict=True))

    before, after = outputs(alone), outputs(both)
    assert (list(before), list(after)) == (["corrected", "residual"], ["corrected", "prediction", "residual"])
    np.testing.assert_array_equal(after["corrected"], before["corrected"])
    assert (np.sqrt(np.mean((after["prediction"] - y) ** 2, axis=0)) < 0.1 * y.std(axis=0)).all()
