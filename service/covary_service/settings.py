"""The server's options, and the limits that are not options."""

from dataclasses import dataclass, field
from pathlib import Path

from covary.errors import InputError

MAX_NAME = 128  # characters in the name of a unit or an operator
MAX_TIME = 5e10  # seconds from 1970; a present-day time in milliseconds is larger
MAX_VALUES = 2_000_000  # rows times the model's tags, in one call
EVENT_ROWS = 100  # of one call, whose changes of suspects are logged; a backfill with gaps has thousands

# A retried row gets its first answer while it is within all three.
RETRY_CALLS = 32
RETRY_ROWS = 10_000
RETRY_SECONDS = 600


def check_name(name: str, kind: str) -> None:
    if not name or len(name) > MAX_NAME or not name.isprintable():
        raise InputError(f"the {kind} needs a name of 1 to {MAX_NAME} printable characters")


@dataclass(frozen=True)
class Settings:
    """`covary serve --help` explains each of these."""

    models: Path = Path("models")
    host: str = "127.0.0.1"
    port: int = 50051
    metrics_port: int = 9464
    state: str = field(default="covary-state.db", repr=False)  # a URL may hold a password
    state_password_file: Path | None = None
    backup_interval: float = 3600.0
    history_scale: float = 1.0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    tls_operators: str = ""
    tokens_file: Path | None = None
    insecure: bool = False
    max_message_mb: int = 16
    max_rows: int = 10_000
    max_streams: int = 2000
    max_units: int = 10_000
    max_series: int = 250_000
    max_waiting_calls: int = 4096
    max_waiting_values: int = 8_000_000
    max_stream_mb: int = 512
    shadow_units: int = 20
    unit_timeout: float = 86_400.0
    reload_interval: float = 1.0
    drain_delay: float = 0.0
    drain_timeout: float = 20.0
    max_connection_age: float = 0.0
    log_level: str = "info"
