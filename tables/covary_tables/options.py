"""What a user can say about a file that the file itself leaves open."""

import codecs
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import pandas as pd

from covary_tables.account import TableError

_CHOICES = {"date_order": ("dmy", "mdy", "ymd"), "decimal": (".", ","), "layout": ("wide", "long")}


@dataclass(frozen=True)
class ReadOptions:
    """Every field is plain JSON, and each has a command-line option of the same name."""

    time: str | None = None
    time_format: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    decimal: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    names: tuple[str, ...] = ()
    layout: str | None = None
    tag_column: str | None = None
    value_column: str | None = None
    good_quality: tuple[str, ...] = ()
    period: str | None = None
    hold: str | None = None
    sentinels: tuple[float, ...] = ()
    find_sentinels: bool = True
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field, kind in (("names", str), ("good_quality", str), ("keep", str), ("sentinels", float)):
            object.__setattr__(self, field, tuple(map(kind, getattr(self, field))))  # JSON and TOML give lists
        for field, choices in _CHOICES.items():
            if (value := getattr(self, field)) not in (None, *choices):
                raise TableError(f"{field} is {value!r}; give one of {', '.join(map(repr, choices))}.")
        if self.delimiter not in (None, "tab", "space") and len(self.delimiter or "") != 1:
            raise TableError(f"delimiter is {self.delimiter!r}; give one character, 'tab' or 'space'.")
        if self.header_row is not None and self.header_row < 0:
            raise TableError(f"header_row is {self.header_row}; rows count from 1, and 0 means no header.")
        for span in (span for span in (self.period, self.hold) if span is not None):
            nanoseconds(span)
        for field, look_up, example in (("encoding", codecs.lookup, "cp1252"), ("timezone", ZoneInfo, "Europe/Berlin")):
            try:
                if (name := getattr(self, field)) is not None:
                    look_up(name)
            except (LookupError, ValueError, OSError):
                raise TableError(f"{field} {name!r} is unknown; give a name like {example}.") from None


def nanoseconds(span: str) -> int:
    """The length of a span such as '30s', '5min' or '1h'."""
    length = int(pd.to_timedelta(span, errors="coerce").value)  # what is no span comes out far below zero
    if length < 1_000_000:  # also catches a bare number, which pandas reads as nanoseconds
        raise TableError(f"{span!r} is not a length of time; write it like 30s, 5min or 1h.")
    return length


def span_seconds(span: str) -> float:
    return nanoseconds(span) / 1e9
