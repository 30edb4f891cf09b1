"""The reader's options, for every command that takes data files."""

import functools
from collections.abc import Callable
from typing import Any

import click


def _split(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


# Keyed by the fields of covary_tables.ReadOptions, which is too heavy to import for --help.
_OPTIONS: dict[str, dict[str, Any]] = {
    "time": {"metavar": "NAME", "help": "The time column, if it is not found by itself."},
    "time_format": {"metavar": "FORMAT", "help": "A strptime format, 'excel', or 's', 'ms', 'us', 'ns' since 1970."},
    "date_order": {"type": click.Choice(["dmy", "mdy", "ymd"]), "help": "Settles dates such as 03/04/2026."},
    "timezone": {"metavar": "ZONE", "help": "The zone of times that state none, such as Europe/Berlin."},
    "decimal": {"type": click.Choice([".", ","]), "help": "Settles numbers such as 1,234."},
    "delimiter": {"metavar": "CHAR", "help": "What separates columns: a character, 'tab' or 'space'."},
    "encoding": {"metavar": "NAME", "help": "The text encoding, if not UTF-8, UTF-16 or Windows-1252."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook, or '*' for all."},
    "header_row": {"type": int, "metavar": "N", "help": "The row of tag names, from 1; 0 for none."},
    "names": {"metavar": "A,B,...", "callback": _split, "help": "Column names for a file that has none."},
    "layout": {"type": click.Choice(["wide", "long"]), "help": "A column per tag, or a row per value."},
    "tag_column": {"metavar": "NAME", "help": "In a long file, the column of tag names."},
    "value_column": {"metavar": "NAME", "help": "In a long file, the column of values."},
    "good_quality": {"metavar": "A,B,...", "callback": _split, "help": "The quality codes that mean good."},
    "period": {"metavar": "SPAN", "help": "Put all tags on rows this far apart, such as 5min."},
    "hold": {"metavar": "SPAN", "help": "The longest that a value stands in for later rows."},
    "sentinels": {"type": float, "multiple": True, "metavar": "CODE", "help": "A number that means 'no value'."},
    "find_sentinels": {"default": None, "help": "Look for codes such as -9999."},
}
_FLAGS = {"sentinels": "--sentinel", "find_sentinels": "--find-sentinels/--no-find-sentinels"}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options below `@click.command`. The function gets `reading`: the ReadOptions fields that were given."""

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        values = {field: kwargs.pop(field) for field in _OPTIONS}
        given = {field: value for field, value in values.items() if value not in (None, ())}
        return command(*args, reading=given, **kwargs)

    for field, settings in reversed(_OPTIONS.items()):
        click.option(_FLAGS.get(field, "--" + field.replace("_", "-")), field, **settings)(gathered)
    return gathered
