"""A formula as one IEC 61131-3 function block, which uses only the standard's own functions."""

import re
import textwrap
from collections.abc import Iterator

from covary_training.export import notes
from covary_training.export.formula import OUT_OF_RANGE, Formula
from covary_training.export.notation import Notation
from covary_training.export.steps import Names

WIDTH = 110
TERMS_PER_STATEMENT = 12  # controllers bound the size of one expression
_TEMPLATES = {op: op.upper() + "({})" for op in ("max", "min", "exp", "ln", "sqrt", "abs")} | {
    "limit": "LIMIT({1}, {0}, {2})",
    "power": "EXPT({}, {})",
    "tanh": "(1.0 - 2.0 / (EXP(2.0 * LIMIT(-15.0, {}, 15.0)) + 1.0))",  # the standard has none
    "less": "SEL({} < {}, zero, one)",
    "equal": "SEL({} = {}, zero, one)",
    "within": "SEL(({0} >= {1}) AND ({0} <= {2}), zero, one)",  # 0 for NaN
    "choose": "SEL({0} > 0.5, {2}, {1})",
}


def _number(value: float) -> str:
    """A real literal needs its decimal point."""
    mantissa, _, exponent = repr(float(value) + 0.0).partition("e")
    return mantissa + ".0" * ("." not in mantissa) + (f"E{int(exponent)}" if exponent else "")


def _inert(text: str) -> str:
    """Nothing in a name may end its comment, or open another or a pragma."""
    return re.sub(r"(?<=[(/])(?=\*)|(?<=\*)(?=[)/])|(?<=/)(?=/)", " ", text).translate({123: "[", 125: "]"})


def _declared(name: str, kind: str, comment: str = "") -> str:
    return f"    {name} : {kind};" + f" (* {_inert(comment)} *)" * bool(comment)


def structured_text(formula: Formula, real: str, about_precision: str) -> bytes:
    """`real` is REAL or LREAL."""
    paragraphs = [*notes.heading(formula), about_precision, notes.left_behind(formula)]
    if formula.depth > 1:
        paragraphs.insert(
            2, "Call it once for each row, or on every scan with new_row true on one scan in each period."
        )
    wrapped = (
        textwrap.fill(_inert(text), WIDTH, break_long_words=False, break_on_hyphens=False) for text in paragraphs
    )
    lines = ["(*", "\n\n".join(wrapped), "*)", f"FUNCTION_BLOCK FB_{Names().stem(formula.name)}"]
    lines += [*_declarations(formula, real), "", *_statements(formula, real), "END_FUNCTION_BLOCK", ""]
    return "\n".join(lines).encode()


def _declarations(formula: Formula, real: str) -> Iterator[str]:
    lagged = formula.depth > 1
    yield "VAR_INPUT"
    for given in formula.inputs:
        yield _declared(given.name, "INT" if given.coded else real, notes.about_input(given))
    for output in formula.outputs:
        yield _declared(output.bias, f"{real} := 0.0", notes.about_bias(output))
    if lagged:
        yield _declared("new_row", "BOOL := TRUE", "false: this call replaces the latest row")
        yield _declared("restart", "BOOL := FALSE", "forget the past, as after a shutdown or bad inputs")
    yield from ["END_VAR", "VAR_OUTPUT"]
    for output in formula.outputs:
        yield _declared(output.name, real, notes.about_output(output))
        yield _declared(output.raw, real, "the same before bias")
    yield _declared(OUT_OF_RANGE, "BOOL")
    yield from [_declared("warming_up", "BOOL")] * lagged
    yield _declared("model_version", f"STRING := '{formula.model.version}'")
    yield from ["END_VAR", "VAR CONSTANT", _declared("zero", f"{real} := 0.0"), _declared("one", f"{real} := 1.0")]
    yield from ["END_VAR", "VAR"]
    outputs = {OUT_OF_RANGE, *(name for output in formula.outputs for name in (output.name, output.raw))}
    yield from (_declared(step.name, real) for step in formula.steps if step.name not in outputs)
    for name, rows in formula.histories.items():
        yield _declared(f"h_{name}", f"ARRAY[0..{rows - 1}] OF {real}")
    if lagged:
        yield from [_declared("rows_seen", "INT := 0"), _declared("back", "INT"), _declared("mean", real)]
    yield "END_VAR"


def _statements(formula: Formula, real: str) -> Iterator[str]:
    coded, loops = {given.name for given in formula.inputs if given.coded}, list[str]()

    def past(name: str, lag: int, window: int) -> str:
        """A step reads at most one mean, which a loop before it works out."""
        if window == 1:
            return f"h_{name}[{lag}]"
        loops.append(f"mean := 0.0; FOR back := {lag} TO {lag + window - 1} DO mean := mean + h_{name}[back]; END_FOR;")
        return f"(mean / {_number(window)})"

    def variable(name: str) -> str:
        return f"INT_TO_{real}({name})" if name in coded else name

    notation = Notation(_TEMPLATES, variable, past, _number, pairwise=True)
    if formula.depth > 1:
        yield "IF restart THEN rows_seen := 0; END_IF;"
    for step in formula.steps:
        terms = notation.terms(step.value)
        yield from loops
        loops.clear()
        if step.name == OUT_OF_RANGE:
            yield f"{step.name} := {' '.join(terms)} > 0.5;"
            continue
        for start in range(0, len(terms), TERMS_PER_STATEMENT):
            text = " ".join([step.name] * (start > 0) + terms[start : start + TERMS_PER_STATEMENT])
            yield textwrap.fill(f"{step.name} := {text};", WIDTH, subsequent_indent="    ", break_on_hyphens=False)
        if step.name in formula.histories:
            yield from _remembered(step.name, formula.histories[step.name] - 1)
    if formula.depth > 1:
        yield "IF new_row OR (rows_seen = 0) THEN"
        yield f"    rows_seen := MIN(rows_seen + 1, {formula.depth});"
        yield "END_IF;"
        yield f"warming_up := rows_seen < {formula.depth};"


def _remembered(name: str, last: int) -> Iterator[str]:
    yield "IF rows_seen = 0 THEN"
    yield f"    FOR back := 1 TO {last} DO h_{name}[back] := {name}; END_FOR;"
    yield "ELSIF new_row THEN"
    yield f"    FOR back := {last} TO 1 BY -1 DO h_{name}[back] := h_{name}[back - 1]; END_FOR;"
    yield "END_IF;"
    yield f"h_{name}[0] := {name};"
