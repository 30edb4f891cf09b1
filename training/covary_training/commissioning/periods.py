"""The time base of a table, and the rows that may be learned from."""

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.frames import condition, seconds
from covary_training.config import Config, Moment
from covary_training.findings import Finding


def row_times(frame: pd.DataFrame) -> Floats:
    """Seconds, or row numbers for a table with no time."""
    return seconds(frame.index) if isinstance(frame.index, pd.DatetimeIndex) else np.arange(len(frame), dtype=float)


def sampling_period(frame: pd.DataFrame) -> float | None:
    """Seconds between rows, if most rows keep to it."""
    steps = np.diff(row_times(frame))
    if not isinstance(frame.index, pd.DatetimeIndex) or not (steps > 0).any():
        return None
    middle = float(np.median(steps[steps > 0]))
    usual = np.abs(steps - middle) <= 0.25 * middle
    return round(float(steps[usual].mean()), 6) if usual.mean() >= 0.8 else None


def usable_rows(frame: pd.DataFrame, config: Config) -> tuple[Bools, list[Finding]]:
    usable, findings = np.ones(len(frame), bool), []
    if config.running:
        usable &= condition(config.running, frame) != 0
        text = f"{(~usable).sum():,} rows fail the running condition; they are neither learned nor alarmed."
        findings.append(Finding("note", "not_running", text))
    for start, end in config.exclude:
        inside = (_position(frame, start) >= 0) & (_position(frame, end, closing=True) <= 0)
        if not inside.any():
            raise ValueError(f"the excluded period from {start} to {end} holds no row")
        usable &= ~inside
        findings.append(Finding("note", "excluded", f"{inside.sum():,} rows from {start} to {end} are excluded."))
    return usable, findings


def _position(frame: pd.DataFrame, moment: Moment, *, closing: bool = False) -> Floats:
    """Each row's offset from the moment. A period that closes on a date includes that whole day."""
    if isinstance(moment, int):
        return np.arange(len(frame), dtype=float) - moment
    if not isinstance(frame.index, pd.DatetimeIndex):
        raise ValueError("the table has no time column, so give excluded periods as row numbers")
    stamp = pd.Timestamp(moment)
    if closing and not hasattr(moment, "hour"):
        stamp += pd.Timedelta(days=1, microseconds=-1)
    return row_times(frame) - float(stamp.timestamp())
