"""The NLFA's relation x = g(Ax), its Jacobian, and the solve from a subset of tags (Karrila & Euliano 2002).

Everything is in standardised units: m tags, p factors, h sigmoidal nodes, q weighted residuals.
"""

import math
from typing import NamedTuple

import numpy as np

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, kernel, subroutine
from covary._numba.linalg import add_product, add_scaled, solve_positive, weighted_dot
from covary.arrays import Bools, Floats, Ints

STEPS, TOLERANCE = 8, 0.1  # for one solve of a live row; costs are chi-squared, so a gain of 0.1 changes nothing


class Decoder(NamedTuple):
    """x' = (z @ encoder) @ bypass + tanh((clip(z, low, high) @ encoder) @ hidden + hidden_bias) @ output + bias."""

    encoder: Floats  # (m, p)
    low: Floats  # (m,)
    high: Floats  # (m,)
    hidden: Floats  # (p, h)
    hidden_bias: Floats  # (h,)
    output: Floats  # (h, m)
    bypass: Floats  # (p, m)
    bias: Floats  # (m,)


class Relation(NamedTuple):
    """Weighted residuals e = z @ linear + tanh(clip(z, low, high) @ inner + inner_bias) @ outer + offset."""

    linear: Floats  # (m, q)
    inner: Floats  # (m, h)
    inner_bias: Floats  # (h,)
    outer: Floats  # (h, q)
    offset: Floats  # (q,)
    low: Floats  # (m,)
    high: Floats  # (m,)


class Point(NamedTuple):
    """One row and what the relation makes of it."""

    z: Floats  # (m,)
    net: Floats  # (h,) input of each sigmoidal node
    active: Floats  # (h,) its output
    e: Floats  # (q,)
    nodes: Floats  # (h,) room to work in


class Workspace(NamedTuple):
    """Room for `solve`, so that it allocates nothing."""

    jacobian: Floats  # (free, q)
    normal: Floats  # (free, free)
    step: Floats  # (free,)
    trial: Point
    restart: Point


def relation(decoder: Decoder, weights: Floats | None = None, prior: Floats | None = None) -> Relation:
    """The residuals (z - x') @ weights, followed by z @ prior if given. The default weighs all tags alike."""
    tags = len(decoder.bias)
    weights = np.eye(tags) if weights is None else weights
    prior = np.empty((tags, 0)) if prior is None else prior
    padded = np.hstack([weights, np.zeros_like(prior)])
    parts = (
        np.hstack([weights - decoder.encoder @ (decoder.bypass @ weights), prior]),
        decoder.encoder @ decoder.hidden,
        decoder.hidden_bias,
        -decoder.output @ padded,
        -decoder.bias @ padded,
        decoder.low,
        decoder.high,
    )
    return Relation(*(np.array(part, dtype=np.float64, order="C") for part in parts))


def complete(
    rel: Relation, guesses: Floats, unknown: Bools, *, steps: int = 100, tolerance: float = 1e-20
) -> tuple[Floats, Floats]:
    """From each row of `guesses`, move the `unknown` (m,) tags until the relation holds best.

    Returns the completed rows and their sums of squared weighted residuals.
    """
    rows = np.array(guesses, dtype=np.float64, order="C")
    free = np.flatnonzero(unknown)
    return rows, _complete(rel, rows, free, steps, tolerance, new_point(rel), new_workspace(rel, len(free)))


def residuals(rel: Relation, rows: Floats) -> Floats:
    """(n, q) for (n, m)."""
    return _residuals(rel, np.array(rows, dtype=np.float64, order="C"), new_point(rel))


def derivatives(rel: Relation, row: Floats) -> Floats:
    """The Jacobian at one row, (m, q)."""
    point = new_point(rel)
    point.z[:] = row
    return _derivatives(rel, point)


def new_point(rel: Relation) -> Point:
    (m, h), q = rel.inner.shape, len(rel.offset)
    return Point(np.zeros(m), np.zeros(h), np.zeros(h), np.zeros(q), np.zeros(h))


def new_workspace(rel: Relation, free: int) -> Workspace:
    arrays = np.zeros((free, len(rel.offset))), np.zeros((free, free)), np.zeros(free)
    return Workspace(*arrays, new_point(rel), new_point(rel))


@kernel
def _complete(
    rel: Relation, rows: Floats, free: Ints, steps: int, tolerance: float, point: Point, work: Workspace
) -> Floats:
    costs, weights = np.empty(len(rows)), np.ones(len(point.e))
    for i in range(len(rows)):
        evaluate_at(rel, rows[i], point)
        costs[i] = solve(rel, point, free, weights, steps, tolerance, work)
        copy(point.z, rows[i])
    return costs


@kernel
def _residuals(rel: Relation, rows: Floats, point: Point) -> Floats:
    out = np.empty((len(rows), len(point.e)))
    for i in range(len(rows)):
        evaluate_at(rel, rows[i], point)
        copy(point.e, out[i])
    return out


@kernel
def _derivatives(rel: Relation, point: Point) -> Floats:
    evaluate(rel, point)
    out = np.empty((len(point.z), len(point.e)))
    for j in range(len(out)):
        derivative(rel, point, j, out[j])
    return out


@inline_subroutine
def _tanh(x: float) -> float:
    return 1.0 - 2.0 / (math.exp(2.0 * x) + 1.0)  # three times as fast as libm's, and as exact in absolute terms


@subroutine
def evaluate(rel: Relation, point: Point) -> None:
    """Fill in the point from its `z`."""
    copy(rel.offset, point.e)
    add_product(point.z, rel.linear, point.e)
    if len(point.net):
        copy(rel.inner_bias, point.net)
        add_product(point.z, rel.inner, point.net)
        for j in range(len(point.z)):
            clipped = min(max(point.z[j], rel.low[j]), rel.high[j])
            if clipped != point.z[j]:
                add_scaled(clipped - point.z[j], rel.inner[j], point.net)
        for k in range(len(point.net)):
            point.active[k] = _tanh(point.net[k])
        add_product(point.active, rel.outer, point.e)


@subroutine
def evaluate_at(rel: Relation, row: Floats, point: Point) -> None:
    copy(row, point.z)
    evaluate(rel, point)


@subroutine
def copy_point(source: Point, out: Point) -> None:
    copy(source.z, out.z)
    copy(source.e, out.e)
    if len(source.net):
        copy(source.net, out.net)
        copy(source.active, out.active)


@subroutine
def move(rel: Relation, point: Point, tags: Ints, step: Floats) -> None:
    """Shift a few tags of an evaluated point; much cheaper than evaluating it again."""
    for i in range(len(tags)):
        j = tags[i]
        before = min(max(point.z[j], rel.low[j]), rel.high[j])
        point.z[j] += step[i]
        add_scaled(step[i], rel.linear[j], point.e)
        add_scaled(min(max(point.z[j], rel.low[j]), rel.high[j]) - before, rel.inner[j], point.net)
    for k in range(len(point.net)):
        active = _tanh(point.net[k])
        point.nodes[k], point.active[k] = active - point.active[k], active
    if len(point.net):
        add_product(point.nodes, rel.outer, point.e)


@subroutine
def derivative(rel: Relation, point: Point, tag: int, out: Floats) -> None:
    """One row of the Jacobian: d e / d z[tag]."""
    copy(rel.linear[tag], out)
    if len(point.net) and rel.low[tag] <= point.z[tag] <= rel.high[tag]:
        for k in range(len(point.net)):
            point.nodes[k] = rel.inner[tag, k] * (1.0 - point.active[k] ** 2)
        add_product(point.nodes, rel.outer, out)


@subroutine
def solve(
    rel: Relation, point: Point, free: Ints, weights: Floats, steps: int, tolerance: float, work: Workspace
) -> float:
    """Levenberg-Marquardt on the `free` tags of an evaluated point, in place. Returns the weighted e @ e.

    It stops once a step can gain no more than about `tolerance`.
    """
    size = len(free)
    cost, damping = weighted_dot(point.e, point.e, weights), 1e-10
    for _ in range(steps if size else 0):
        for i in range(size):
            derivative(rel, point, free[i], work.jacobian[i])
            work.step[i] = -weighted_dot(work.jacobian[i], point.e, weights)
            for j in range(i + 1):
                work.normal[i, j] = weighted_dot(work.jacobian[i], work.jacobian[j], weights)
            work.normal[i, i] += damping * (work.normal[i, i] + 1e-6)
        solve_positive(work.normal, work.step, size)
        promised = 0.0
        for i in range(size):
            promised -= work.step[i] * weighted_dot(work.jacobian[i], point.e, weights)
        if len(point.net) == 0:  # a straight relation is solved in one step
            move(rel, point, free, work.step)
            return weighted_dot(point.e, point.e, weights)
        copy_point(point, work.trial)
        move(rel, point, free, work.step)
        after = weighted_dot(point.e, point.e, weights)
        # An undamped step that gains what it promised has met no curvature, and so has reached the bottom.
        done = promised <= tolerance or (damping < 1e-6 and abs(cost - after - promised) <= tolerance)
        if after <= cost:
            cost, damping = after, max(damping * 0.1, 1e-10)
        else:
            copy_point(work.trial, point)
            damping = max(damping * 10.0, 0.1)
        if done:
            break
    return cost


@subroutine
def rebuild(rel: Relation, point: Point, free: Ints, weights: Floats, enough: float, work: Workspace) -> float:
    """`solve`; and if a curved relation then fits worse than `enough`, from other starts too."""
    cost = solve(rel, point, free, weights, STEPS, TOLERANCE, work)
    for start in (0.5, 0.15, 0.85):
        if cost <= enough or len(point.net) == 0 or len(free) == 0:
            break
        copy_point(point, work.restart)
        for i in range(len(free)):
            j = free[i]
            work.step[i] = rel.low[j] + start * (rel.high[j] - rel.low[j]) - point.z[j]
        move(rel, work.restart, free, work.step)
        other = solve(rel, work.restart, free, weights, STEPS, TOLERANCE, work)
        if other < cost - 2:  # a gain that chance would give is no reason to leave the nearer answer
            copy_point(work.restart, point)
            cost = other
    return cost


@subroutine
def factorise(rel: Relation, point: Point, free: Ints, weights: Floats, work: Workspace) -> None:
    """The free tags' Jacobian into `work.jacobian`, and the Cholesky factor of their precision into `work.normal`."""
    for i in range(len(free)):
        derivative(rel, point, free[i], work.jacobian[i])
        work.step[i] = 0.0
        for j in range(i + 1):
            work.normal[i, j] = weighted_dot(work.jacobian[i], work.jacobian[j], weights)
        work.normal[i, i] += 1e-6
    solve_positive(work.normal, work.step, len(free))
