"""Expressions with like terms collected: a weighted sum of calls, whose arguments are such sums again."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

UNBOUNDED = (-math.inf, math.inf)


class Part(Enum):
    """The sections of a formula, from its results down to its inputs."""

    RESULT = "Estimates"
    MODEL = "The model: a base, and any correction to it for curvature"
    COMPONENTS = "Components and sigmoidal nodes"
    FEATURES = "What the model reads: each departure, now or in the past, held within limits"
    DEPARTURES = "Each input’s departure from its usual value"
    REGION = "Trust in the correction: 1 near the training rows, and less as the squared distance to them grows"
    FLAGS = "Flags: 1 is true"


@dataclass(frozen=True)
class Call:
    """Comparisons give 1 or 0. `notation.Notation.templates` lists the other operations.

    | `op` | |
    | --- | --- |
    | input, step | The input or the step called `label` |
    | named | Its argument, which is to be a step of its own under `label` |
    | past | The mean of `numbers[1]` rows of its argument, ending `numbers[0]` rows ago |
    | limit | Its argument, held between `numbers` |
    | hinge | max(0, its argument) |
    """

    op: str
    arguments: tuple["Sum", ...] = ()
    numbers: tuple[float, ...] = ()
    label: str = ""
    part: Part | None = None

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.op, self.arguments, self.numbers, self.label))

    @property
    def bounds(self) -> tuple[float, float]:
        """What its value is known to stay within."""
        inner = self.arguments[0].call if self.arguments else None
        if self.op in ("named", "past"):
            return inner.bounds if inner else UNBOUNDED
        if self.op == "limit":
            return self.numbers[0], self.numbers[1]
        return {"hinge": (0.0, math.inf), "equal": (0.0, 1.0)}.get(self.op, UNBOUNDED)


@dataclass(frozen=True)
class Sum:
    constant: float = 0.0
    terms: tuple[tuple[float, Call], ...] = ()

    @property
    def call(self) -> Call | None:
        """If it is nothing more than that."""
        return self.terms[0][1] if len(self.terms) == 1 and self.terms[0][0] == 1 and not self.constant else None

    def __add__(self, other: "Sum | float") -> "Sum":
        return combined([(1.0, self), (1.0, as_sum(other))])

    def __sub__(self, other: "Sum | float") -> "Sum":
        return combined([(1.0, self), (-1.0, as_sum(other))])

    def __mul__(self, other: "Sum | float") -> "Sum":
        other = as_sum(other)
        if not (self.terms and other.terms):
            return combined([(other.constant, self) if self.terms else (self.constant, other)])
        (a, left), (b, right) = self._factors(), other._factors()
        return Sum(0.0, ((a * b, Call("product", left + right)),))

    def __truediv__(self, other: "Sum | float") -> "Sum":
        other = as_sum(other)
        return call("divide", self, other) if other.terms else self * (1 / other.constant)

    def _factors(self) -> tuple[float, tuple["Sum", ...]]:
        if self.constant or len(self.terms) > 1:
            return 1.0, (self,)
        ((weight, only),) = self.terms
        return weight, only.arguments if only.op == "product" else (as_sum(only),)


def as_sum(value: Sum | Call | float) -> Sum:
    if isinstance(value, Call):
        return Sum(0.0, ((1.0, value),))
    return value if isinstance(value, Sum) else Sum(float(value))


def combined(weighted: Iterable[tuple[float, Sum]]) -> Sum:
    constant, weights = 0.0, dict[Call, float]()
    for weight, part in weighted:
        if weight:
            constant += weight * part.constant
            for own, each in part.terms:
                weights[each] = weights.get(each, 0.0) + weight * own
    return Sum(float(constant), tuple((float(weight), each) for each, weight in weights.items() if weight))


def call(op: str, *arguments: Sum | float) -> Sum:
    return as_sum(Call(op, tuple(map(as_sum, arguments))))


def named(label: str, value: Sum, part: Part | None = None) -> Sum:
    return as_sum(Call("named", (value,), label=label, part=part))


def past(series: Sum, lag: int, window: int) -> Sum:
    return as_sum(Call("past", (series,), (lag, window))) if lag or window > 1 else series


def limit(value: Sum, low: float, high: float) -> Sum:
    """A lone term is limited in its own units, and a limit of a limit is one."""
    if not value.terms:
        return Sum(min(max(value.constant, low), high))
    if len(value.terms) > 1:
        return value if (low, high) == UNBOUNDED else as_sum(Call("limit", (value,), (low, high)))
    ((weight, only),) = value.terms
    low, high = sorted((end - value.constant) / weight for end in (low, high))
    least, most = only.bounds
    if low <= least and most <= high:
        return value
    low, high = (min(max(end, low), high) for end in (least, most))
    inner = only.arguments[0] if only.op == "limit" else as_sum(only)
    return (Sum(low) if low == high else as_sum(Call("limit", (inner,), (low, high)))) * weight + value.constant


def at_least(value: Sum, floor: float) -> Sum:
    """With a floor of 0 it is a hinge, whose knot is in the units of what it bends."""
    if floor or not value.terms:
        return limit(value, floor, math.inf)
    size = abs(value.terms[0][0]) if len(value.terms) == 1 else 1.0
    return call("hinge", Sum(value.constant / size, tuple((w / size, each) for w, each in value.terms))) * size
