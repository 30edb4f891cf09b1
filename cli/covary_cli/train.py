"""`covary train` and `covary train-many`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from covary_cli.options import FILE, FOLDER, files_argument, period_options, reading_options, unit_column_option
from covary_cli.output import json_option, tell
from covary_cli.progress import say, show_progress

# Those of covary_training.soft_sensor.settings, which is too heavy to import for --help.
KINDS = ("auto", "linear", "mars", "pcmars", "plsmars", "plain", "bottleneck", "mixed")
force_option = click.option("--force", is_flag=True, help="Write a model even if its verdict is FAIL.")


@click.command()
@files_argument
@click.option("--target", "targets", multiple=True, metavar="NAME", help="A value to predict. Repeat for several.")
@click.option("--ignore", multiple=True, metavar="NAME", help="A column to leave out. Repeat for several.")
@click.option("--config", type=FILE, help="A TOML file of roles, process knowledge and settings.")
@click.option(
    "--model", type=click.Choice(KINDS), help="Serve this one model; by default they compete and are blended."
)
@period_options
@unit_column_option
@click.option("-o", "--output", required=True, type=FOLDER, help="The bundle's folder, such as models/NAME.")
@force_option
@click.option("-v", "--verbose", is_flag=True, help="Also say what the models are made of.")
@json_option
@reading_options
def train(
    files: tuple[Path, ...],
    targets: tuple[str, ...],
    ignore: tuple[str, ...],
    config: Path | None,
    model: str | None,
    start: str | None,
    end: str | None,
    unit_column: str | None,
    output: Path,
    force: bool,
    verbose: bool,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Learn a model from historian FILES. With no target it only validates sensors.

    If the verdict is FAIL, only the report is written, any model in the folder stays, and the exit status is 1.
    """
    from covary._numba.jit import announce_compiling
    from covary_training.kernels import compiling_ahead

    announce_compiling(show_progress)
    click.get_current_context().with_resource(compiling_ahead())  # before the slow imports
    from covary_training import pipeline
    from covary_training.report.summary import facts, summary

    options: dict[str, Any] = {"ignore": ignore, "config": config, "reading": reading, "progress": show_progress}
    options |= {"model": model, "unit_column": unit_column, "understood": partial(say, err=True)}
    try:
        trained = pipeline.train(files, targets, output=output, start=start, end=end, force=force, **options)
    except pipeline.NotFitToDeploy as refusal:
        trained = refusal.trained
    tell(as_json, facts(trained), summary(trained, verbose))
    if not trained.model.version:
        raise click.ClickException(
            f"the verdict is FAIL, so no model was written to {output}; --force writes it anyway"
        )


@click.command("train-many")
@click.argument("config", type=FILE)
@click.option("-o", "--output", required=True, type=FOLDER, help="The repository: it gets one folder per model.")
@click.option("--jobs", type=click.IntRange(1), help="Models at a time; default: one per core.")
@click.option("--dask", metavar="ADDRESS", help="Train on the Dask cluster with this scheduler.")
@force_option
@json_option
def train_many(config: Path, output: Path, jobs: int | None, dask: str | None, force: bool, as_json: bool) -> None:
    """Train every model that CONFIG lists. A rerun skips those whose files and settings have not changed."""
    from covary_training import batch

    outcomes = []
    for outcome in batch.train_many(config, output, jobs=jobs or -1, dask=dask, force=force):
        click.echo(f"{outcome.name}: {outcome.state}. {outcome.text}", err=as_json)
        outcomes.append(outcome)
    if as_json:
        tell(as_json, {"models": outcomes}, ())
    if failed := sum(outcome.state == "failed" for outcome in outcomes):
        raise click.ClickException(f"{failed} failed; the others are written")
