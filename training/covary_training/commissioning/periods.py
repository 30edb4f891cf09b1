"""The time base of a table, and the rows that may be learned from."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from covary.arrays import Bools, Floats, Ints
from covary.checks.clock import ON_TIME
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


def segments(frame: pd.DataFrame, usable: Bools, period: float | None, unit_starts: Sequence[int] = ()) -> Ints:
    """The number of each usable row's unbroken stretch, which ends where rows are left out or times are missing."""
    rows = np.flatnonzero(usable)
    broken = (np.diff(rows) > 1) | np.isin(rows[1:], unit_starts)
    if period:
        broken |= np.diff(row_times(frame)[rows]) > (1 + ON_TIME) * period
    return np.append(0, np.cumsum(broken))


def rows_within(frame: pd.DataFrame, start: Moment, end: Moment) -> Bools:
    return (_position(frame, start) >= 0) & (_position(frame, end, closing=True) <= 0)


def usable_rows(frame: pd.DataFrame, config: Config) -> tuple[Bools, list[Finding]]:
    usable, findings = np.ones(len(frame), bool), []
    for start, end in config.exclude:
        inside = rows_within(frame, start, end)
        if not inside.any():
            raise ValueError(f"the excluded period from {start} to {end} holds no row")
        usable &= ~inside
        findings.append(Finding("note", "excluded", f"{inside.sum():,} rows from {start} to {end} are excluded."))
    running = condition(config.running, frame) != 0 if config.running else None
    usable, found = in_operation(frame.drop(columns=list(config.targets)), usable, running)
    return usable, findings + found


def in_operation(tags: pd.DataFrame, wanted: Bools, running: Bools | None) -> tuple[Bools, list[Finding]]:
    """The wanted rows on which the unit ran and the historian recorded. With no `running`, shutdowns are looked for."""
    if running is None:
        usable, findings = _without_shutdowns(tags, wanted)
    else:
        text = f"{(~running).sum():,} rows fail the running condition; they are neither learned nor alarmed."
        usable, findings = wanted & running, [Finding("note", "not_running", text)]
    if not usable.any():
        return usable, findings
    # Rows that the historian missed altogether say nothing about any one column.
    filled = tags.notna().to_numpy().sum(axis=1)
    recorded = filled > 0.5 * np.quantile(filled[usable], 0.75)
    if (share := np.mean(~recorded[usable])) > 0.1:
        text = f"{share:.0%} of rows lack most tags; they are not learned, and live would be `bad`. "
        findings.append(Finding("check", "unrecorded", text + "If slow tags are stored less often, give --hold."))
    return usable & recorded, findings


def _without_shutdowns(frame: pd.DataFrame, wanted: Bools) -> tuple[Bools, list[Finding]]:
    """Periods in which many tags fall to about zero together. Learned as normal, they would dwarf any real fault."""
    columns = ((name, np.where(wanted, frame[name], np.nan)) for name in frame.select_dtypes("float").columns)
    fallen = {name: patterns.collapsed(values) for name, values in columns if np.isfinite(values).any()}
    counts = sum((rows.astype(np.int32) for rows in fallen.values()), np.zeros(len(frame)))
    down = counts >= max(2, SHUT_SHARE * len(fallen))
    lengths = patterns.run_lengths(down)
    if not down.any() or lengths[lengths >= 5].sum() < 0.8 * down.sum():
        return wanted, []
    witness = min(fallen, key=lambda name: (fallen[name] != down).sum())
    level = 0.15 * np.nanmedian(np.abs(frame[witness].to_numpy()[wanted & ~down]))
    text = (
        f"On {down.sum():,} rows many tags fall to about zero, as in a shutdown; those are not learned. "
        f'Live, such rows will alert unless you give a condition such as running = "abs(`{witness}`) > {level:.3g}".'
    )
    return wanted & ~down, [Finding("check", "shutdown", text)]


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
