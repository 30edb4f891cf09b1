"""A formula worked out in a given precision, and compared with its bundle."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covary_training.export.algebra import Call, Sum
from covary_training.export.formula import Formula
from covary_training.export.probe import Probe

Column = NDArray[Any]
HARMLESS = 0.01  # of the model's own error
LEAST_ERROR = 1e-4  # of the estimate's spread: a model may be exact, and no rounded formula is
FEWEST_STEPS = 10_000  # of single precision in a standard deviation, for a value not to count as far from zero

_FUNCTIONS: dict[str, Callable[..., Column]] = {
    "product": lambda *factors: reduce(np.multiply, factors),
    "max": lambda *values: reduce(np.maximum, values),
    "min": lambda *values: reduce(np.minimum, values),
    "hinge": lambda value: np.maximum(value, 0),
    "within": lambda value, low, high: (low <= value) & (value <= high),
    "choose": lambda condition, then, otherwise: np.asarray(np.where(condition > 0.5, then, otherwise)),
    "ln": np.log,
    **{op: getattr(np, op) for op in ("divide", "power", "tanh", "exp", "sqrt", "abs", "less", "equal")},
}


def deviation(formula: Formula, probe: Probe, precision: type[np.floating[Any]]) -> float:
    """The most that an estimate differs from the bundle's, over that estimate's own error."""
    schema, rows = formula.model.schema, len(probe.inputs)
    known = {output.bias: np.zeros(rows, precision) for output in formula.outputs}
    for given in formula.inputs:
        column = probe.inputs[:, schema.position(given.tag.name)]
        column = np.take(given.codes, column.round().astype(int)) if given.tag.levels else column - given.offset
        known[given.name] = column.astype(precision)

    def total(value: Sum) -> Column:
        return sum((weight * of(each) for weight, each in value.terms), np.full(rows, value.constant, precision))

    def of(each: Call) -> Column:
        arguments = list(map(total, each.arguments))
        if each.op == "past":
            lag, window = map(int, each.numbers)
            return np.asarray(arguments[0][np.maximum(np.arange(rows)[:, None] - lag - np.arange(window), 0)].mean(1))
        if each.op == "limit":
            return np.asarray(np.clip(arguments[0], each.numbers[0], each.numbers[1]))
        return _FUNCTIONS[each.op](*arguments).astype(precision) if arguments else known[each.label]

    worst = []
    with np.errstate(all="ignore"):
        for step in formula.steps:
            known[step.name] = total(step.value)
        for output in formula.outputs:
            target, right = output.target, probe.predictions[:, schema.targets.index(output.target.name)]
            right = np.clip(np.exp(right) if target.log else right, target.minimum, target.maximum)
            misses = np.abs(known[output.name].astype(np.float64) + output.offset - right)
            worst.append(np.nan_to_num(misses.max() / max(target.error, LEAST_ERROR * right.std()), nan=np.inf))
    return float(max(worst))


def far_from_zero(formula: Formula, probe: Probe) -> list[str]:
    """The tags and targets whose moves single precision is too coarse for."""
    targets = formula.model.schema.targets
    spreads = {given.tag.name: (given.tag.mean, given.tag.scale) for given in formula.inputs if not given.tag.levels}
    for target in (output.target for output in formula.outputs if not output.target.log):
        column = probe.predictions[:, targets.index(target.name)]
        spreads[target.name] = (column.mean(), column.std())
    return [name for name, (mean, sd) in spreads.items() if abs(mean) * np.finfo(np.float32).eps * FEWEST_STEPS > sd]
