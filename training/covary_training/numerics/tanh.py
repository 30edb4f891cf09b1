"""A layer of sigmoidal nodes."""

import numpy as np

from covary._numba.jit import kernel
from covary.arrays import Floats


def tanh_layer(weights: Floats, bias: Floats, inputs: Floats) -> Floats:
    """(nodes, n) from `inputs` (m, n), which has a column for each row of data."""
    net: Floats = np.dot(weights, inputs)
    _tanh_in_place(net, bias.copy())
    return net


@kernel
def _tanh_in_place(net: Floats, bias: Floats) -> None:
    """tanh(net + bias) in place, to a few units of rounding. Unlike the library's tanh, this loop vectorises.

    Lambert's continued fraction gives tanh(x / 32) as a ratio, and the angle is then doubled five times.
    """
    for j in range(net.shape[0]):
        shift = bias[j]
        for i in range(net.shape[1]):
            u = min(max(net[j, i] + shift, -19.0), 19.0) / 32.0
            square = u * u
            top = u * (2027025.0 + square * (270270.0 + square * (6930.0 + square * 36.0)))
            bottom = 2027025.0 + square * (945945.0 + square * (51975.0 + square * (630.0 + square)))
            for _ in range(5):
                top, bottom = 2.0 * top * bottom, top * top + bottom * bottom
            net[j, i] = top / bottom
