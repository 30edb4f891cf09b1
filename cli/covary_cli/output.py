"""`--json`: what a command reports, for a program to read."""

import json
from collections.abc import Iterable
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document instead of text.")


def tell(as_json: bool, facts: object, lines: Iterable[str]) -> None:
    if not as_json:
        click.echo("\n".join(lines))
        return
    from pydantic_core import to_json

    # Written again in ASCII, which survives any code page.
    click.echo(json.dumps(json.loads(to_json(facts, inf_nan_mode="null", fallback=_plain)), indent=2))


def _plain(value: Any) -> object:
    """A numpy value, or a reply of the server."""
    if hasattr(value, "tolist"):
        return value.tolist()
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(value, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
