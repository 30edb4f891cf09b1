"""Each tag's faults over consecutive rows, as the engine names and clears them, in bounded memory."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from covary.arrays import Floats, Ints
from covary.bundle.manifest import Tag
from covary.checks.tags import ABSENT
from covary.engine import Engine
from covary.events import Event, Involved, suspected
from covary.rows import CHANGED, Cause, Reason, Results, Rows, Status
from covary_training.evaluation.alert_log import Peak, gravest, gravity
from covary_training.evaluation.buckets import Buckets

MOST_FAULTS = 3  # for each tag
LEAST_GRAVITY = 0.5  # of a row on which a tag is suspect, also if it has no reading to be off
TRUSTED, UNREAD, MISREAD = range(3)


@dataclass(frozen=True)
class Fault:
    """Rows on end on which one tag had no usable reading, or a wrong one."""

    start: float  # where the engine thinks that it began: seconds since 1970, or the row if there are no times
    rows: int
    gravity: float
    total_error: float  # in engineering units, over its rows
    peaks: Mapping[Cause, Peak[Event]]  # by how the engine took it to fail; sizes are in the tag's limits
    standing: bool

    @property
    def worst(self) -> Event:
        """Under the cause that prevailed: a step looks like a spike on its first row."""
        return max(sorted(self.peaks.items()), key=lambda item: item[1].rows)[1].row

    @property
    def reading(self) -> Involved:
        return self.worst.tags[0]

    @property
    def mean_error(self) -> float:
        return self.total_error / self.rows

    def joined(self, later: "Fault") -> "Fault":
        peaks = {**self.peaks}
        peaks |= {cause: peaks[cause].joined(peak) if cause in peaks else peak for cause, peak in later.peaks.items()}
        sums = self.rows + later.rows, self.gravity + later.gravity, self.total_error + later.total_error
        return Fault(self.start, *sums, peaks, later.standing)


@dataclass(frozen=True)
class Suspect:
    tag: Tag
    position: int
    rows: int  # of those that could be judged: where all tags are lost at once, that is no fault of each
    faults: tuple[Fault, ...]  # the gravest first; and any that still stands
    times: int  # that it was named

    @property
    def standing(self) -> bool:
        return any(fault.standing for fault in self.faults)


class SuspectLog:
    def __init__(self, model: Engine) -> None:
        self.model, tags = model, len(model.manifest.tags)
        self.flags = Buckets(np.bitwise_or)
        self._rows, self._times, self._states = np.zeros((3, tags), np.int64)
        self._faults: list[list[Fault]] = [[] for _ in range(tags)]

    def add(self, values: Floats, results: Results, places: Floats, timed: bool) -> None:
        flags = results.suspects * (results.status != Status.BAD)[:, None]
        self.flags.add(flags)
        self._rows += np.count_nonzero(flags, axis=0)
        for j in np.flatnonzero((results.causes >= CHANGED).any(axis=0) | (self._states != TRUSTED)).tolist():
            self._follow(j, values, results, places, timed)

    def suspects(self) -> list[Suspect]:
        """Every tag that the engine named, by its gravest fault."""
        tags = zip(self.model.manifest.tags, self._rows.tolist(), self._faults, self._times.tolist(), strict=True)
        found = [
            Suspect(tag, j, rows, tuple(faults), times) for j, (tag, rows, faults, times) in enumerate(tags) if faults
        ]
        return sorted(found, key=lambda suspect: (-suspect.faults[0].gravity, -suspect.rows))

    def _follow(self, j: int, values: Floats, results: Results, places: Floats, timed: bool) -> None:
        tag, causes, flags = self.model.manifest.tags[j], results.causes[:, j], results.suspects[:, j]
        # The engine marks each change; between them a fault stands, also through rows that it cannot judge.
        changes = np.flatnonzero(causes >= CHANGED)
        states = np.where(causes[changes] == CHANGED, TRUSTED, np.where(flags[changes] & ABSENT, UNREAD, MISREAD))
        states, starts = np.append(self._states[j], states), np.append(0, changes)
        differs = np.diff(states, prepend=-1) != 0
        states, starts = states[differs], starts[differs]
        stops, self._states[j] = np.append(starts[1:], len(causes)), states[-1]
        self._times[j] += np.count_nonzero(states[1:])
        starts, stops = starts[states != TRUSTED], stops[states != TRUSTED]

        kinds = (causes & (CHANGED - 1)) * (results.status != Status.BAD)
        errors = np.where(flags & Reason.INCONSISTENT, results.offsets[:, j], values[:, j] - results.corrected[:, j])
        errors = np.where((kinds > 0) & (flags & ABSENT == 0) & np.isfinite(errors), errors, 0.0)
        sizes = np.abs(errors) / ((tag.offset_limit or 1.0) * tag.scale)
        added, counted = np.maximum(gravity(sizes), LEAST_GRAVITY) * (kinds > 0), np.append(0, np.cumsum(kinds > 0))

        def peak(rows: Ints) -> Peak[Event]:
            row = int(rows[sizes[rows].argmax()])
            return Peak(len(rows), sizes[row], suspected(self.model, Rows(values), results, row, j))

        kept = [fault for fault in self._faults[j] if not fault.standing]
        earlier = next((fault for fault in self._faults[j] if fault.standing), None)
        for k in gravest(starts, stops, added):
            start, stop = int(starts[k]), int(stops[k])
            if earlier and stop == 0:
                kept.append(replace(earlier, standing=False))
                continue
            own, began = kinds[start:stop], results.onsets[start]
            if not timed:  # the engine's times are then a period apart
                began = places[start] - round((results.times[start] - began) / (self.model.manifest.period or 1.0))
            peaks = {Cause(kind): peak(start + np.flatnonzero(own == kind)) for kind in np.unique(own[own > 0])}
            sums = int(counted[stop] - counted[start]), float(added[start:stop].sum()), float(errors[start:stop].sum())
            fault = Fault(float(began), *sums, peaks, stop == len(causes))
            kept.append(earlier.joined(fault) if earlier and k == 0 else fault)
        kept.sort(key=lambda fault: (-fault.gravity, -fault.rows, fault.start))
        self._faults[j] = kept[:MOST_FAULTS] + [fault for fault in kept[MOST_FAULTS:] if fault.standing]
