"""`covary unit list`, `show` and `history`, which change nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from covary.text import table
from covary_cli.options import connection_options, output_option
from covary_cli.output import json_option, tell
from covary_cli.times import SPAN, read_span, read_time, to_the_second
from covary_cli.unit.description import described
from covary_cli.unit.subcommands import group, on_unit

if TYPE_CHECKING:
    from covary_service import Client


@group.command("list")
@click.argument("model", default="")
@json_option
@connection_options
def list_units(model: str, as_json: bool, connection: dict[str, Any]) -> None:
    """List the units that the server has scored lately."""
    from covary_cli.unit.history import status_name
    from covary_service import Client

    with Client(**connection) as client:
        units = list(client.units(model))
    rows = (
        (
            each.model,
            each.unit,
            to_the_second(each.last_arrival),
            status_name(each.last_row.status) if each.HasField("last_row") else "no row since the server started",
            ", ".join(suspect.tag for suspect in each.last_row.suspects),
        )
        for each in units
    )
    tell(as_json, {"units": units}, table(("model", "unit", "last call", "status", "suspects"), rows))


@on_unit
@json_option
def show(client: "Client", model: str, unit: str, as_json: bool) -> None:
    """Show the estimates, the standing alerts and their causes, the lab bias, overrides and latest commands."""
    found = client.unit(model, unit)
    tell(as_json, found, described(found))


def _since(text: str) -> dict[str, Any]:
    try:
        return {"span": read_span(text)} if SPAN.fullmatch(text) else {"since": read_time(text)}
    except ValueError:
        raise click.BadParameter(
            f"{text!r} is neither a span such as 12h nor a time such as 2026-03-14T08:00Z"
        ) from None


@on_unit
@click.option(
    "--since", type=_since, metavar="SPAN|TIME", help="Such as 12h, back from the unit's last row; or a time."
)
@click.option("--trend", is_flag=True, help="Give the trend of estimates and indices instead.")
@click.option("--event", type=click.IntRange(1, 2**62), metavar="ID", help="Give the tags around this event instead.")
@output_option("A .csv file; or a .json file, which has the entries and the trend.", required=False)
@json_option
def history(
    client: "Client",
    model: str,
    unit: str,
    since: dict[str, Any] | None,
    trend: bool,
    event: int | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """List the unit's alerts, suspects, lab results, commands and changes of model, with the known faults they cite."""
    from covary_cli.unit import history as words

    if event and (trend or since):
        raise click.UsageError("--event goes with neither --trend nor --since")
    suffix = output.suffix.lower() if output else ""
    if output and suffix not in (".csv", ".json"):
        raise click.UsageError("name the output .csv or .json")
    found = client.history(
        model, unit, trend=trend or (suffix == ".json" and not event), event=event or 0, **since or {}
    )
    if event and not found.rows:
        raise click.ClickException(f"no rows are kept for event {event}: it ends something, or is too old")
    rows = (words.onset_table if event else words.trend_table if trend else words.entry_table)(found)
    if output:
        words.write(found, rows, output)
        tell(as_json, found, [f"Wrote {output}"])
    elif event or trend:
        tell(as_json, found, [words.as_csv(rows).removesuffix("\n")])
    else:
        tell(as_json, found, words.lines(found.entries) if found.entries else ["Nothing has happened in that time."])
