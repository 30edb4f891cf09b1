"""Times and spans on the command line."""

import math
import re
from datetime import UTC, datetime, timedelta

import click

TIME_HELP = "ISO 8601 with a zone, or seconds since 1970."
SPAN = re.compile(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d)")
_COUNTED = 1e8  # as on the live page
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def read_span(text: str) -> float:
    found = SPAN.fullmatch(text)
    if not found:
        raise click.BadParameter(f"{text!r} is not a span such as 30min, 8h or 2d")
    return float(found[1]) * _SECONDS[found[2]]


def read_time(text: str) -> float:
    if re.fullmatch(r"-?\d+(\.\d*)?", text):
        return float(text)
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None:  # a guess could match a lab result to a row that is hours away
        raise click.BadParameter(f"{text!r} has no time zone; add Z for UTC, or an offset such as +02:00")
    return moment.timestamp()


def exact(seconds: float) -> str:
    """As `read_time` reads it."""
    return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def to_the_second(seconds: float) -> str:
    """Rows that come without times are counted from zero, and have no date."""
    whole = math.floor(seconds)
    return f"+{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}" if 0 <= whole < _COUNTED else exact(whole)
