"""Rows into time order, through repeats and clock changes.

Every decision looks at one clock hour only, so a file may be cut between any two hours.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covary_tables.account import Ledger, TableError
from covary_tables.dates import HOUR
from covary_tables.names import TIME
from covary_tables.stamps import NO_TIME, Mask, Times

_CHANGE_HOURS = (23, 0, 1, 2, 3)  # the hours that some country repeats
_CHANGE_MONTHS = (2, 3, 4, 9, 10, 11)


@dataclass(frozen=True)
class Piece:
    """Rows on one clock. The frame's own index means nothing."""

    frame: pd.DataFrame
    times: Times
    again: Mask  # the row is in the second pass of a repeated hour
    zoned: bool
    origin: str = ""
    wide: bool = True

    def __getitem__(self, rows: Mask | np.typing.NDArray[np.intp] | slice) -> "Piece":
        return replace(self, frame=self.frame.iloc[rows], times=self.times[rows], again=self.again[rows])

    def indexed(self) -> pd.DataFrame:
        index = pd.DatetimeIndex(self.times.view("datetime64[ns]"), name=TIME)
        frame = self.frame.copy(deep=False)
        frame.index = index.tz_localize("UTC") if self.zoned else index
        return frame


def in_order(piece: Piece, timezone: str | None, ledger: Ledger) -> Piece:
    """One file's rows: oldest first, without exact repeats, and in UTC if the zone is known."""
    steps = np.diff(piece.times)
    if not (steps > 0).all():
        if (steps < 0).sum() > (steps > 0).sum() and piece.times[-1] // HOUR <= piece.times[0] // HOUR:
            ledger.add(len(piece.times), "row", "reversed: the newest came first")
            piece = piece[::-1]
        if not piece.zoned:
            piece = replace(piece, again=_second_pass(piece))
            kept = "placed by the time zone" if timezone else "kept in file order; --timezone makes it unique"
            ledger.add(int(piece.again.sum()), "row", f"in an hour that repeats as the clocks went back, {kept}")
        piece = sorted_once(piece, ledger)
    return _localised(piece, timezone, ledger)


def sorted_once(piece: Piece, ledger: Ledger, count_moves: bool = True) -> Piece:
    hours = piece.times // HOUR
    order = np.lexsort((piece.times, piece.again, hours))
    if moved := int((order != np.arange(len(order))).sum()):
        ledger.add(moved * count_moves, "row", "moved into time order")
        piece = piece[order]
    shared = shares_time(piece)
    if not shared.any():
        return piece
    candidates = piece[shared]
    keys = [pd.Series(candidates.times), pd.Series(candidates.again), candidates.frame.reset_index(drop=True)]
    repeat = np.zeros(len(shared), dtype=bool)
    repeat[shared] = pd.concat(keys, axis=1, ignore_index=True).duplicated().to_numpy()
    ledger.add(int(repeat.sum()), "row", "dropped: an exact repeat")
    return piece[~repeat] if repeat.any() else piece


def shares_time(piece: Piece) -> Mask:
    """For sorted rows: whether a neighbour has the same time."""
    same = (np.diff(piece.times) == 0) & (piece.again[1:] == piece.again[:-1])
    shared = np.zeros(len(piece.times), dtype=bool)
    shared[1:] |= same
    shared[:-1] |= same
    return shared


def _second_pass(piece: Piece) -> Mask:
    again = np.zeros(len(piece.times), dtype=bool)
    hours = piece.times // HOUR
    starts = np.concatenate([[0], np.flatnonzero(np.diff(hours)) + 1, [len(hours)]])
    back = np.flatnonzero((np.diff(piece.times) <= 0) & (np.diff(hours) == 0) & np.isin(hours[1:] % 24, _CHANGE_HOURS))
    for run in np.unique(np.searchsorted(starts, back, side="right")):
        rows = slice(starts[run - 1], starts[run])
        times = piece.times[rows]
        date = pd.Timestamp(times[0])
        in_season = date.month in _CHANGE_MONTHS and date.weekday() >= (6 if date.hour < 23 else 3)
        steps = np.diff(times)
        falls = np.flatnonzero(steps < 0)
        second = np.zeros(len(times), dtype=bool)
        if len(falls) == 1 and -steps[falls[0]] >= HOUR // 2:
            second[falls[0] + 1 :] = True
            twice = np.array_equal(times[second], times[~second])
            if in_season or (twice and _differ(piece[rows], second)):
                again[rows] = second
        elif in_season and not len(falls) and len(times) % 2 == 0 and np.array_equal(times[::2], times[1::2]):
            second[1::2] = True  # hourly rows, or an export sorted by local time
            if steps[1::2].all() and _differ(piece[rows], second):
                again[rows] = second
    return again


def _differ(piece: Piece, second: Mask) -> bool:
    return not piece.frame[second].reset_index(drop=True).equals(piece.frame[~second].reset_index(drop=True))


def _localised(piece: Piece, timezone: str | None, ledger: Ledger) -> Piece:
    further = [name for name, kind in piece.frame.dtypes.items() if kind.kind == "M"]
    naive = [name for name in further if piece.frame[name].dt.tz is None]
    if timezone is None:
        if len(naive) != (0 if piece.zoned else len(further)):
            raise TableError("Some time columns state their zone and others do not. Give --timezone for the others.")
        ledger.add(piece.zoned * len(piece.times), "row", "timed in UTC, as the file states the zone")
        return piece
    frame = piece.frame.copy(deep=False)
    for name in naive:
        local = frame[name].dt.tz_localize(timezone, ambiguous=~piece.again, nonexistent="shift_forward")
        frame[name] = local.dt.tz_convert("UTC")
    piece = replace(piece, frame=frame)
    if not piece.zoned:
        index = pd.DatetimeIndex(piece.times.view("datetime64[ns]"))
        times = index.tz_localize(timezone, ambiguous=~piece.again, nonexistent="NaT").asi8
        piece = replace(piece, times=times, again=np.zeros_like(piece.again), zoned=True)
        if (skipped := times == NO_TIME).any():
            ledger.add(int(skipped.sum()), "row", f"dropped: the clocks of {timezone} skipped that time")
            piece = piece[~skipped]
    ledger.add(len(piece.times), "row", "timed in UTC")
    return piece
