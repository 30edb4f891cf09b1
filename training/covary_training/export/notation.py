"""Expressions as infix text, in the words of one language."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from covary_training.export.algebra import Call, Sum, as_sum


def plain(number: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(float(number) + 0.0).removesuffix(".0")


@dataclass(frozen=True)
class Notation:
    # For max, min, limit (value, low, high), power, tanh, exp, ln, sqrt, abs, less, equal, within (value, low, high)
    # and choose (condition, then, otherwise). Each must give text that needs no brackets round it.
    templates: Mapping[str, str]
    variable: Callable[[str], str]
    past: Callable[[str, int, int], str]  # from a step's name, the lag and the window
    number: Callable[[float], str] = plain
    pairwise: bool = False  # max and min take only two arguments

    def terms(self, value: Sum) -> list[str]:
        """Each with its sign, except a first one that is positive."""
        signed = [(w, self._call(each) if abs(w) == 1 else self._times(abs(w), each)) for w, each in value.terms]
        if value.constant or not signed:
            # A knot or a usual value follows its variable, and an intercept leads.
            follows = len(signed) == 1 and signed[0][0] > 0 and (signed[0][0] == 1 or value.constant < 0)
            signed.insert(int(follows), (value.constant, self.number(abs(value.constant))))
        (first, text), *others = signed
        return ["-" * (first < 0) + text, *(f"{'-' if weight < 0 else '+'} {text}" for weight, text in others)]

    def text(self, value: Sum) -> str:
        return " ".join(self.terms(value))

    def _times(self, weight: float, each: Call) -> str:
        return f"{self.number(weight)} * {self._call(each)}"

    def _operand(self, value: Sum) -> str:
        simple = value.call.op not in ("product", "divide") if value.call else not value.terms and value.constant >= 0
        return self.text(value) if simple else f"({self.text(value)})"

    def _call(self, each: Call) -> str:
        match each.op:
            case "input" | "step":
                return self.variable(each.label)
            case "past":
                return self.past(each.arguments[0].terms[0][1].label, *map(int, each.numbers))
            case "product" | "divide":
                return (" * " if each.op == "product" else " / ").join(map(self._operand, each.arguments))
            case "hinge":
                return self._extreme("max", [Sum(), *each.arguments])
            case "max" | "min":
                return self._extreme(each.op, each.arguments)
            case "limit" if math.isinf(each.numbers[1]):
                return self._extreme("max", [*each.arguments, as_sum(each.numbers[0])])
            case "limit" if math.isinf(each.numbers[0]):
                return self._extreme("min", [*each.arguments, as_sum(each.numbers[1])])
        return self.templates[each.op].format(*map(self.text, [*each.arguments, *map(as_sum, each.numbers)]))

    def _extreme(self, op: str, values: Sequence[Sum]) -> str:
        if len(values) == 1:
            return self._operand(values[0])
        if self.pairwise and len(values) > 2:
            parts = [self._extreme(op, half) for half in (values[: len(values) // 2], values[len(values) // 2 :])]
            return self.templates[op].format(", ".join(parts))
        return self.templates[op].format(", ".join(map(self.text, values)))
