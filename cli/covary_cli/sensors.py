"""`covary sensors`: the worklist."""

from typing import TYPE_CHECKING, Any

import click

from covary_cli.options import connection_options
from covary_cli.times import to_the_second

if TYPE_CHECKING:
    from covary_service.v1.covary_pb2 import Instrument

_HEADINGS = ("MODEL", "UNIT", "TAG", "STATE", "OFFSET", "PER DAY", "SINCE", "CONFIDENCE", "COST", "EFFECT")


@click.command()
@click.argument("model", default="")
@click.argument("unit", default="")
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, show_default=True, help="The most lines to show.")
@connection_options
def sensors(model: str, unit: str, limit: int, connection: dict[str, Any]) -> None:
    """Rank the instruments of all units, or of one MODEL or UNIT, by what their offsets cost the estimates.

    Drift that is still under the alert limit is listed too. A cost of 1 is an estimate's whole expected error.
    """
    from covary_service import Client

    with Client(**connection) as client:
        reply = client.sensors(model, unit, limit)
    if not reply.total:
        click.echo("No instrument is suspect or shows an offset.")
        return
    lines = [_HEADINGS, *map(_cells, reply.instruments)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        click.echo("  ".join(map(str.ljust, cells, widths)).rstrip())
    if reply.total > limit:
        click.echo(f"{reply.total - limit:,} more; raise --limit to see them.")


def _cells(each: "Instrument") -> tuple[str, ...]:
    return (
        each.model,
        each.unit,
        each.tag,
        f"suspect: {each.fault.replace('_', ' ')}" if each.fault else "under the limit",
        f"{each.offset:+.3g} {each.engineering_unit}".rstrip() if each.offset else "-",
        f"{each.trend:+.3g}" if each.trend else "steady",
        to_the_second(each.since),
        f"{each.confidence:.0%}",
        f"{each.cost:.3g}",
        ", ".join(f"{target} {effect:.3g}" for target, effect in sorted(each.effects.items())),
    )
