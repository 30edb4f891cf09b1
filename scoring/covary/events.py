"""Every change that the engine reports: alerts, suspects, upsets and acceptances, each with its cause."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covary.engine import Engine
from covary.rows import ALERTS, CHANGED, SENSOR_FAULTS, Mark, Reason, Results, Rows, fault_name, reason_names

MOST_TAGS = 5
SUSPECT, UPSET, ACCEPTANCE = "suspect", "upset", "acceptance"
_COLLINEARITY, _EXTRAPOLATION = range(len(ALERTS))


@dataclass(frozen=True)
class Involved:
    """A tag's part in an event, in engineering units. What is not known is None."""

    tag: str
    measured: float | None
    expected: float | None
    excess: float | None  # beyond the training range
    contribution: float | None
    causes: tuple[str, ...]  # why it is suspect, if it is
    offset: float | None  # how far it is believed to read high
    probability: float | None  # that it has failed


@dataclass(frozen=True)
class Event:
    row: int
    time: float
    kind: str  # one of ALERTS, or SUSPECT, UPSET or ACCEPTANCE
    raised: bool  # it began; otherwise it ended
    index: float | None
    cause: str
    tags: tuple[Involved, ...]  # the first MOST_TAGS
    tag_count: int  # of all that are concerned
    onset: float | None  # when what began is thought to have done so
    process_change: float | None  # the probability that the process has changed


class _Change(NamedTuple):
    kind: str
    raised: bool
    cause: str
    tags: list[int]
    place: int = _COLLINEARITY  # in ALERTS, of the index that goes with it


def events(model: Engine, rows: Rows, results: Results, most_rows: int | None = None) -> list[Event]:
    """In order of time. With `most_rows`, changes of suspects are given for only so many of the last rows with any."""
    marked = np.flatnonzero(results.marks == Mark.SUSPECTS_CHANGED)
    changed = results.changes.any(axis=1) | (results.marks > Mark.SUSPECTS_CHANGED)
    changed[marked[-(most_rows or len(marked)) :]] = True
    return [
        _event(model, rows, results, row, change)
        for row in np.flatnonzero(changed).tolist()
        for change in _changes(model, results, row)
    ]


def explained(model: Engine, rows: Rows, results: Results, row: int, kind: int) -> Event:
    """A standing alert, as if it had been raised on this row."""
    return _event(model, rows, results, row, _raising(model, results, row, kind))


def suspected(model: Engine, rows: Rows, results: Results, row: int, tag: int) -> Event:
    """A standing suspect, as if it alone had been named on this row."""
    cause = fault_name(int(results.causes[row, tag]), int(results.suspects[row, tag]))
    return _event(model, rows, results, row, _Change(SUSPECT, True, cause, [tag]))


def _changes(model: Engine, results: Results, row: int) -> Iterator[_Change]:
    """Tags that change together for one cause make one event."""
    marks, by_cause = Mark(int(results.marks[row])), dict[str, list[int]]()
    for j in np.flatnonzero(results.causes[row] & CHANGED).tolist():
        by_cause.setdefault(fault_name(int(results.causes[row, j]), int(results.suspects[row, j])), []).append(j)
    for cause, tags in by_cause.items():
        yield _Change(SUSPECT, bool(cause), cause or _ending(results, row), tags)
    for kind in np.flatnonzero(results.changes[row]).tolist():
        cleared = _Change(ALERTS[kind], False, _ending(results, row), [], kind)
        yield _raising(model, results, row, kind) if results.changes[row, kind] > 0 else cleared
    if marks & Mark.UPSET_BEGAN:
        yield _Change(UPSET, True, "process_upset", _leading(results, row))
    if marks & Mark.UPSET_ENDED:
        yield _Change(UPSET, False, _ending(results, row), [])
    if marks & Mark.ACCEPTED:
        accepted = np.flatnonzero(results.suspects[row] & SENSOR_FAULTS).tolist()
        yield _Change(ACCEPTANCE, True, "stood_long_enough", accepted)


def _event(model: Engine, rows: Rows, results: Results, row: int, change: _Change) -> Event:
    kind, raised, cause, tags, place = change
    return Event(
        row=row,
        time=float(results.times[row]),
        kind=kind,
        raised=raised,
        index=_known(results.indices[row, place]),
        cause=cause,
        tags=tuple(_involved(model, rows, results, row, j) for j in tags[:MOST_TAGS]),
        tag_count=len(tags),
        onset=_known(results.onsets[row]) if raised else None,
        process_change=_known(results.process_change[row]),
    )


def _involved(model: Engine, rows: Rows, results: Results, row: int, j: int) -> Involved:
    tables = (rows.values, results.corrected, results.excess, results.contributions)
    measured, expected, excess, contribution = (_known(table[row, j]) for table in tables)
    causes = tuple(reason_names(int(results.suspects[row, j])))
    offset, probability = _known(results.offsets[row, j]), _known(results.probabilities[row, j])
    return Involved(model.schema.tags[j], measured, expected, excess, contribution, causes, offset, probability)


def _raising(model: Engine, results: Results, row: int, kind: int) -> _Change:
    cause, tags = _why_extrapolating(model, results, row) if kind == _EXTRAPOLATION else _why_violated(results, row)
    return _Change(ALERTS[kind], True, cause, tags, kind)


def _why_extrapolating(model: Engine, results: Results, row: int) -> tuple[str, list[int]]:
    beyond = np.abs(results.excess[row]) / [tag.margin for tag in model.manifest.tags]
    ranked = [int(j) for j in np.argsort(-beyond) if beyond[j] > 0]
    return "outside_tag_range" if beyond.max() > 1 else "unseen_operating_point", ranked


def _why_violated(results: Results, row: int) -> tuple[str, list[int]]:
    if results.reasons[row] & Reason.PROCESS_UPSET:
        return "process_upset", _leading(results, row)
    blamed = [j for j in _by_contribution(results, row) if results.suspects[row, j] & SENSOR_FAULTS]
    return ("sensor_fault", blamed) if blamed else ("small_lasting_violation", _leading(results, row))


def _leading(results: Results, row: int) -> list[int]:
    """The tags that have at least an even share of the collinearity index."""
    shares = np.abs(results.contributions[row])
    return _by_contribution(results, row)[: max(int(np.count_nonzero(shares >= shares.mean())), 1)]


def _by_contribution(results: Results, row: int) -> list[int]:
    return [int(j) for j in np.argsort(-np.abs(results.contributions[row]))]


def _ending(results: Results, row: int) -> str:
    return "not_running" if results.reasons[row] & Reason.NOT_RUNNING else "back_within_limit"


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
