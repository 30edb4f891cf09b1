"""Where training starts: the linear model's encoder, and random nodes."""

import numpy as np

from covary.arrays import Floats
from covary_training.nlfa.objective import Inner

GAIN = 0.7  # standard deviation of a node's input


def random_layer(inputs: Floats, nodes: int, rng: np.random.RandomState) -> Floats:
    """(nodes, len(inputs) + 1). Each node bends at one of the rows, so none starts saturated or linear."""
    inputs = inputs[:, :2048]
    weights = rng.standard_normal((nodes, len(inputs))) / np.sqrt(inputs.std(axis=1) + 0.1)
    net = weights @ inputs
    gains = GAIN / np.maximum(net.std(axis=1), 0.1)
    centres = net[np.arange(nodes), rng.randint(inputs.shape[1], size=nodes)]
    return np.column_stack([weights, -centres]) * gains[:, None]


def first_guess(z: Floats, encoder: Floats, nodes: int, front: int, rng: np.random.RandomState) -> Inner:
    hidden = random_layer(encoder @ z if encoder.size else z, nodes, rng)
    if not front:
        return Inner(encoder, hidden, np.empty((0, 0)))
    onward = 0.1 * rng.standard_normal((len(encoder), front)) / np.sqrt(front)
    return Inner(np.hstack([encoder, onward]), hidden, random_layer(z, front, rng))
