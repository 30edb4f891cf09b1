"""The `covary` command. Command modules import their heavy libraries only when they run."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Iterable

import click

from covary_cli import bridge, clean, demo, export, maintain, promote, replay, score, sensors, serve, train, unit
from covary_cli.progress import progress_bars

_COMMANDS = [demo.demo, clean.clean, train.train, train.train_many, score.score, score.report, maintain.rebaseline]
_COMMANDS += [maintain.compare, export.export, serve.serve, replay.replay, unit.group, sensors.sensors, bridge.bridge]
_COMMANDS += [promote.promote, promote.retrain, promote.rollback, promote.versions, promote.shadow]
_EXTRAS = {"asyncua": "[opcua]", "cryptography": "[opcua]", "distributed": "[dask]"}


def _summarise(commands: Iterable[click.Command]) -> None:
    """Have --help give each command's whole first sentence, which click would cut at the end of the line."""
    for command in commands:
        command.short_help = command.get_short_help_str(200)
        if isinstance(command, click.Group):
            _summarise(command.commands.values())


_summarise(_COMMANDS)


class _Covary(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        # Every package reports bad input as a ValueError that names the cause.
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # as from `| head`; click ends quietly on it
            raise
        except (ValueError, OSError) as error:
            raise click.ClickException(str(error)) from error
        except ModuleNotFoundError as error:  # an extra, or in the image anything but serving and the bridge
            library = str(error.name).partition(".")[0]
            raise click.ClickException(
                f"covary {ctx.invoked_subcommand} needs {library}, which is not installed: "
                f"pip install 'covary{_EXTRAS.get(library, '')}'"
            ) from error


@click.group(
    cls=_Covary,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="covary")
@click.pass_context
def main(context: click.Context) -> None:
    """Soft sensors that know when to be trusted."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our matrices are small, and its idle threads spin
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it has a code page that may lack a tag's name
        sys.stdout.reconfigure(errors="backslashreplace")
    if context.invoked_subcommand not in ("serve", "bridge"):
        context.with_resource(progress_bars())
        # Imports and numba make a million lasting objects, which Python would search for cycles again and again.
        gc.set_threshold(100_000, 20)
        atexit.register(gc.freeze)
