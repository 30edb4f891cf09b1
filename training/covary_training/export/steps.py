"""From nested expressions to a list of short, named steps, each of which reads only earlier ones."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from covary_training.export.algebra import Call, Part, Sum, as_sum

LONGEST_STEM = 16  # with a prefix and an ending, a name is within the 32 characters that some controllers allow
MOST_TERMS = 100  # a spreadsheet takes 8,192 characters in a formula
INLINE_TERMS = 2
_ALWAYS_INLINE = ("hinge", "product", "input")
# These are always steps of their own.
_LABELS = {
    "limit": "component",
    "tanh": "node",
    "max": "greatest",
    "min": "least",
    "choose": "choice",
    "past": "recent",
}


@dataclass(frozen=True)
class Step:
    name: str
    value: Sum
    part: Part


class Names:
    """Identifiers by the strictest rule, that of Structured Text: ASCII, and different in more than case."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def new(self, label: str, *, numbered: bool = False) -> str:
        name, number = f"{label}_1" if numbered else label, 1
        while name.lower() in self._taken:
            name = f"{label}_{(number := number + 1)}"
        self._taken.add(name.lower())
        return name

    def stem(self, text: str) -> str:
        """A long name keeps both its ends, since tags often differ only at one."""
        plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
        plain = "_".join(re.findall("[A-Za-z0-9]+", plain)) or "tag"
        if len(plain) > LONGEST_STEM:
            plain = f"{plain[: LONGEST_STEM // 2].rstrip('_')}_{plain[1 - LONGEST_STEM // 2 :].lstrip('_')}"
        return self.new(f":{plain}")[1:]


def steps(results: Iterable[Sum], names: Names) -> list[Step]:
    """Of `named` results, whose labels are `names` already given out."""
    results = list(results)
    lowering = _Lowering(names, {each.call for each in results})
    for result in results:
        lowering.count(result)
    for result in results:
        lowering.sum(result, Part.RESULT)
    return lowering.steps


def _feature_label(held: Sum) -> str | None:
    """If it is an input's departure, now or in the past."""
    read = held.call
    if read and read.op == "past" and (series := _feature_label(read.arguments[0])):
        lag, window = map(int, read.numbers)
        return f"{series}_t{lag}" + f"_{lag + window - 1}" * (window > 1)
    return "x" + read.label[1:] if read and read.part is Part.DEPARTURES else None


class _Lowering:
    def __init__(self, names: Names, results: set[Call | None]) -> None:
        self.steps: list[Step] = []
        self._names, self._results, self._uses = names, results, Counter[Call]()
        self._done: dict[Call | Sum, Sum] = {}

    def count(self, value: Sum) -> None:
        for _, each in value.terms:
            self._uses[each] += 1
            for argument in each.arguments if self._uses[each] == 1 else ():
                self.count(argument)

    def sum(self, value: Sum, part: Part) -> Sum:
        terms = [(weight, self._call(each, part)) for weight, each in value.terms]
        while len(terms) > MOST_TERMS:
            first = self._step(self._names.new("part", numbered=True), Sum(0.0, tuple(terms[:MOST_TERMS])), part)
            terms = [*first.terms, *terms[MOST_TERMS:]]
        return Sum(value.constant, tuple(terms))

    def _step(self, name: str, value: Sum, part: Part) -> Sum:
        self.steps.append(Step(name, value, part))
        return as_sum(Call("step", label=name))

    def _argument(self, value: Sum, part: Part) -> Sum:
        if len(value.terms) <= INLINE_TERMS:
            return self.sum(value, part)
        if value not in self._done:
            lowered = self.sum(value, part)
            self._done[value] = self._step(self._names.new("sum", numbered=True), lowered, part)
        return self._done[value]

    def _call(self, each: Call, part: Part) -> Call:
        if each not in self._done:
            self._done[each] = self._lowered(each, part)
        return self._done[each].terms[0][1]

    def _lowered(self, each: Call, part: Part) -> Sum:
        if each.op == "named":
            part, inner = each.part or part, each.arguments[0]
            value = self._plain(inner.call, part) if inner.call and self._is_own(inner.call) else self.sum(inner, part)
            return self._step(each.label if each in self._results else self._names.new(each.label), value, part)
        feature = _feature_label(each.arguments[0] if each.op == "limit" else as_sum(each))
        if feature:
            held = each.arguments[0].call
            if held and held.op == "past":  # written in one line with its limit
                value = as_sum(replace(each, arguments=(self._plain(held, part),)))
            else:
                value = self._plain(each, part)
            return self._step(self._names.new(feature), value, Part.FEATURES)
        if each.op in _ALWAYS_INLINE or (each.op not in _LABELS and self._uses[each] == 1):
            return self._plain(each, part)
        part = Part.COMPONENTS if part is Part.MODEL else part
        value = self._plain(each, part)
        return self._step(self._names.new(_LABELS.get(each.op, "value"), numbered=True), value, part)

    def _is_own(self, each: Call) -> bool:
        return each.op != "named" and self._uses[each] == 1

    def _plain(self, each: Call, part: Part) -> Sum:
        return as_sum(replace(each, arguments=tuple(self._argument(argument, part) for argument in each.arguments)))
