"""`covary serve`."""

from pathlib import Path
from typing import Any

import click

from covary_cli.options import FILE, Command, flag, from_environment
from covary_service.settings import Settings

_PORT = click.IntRange(0, 65535)
_COUNT = click.IntRange(min=1)
_SECONDS = click.FloatRange(0, 2_000_000)

# Keyed by the fields of Settings, which holds the defaults.
_OPTIONS: dict[str, tuple[Any, str]] = {
    "host": (str, "The address of both ports. Off loopback it needs TLS and authentication."),
    "port": (_PORT, "The gRPC port; 0 picks a free one and logs it."),
    "metrics_port": (_PORT, "The port of /metrics, /livez and /readyz."),
    "state": (str, "Where units' state is kept: an SQLite file, or a redis://, rediss:// or redis+sentinel:// URL."),
    "state_password_file": (FILE, "Holds the Redis password; or set COVARY_STATE_PASSWORD."),
    "backup_interval": (_SECONDS, "Seconds between copies of an SQLite state FILE to FILE-backup; 0 for none."),
    "history_scale": (click.FloatRange(0.05, 20), "Keep so many times the usual number of events and trend points."),
    "tls_cert": (FILE, "The server's certificate chain, in PEM, for both ports."),
    "tls_key": (FILE, "Its private key, in PEM."),
    "tls_client_ca": (FILE, "Require client certificates signed by this authority."),
    "tls_operators": (str, "Without tokens: the common names of the certificates that may operate, as NAME,NAME."),
    "tokens_file": (FILE, "Require bearer tokens: lines of NAME RIGHTS TOKEN; or set COVARY_TOKENS to them."),
    "insecure": (bool, "Serve off loopback without TLS or authentication."),
    "max_message_mb": (click.IntRange(1, 1024), "The largest request, in MiB."),
    "max_rows": (_COUNT, "The most rows in one call."),
    "max_streams": (_COUNT, "The most open scoring streams."),
    "max_units": (_COUNT, "The most live units."),
    "max_series": (_COUNT, "The most metric series for units."),
    "max_waiting_calls": (_COUNT, "Refuse calls while this many wait."),
    "max_waiting_values": (_COUNT, "Refuse batches while this many values (rows times tags) wait."),
    "max_stream_mb": (_COUNT, "The memory, in MiB, for all streams' requests whose replies are not yet sent."),
    "shadow_units": (_COUNT, "The most units of a model that its shadow follows."),
    "unit_timeout": (click.FloatRange(min=1), "Seconds of silence before a unit is unlisted. Its state stays."),
    "reload_interval": (click.FloatRange(min=0.01), "Seconds between looks at the models and credentials."),
    "drain_delay": (_SECONDS, "Seconds to go on serving, not ready, after SIGTERM."),
    "drain_timeout": (_SECONDS, "Seconds that calls in flight then get to finish."),
    "max_connection_age": (_SECONDS, "Seconds after which callers must reconnect, to spread them out; 0 for never."),
    "log_level": (click.Choice(["info", "warning", "error"]), "The least severe events to log."),
}


def _settings_options(command: Command) -> Command:
    for field, (kind, text) in reversed(_OPTIONS.items()):
        settings = {"type": kind, "is_flag": kind is bool or None, "default": getattr(Settings, field), "help": text}
        click.option(flag(field), **settings, **from_environment(field))(command)
    return command


@click.command()
@click.argument("models", type=click.Path(path_type=Path), default=Settings.models, envvar="COVARY_MODELS")
@_settings_options
def serve(**settings: Any) -> None:
    """Serve the bundles in the folder MODELS over gRPC, with Prometheus metrics.

    MODELS is watched, and a changed bundle is swapped in without a failed call. Default: ./models, or COVARY_MODELS.
    """
    from covary_service.process import serve

    serve(Settings(**settings))
