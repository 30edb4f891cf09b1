"""The result of reading."""

from dataclasses import dataclass

import pandas as pd

from covary_tables.account import Note


@dataclass(frozen=True)
class Table:
    """One column per tag: float64 with NaN for bad values, Categorical for modes, datetime64 for further times.

    The index is a DatetimeIndex named "time", in nanoseconds, or else a RangeIndex. It is in UTC when the zone is
    known, and otherwise naive; naive times step back where the clocks did.
    """

    frame: pd.DataFrame
    time_column: str | None
    units: dict[str, str]
    sentinels: dict[str, tuple[float, ...]]
    account: tuple[Note, ...]
