"""Where the plant stands, as far as the lab correction depends on it: operating point, region and grade.

Every prediction of the lab window keeps its position, so that is a few integers however many tags there are.
"""

import math
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covary._numba.jit import inline_subroutine, kernel
from covary._numba.structs import Records, Struct
from covary.arrays import Floats
from covary.bundle.manifest import Manifest, Tag
from covary.prediction.lags import steady_features
from covary.schema import Schema

# The coordinates of a point, in standard deviations: the prediction, its size, how far it has lately moved, and the
# tags that move it most. So slopes on them mend a model's gain, curvature and timing, and its main sensitivities.
LEVEL, SIZE, TREND, FIRST_TAG, COORDINATES = 0, 1, 2, 3, 8
REACH = COORDINATES  # packed with them: from 0 inside the training region to `FARTHEST` at its limit
FARTHEST = 3.5
USUAL_SIZE = math.sqrt(2 / math.pi)
TREND_ROWS, TREND_SCALE = 8.0, 2.0
MOST_GRADES = 8
HOLE, HOLE_FROM = 51, 0.8  # the region of an unseen operating point within all ranges, and the index at which it begins
_ALIGNED = 1 << 40  # gives every point the same exponent, so that stored points compress


class Place(Struct):
    tick: float  # periods since the unit's first row
    point: float  # four bits for each coordinate, in halves
    region: float  # a bit for each end of a tag's range that it is well beyond
    grade: float  # a checksum of the categorical tags' levels; 0 if there are none


class Position(Place):
    detail: float  # five more bits for each coordinate
    drift: float  # the monitor's index; for a lab result, when that was entered
    episode: float  # the tick at which the standing upset began; 0 if there is none
    settled: float  # the same for the last upset that was accepted as normal


class Axis(Struct):
    column: float
    centre: float
    per_scale: float  # 0 if it is not used


class Span(Struct):
    """A tag's training range."""

    middle: float
    half: float
    per_margin: float  # 0 for a categorical tag


class Space(NamedTuple):
    axes: Records[Axis]  # (t, COORDINATES), of which LEVEL and the tags are set
    spans: Records[Span]  # (m,)
    grades: Floats  # (g, 1 + levels) a categorical tag's column, and the checksum of each level
    slopes: Floats  # (t, m) each target's sensitivity, per engineering unit


def grade_tags(manifest: Manifest) -> dict[int, Tag]:
    return {j: tag for j, tag in enumerate(manifest.tags) if tag.levels and tag.role != "monitor"}


def grade_count(manifest: Manifest) -> int:
    """How many grades a unit keeps apart at a time."""
    tags = grade_tags(manifest).values()
    return min(math.prod(len(tag.levels) for tag in tags), MOST_GRADES) if tags else 0


def space(schema: Schema, predict: Callable[[Floats], Floats]) -> Space:
    manifest, tags = schema.manifest, schema.manifest.tags
    typical = schema.with_calculated(np.array([[tag.typical for tag in tags]]))
    centres = predict(steady_features(manifest.features, schema.inputs, typical))[0]
    axes = Axis.array(len(manifest.targets), COORDINATES)
    slopes = np.zeros((len(manifest.targets), len(tags)))
    for own, slope, target, centre in zip(axes, slopes, manifest.targets, centres, strict=True):
        own[LEVEL] = (0, centre, 1 / (target.deviation or 0.5 * target.max_bias))
        pulls = np.array([0.0 if tag.levels else target.sensitivity.get(tag.name, 0.0) for tag in tags])
        slope[:] = pulls / [tag.scale for tag in tags]
        for k, j in zip(range(FIRST_TAG, COORDINATES), np.argsort(-pulls, kind="stable"), strict=False):
            own[k] = (j, tags[j].mean, (pulls[j] > 0) / tags[j].scale)
    spans = Span.array(
        len(tags),
        middle=[0.5 * (tag.low + tag.high) for tag in tags],
        half=[0.5 * (tag.high - tag.low) for tag in tags],
        per_margin=[0.0 if tag.levels else 1 / tag.margin for tag in tags],
    )
    graded = grade_tags(manifest)
    grades = np.zeros((len(graded), 1 + max((len(tag.levels) for tag in graded.values()), default=0)))
    for row, (j, tag) in zip(grades, graded.items(), strict=True):
        row[: 1 + len(tag.levels)] = [j, *(zlib.crc32(f"{tag.name}={level}".encode()) for level in tag.levels)]
    return Space(axes, spans, grades, slopes)


@inline_subroutine
def coordinate(at: Position, k: int) -> float:
    coarse, fine = int(at.point) >> 4 * k & 15, int(at.detail) >> 5 * k & 31
    return ((coarse ^ 8) - 8) / 2 + ((fine ^ 16) - 16) / 64


@inline_subroutine
def _packed(value: float, k: int) -> tuple[int, int]:
    steps = math.floor(min(max(value, -FARTHEST), FARTHEST) * 64 + 0.5)
    coarse = (steps + 16) >> 5
    return (coarse & 15) << 4 * k, (steps - 32 * coarse & 31) << 5 * k


@kernel
def move_to_mean(at: Position, places: Records[Position]) -> None:
    point, detail = 0, 0
    for k in range(REACH + 1):
        total = 0.0
        for place in places:
            total += coordinate(place, k)
        coarse, fine = _packed(total / len(places), k)
        point, detail = point | coarse, detail | fine
    at.point, at.detail = point | _ALIGNED, detail


@inline_subroutine
def _region(spans: Records[Span], row: Floats, extrapolation: float) -> tuple[int, float]:
    """Its bits, and how far into it the row is, from 0 to 1. It outlasts a change of the monitor's own limits."""
    farthest, bits = 0.0, 0
    for j in range(len(spans)):
        farthest = max(farthest, (abs(row[j] - spans[j].middle) - spans[j].half) * spans[j].per_margin)
    for j in range(len(spans) if farthest else 0):
        if (abs(row[j] - spans[j].middle) - spans[j].half) * spans[j].per_margin > 0.5 * min(farthest, 1.0):
            bits |= 1 << (2 * j + (row[j] > spans[j].middle)) % HOLE
    unseen = (extrapolation - HOLE_FROM) / (1 - HOLE_FROM)
    return bits if farthest >= 0.5 or unseen <= farthest else bits | 1 << HOLE, min(max(farthest, unseen), 1.0)


@inline_subroutine
def overreach(space: Space, t: int, row: Floats) -> float:
    """How far the parts of tags that lie beyond their training ranges move a target; at most twice its spread."""
    squares = 0.0
    for j in range(len(space.spans)):
        beyond = abs(row[j] - space.spans[j].middle) - space.spans[j].half
        if beyond > 0:
            squares += (beyond * space.slopes[t, j]) ** 2
    return float(min(math.sqrt(squares), 2 / space.axes[t, LEVEL].per_scale))


@inline_subroutine
def locate(space: Space, t: int, row: Floats, raw: float, earlier: float, extrapolation: float, at: Position) -> None:
    """`row` is repaired, and `earlier` is the running mean of the raw prediction."""
    region, reach = _region(space.spans, row, extrapolation)
    point, detail = _packed(reach * FARTHEST, REACH)
    own = space.axes[t, LEVEL]
    for k in range(COORDINATES):
        axis, value = space.axes[t, k], (raw - own.centre) * own.per_scale
        if k == SIZE:
            value = abs(value) - USUAL_SIZE
        elif k == TREND:
            value = TREND_SCALE * (raw - earlier) * own.per_scale
        elif k >= FIRST_TAG:
            value = (row[int(axis.column)] - axis.centre) * axis.per_scale
        coarse, fine = _packed(value, k)
        point, detail = point | coarse, detail | fine
    at.point, at.detail, at.region, at.grade = point | _ALIGNED, detail, region, 0.0
    for levels in space.grades:
        level = row[int(levels[0])] + 0.5
        at.grade += levels[1 + int(level)] if 0 <= level < len(levels) - 1 else 1.0
