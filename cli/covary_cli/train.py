"""`covary train`."""

from pathlib import Path
from typing import Any

import click

from covary_cli.reading import reading_options

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def show_progress(text: str) -> None:
    click.echo(f"... {text}", err=True)


@click.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--target", "targets", multiple=True, metavar="NAME", help="A value to predict. Repeat for several.")
@click.option("--ignore", multiple=True, metavar="NAME", help="A column to leave out. Repeat for several.")
@click.option("--config", type=FILE, help="A TOML file of roles, process knowledge and settings.")
@click.option("-o", "--output", required=True, type=FOLDER, help="The bundle's folder, such as models/NAME.")
@reading_options
def train(
    files: tuple[Path, ...],
    targets: tuple[str, ...],
    ignore: tuple[str, ...],
    config: Path | None,
    output: Path,
    reading: dict[str, Any],
) -> None:
    """Learn a model from historian FILES. With no target it only validates sensors."""
    from covary.jit import announce_compiling
    from covary_training import pipeline
    from covary_training.summary import summary

    announce_compiling(show_progress)
    options: dict[str, Any] = {"ignore": ignore, "config": config, "reading": reading, "progress": show_progress}
    click.echo(summary(pipeline.train(files, targets, output=output, **options)))


COMMANDS: list[click.Command] = [train]
