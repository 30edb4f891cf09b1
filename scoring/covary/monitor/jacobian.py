"""Products with the whole Jacobian, which say what each tag alone would explain."""

from covary._numba.blocks import clear
from covary._numba.jit import subroutine
from covary._numba.linalg import add_product, weighted_dot
from covary.arrays import Floats
from covary.monitor.decoder import Point, derivative
from covary.monitor.parameters import Monitor


@subroutine
def gradient(monitor: Monitor, point: Point, weighted: Floats, out: Floats) -> None:
    """The Jacobian at `point` times a vector over the channels."""
    rel, nodes = monitor.rel, point.nodes
    clear(out)
    if len(nodes):
        clear(nodes)
        add_product(weighted, monitor.outer_t, nodes)
        for k in range(len(nodes)):
            nodes[k] *= 1.0 - point.active[k] ** 2
        add_product(nodes, monitor.inner_t, out)
        for j in range(len(out)):
            out[j] *= (rel.low[j] <= point.z[j]) & (point.z[j] <= rel.high[j])
    add_product(weighted, monitor.linear_t, out)


@subroutine
def squared_norms(monitor: Monitor, point: Point, weights: Floats, direction: Floats, out: Floats) -> None:
    """Of each tag's row of the Jacobian at `point`, with these weights on the channels. `direction` is room to work."""
    if len(point.nodes):
        for j in range(len(out)):
            derivative(monitor.rel, point, j, direction)
            out[j] = weighted_dot(direction, direction, weights)
    else:
        clear(out)
        add_product(weights, monitor.squares_t, out)
