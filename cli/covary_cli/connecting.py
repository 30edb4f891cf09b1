"""The options of every command that talks to a running server."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from covary_service.settings import Settings

_FILE = {"type": click.Path(exists=True, dir_okay=False, path_type=Path)}
_OPTIONS: dict[str, dict[str, Any]] = {
    "address": {"metavar": "HOST:PORT", "default": f"{Settings.host}:{Settings.port}", "help": "The server."},
    "token_file": {**_FILE, "help": "Holds the bearer token; or set COVARY_TOKEN."},
    "tls": {"is_flag": True, "help": "Use TLS, trusting the public authorities."},
    "ca_file": {**_FILE, "help": "Use TLS, trusting this authority."},
    "cert_file": {**_FILE, "help": "This client's certificate, for mutual TLS."},
    "key_file": {**_FILE, "help": "Its private key."},
    "insecure": {"is_flag": True, "help": "Allow a token to travel without TLS."},
}


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options below `@click.command`. The function gets `connection`: the arguments for a client."""

    @functools.wraps(command)
    def gathered(*args: Any, **kwargs: Any) -> Any:
        connection = {name: kwargs.pop(name) for name in _OPTIONS}
        file = connection.pop("token_file")
        token = file.read_text("utf-8") if file else os.environ.get("COVARY_TOKEN", "")
        return command(*args, connection=connection | {"token": token.strip() or None}, **kwargs)

    for name, settings in reversed(_OPTIONS.items()):
        flag, variable = "--" + name.replace("_", "-"), f"COVARY_{name.upper()}"
        click.option(flag, envvar=variable, show_envvar=True, show_default=True, **settings)(gathered)
    return gathered
