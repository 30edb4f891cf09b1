"""`covary unit label` and `labels`: a model's known faults."""

import re
from typing import TYPE_CHECKING, Any

import click

from covary.text import table
from covary_cli.options import connection_options, operator_option
from covary_cli.output import json_option, tell
from covary_cli.times import to_the_second
from covary_cli.unit.subcommands import group, on_unit

if TYPE_CHECKING:
    from covary_service import Client


@on_unit
@click.argument("words", nargs=-1, required=True, metavar="[EVENT] TEXT")
@click.option("--note", default="", help="What was found, and what was done.")
def label(client: "Client", model: str, unit: str, words: tuple[str, ...], note: str) -> None:
    """Name the fault behind an event, so that like events on any unit of the model cite it.

    EVENT is an id from `covary unit history`; by default, the unit's latest trouble.
    """
    *event, text = words
    if (
        len(event) > 1
        or text.isdecimal()
        or text.startswith("--")
        or not all(re.fullmatch(r"[1-9]\d{0,17}", n) for n in event)
    ):
        raise click.UsageError('give the event\'s id, if any, and then the text in quotes, as in: 12 "filter changed"')
    given = client.label(model, unit, text, event=int(event[0]) if event else 0, note=note)
    click.echo(f'Event {given.event} of {to_the_second(given.time)} is labelled "{given.text}" (label {given.id}).')


@group.command()
@click.argument("model")
@click.option("--delete", metavar="ID", help="Delete this label.")
@json_option
@operator_option
@connection_options
def labels(model: str, delete: str | None, as_json: bool, who: str | None, connection: dict[str, Any]) -> None:
    """List a model's known faults."""
    from covary_service import Client

    with Client(**connection, operator=who) as client:
        if delete is not None:
            deleted = client.delete_label(model, delete)
            tell(as_json, deleted, [f'Deleted "{deleted.text}".'])
            return
        known = list(client.labels(model))
    rows = ((k.id, k.text, k.unit, str(k.event), to_the_second(k.time), k.who, k.note) for k in known)
    tell(as_json, {"labels": known}, table(("label", "text", "unit", "event", "time", "by", "note"), rows))
