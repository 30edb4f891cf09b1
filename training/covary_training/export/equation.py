"""A formula as text for a reader: the estimate first, and then what each of its parts is."""

import textwrap
from collections.abc import Iterator

from covary_training.export import notes
from covary_training.export.algebra import Part
from covary_training.export.formula import Formula
from covary_training.export.notation import Notation

WIDTH = 110
_TEMPLATES = {op: op + "({})" for op in ("max", "min", "tanh", "exp", "ln", "sqrt", "abs")} | {
    "limit": "limit({}, {}, {})",
    "power": "power({}, {})",
    "less": "({} < {})",
    "equal": "({} == {})",
    "within": "({1} <= {0} <= {2})",
    "choose": "choose({}, {}, {})",
}
_MEANINGS = {
    "limit": "limit(x, a, b) is x held between a and b.",
    "past": "past(x, a, b) is the mean of x from a to b rows ago, and past(x, a) is x a rows ago.",
    "less": "A comparison is 1 if it holds, and 0 if not.",
    "choose": "choose(c, a, b) is a if c is 1, and b if it is 0.",
}


def _past(name: str, lag: int, window: int) -> str:
    return f"past({name}, {lag}, {lag + window - 1})" if window > 1 else f"past({name}, {lag})"


def equation(formula: Formula) -> bytes:
    return ("\n".join(_lines(formula)) + "\n").encode()


def _lines(formula: Formula) -> Iterator[str]:
    used = {each.op for each in formula.calls()}
    meanings = " ".join(text for op, text in _MEANINGS.items() if op in used)
    for paragraph in [*notes.heading(formula), notes.left_behind(formula), meanings]:
        yield from [*textwrap.wrap(paragraph, WIDTH, break_long_words=False, break_on_hyphens=False), ""]
    legend = {given.name: notes.about_input(given) for given in formula.inputs}
    for output in formula.outputs:
        legend[output.bias] = notes.about_bias(output)
        legend |= {output.name: notes.about_output(output), output.raw: "the same before bias"}
    yield "Inputs and outputs"
    yield from (f"  {name:<{max(map(len, legend))}}  {text}" for name, text in legend.items())
    notation = Notation(_TEMPLATES, str, _past)
    for part in Part:
        own = [step for step in formula.steps if step.part is part]
        yield from ["", part.value] if own else []
        for step in reversed(own) if part in (Part.RESULT, Part.REGION, Part.FLAGS) else own:
            yield from _wrapped(f"  {step.name} =", notation.terms(step.value), part is Part.MODEL)


def _wrapped(line: str, terms: list[str], one_to_a_line: bool) -> Iterator[str]:
    for k, term in enumerate(terms):
        if k and (one_to_a_line or len(line) + len(term) >= WIDTH):
            yield line
            line = " " * 5
        line += f" {term}"
    yield line
