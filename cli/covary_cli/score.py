"""`covary score` and `covary report`: a bundle tried on files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covary.text import printable
from covary_cli.options import (
    FOLDER,
    Command,
    columns_option,
    files_argument,
    lab_delay_option,
    output_option,
    period_options,
    reading_options,
    unit_column_option,
)
from covary_cli.output import json_option, tell
from covary_cli.progress import show_progress

if TYPE_CHECKING:
    from covary import Model
    from covary_training.evaluation.period import Period


def _backtest_command(output: str) -> Callable[[Command], click.Command]:
    def decorate(command: Command) -> click.Command:
        command = click.option(
            "--accept-after",
            type=click.IntRange(0),
            metavar="ROWS",
            help="Take whatever has stood for so many rows as the new normal; 0 for never. By default as in the model.",
        )(command)
        command = period_options(lab_delay_option(output_option(output)(reading_options(command))))
        command = click.option("--unit", metavar="ID", help="Only this one of several units.")(command)
        command = json_option(unit_column_option(command))
        return click.command(click.argument("bundle", type=FOLDER)(files_argument(command)))

    return decorate


@_backtest_command(output="CSV or .parquet.")
@columns_option
def score(
    bundle: Path,
    files: tuple[Path, ...],
    lab_delay: int | str | None,
    output: Path,
    accept_after: int | None,
    as_json: bool,
    columns: tuple[str, ...],
    **selection: Any,
) -> None:
    """Score every row of FILES, and say how the model did on them."""
    from covary_training.evaluation.files import DataFiles
    from covary_training.evaluation.period import score_files

    model = _load(bundle, accept_after)
    _tell(as_json, model, score_files(model, DataFiles(files, **selection), output, lab_delay, columns), output)


@_backtest_command(output="An .html file.")
def report(
    bundle: Path,
    files: tuple[Path, ...],
    lab_delay: int | str | None,
    output: Path,
    accept_after: int | None,
    as_json: bool,
    **selection: Any,
) -> None:
    """Score FILES, and write one offline page on how the model and the sensors did."""
    from covary_training.report import write_period_report

    model = _load(bundle, accept_after)
    period = write_period_report(model, bundle.resolve().name, files, output, lab_delay=lab_delay, **selection)
    _tell(as_json, model, {selection["unit"]: period}, output)


def _tell(as_json: bool, model: "Model", periods: dict[str | None, "Period"], output: Path) -> None:
    units = [{"unit": unit} | period.facts() for unit, period in periods.items()]
    lines = [f"{unit}: {line}" if unit else line for unit, period in periods.items() for line in period.lines()]
    lines.append(f"Wrote {output}. The model's version is {model.version}.")
    tell(as_json, {"version": model.version, "output": output, "units": units}, map(printable, lines))


def _load(bundle: Path, accept_after: int | None) -> "Model":
    from covary import load
    from covary._numba.jit import announce_compiling

    announce_compiling(show_progress)
    model = load(bundle)
    return model if accept_after is None else model.accepting_after(accept_after)
