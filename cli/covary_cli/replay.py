"""`covary replay`."""

from pathlib import Path
from typing import Any

import click

from covary_cli.options import (
    columns_option,
    connection_options,
    files_argument,
    output_option,
    period_options,
    reading_options,
    unit_column_option,
)


@click.command()
@files_argument
@click.option("--model", required=True, help="The model's name on the server.")
@click.option("--unit", help="The unit that the rows are sent as; default: replay. Or the one to pick from several.")
@unit_column_option
@click.option("--fresh", is_flag=True, help="Forget the unit first. Needs the operate right.")
@period_options
@output_option("The results.")
@columns_option
@connection_options
@reading_options
def replay(
    files: tuple[Path, ...],
    model: str,
    unit: str | None,
    fresh: bool,
    output: Path,
    columns: tuple[str, ...],
    connection: Any,
    **selection: Any,
) -> None:
    """Send FILES through a running server, and write what `covary score` writes."""
    import covary_tables
    from covary_service import Client
    from covary_training.evaluation.files import DataFiles, chosen_columns, merged, with_columns

    with Client(**connection) as client:
        schema = client.schema(model)
        manifest, chosen = schema.manifest, chosen_columns(schema, columns)  # a slip must show before any unit changes
        parts = []
        for own in DataFiles(files, unit=unit, **selection).units(manifest):
            name = "replay" if own.unit is None else own.unit
            if fresh:
                client.forget(model, name)
            elif client.next_sequence(model, name).known_unit:
                click.echo(
                    f"Unit {name!r} has had rows before, and these follow on from them. "
                    "For the answers of `covary score`, add --fresh or name a new unit.",
                    err=True,
                )
            parts.append((own, with_columns(client.score_frames(model, own.chunks(manifest), unit=name), chosen)))
        covary_tables.write(merged(parts), output, inputs=files)
    click.echo(f"Wrote {output}")
