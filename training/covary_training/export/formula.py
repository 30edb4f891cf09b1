"""The one description of an exported predictor, from which each form is written."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from covary.bundle.manifest import Feature, Tag, Target
from covary.expressions import Expression
from covary.model import Model
from covary_training.export.algebra import Call, Part, Sum, as_sum, call, combined, limit, named, past
from covary_training.export.calculated import TRUE, Value, calculated
from covary_training.export.graph import prediction
from covary_training.export.probe import Probe
from covary_training.export.steps import Names, Step, steps

DIGITS = 9  # of a fitted number; as many as single precision can tell apart
FAR = 100.0  # standard deviations from zero: a target's usual value is then added last, so that it rounds no term
OUT_OF_RANGE = "out_of_range"


@dataclass(frozen=True)
class Input:
    name: str
    tag: Tag
    offset: float  # the input is the tag less this

    @property
    def coded(self) -> bool:
        """Whether it is a mode with text for levels, which comes as the place of its level among them."""
        return bool(self.tag.levels) and not all(_is_number(level) for level in self.tag.levels)

    @property
    def codes(self) -> list[float]:
        """What it reads at each level."""
        return [float(k if self.coded else level) for k, level in enumerate(self.tag.levels)]

    @property
    def usual(self) -> float:
        return self.codes[round(self.tag.typical)] if self.tag.levels else self.tag.typical - self.offset


@dataclass(frozen=True)
class Output:
    name: str  # of the step that gives the estimate
    raw: str  # and the same before bias
    bias: str  # of the input
    target: Target
    offset: float  # the output is the target less this


@dataclass(frozen=True)
class Formula:
    name: str
    model: Model
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    steps: tuple[Step, ...]  # in the order of computing; the last is OUT_OF_RANGE

    def calls(self) -> Iterator[Call]:
        return (each for step in self.steps for each in _calls(step.value))

    @cached_property
    def histories(self) -> dict[str, int]:
        """For each step whose past is read, how many rows of it, the present one included."""
        found: dict[str, int] = {}
        for each in (each for each in self.calls() if each.op == "past"):
            name = each.arguments[0].terms[0][1].label
            found[name] = max(found.get(name, 0), int(sum(each.numbers)))
        return found

    @property
    def depth(self) -> int:
        return max(self.histories.values(), default=1)

    @property
    def multiplications(self) -> int:
        sums = [*(step.value for step in self.steps), *(value for each in self.calls() for value in each.arguments)]
        return sum(abs(weight) != 1 for value in sums for weight, _ in value.terms)


def _calls(value: Sum) -> Iterator[Call]:
    for _, each in value.terms:
        yield each
        for argument in each.arguments:
            yield from _calls(argument)


def _is_number(level: str) -> bool:
    return level.removeprefix("-").replace(".", "", 1).isdecimal() and level.removeprefix("-")[0] != "."


def usual_value(mean: float, spread: float) -> float:
    """A round number near the mean. Sums of departures from it lose nothing to a tag that sits far from zero."""
    return round(mean, -math.floor(math.log10(spread))) + 0.0 if spread > 0 else mean


def formula(model: Model, name: str, targets: Sequence[int], probe: Probe, offset: Collection[str] = ()) -> Formula:
    """The tags and targets in `offset` come and go as departures from their usual values."""
    names, manifest = Names(), model.manifest
    reading = _Reading(model, names, probe, offset)
    features = [reading.feature(feature) for feature in manifest.features]
    outputs, results = [], []
    for t in targets:
        target = manifest.targets[t]
        stem, scaled = names.stem(target.name), probe.predictions[:, t]
        mean, spread = float(scaled.mean()), float(scaled.std()) or target.half_width
        usual = usual_value(mean, spread) if abs(mean) > FAR * spread else 0.0
        shift = usual * (target.name in offset and not target.log)
        output = Output(names.new(f"out_{stem}"), names.new(f"raw_{stem}"), names.new(f"bias_{stem}"), target, shift)
        fitted = _in_engineering_units(prediction(model.bundle.graphs["predict"], features, t) - usual, stem)
        unbiased = named(f"{'log' if target.log else 'model'}_{stem}", _rounded(fitted) + (usual - shift), Part.RESULT)
        results.append(named(output.raw, _natural(output, unbiased), Part.RESULT))
        results.append(named(output.name, _natural(output, unbiased + _input(output.bias)), Part.RESULT))
        outputs.append(output)
    # What is read depends on the targets, and shows only once their steps are listed.
    draft = Formula(name, model, (), (), tuple(steps(results, Names())))
    read = {each.label for each in draft.calls() if each.op == "input"}
    inputs = tuple(each for each in reading.inputs.values() if each.name in read)
    outside = named("tags_outside", combined((1.0, reading.outside(each)) for each in inputs), Part.FLAGS)
    results.append(named(names.new(OUT_OF_RANGE), call("less", 0.0, past(outside, 0, draft.depth)), Part.FLAGS))
    return Formula(name, model, inputs, tuple(outputs), tuple(steps(results, names)))


def _input(name: str) -> Sum:
    return as_sum(Call("input", label=name))


def _natural(output: Output, value: Sum) -> Sum:
    target = output.target
    low, high = -math.inf if target.minimum is None else target.minimum, target.maximum
    high = math.inf if high is None else high
    return limit(call("exp", value) if target.log else value, low - output.offset, high - output.offset)


class _Reading:
    """From the inputs to the graph's features."""

    def __init__(self, model: Model, names: Names, probe: Probe, offset: Collection[str]) -> None:
        self._formulas, self._probe = {each.name: each for each in model.manifest.calculated}, probe
        self._stems = {name: names.stem(name) for name in model.schema.inputs}
        self._schema, self.inputs = model.schema, dict[str, Input]()
        for tag in model.manifest.tags:
            shift = usual_value(tag.mean, tag.scale) if tag.name in offset and not tag.levels else 0.0
            self.inputs[tag.name] = Input(names.new(f"in_{self._stems[tag.name]}"), tag, shift)
        self._departure = cache(self._departure_of)

    def feature(self, feature: Feature) -> Sum:
        if feature.level is None:
            series, usual = self._departure(feature.tag)
        else:
            given = self.inputs[feature.tag]
            label, usual = f"d_{self._stems[feature.tag]}_is{feature.level}", 0.0
            series = named(label, call("equal", _input(given.name), given.codes[feature.level]), Part.DEPARTURES)
        return past(series, feature.lag, feature.window) + usual

    def outside(self, given: Input) -> Sum:
        """1 past the limit at which covary calls the tag extrapolation, or at a level that training has not seen."""
        tag, value = given.tag, _input(given.name)
        if tag.levels:
            return TRUE - self._known(given)
        ends = (tag.low - tag.margin - given.offset, tag.high + tag.margin - given.offset)
        return TRUE - call("within", value, *(usual_value(end, tag.margin / 100) for end in ends))

    def _known(self, given: Input) -> Sum:
        return combined((1.0, call("equal", _input(given.name), code)) for code in given.codes)

    def _tag(self, name: str) -> Value:
        given = self.inputs[self._schema.tags[self._schema.position(name)]]
        numbered = given.tag.levels and not given.coded
        return Value(_input(given.name) + given.offset, self._known(given) if numbered else TRUE)

    def _departure_of(self, name: str) -> tuple[Sum, float]:
        if name in self._formulas:
            own = self._formulas[name]
            tags = {n: self.inputs[self._schema.tags[self._schema.position(n)]] for n in Expression(own.formula).names}
            levels = {n: given.tag.levels for n, given in tags.items() if given.coded}
            value = calculated(own.formula, own.typical, self._tag, levels)
            seen = self._probe.inputs[:, self._schema.inputs.index(name)]
            usual = usual_value(own.typical, float(np.median(np.abs(seen - own.typical))))
        else:
            value, usual = self._tag(name).value, usual_value(self.inputs[name].tag.mean, self.inputs[name].tag.scale)
        return named(f"d_{self._stems[name]}", value - usual, Part.DEPARTURES), usual


def _through_limit(value: Sum) -> tuple[Sum, float, float] | None:
    """If it is a scaled limit: the same as a limit of what is scaled."""
    if len(value.terms) != 1 or value.terms[0][1].op != "limit":
        return None
    ((weight, only),) = value.terms
    low, high = sorted(weight * end + value.constant for end in only.numbers)
    return only.arguments[0] * weight + value.constant, low, high


def _in_engineering_units(value: Sum, stem: str) -> Sum:
    """The graph works in standard deviations, and scales last. Take that scale into the base and the correction.

    This only renames and rescales, so a graph of another shape is still written out as it is.
    """
    if len(value.terms) == 1 and value.terms[0][1].op == "product":
        return _through_link(value, stem)
    inner, low, high = _through_limit(value) or (value, -math.inf, math.inf)
    base, corrections = [], Sum()
    for weight, each in inner.terms:
        first, *others = each.arguments if each.op == "product" else (as_sum(each),)
        held = _through_limit(first * weight)
        if held is None or len(held[0].terms) < 2:
            base.append((weight, each))
            continue
        correction = limit(named(f"curve_{stem}", held[0], Part.MODEL), *held[1:])
        correction = named(f"correction_{stem}", correction, Part.RESULT)
        for other in others:
            correction *= named(f"trust_{stem}", other, Part.REGION)
        corrections += correction
    total = named(f"base_{stem}", Sum(inner.constant, tuple(base)), Part.MODEL) + corrections
    return limit(total, low, high)


def _through_link(value: Sum, stem: str) -> Sum:
    """A target that was learned on another scale is a function of the limited model, which stays on that scale."""

    def of(each: Call) -> Call:
        if each.op == "limit":
            return replace(each, arguments=(named(f"index_{stem}", _in_engineering_units(each.arguments[0], stem)),))
        return replace(each, arguments=tuple(_through_link(argument, stem) for argument in each.arguments))

    return Sum(value.constant, tuple((weight, of(each)) for weight, each in value.terms))


def _rounded(value: Sum) -> Sum:
    def number(exact: float) -> float:
        return float(f"{exact:.{DIGITS}g}")

    @cache
    def of_call(each: Call) -> Call:
        if each.part is Part.DEPARTURES:
            return each
        return replace(each, arguments=tuple(map(of_sum, each.arguments)), numbers=tuple(map(number, each.numbers)))

    def of_sum(part: Sum) -> Sum:
        return Sum(number(part.constant), tuple((number(weight), of_call(each)) for weight, each in part.terms))

    return of_sum(value)
