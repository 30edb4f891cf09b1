"""Tags on different clocks onto one. No value is put on a row before its own time."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from covary_tables.account import Account, TableError
from covary_tables.combine.stacking import stack_columns
from covary_tables.options import ReadOptions, nanoseconds
from covary_tables.time.dates import DAY, HOUR, SECOND
from covary_tables.time.ordering import TimedFrame, shares_time
from covary_tables.time.timestamps import Times
from covary_tables.vocabulary import STATE

MAX_CELLS = 500_000_000
EVENT_FILL = 0.6  # a tag that fills less of a wide table is not scanned with its rows
_CARRIED = "carried forward from the tag's latest sample"  # one note in the account, whoever holds the value
_ROUND_PERIODS = np.array(
    [SECOND // 1000 * n for n in (1, 10, 100, 200, 500)]
    + [SECOND * n * scale for scale in (1, 60) for n in (1, 2, 5, 10, 15, 20, 30)]
    + [HOUR * n for n in (1, 2, 4, 6, 8, 12, 24, 168)]
)


@dataclass(frozen=True)
class _Samples:
    name: str
    times: Times  # rising, on an axis that runs straight through clock changes
    values: pd.Series
    file_step: int  # of the file it came in; 0 where each tag has a pace of its own
    beside_target: bool
    on_change: bool = False  # a state, of which only the changes were stored


def is_event_log(filled: Sequence[int], rows: int) -> bool:
    """Whether a wide table has a row for each change of any tag, so that every tag is blank on most rows."""
    return rows >= 20 and max(filled, default=0) < EVENT_FILL * rows and sum(filled) >= 0.95 * rows


def needs_aligning(tables: Sequence[TimedFrame], options: ReadOptions) -> bool:
    frame = tables[0].frame
    thin = tables[0].wide and frame.iloc[:, 0].count() < EVENT_FILL * len(frame)  # spares most tables a full count
    events = thin and is_event_log(frame.count().tolist(), len(frame))
    rivals = not tables[0].wide and shares_time(tables[0]).any()  # `align` refuses these
    return bool(len(tables) > 1 or options.period or options.hold or events or rivals)


def held_states(timed: TimedFrame, sparse: set[str], account: Account) -> TimedFrame:
    """A wide table, with the blanks filled in each state that is written only on change."""
    frame = timed.frame.copy(deep=False)
    for name in (name for name, kind in frame.dtypes.items() if kind == "category" or STATE.search(name)):
        values = frame[name]  # without a telling name, a state is known by being given on the first row
        state = name not in sparse and (STATE.search(name) or (values.iloc[:1].count() and values.nunique() > 1))
        thin = state and values.count() < EVENT_FILL * len(values) and _changes_only(values.dropna())
        if thin and not is_event_log(timed.frame.count().tolist(), len(values)):  # there, `align` holds every tag
            frame[name] = held = values.ffill()
            account.add(held.count() - values.count(), "value", _CARRIED, name)
    return replace(timed, frame=frame)


def _changes_only(values: pd.Series) -> bool:
    """Whether nearly every sample differs from the one before. Loggers also repeat a value now and then."""
    return bool((values != values.shift()).mean() >= 0.8)


def _is_state(name: str, values: pd.Series, times: Times) -> bool:
    """Whether samples are the changes of a mode, a switch or a set-point, which holds until the next."""
    switch = values.dtype.kind == "O" or values.iloc[:100].dropna().isin((0, 1)).all()
    if switch or STATE.search(name):
        return _changes_only(values) or not _regular(times)
    return bool(2 * values.iloc[:100].nunique() <= min(len(values) + 1, 20) and (values != values.shift()).all())


def align(tables: Sequence[TimedFrame], options: ReadOptions, sparse: set[str], account: Account) -> TimedFrame:
    ends = np.unique(np.concatenate([(timed.times[timed.fold] // HOUR + 1) * HOUR for timed in tables]))
    tags = _samples(tables, ends, sparse, options)
    pace = [tag for tag in tags if not (tag.name in sparse or tag.beside_target or tag.on_change) and len(tag.times)]
    if not (pace := pace or [tag for tag in tags if len(tag.times)]):
        raise TableError("There are no values to align.")
    clock = _grid(pace, nanoseconds(options.period), len(tags)) if options.period else _clock(pace, len(tags), account)
    _check_size(len(clock), len(tags))
    step = _step(clock) or (nanoseconds(options.period) if options.period else DAY)
    columns = {}
    for tag in tags:
        slow_file = tag.file_step >= max(10 * step, HOUR) and not options.hold
        lab = (slow_file and not tag.on_change) or (tag.beside_target and tag.file_step > step)
        lab = lab or tag.name in sparse or tag.values.dtype.kind == "M"
        picks = _placed(tag, clock, step, account) if lab else _held(tag, clock, step, options, account)
        columns[tag.name] = tag.values.array.take(picks, allow_fill=True)
        unused = tag.values.notna().to_numpy(copy=True)
        unused[picks[picks >= 0]] = False
        account.add(unused.sum(), "value", "dropped: replaced before the next row, or far from any row", tag.name)
    repeats = ends + HOUR * np.arange(len(ends))  # where each second pass begins on the straight axis
    passed = np.searchsorted(repeats, clock, side="right")
    fold = passed > np.searchsorted(repeats + HOUR, clock, side="right")
    return TimedFrame(pd.DataFrame(columns), clock - passed * HOUR, fold, tables[0].zoned)


def _samples(tables: Sequence[TimedFrame], ends: Times, sparse: set[str], options: ReadOptions) -> list[_Samples]:
    # A long file came apart into its series, but is a lab's file or not as a whole, at the pace of the fastest.
    files = [k if timed.wide else timed.origin for k, timed in enumerate(tables)]
    paces = dict(sorted(zip(files, (_step(t.times) for t in tables), strict=True), key=lambda p: -(p[1] or np.inf)))
    labs = {file for file, timed in zip(files, tables, strict=True) if not sparse.isdisjoint(timed.frame.columns)}
    largest, found = int(np.argmax([len(timed.times) for timed in tables])), dict[str, list[_Samples]]()
    for file, timed in zip(files, tables, strict=True):
        times = timed.times + HOUR * (np.searchsorted(ends, timed.times, side="right") + timed.fold)
        pace, main = paces[file], file == files[largest]
        lab = file in labs and 2 * len(times) <= len(tables[largest].times) and pace != paces[files[largest]]
        filled, resampled = timed.frame.count(), options.period or options.hold
        events = timed.wide and is_event_log(filled.tolist(), len(times))
        step = pace * (not (events and main) if timed.wide else lab or (pace >= HOUR and not main))
        for name, values in timed.frame.items():
            # Where blanks are the rule they mean "no new sample"; elsewhere a blank is a bad value and ends a hold.
            thin = events or (timed.wide and resampled and filled[name] < EVENT_FILL * len(times))
            rows = values.notna().to_numpy() if thin else slice(None)
            found.setdefault(name, []).append(_Samples(name, times[rows], values.iloc[rows], step, lab))
    return [_joined(parts, options) for parts in found.values()]


def _joined(parts: list[_Samples], options: ReadOptions) -> _Samples:
    name, values = parts[0].name, stack_columns([part.values for part in parts])
    times = np.concatenate([part.times for part in parts])
    if not (np.diff(times) > 0).all():
        order = np.lexsort((values.notna().to_numpy(), times))  # a value comes after a blank of the same time
        times, values = times[order], values.iloc[order]
        rivals = np.flatnonzero((np.diff(times) == 0) & (values.notna() & (values != values.shift(-1))).iloc[:-1])
        if len(rivals) and not options.period:
            raise TableError(
                f"{name!r} has two values at one time ({len(rivals):,} times), such as {values.iloc[rivals[0]]} and "
                f"{values.iloc[rivals[0] + 1]} at {pd.Timestamp(times[rivals[0]])}. If another column tells them "
                "apart, add it to --tag-column. To take the last value before each row, give --period."
            )
    step, lab = min(part.file_step for part in parts), all(part.beside_target for part in parts)
    return _Samples(name, times, values, step, lab, _is_state(name, values, times))


def _gaps(times: Times) -> Times:
    gaps = np.diff(times)
    return gaps[gaps > 0]


def _step(times: Times) -> int:
    return int(np.quantile(gaps, 0.5, method="lower")) if len(gaps := _gaps(times)) else 0


def _clock(tags: list[_Samples], width: int, account: Account) -> Times:
    """The tags' own times if they share a scan, else a round period near their typical one."""
    clocks = Counter(tag.times.tobytes() for tag in tags)
    distinct = [(np.unique(np.frombuffer(times, np.int64)), count) for times, count in clocks.items()]
    union, position = np.unique(np.concatenate([times for times, _ in distinct]), return_inverse=True)
    busiest = max((times for times, _ in distinct), key=len)
    if len(busiest) < 2 or (_step(union) >= _step(busiest) and _gaps(union).min() >= _gaps(busiest).min()):
        return union
    # Each tag votes for its own times, with as many votes as it has samples.
    votes = np.bincount(position, np.concatenate([np.full(len(times), len(times) * n) for times, n in distinct]))
    common = union[2 * votes > sum(len(times) * count for times, count in distinct)]
    shared = len(common) > 0.5 * len(union) or _regular(common) or any(tag.file_step for tag in tags)
    if shared and len(common) >= 0.8 * len(busiest):
        return np.asarray(common)
    typical = np.median([step for tag in tags if (step := _step(tag.times))])
    period = int(_ROUND_PERIODS[np.abs(np.log(_ROUND_PERIODS / typical)).argmin()])
    grid = _grid(tags, period, width)
    account.add(len(grid), "row", f"made, {period / SECOND:g} s apart, as the tags share no clock; --period sets this")
    return grid


def _regular(times: Times) -> bool:
    return len(gaps := _gaps(times)) > 1 and bool((np.abs(gaps / _step(times) - 1) < 0.2).mean() >= 0.6)


def _grid(tags: list[_Samples], period: int, width: int) -> Times:
    first = -(-min(int(tag.times[0]) for tag in tags) // period)
    last = -(-max(int(tag.times[-1]) for tag in tags) // period)
    _check_size(last - first + 1, width)
    return np.arange(first, last + 1) * period


def _check_size(rows: int, width: int) -> None:
    if rows * (width + 4) > MAX_CELLS:
        cause = f"Aligned, this would be {rows:,} rows of {width:,} tags, above the limit of {MAX_CELLS:,} cells."
        raise TableError(f"{cause} Give a longer --period, or remove rows with stray dates.")


def _placed(tag: _Samples, clock: Times, step: int, account: Account) -> Times:
    """Each sample on the first row at or after its time."""
    samples = np.flatnonzero(tag.values.notna().to_numpy())
    rows = np.searchsorted(clock, tag.times[samples])
    late = clock[np.minimum(rows, len(clock) - 1)] - tag.times[samples]
    near = (late >= 0) & (late < np.where(rows == 0, step, 1.5 * step))
    picks = np.full(len(clock), -1)
    np.maximum.at(picks, rows[near], samples[near])
    account.add(int((late[near] > 0).sum()), "value", "taken as lab results and put on the next row only", tag.name)
    return picks


def _held(tag: _Samples, clock: Times, step: int, options: ReadOptions, account: Account) -> Times:
    """On each row the latest sample, unless it is overdue."""
    picks = np.searchsorted(tag.times, clock, side="right") - 1
    if not len(tag.times):
        return picks
    age = clock - tag.times[picks]
    exact = int((age == 0).sum())
    span = np.searchsorted(clock, tag.times[-1], side="right") - np.searchsorted(clock, tag.times[0])
    gaps = _gaps(tag.times)
    if options.hold:
        limit = float(nanoseconds(options.hold))
    elif exact == len(gaps) + 1 > 1 and exact >= 0.6 * span and _step(tag.times) <= 1.2 * step:
        limit = 0  # scanned with every row, so a row without it is a gap
    elif tag.on_change or (len(gaps) < 10 and not _regular(tag.times) and not tag.file_step):
        limit = np.inf  # a set-point or a mode
    elif _regular(tag.times) or len(gaps) < 10:
        limit = max(1.5 * _step(tag.times), step)
    else:
        limit = max(min(1.5 * np.quantile(gaps, 0.99), 100 * _step(tag.times)), step)
    picks[(age < 0) | (age > limit)] = -1
    carried = (picks >= 0) & (age > 0) & tag.values.notna().to_numpy()[picks]
    account.add(carried.sum(), "value", _CARRIED, tag.name)
    return picks
