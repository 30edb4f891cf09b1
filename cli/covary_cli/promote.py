"""Changing what a model's folder serves: `covary promote`, `retrain`, `rollback`, `versions` and `shadow`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covary_cli.maintain import evidence_options
from covary_cli.options import (
    FILE,
    FOLDER,
    Command,
    files_argument,
    lab_delay_option,
    operator_option,
    period_options,
    reading_options,
)
from covary_cli.output import json_option, tell
from covary_cli.progress import show_progress

if TYPE_CHECKING:
    from covary.bundle.history import Change
    from covary_training.maintenance.comparison import Review

_folder = click.argument("folder", metavar="MODEL_FOLDER", type=FOLDER)
_candidate = click.argument("candidate", type=FOLDER)
_keep = click.option(
    "--keep-versions", type=click.IntRange(1), metavar="N", help="Earlier versions to keep, from now on; at first 10."
)


def _signature(command: Command) -> Command:
    return operator_option(click.option("--note", "why", default="", help="Why, for the history.")(command))


@click.command()
@_candidate
@_folder
@click.option("--force", is_flag=True, help="Promote it against the recommendation. The history says so.")
@_signature
@_keep
@json_option
@evidence_options
def promote(candidate: Path, folder: Path, sources: Any, as_json: bool, **options: Any) -> None:
    """Put CANDIDATE into service in MODEL_FOLDER, if it is fit and no worse on rows of FILES that neither has learned.

    Otherwise nothing changes, and the exit status is 1. The version that it replaces is kept, for `covary rollback`.
    """
    from covary import load
    from covary.bundle.storage import version_in
    from covary_training.maintenance import promotion

    if version_in(folder) and version_in(folder) == version_in(candidate) and not options["force"]:
        _tell_outcome(as_json, folder, None, None, f"Version {load(folder).version} is in {folder} already.")
        return
    review, change = promotion.promote(candidate, folder, sources, **options)
    _tell_outcome(as_json, folder, review, change)
    if change is None:
        raise click.ClickException(f"{folder} is unchanged; --force promotes the candidate anyway")


@click.command()
@_folder
@files_argument
@period_options
@click.option(
    "--hold-out",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.2,
    show_default=True,
    help="The share of the last rows that is not learned, and on which the two are compared.",
)
@click.option("--config", type=FILE, help="Train with this TOML file; by default, as the live model was.")
@click.option("-o", "--output", type=FOLDER, help="The candidate's folder; by default MODEL_FOLDER/candidate.")
@click.option("--shadow", is_flag=True, help="If it holds up, run it in shadow instead of promoting it.")
@lab_delay_option
@_signature
@_keep
@json_option
@reading_options
def retrain(folder: Path, files: tuple[Path, ...], reading: dict[str, Any], as_json: bool, **options: Any) -> None:
    """Train a candidate on FILES, compare it with the model in MODEL_FOLDER, and promote it if it is no worse.

    The exit status is 0 whichever model wins, and 1 if training failed or the comparison left a point open.
    """
    from covary._numba.jit import announce_compiling
    from covary_training.evaluation.files import DataFiles
    from covary_training.maintenance import retraining

    announce_compiling(show_progress)
    data = DataFiles(files, reading, options.pop("start"), options.pop("end"))
    done = retraining.retrain(folder, data, progress=show_progress, **options)
    _tell_outcome(as_json, folder, done.review, done.change, done.kept)
    if done.undecided:
        raise click.ClickException("the points marked CHECK need a person")


@click.command()
@_folder
@click.option("--to", metavar="VERSION", help="A kept version, or its first characters; by default the one before.")
@_signature
def rollback(folder: Path, to: str | None, who: str | None, why: str) -> None:
    """Put the version before back into service. Given again, it goes further back."""
    from covary.bundle import versions as kept

    click.echo(_announced(folder, kept.rollback(folder, to, who, why)))


@click.command()
@_folder
@click.argument("version", required=False)
@json_option
def versions(folder: Path, version: str | None, as_json: bool) -> None:
    """List the versions of a model, or give the record of one VERSION, with the paths of its bundle and report."""
    from covary.bundle import listing

    lines = listing.one_version(folder, version) if version else listing.every_version(folder)
    tell(as_json, listing.facts(folder, version) if as_json else None, lines)


@click.group()
def shadow() -> None:
    """Run a candidate beside the live model, with no effect on answers or alerts.

    `covary compare --shadow` shows how it is doing, and `covary promote --shadow` acts on that.
    """


@shadow.command()
@_candidate
@_folder
@_signature
def start(candidate: Path, folder: Path, who: str | None, why: str) -> None:
    """Make CANDIDATE the shadow of the model in MODEL_FOLDER, in place of any other."""
    from covary import load
    from covary.bundle import versions as kept
    from covary.evidence import Translation

    live, model = load(folder), load(candidate)
    Translation(live.schema, model.schema)  # which refuses tags that the server could not give it
    if live.version == model.version:
        raise click.ClickException(f"version {live.version} is the one in service")
    click.echo(_announced(folder, kept.start_shadow(candidate, folder, model.version, who, why)))


@shadow.command()
@_folder
def stop(folder: Path) -> None:
    """End the shadow run. The server forgets its evidence, and the bundle stays among the kept versions."""
    from covary.bundle import versions as kept

    click.echo(f"Version {kept.stop_shadow(folder)} is no longer the shadow of {folder}.")


def _tell_outcome(
    as_json: bool, folder: Path, review: "Review | None", change: "Change | None", kept: str = ""
) -> None:
    lines = [*(review.lines() if review else ()), _announced(folder, change) if change else kept]
    tell(as_json, {"review": review and review.facts(), "change": change}, lines if lines[-1] else lines[:-1])


def _announced(folder: Path, change: "Change") -> str:
    if change.action == "shadow":
        return f"Version {change.version} is now the shadow of {folder}."
    kept = f" It replaces {change.replaces}, which is kept." * (change.replaces not in (None, change.version))
    return f"Version {change.version} is now in {folder}{', by force' * change.forced}.{kept}"
