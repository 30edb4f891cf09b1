"""`covary sensors`: the worklist."""

from typing import TYPE_CHECKING, Any

import click

from covary.text import table
from covary_cli.options import connection_options
from covary_cli.output import json_option, tell
from covary_cli.times import to_the_second

if TYPE_CHECKING:
    from covary_service.v1.covary_pb2 import Instrument

_HEADINGS = ("MODEL", "UNIT", "TAG", "STATE", "OFFSET", "PER DAY", "SINCE", "CONFIDENCE", "COST", "EFFECT")


@click.command()
@click.argument("model", default="")
@click.argument("unit", default="")
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, show_default=True, help="The most lines to show.")
@json_option
@connection_options
def sensors(model: str, unit: str, limit: int, as_json: bool, connection: dict[str, Any]) -> None:
    """Rank the instruments of all units, or of one MODEL or UNIT, by what their offsets cost the estimates.

    Suspects come first, then drift that is under the alert limit. A cost of 1 is an estimate's whole expected error.
    """
    from covary_service import Client

    with Client(**connection) as client:
        reply = client.sensors(model, unit, limit)
    lines = [*table(_HEADINGS, map(_cells, reply.instruments))]
    lines += [f"{reply.total - limit:,} more; raise --limit to see them."] * (reply.total > limit)
    tell(as_json, reply, lines if reply.total else ["No instrument is suspect or shows an offset."])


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
