"""Every raise and clear of an alert, with its cause."""

import math
from dataclasses import dataclass

import numpy as np

from covary.engine import Engine
from covary.rows import ALERTS, Reason, Results, Rows, reason_names

MOST_TAGS = 5
_FAILED = int(Reason.INCONSISTENT | Reason.FROZEN | Reason.SPIKE)


@dataclass(frozen=True)
class Involved:
    """A tag's part in an event, in engineering units. What is not known is None."""

    tag: str
    measured: float | None
    expected: float | None
    excess: float | None  # beyond the training range
    contribution: float | None
    causes: tuple[str, ...]  # why it is suspect, if it is


@dataclass(frozen=True)
class Event:
    row: int
    time: float
    kind: str  # one of ALERTS
    raised: bool
    index: float | None
    cause: str
    tags: tuple[Involved, ...]


def events(model: Engine, rows: Rows, results: Results) -> list[Event]:
    found = []
    for row, kind in np.argwhere(results.changes).tolist():
        raised = bool(results.changes[row, kind] > 0)
        cause, tags = _cause(model, results, row, kind) if raised else (_ending(results, row), [])
        involved = tuple(_involved(model, rows, results, row, j) for j in tags[:MOST_TAGS])
        index = _known(results.indices[row, kind])
        found.append(Event(row, float(results.times[row]), ALERTS[kind], raised, index, cause, involved))
    return found


def _involved(model: Engine, rows: Rows, results: Results, row: int, j: int) -> Involved:
    tables = (rows.values, results.corrected, results.excess, results.contributions)
    measured, expected, excess, contribution = (_known(table[row, j]) for table in tables)
    causes = tuple(reason_names(int(results.suspects[row, j])))
    return Involved(model.schema.tags[j], measured, expected, excess, contribution, causes)


def _cause(model: Engine, results: Results, row: int, kind: int) -> tuple[str, list[int]]:
    if ALERTS[kind] == "extrapolation":
        beyond = np.abs(results.excess[row]) / [tag.margin for tag in model.manifest.tags]
        ranked = [int(j) for j in np.argsort(-beyond) if beyond[j] > 0]
        return "outside_tag_range" if beyond.max() > 1 else "unseen_operating_point", ranked
    ranked = np.argsort(-np.abs(results.contributions[row])).tolist()
    if blamed := [j for j in ranked if results.suspects[row, j] & _FAILED]:
        return "sensor_fault", blamed
    return "process_upset" if results.reasons[row] & Reason.PROCESS_UPSET else "small_lasting_violation", ranked


def _ending(results: Results, row: int) -> str:
    return "not_running" if results.reasons[row] & Reason.NOT_RUNNING else "back_within_limit"


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
