import numpy as np
import pytest

from covary.bundle.graphs import GraphSession
from covary_training.mars import PCMARS
from covary_training.soft_sensor import ModelSettings, predict_graph
from covary_training.soft_sensor.basis import Hinges, Line, RadialBasis, weighted_sum
from covary_training.soft_sensor.members.recipes import RECIPES
from covary_training.soft_sensor.members.training_set import TrainingSet
from tests.training.soft_sensor.plants import delayed, fitted, inputs, noise, predicted, wandering, weights

Z = wandering(300, 3)
X = Z * [0.1, 1, 50] + [1e7, 0, -3]
Y = 1e5 + np.tanh(2 * Z[:, 0]) + Z[:, 1] * Z[:, 2] + noise(300, 0.05)
LATER = np.vstack([X, X + 4 * X.std(axis=0) * wandering(300, 3, seed=1), 1e4 * X])


@pytest.mark.parametrize("kind", ["auto", "linear", "mars", "pcmars", "plsmars", "plain", "bottleneck", "mixed"])
def test_every_kind_is_served_as_it_was_fitted(kind):
    sensor = fitted(X, Y, kind=kind, n_factors=3)
    if kind != "auto":
        assert weights(sensor) == {kind: 1.0}
    if kind != "linear":
        assert sensor.error < 0.9 * sensor.estimator.members_[0].error
        assert np.std(predicted(sensor, X) - Y) < 0.9 * sensor.estimator.members_[0].error
    assert GraphSession(predict_graph([sensor])[1])(LATER)[:, 0] == pytest.approx(
        predicted(sensor, LATER), abs=1e-8, rel=0
    )


def test_targets_share_one_table_of_features():
    sensors = [fitted(Z, delayed(Z[:, j], 2 + j) + noise(300, 0.1), kind="linear") for j in range(2)]
    features, graph = predict_graph(sensors)
    assert len(features) == 5
    served = GraphSession(graph)(inputs(Z).table(features, np.arange(300)))
    assert served == pytest.approx(np.column_stack([predicted(sensor, Z) for sensor in sensors]))


def test_merged_members_equal_their_weighted_sum():
    training = TrainingSet.of(Z, Y - Y.mean(), np.arange(300), Line(np.ones(3), 0.0))
    parts = [(0.1 + seed, recipe(training, ModelSettings(), seed)) for recipe in RECIPES.values() for seed in (0, 1)]
    merged = weighted_sum(parts)
    assert merged(2 * Z) == pytest.approx(sum(weight * part(2 * Z) for weight, part in parts))
    assert len(merged.expansions) < len(parts)


def test_a_projected_spline_keeps_its_values_when_the_projection_is_folded_in():
    model = PCMARS(2).fit(Z + 5, Y)
    assert Hinges.of(model.fit_, model.projection_, np.eye(3))(2 * Z + 5) == pytest.approx(
        model.predict(2 * Z + 5), abs=1e-8, rel=0
    )


@pytest.mark.parametrize("side", [1, -1])
def test_a_skewed_target_is_learned_and_served_through_its_root(side):
    x, later = wandering(400, 3), wandering(300, 3, seed=1)
    sensor = fitted(x, side * (3 + x[:, 0] + 0.5 * x[:, 1] + noise(400, 0.05)) ** 2, kind="mars")
    assert sensor.estimator.link_.side == side
    assert np.median(np.abs(predicted(sensor, later) - side * (3 + later[:, 0] + 0.5 * later[:, 1]) ** 2)) < 0.15
    assert GraphSession(predict_graph([sensor])[1])(4 * later)[:, 0] == pytest.approx(predicted(sensor, 4 * later))


def test_one_kernel_fit_is_served_however_many_blocks_there_are():
    x = wandering(400, 3)
    blend = fitted(x, np.sin(x[:, 0] + x[:, 1]) * np.cos(x[:, 2]) + noise(400, 0.05)).estimator
    assert blend.weights_["kernel"] > 0
    assert sum(isinstance(part, RadialBasis) for part in blend.predictor_.correction.expansions) == 1
