"""The `covary unit` group, and what its subcommands share."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from covary_cli.options import connection_options, operator_option
from covary_cli.unit.description import described

if TYPE_CHECKING:
    from covary_service.v1.covary_pb2 import Unit

note_option = click.option("--note", default="", help="Why, for the log.")


@click.group("unit")
def group() -> None:
    """Look at a running unit, send it lab results, and give it commands."""


def on_unit(action: Callable[..., "Unit | None"]) -> click.Command:
    """Make `action(client, model, unit, ...)` a subcommand that prints the unit that it returns."""

    @functools.wraps(action)
    def run(connection: dict[str, Any], who: str | None, **arguments: Any) -> None:
        from covary_service import Client

        with Client(**connection, operator=who) as client:
            if (unit := action(client, **arguments)) is not None:
                click.echo("\n".join(described(unit)))

    command = operator_option(connection_options(run))
    command = click.argument("model")(click.argument("unit")(command))
    name = action.__name__.strip("_").replace("_", "-")
    # Unknown options pass as arguments, so that an amount may be negative.
    return group.command(name, context_settings={"ignore_unknown_options": True})(command)
