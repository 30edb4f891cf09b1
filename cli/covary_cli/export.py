"""`covary export`."""

from pathlib import Path
from typing import Literal

import click

from covary_cli.options import FOLDER, output_option
from covary_cli.progress import show_progress


@click.command()
@click.argument("bundle", type=FOLDER)
@output_option("A .st file for Structured Text, .xlsx for a workbook, or .txt for the equation.")
@click.option("--target", "targets", multiple=True, metavar="NAME", help="Only this target. By default all.")
@click.option(
    "--precision",
    type=click.Choice(["single", "double"]),
    help="Of Structured Text: REAL or LREAL. By default REAL, if that is exact enough.",
)
@click.option("--rows", type=int, metavar="N", help="Lines of formulas in a workbook. By default 200.")
def export(
    bundle: Path,
    output: Path,
    targets: tuple[str, ...],
    precision: Literal["single", "double"] | None,
    rows: int | None,
) -> None:
    """Write a model's predictor as a formula, for a control system, a spreadsheet or a reader."""
    from covary import load
    from covary._numba.jit import announce_compiling
    from covary_training.export import export

    announce_compiling(show_progress)
    click.echo("\n".join(export(load(bundle), bundle.resolve().name, output, targets, precision, rows)))
