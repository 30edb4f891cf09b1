"""The time base of a table, and the rows that may be learned from."""

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats
from covary.frames import condition, seconds
from covary_training.commissioning import patterns
from covary_training.config import Config, Moment
from covary_training.findings import Finding

SHUT_SHARE = 0.15  # of the columns: flows and currents fall to zero, temperatures and levels need not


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
    else:
        usable, findings = _without_shutdowns(frame.drop(columns=list(config.targets)))
    for start, end in config.exclude:
        inside = (_position(frame, start) >= 0) & (_position(frame, end, closing=True) <= 0)
        if not inside.any():
            raise ValueError(f"the excluded period from {start} to {end} holds no row")
        usable &= ~inside
        findings.append(Finding("note", "excluded", f"{inside.sum():,} rows from {start} to {end} are excluded."))
    return usable, findings


def _without_shutdowns(frame: pd.DataFrame) -> tuple[Bools, list[Finding]]:
    """Spells in which many tags fall to about zero together. Learned as normal, they would dwarf any real fault."""
    columns = ((name, frame[name].to_numpy()) for name in frame.select_dtypes("float").columns)
    fallen = {name: patterns.collapsed(values) for name, values in columns if np.isfinite(values).any()}
    down = sum((rows.astype(np.int32) for rows in fallen.values()), np.zeros(len(frame))) >= max(
        2, SHUT_SHARE * len(fallen)
    )
    lengths = patterns.spells(down)
    if not down.any() or lengths[lengths >= 5].sum() < 0.8 * down.sum():
        return np.ones(len(frame), bool), []
    witness = min(fallen, key=lambda name: (fallen[name] != down).sum())
    level = 0.15 * np.nanmedian(np.abs(frame[witness].to_numpy()[~down]))
    text = (
        f"On {down.sum():,} rows many tags fall to about zero, as in a shutdown; those are not learned. "
        f'Live, such rows will alert unless you give a condition such as running = "abs(`{witness}`) > {level:.3g}".'
    )
    return ~down, [Finding("check", "shutdown", text)]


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
