"""The `covary` command. Command modules import their heavy libraries only when they run."""

import click

from covary_cli import bridge, clean, demo, maintain, replay, report, score, serve, train, unit


class _Covary(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        # Every package reports bad input as a ValueError that names the cause.
        try:
            return super().invoke(ctx)
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Covary, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="covary")
def main() -> None:
    """Soft sensors that know when to be trusted."""


for module in (demo, train, clean, score, report, maintain, serve, replay, unit, bridge):
    for command in module.COMMANDS:
        main.add_command(command)
