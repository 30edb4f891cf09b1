"""The options that several commands share. Each decorator goes below `@click.command`."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from covary.files import read_text
from covary_service.settings import Settings

Command = Callable[..., Any]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
files_argument = click.argument("files", nargs=-1, required=True, type=FILE)


def _rows_or_span(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | str | None:
    return int(text) if text and text.isdecimal() else text


lab_delay_option = click.option(
    "--lab-delay", callback=_rows_or_span, metavar="ROWS|SPAN", help="Feed lab results back so late, such as 20 or 8h."
)


unit_column_option = click.option(
    "--unit-column", metavar="NAME", help="The column that tells like units apart. If no file has it, each is a unit."
)

operator_option = click.option("--operator", "who", envvar="COVARY_OPERATOR", help="Your name; by default, your login.")


def period_options(command: Command) -> Command:
    """The function gets `start` and `end`."""
    command = click.option("--to", "end", metavar="TIME", help="The last time to use; a date means all of it.")(command)
    return click.option("--from", "start", metavar="TIME", help="The first time to use, such as 2026-03-14T08:00.")(
        command
    )


def _spare_bundles(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and (file := path.resolve()).suffix not in (".csv", ".parquet"):  # a bundle has neither; imports are slow
        from covary.bundle.history import HISTORY
        from covary.bundle.storage import CONFIG, MANIFEST, REPORT

        own = file.name in (MANIFEST, REPORT, CONFIG, HISTORY) or file.suffix in (".onnx", ".npz")
        if own and (file.parent / MANIFEST).is_file():
            raise click.ClickException(f"{path} belongs to a model's bundle; choose another output file")
    return path


def output_option(text: str, required: bool = True) -> Callable[[Command], Command]:
    file = click.Path(dir_okay=False, path_type=Path)
    return click.option("-o", "--output", required=required, type=file, callback=_spare_bundles, help=text)


def flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def from_environment(field: str) -> dict[str, Any]:
    return {"envvar": f"COVARY_{field.upper()}", "show_envvar": True, "show_default": True}


def _split(_context: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",")) if text else ()


columns_option = click.option(
    "--columns",
    metavar="A,B,...",
    callback=_split,
    help="Write only these result columns. * stands for any text, as in 'status,*.corrected'.",
)

# Keyed by the fields of covary_tables.ReadOptions, which is too heavy to import for --help.
_READING: dict[str, dict[str, Any]] = {
    "time": {"metavar": "NAME", "help": "The time column, or DATE,TIME for two."},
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
    "tag_column": {"metavar": "NAME", "help": "In a long file, the column of tag names, or A,B for several."},
    "value_column": {"metavar": "NAME", "help": "In a long file, the column of values."},
    "good_quality": {"metavar": "A,B,...", "callback": _split, "help": "The quality codes that mean good."},
    "keep": {"metavar": "A,B,...", "callback": _split, "help": "Columns that are tags, whatever they look like."},
    "period": {"metavar": "SPAN", "help": "Put all tags on rows this far apart, such as 5min."},
    "hold": {"metavar": "SPAN", "help": "The longest that a value stands in for later rows."},
    "sentinels": {"type": float, "multiple": True, "metavar": "CODE", "help": "A number that means 'no value'."},
    "find_sentinels": {"default": None, "help": "Look for codes such as -9999."},
}
_FLAGS = {"sentinels": "--sentinel", "find_sentinels": "--find-sentinels/--no-find-sentinels"}
_CONNECTION: dict[str, dict[str, Any]] = {
    "address": {"metavar": "HOST:PORT", "default": f"{Settings.host}:{Settings.port}", "help": "The server."},
    "token_file": {"type": FILE, "help": "Holds the bearer token; or set COVARY_TOKEN."},
    "tls": {"is_flag": True, "help": "Use TLS, trusting the public authorities."},
    "ca_file": {"type": FILE, "help": "Use TLS, trusting this authority."},
    "cert_file": {"type": FILE, "help": "This client's certificate, for mutual TLS."},
    "key_file": {"type": FILE, "help": "Its private key."},
    "insecure": {"is_flag": True, "help": "Allow a token to travel without TLS."},
}


def reading_options(command: Command) -> Command:
    """The function gets `reading`: the ReadOptions fields that were given."""

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        values = {field: kwargs.pop(field) for field in _READING}
        given = {field: value for field, value in values.items() if value not in (None, ())}
        return command(*args, reading=given, **kwargs)

    for field, settings in reversed(_READING.items()):
        click.option(_FLAGS.get(field, flag(field)), field, **settings)(gathered)
    return gathered


def connection_options(command: Command) -> Command:
    """The function gets `connection`: the arguments for a client."""

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        connection = {field: kwargs.pop(field) for field in _CONNECTION}
        file = connection.pop("token_file")
        token = read_text(file) if file else os.environ.get("COVARY_TOKEN", "")
        return command(*args, connection=connection | {"token": token.strip() or None}, **kwargs)

    for field, settings in reversed(_CONNECTION.items()):
        click.option(flag(field), **from_environment(field), **settings)(gathered)
    return gathered
