"""What every form says about itself, in words."""

import json
from collections.abc import Iterator
from importlib.metadata import version

from covary_training.evaluation.wording import counted, number
from covary_training.export.formula import OUT_OF_RANGE, Formula, Input, Output, usual_value
from covary_training.export.notation import plain


def printable(text: str) -> str:
    """On one line, and with no control characters."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(name: str) -> str:
    return printable(json.dumps(name, ensure_ascii=False))


def _less(offset: float) -> str:
    return f" {'minus' if offset > 0 else 'plus'} {plain(abs(offset))}" if offset else ""


def about_input(given: Input, *, codes: bool = True) -> str:
    tag = given.tag
    text = quoted(tag.name) + _less(given.offset) + (f" (live: {quoted(tag.live_name)})" if tag.live_name else "")
    if tag.levels:
        levels = (f"{k} for " * codes + quoted(level) if given.coded else level for k, level in enumerate(tag.levels))
        return f"{text}: {', '.join(levels)}"
    low, high = (plain(usual_value(end, tag.scale / 100)) for end in (tag.low, tag.high))
    return f"{text}, trained on {low} to {high} {printable(tag.engineering_unit)}".rstrip()


def about_output(output: Output) -> str:
    target = output.target
    unit = f" {printable(target.engineering_unit)}".rstrip()
    return f"{quoted(target.name)}{_less(output.offset)}; expect an error of {number(target.error)}{unit}"


def about_bias(output: Output) -> str:
    target = output.target
    text = f"added to {'the natural logarithm of ' * target.log}{quoted(target.name)}"
    starts = ", ".join(f"{offset:.6g} on unit {quoted(unit)}" for unit, offset in target.unit_offsets.items())
    return text + f"; start with {starts}" * bool(starts)


def heading(formula: Formula) -> Iterator[str]:
    manifest, model = formula.model.manifest, formula.model
    yield f"Soft sensor {quoted(formula.name)}, model version {model.version}. Exported by covary {version('covary')}."
    if manifest.forced:
        yield "This model failed its verdict in training, and was written by force."
    if formula.depth > 1:
        spacing = (
            f"Rows must be {manifest.period:g} s apart" if manifest.period else "Rows must be spaced as in training"
        )
        yield (
            f"{spacing}. It reads up to {counted(formula.depth - 1, 'row')} back. Until it has so many, it is warming "
            "up, and takes the first row to have stood for ever."
        )
    held = ", on this row or any that the lags reach" * (formula.depth > 1)
    yield (
        f"{OUT_OF_RANGE} is set when an input is well outside its training range, or a mode is at a new level{held}. "
        "Do not rely on the estimate then."
    )


def left_behind(formula: Formula) -> str:
    running = formula.model.manifest.running
    return (
        "Left behind: the sensor checks and the repair of failed tags; both alerts; the "
        "interval and status; lab feedback, for which the bias stands in; and the bridging of gaps in time"
        + (f". So is the running condition, {quoted(running)}" if running else "")
        + ". A sensor that reads wrong within its range moves the estimate unnoticed."
    )
