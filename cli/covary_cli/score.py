"""`covary score` and `covary report`: a bundle tried on files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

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
from covary_cli.progress import show_progress

if TYPE_CHECKING:
    from covary import Model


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
        command = unit_column_option(command)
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
    columns: tuple[str, ...],
    **selection: Any,
) -> None:
    """Score every row of FILES, and say how the model did on them."""
    from covary_training.evaluation.files import DataFiles
    from covary_training.evaluation.period import score_files

    model = _load(bundle, accept_after)
    lines = score_files(model, DataFiles(files, **selection), output, lab_delay, columns)
    click.echo("\n".join([*lines, f"Wrote {output}. The model's version is {model.version}."]))


@_backtest_command(output="An .html file.")
def report(
    bundle: Path,
    files: tuple[Path, ...],
    lab_delay: int | str | None,
    output: Path,
    accept_after: int | None,
    **selection: Any,
) -> None:
    """Score FILES, and write one offline page on how the model and the sensors did."""
    from covary_training.report import write_period_report

    model = _load(bundle, accept_after)
    period = write_period_report(model, bundle.resolve().name, files, output, lab_delay=lab_delay, **selection)
    click.echo("\n".join([*period.lines(), f"Wrote {output}."]))


def _load(bundle: Path, accept_after: int | None) -> "Model":
    from covary import load
    from covary._numba.jit import announce_compiling

    announce_compiling(show_progress)
    model = load(bundle)
    return model if accept_after is None else model.accepting_after(accept_after)
