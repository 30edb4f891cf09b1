"""`covary export`: which targets, which precision and which form."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from covary.bundle.manifest import Target
from covary.files import replacing
from covary.model import Model
from covary.names import listing, match
from covary_training.evaluation.wording import counted, number
from covary_training.export import notes
from covary_training.export.equation import equation
from covary_training.export.formula import Formula, formula
from covary_training.export.graph import unwritable
from covary_training.export.precision import HARMLESS, deviation, far_from_zero
from covary_training.export.probe import Probe, probe
from covary_training.export.structured_text import structured_text
from covary_training.export.workbook import workbook
from covary_training.soft_sensor.settings import Kind

Precision = Literal["single", "double"]
ROWS, MOST_ROWS = 200, 100_000  # of a workbook


class NoCompactForm(ValueError):
    """A predictor holds a part that is no formula to write out. The message says what to train in its place."""


def export(
    model: Model,
    name: str,
    path: Path,
    targets: Sequence[str] = (),
    precision: Precision | None = None,
    rows: int | None = None,
) -> list[str]:
    """Write `targets`, by default all, in the form that `path` ends in. Returns what the user should know.

    `precision` is that of Structured Text, by default single if it will do. `rows` are a workbook's lines of formulas.
    """
    form, known = path.suffix.lower(), model.schema.targets
    if form not in (".st", ".xlsx", ".txt"):
        raise ValueError(f"name the file .st for Structured Text, .xlsx for a workbook or .txt, not {path.name}")
    if precision and form != ".st":
        raise ValueError("--precision is for Structured Text (.st) only")
    if rows is not None and (form != ".xlsx" or not 1 <= rows <= MOST_ROWS):
        raise ValueError(f"--rows is for a workbook (.xlsx) only, and from 1 to {MOST_ROWS:,}")
    if not known:
        raise ValueError("this model has no target: it validates sensors, and that has no closed formula")
    chosen = sorted({known.index(match(target, known, "target")) for target in targets or known})
    _require_formulas(model, chosen)
    tried = probe(model)
    written = formula(model, name, chosen, tried)
    if (off := deviation(written, tried, np.float64)) > HARMLESS:
        raise ValueError(
            f"the formula differs from the bundle by {off:.2g} times the model's error, so none is written"
        )
    said: list[str] = []
    if form == ".st":
        written, real, about = _for_controller(written, chosen, tried, precision)
        content, said = structured_text(written, real, about), [about]
    else:
        content = workbook(written, rows or ROWS) if form == ".xlsx" else equation(written)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)
    size = f"{counted(len(written.inputs), 'input')}, {counted(written.multiplications, 'coefficient')}"
    size += f", {counted(sum(written.histories.values()), 'stored value')}" * (written.depth > 1)
    return [*notes.heading(written), *said, notes.left_behind(written), f"Wrote {path}: {size}."]


def _require_formulas(model: Model, chosen: Sequence[int]) -> None:
    targets = model.manifest.targets
    lacking = {t: found for t in chosen if (found := unwritable(model.bundle.graphs["predict"], t))}
    if lacking:
        lines = [_advice(targets[t], operations) for t, operations in lacking.items()]
        if others := [targets[t].name for t in chosen if t not in lacking]:
            lines.append(f"With --target, {listing(others)} can be exported as it is.")
        raise NoCompactForm("\n".join(lines))


def _advice(target: Target, operations: set[str]) -> str:
    if all(member.name in get_args(Kind) for member in target.members if member.weight):
        return f"cannot write {listing([target.name])} as a formula: its graph uses {listing(sorted(operations))}."
    # The blend's own held-out error is not stored, but leaving out its least useful member hardly changes it.
    blend = min([target.error, *(m.error_without for m in target.members if m.error_without)])
    single = sorted((m for m in target.members if m.name in get_args(Kind)), key=lambda member: member.error)
    text = f"{listing([target.name])} is estimated by a blend that has no compact form. Train again with "
    if not single:
        return text + "--model linear, mars, pcmars or mixed."
    text += f"--model {single[0].name}. Against about {number(blend)} for the blend, the held-out error of each was:"
    costs = (
        f"  --model {m.name:<11} {number(m.error, blend)} ({m.error / (blend or np.inf) - 1:+z.0%})" for m in single
    )
    return "\n".join([text, *costs])


def _for_controller(
    written: Formula, chosen: Sequence[int], tried: Probe, precision: Precision | None
) -> tuple[Formula, str, str]:
    """The formula to write, its type of number, and why."""
    if precision == "double":
        return written, "LREAL", "It computes in LREAL."
    far, off = far_from_zero(written, tried), deviation(written, tried, np.float32)
    names = listing(map(notes.quoted, far))
    cost = f"REAL would move the estimate by up to {number(off)} times its own error"
    if off <= HARMLESS:
        return (
            written,
            "REAL",
            f"It computes in REAL, which moves the estimate by under {HARMLESS:.0%} of its own error.",
        )
    shifted = formula(written.model, written.name, chosen, tried, far)
    helps = deviation(shifted, tried, np.float32) <= HARMLESS
    if precision is None:
        text = f"It computes in LREAL: {cost}" + f", being too coarse for {names}" * bool(far) + "."
        return written, "LREAL", text + " For a controller without LREAL, export with --precision single." * helps
    if not helps:
        raise ValueError(f"{cost}; export with --precision double, or train on tags that sit nearer to zero")
    return (
        shifted,
        "REAL",
        (
            f"It computes in REAL, which is too coarse for {names}. So each comes or goes less the number in its "
            "comment. Take that off before the value is ever held as a REAL."
        ),
    )
