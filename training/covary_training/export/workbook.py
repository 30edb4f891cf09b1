"""A formula as a workbook: one line for each row of plant data, and one column of live formulas for each step."""

import io
from collections.abc import Iterator
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from covary_training.export import notes
from covary_training.export.formula import OUT_OF_RANGE, Formula, Input
from covary_training.export.notation import Notation, plain

MOST_COLUMNS, LONGEST_FORMULA = 16_384, 8192
MOST_CHARACTERS = 200_000_000  # of all formulas; a spreadsheet holds each in memory
FIRST = 2  # the line of the first row
LINE = "\0"  # in a formula, stands for the number of its own line
GIVEN, RESULT, WORKING = "FFF2CC", "D9EAD3", "E7E9EC"  # colours of headings
_TEMPLATES = {op: op.upper() + "({})" for op in ("max", "min", "tanh", "exp", "ln", "sqrt", "abs")} | {
    "limit": "MIN(MAX({}, {}), {})",
    "power": "POWER({}, {})",
    "less": "IF({} < {}, 1, 0)",
    "equal": "IF({} = {}, 1, 0)",
    "within": "IF(AND({0} >= {1}, {0} <= {2}), 1, 0)",
    "choose": "IF({} > 0.5, {}, {})",
}
_USE = (
    "On the sheet Estimates, paste rows of plant data, oldest first, under the yellow headings; the first line holds "
    "usual values as an example. The green columns are the results, and the grey ones the working. Fill the last line "
    "down for more rows. An estimate is blank while an input that it reads is blank or no number."
)


def workbook(formula: Formula, rows: int) -> bytes:
    columns = list(_columns(formula))
    if len(columns) > MOST_COLUMNS or any(len(str(cell)) > LONGEST_FORMULA * 0.9 for _, _, cell in columns):
        raise ValueError("this formula is too large for a workbook; train with fewer inputs, or export .st or .txt")
    if rows > (most := MOST_CHARACTERS // sum(len(str(cell)) for _, _, cell in columns)):
        raise ValueError(f"{rows:,} lines of this formula are too many for a workbook; give --rows {most} or less")
    book = Workbook(write_only=True)
    sheet, about = book.create_sheet("Estimates"), book.create_sheet("About")
    for k, (heading, _, _) in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(k)].width = min(max(len(heading) + 3, 12), 40)
    sheet.freeze_panes = "B2"
    sheet.append([_text(sheet, heading, colour) for heading, colour, _ in columns])
    for line in range(FIRST, FIRST + rows):
        sheet.append([_cell(sheet, colour, cell, line) for _, colour, cell in columns])

    about.column_dimensions["A"].width = 120
    for given in formula.inputs:  # the formulas refer to levels here, so that no name is ever part of one
        levels = given.tag.levels * given.coded
        about.append([_text(about, text) for text in (f"Input {notes.about_input(given, codes=False)}", *levels)])
    lines = [
        f"Output {notes.about_output(output)}. Its bias is {notes.about_bias(output)}." for output in formula.outputs
    ]
    for text in [*lines, "", *notes.heading(formula), notes.left_behind(formula), _USE]:
        about.append([_text(about, text)])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _text(sheet: Any, text: str, colour: str | None = None) -> Any:
    """Text, also if it starts with = and also after the cell is edited."""
    cell = WriteOnlyCell(sheet, notes.printable(text))
    cell.data_type, cell.quotePrefix = "s", True
    if colour:
        cell.font, cell.fill = Font(bold=True), PatternFill("solid", fgColor=colour)
    else:
        cell.alignment = Alignment(wrap_text=True, vertical="top")
    return cell


def _cell(sheet: Any, colour: str, content: str | float | None, line: int) -> Any:
    if colour != GIVEN:
        return "=" + str(content).replace(LINE, str(line))
    if line > FIRST:
        return None
    return _text(sheet, content) if isinstance(content, str) else content


def _columns(formula: Formula) -> Iterator[tuple[str, str, str | float | None]]:
    """Heading, its colour, and the formula; or for what is given, the example."""
    inputs, outputs, lagged = formula.inputs, formula.outputs, formula.depth > 1
    results = 2 * len(outputs) + 2 + lagged
    working = [*(given.name for given in inputs), *(step.name for step in formula.steps)]
    first = 2 + len(inputs) + len(outputs) + results
    letters: dict[str, str] = {name: get_column_letter(k) for k, name in enumerate(working, first)}
    letters |= {output.bias: get_column_letter(k) for k, output in enumerate(outputs, 2 + len(inputs))}

    def variable(name: str) -> str:
        return letters[name] + LINE

    def past(name: str, lag: int, window: int) -> str:
        """The same on every line, so that it can be filled down. The first row stands in for any before it."""
        column = f"{letters[name]}:{letters[name]}"
        oldest, newest = (f"MAX({FIRST}, ROW() - {back})" for back in (lag + window - 1, lag))
        if window == 1:
            return f"INDEX({column}, {oldest})"
        lacking = f"({window - 1} - {newest} + {oldest}) * INDEX({column}, {oldest})"
        return f"((SUM(INDEX({column}, {oldest}):INDEX({column}, {newest})) + {lacking}) / {window})"

    yield "time", GIVEN, None
    for given in inputs:
        yield given.tag.name, GIVEN, given.tag.levels[round(given.usual)] if given.coded else given.usual
    for output in outputs:
        yield f"{output.target.name}.bias", GIVEN, None
    for output in outputs:
        yield output.target.name, RESULT, f'IFERROR({variable(output.name)}, "")'
        yield f"{output.target.name}.raw", RESULT, f'IFERROR({variable(output.raw)}, "")'
    used = f"COUNTA(B{LINE}:{get_column_letter(1 + max(len(inputs), 1))}{LINE}) > 0"
    yield OUT_OF_RANGE, RESULT, f'IF({used}, IFERROR({variable(OUT_OF_RANGE)} > 0, TRUE), "")'
    if lagged:
        yield "warming_up", RESULT, f'IF({used}, ROW() < {FIRST + formula.depth - 1}, "")'
    yield "model_version", RESULT, f'IF({used}, "{formula.model.version}", "")'
    for k, given in enumerate(inputs):
        yield given.name, WORKING, _read(given, get_column_letter(2 + k) + LINE, 1 + k)
    notation = Notation(_TEMPLATES, variable, past, lambda number: plain(number).upper())
    for step in formula.steps:
        yield step.name, WORKING, notation.text(step.value).replace(" ", "")


def _read(given: Input, cell: str, line: int) -> str:
    """A blank would otherwise count as 0. `line` is the input's on the sheet About."""
    if not given.coded:
        return f"IF(ISNUMBER({cell}), {cell}, NA())"
    levels = f"About!$B${line}:${get_column_letter(1 + len(given.tag.levels))}${line}"
    return f'IF({cell} = "", NA(), SUMPRODUCT(EXACT(TRIM({cell}), TRIM({levels})) * (COLUMN({levels}) - 1)) - 1)'
