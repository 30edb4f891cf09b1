"""`covary rebaseline` and `covary compare`."""

import functools
from pathlib import Path
from typing import Any

import click

from covary_cli.options import (
    FILE,
    FOLDER,
    Command,
    connection_options,
    files_argument,
    lab_delay_option,
    output_option,
    period_options,
    reading_options,
    unit_column_option,
)
from covary_cli.output import json_option, tell
from covary_cli.progress import show_progress


def evidence_options(command: Command) -> Command:
    """For a function with `folder`, the live model's. It gets `sources`. FILES become the last argument."""

    @functools.wraps(command)
    def gathered(folder: Path, files: tuple[Path, ...], shadow: bool, connection: dict[str, Any], **given: Any) -> Any:
        from covary._numba.jit import announce_compiling
        from covary_training.evaluation.files import DataFiles
        from covary_training.maintenance.promotion import Sources

        announce_compiling(show_progress)
        selection = {name: given.pop(name) for name in ("reading", "start", "end", "unit_column")}
        data, fetch = DataFiles(files, **selection) if files else None, None
        if shadow:
            from covary_service.shadow.messages import fetch_evidence

            fetch = functools.partial(fetch_evidence, connection, folder.absolute().name)
        sources = Sources(data, given.pop("lab_delay"), given.pop("unseen"), fetch)
        return command(folder=folder, sources=sources, **given)

    shadow = click.option("--shadow", is_flag=True, help="Use what the server at --address has seen of its shadow.")
    unseen = click.option("--unseen", is_flag=True, help="Vouch that FILES are new to both, whatever their dates.")
    on_files = period_options(lab_delay_option(unseen(unit_column_option(reading_options(gathered)))))
    return click.argument("files", nargs=-1, type=FILE)(shadow(connection_options(on_files)))


@click.command()
@click.argument("bundle", type=FOLDER)
@files_argument
@period_options
@click.option("--unit", metavar="ID", help="Of several units, the one whose rows you approve. The limits apply to all.")
@click.option("--check", multiple=True, type=FILE, help="Other rows to try the new limits on. Repeat for several.")
@click.option("-o", "--output", required=True, type=FOLDER, help="The new bundle's folder.")
@json_option
@reading_options
def rebaseline(
    bundle: Path,
    files: tuple[Path, ...],
    start: str | None,
    end: str | None,
    unit: str | None,
    check: tuple[Path, ...],
    output: Path,
    as_json: bool,
    reading: dict[str, Any],
) -> None:
    """Set BUNDLE's limits anew on a period of FILES that you approve as normal, and say what that gains and costs.

    Nothing is refitted. The new limits are tried on that period, and on the rows after it or those of --check.
    """
    from covary import load
    from covary._numba.jit import announce_compiling
    from covary.bundle.storage import CONFIG, REPORT
    from covary_training.evaluation.files import DataFiles
    from covary_training.maintenance import baseline

    if output.resolve() == bundle.resolve():
        raise click.ClickException(f"-o would overwrite {bundle}; write a candidate, and then promote it")
    announce_compiling(show_progress)
    others = DataFiles(check, reading) if check else None
    approved = DataFiles(files, reading, start, end, unit=unit)
    review = baseline.rebaseline(load(bundle), approved, output, others, bundle / CONFIG)
    wrote = f"Wrote {output} (version {review.candidate.version}), with {REPORT}."
    tell(as_json, review.facts(), [*review.lines(), wrote])


@click.command()
@click.argument("folder", metavar="LIVE", type=FOLDER)
@click.argument("candidate", type=FOLDER)
@output_option("Write the comparison as an .html page too.", required=False)
@json_option
@evidence_options
def compare(folder: Path, candidate: Path, sources: Any, output: Path | None, as_json: bool) -> None:
    """Set the LIVE and the CANDIDATE bundle side by side, on the rows of FILES that neither has learned.

    It recommends as `covary promote` does, and changes nothing.
    """
    from covary import load
    from covary.bundle.storage import replace_file
    from covary_training.maintenance import promotion
    from covary_training.report.page import check_page_name

    if output:
        check_page_name(output)
    review = promotion.review(load(folder), load(candidate), sources)
    tell(as_json, review.facts(), review.lines())
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        replace_file(output, promotion.page(review, folder.resolve().name))
