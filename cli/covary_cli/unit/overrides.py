"""Commands that overrule what a unit has found: outages, accepted offsets, a new normal, a fresh start."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from covary_cli.times import read_span
from covary_cli.unit.description import acceptance
from covary_cli.unit.subcommands import note_option, on_unit

if TYPE_CHECKING:
    from covary_service import Client
    from covary_service.v1 import covary_pb2 as pb
    from covary_service.v1.covary_pb2 import Unit


@on_unit
@click.argument("tag")
@click.option("--for", "span", type=read_span, required=True, metavar="SPAN", help="How long, such as 8h.")
@note_option
def take_out(client: "Client", model: str, unit: str, tag: str, span: float, note: str) -> "Unit":
    """Take a tag out of service: it is rebuilt from the others, and raises no alert."""
    return client.command(model, unit, "take_out", tag, time.time() + span, note)


@on_unit
@click.argument("tag")
@note_option
def return_(client: "Client", model: str, unit: str, tag: str, note: str) -> "Unit":
    """Return a tag to service before its outage ends."""
    return client.command(model, unit, "return", tag, note=note)


@on_unit
@click.argument("tag")
@click.argument("offset", type=float, required=False)
@note_option
def accept_offset(client: "Client", model: str, unit: str, tag: str, offset: float | None, note: str) -> "Unit":
    """Accept that a recalibrated tag reads OFFSET higher than in training; by default, as much as it does now."""
    return client.command(model, unit, "accept_offset", tag, offset, note)


@on_unit
@note_option
def confirm(client: "Client", model: str, unit: str, note: str) -> "Unit":
    """Vouch for a unit whose state was lost, once its bias and overrides are right again."""
    return client.command(model, unit, "confirm", "", note=note)


def _change_normal(command: Callable[..., "pb.ApplyCommandResponse"], yes: bool, note: str, question: str) -> None:
    click.echo("\n".join(acceptance(command(dry_run=not yes, note=note).changes)))
    if not yes:
        click.confirm(question, abort=True)
        command(note=note)


_yes_option = click.option("--yes", is_flag=True, help="Do not ask first.")


@on_unit
@_yes_option
@note_option
def accept_normal(client: "Client", model: str, unit: str, yes: bool, note: str) -> None:
    """Take the plant as it now is for normal, without retraining. Says first what that takes in and costs."""
    _change_normal(partial(client.accept_normal, model, unit), yes, note, "Accept this as normal?")
    click.echo("Accepted, from the unit's next row on. `covary unit undo-accept` takes it back.")


@on_unit
@_yes_option
@note_option
def undo_accept(client: "Client", model: str, unit: str, yes: bool, note: str) -> None:
    """Undo the last acceptance of a new normal, and the slow change followed since. Says first what that changes."""
    _change_normal(partial(client.accept_normal, model, unit, undo=True), yes, note, "Go back to the former normal?")
    click.echo("Undone.")


@on_unit
@click.confirmation_option(prompt="This deletes the unit's lab bias, overrides and history. Go on?")
def forget(client: "Client", model: str, unit: str) -> None:
    """Delete all that is kept about a unit, so that its next row starts afresh."""
    if not client.forget(model, unit):
        raise click.ClickException(f"model {model!r} has no unit {unit!r}")
