"""`covary clean`."""

from pathlib import Path
from typing import Any

import click

from covary_cli.options import files_argument, output_option, reading_options
from covary_cli.output import json_option, tell


@click.command()
@files_argument
@output_option("CSV or .parquet.")
@click.option("--target", "targets", multiple=True, metavar="NAME", help="A lab value: put on one row, never held.")
@json_option
@reading_options
def clean(
    files: tuple[Path, ...], output: Path, targets: tuple[str, ...], as_json: bool, reading: dict[str, Any]
) -> None:
    """Write FILES as the one table that training sees, and say what was dropped or changed."""
    from covary_tables import ReadOptions, match, read, write

    table = read(files, ReadOptions(**reading), sparse=targets)
    click.echo("\n".join(table.summary), err=as_json)
    for target in targets:
        match(target, table.frame.columns)
    write([table.frame], output, inputs=files)
    rows, tags = table.frame.shape
    facts = {"output": output, "rows": rows, "tags": list(table.frame), "understood": table.summary}
    lines = [*map(str, table.account), f"Wrote {output}: {rows:,} rows, {tags:,} tags."]
    tell(as_json, facts | {"changes": table.account}, lines)
