"""Both indices, and the gravest of the engine's alerts, over consecutive rows in bounded memory."""

from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from covary.arrays import Bools, Floats, Ints
from covary.engine import Engine
from covary.events import Event, events, explained
from covary.rows import ALERTS, SENSOR_FAULTS, Reason, Results, Rows, Status
from covary_training.evaluation.buckets import Buckets, Envelope
from covary_training.evaluation.wording import grain, moment
from covary_training.numerics.series import runs

MOST_EPISODES = 12
Kept = TypeVar("Kept")


class KeptRow(NamedTuple):
    """One row, from which the engine can later tell its events."""

    rows: Rows
    results: Results

    @classmethod
    def of(cls, values: Floats, results: Results, row: int) -> "KeptRow":
        """Copies, since a view would keep the whole chunk alive."""
        return cls(Rows(values[[row]]), results.chosen(np.array([row])))


def gravity(sizes: Floats) -> Floats:
    """What each row adds to an event's gravity: by how many limits it is past the limit. `sizes` are in limits."""
    return np.fmax(sizes - 1, 0.0)


def gravest(starts: Ints, stops: Ints, added: Floats) -> list[int]:
    """Which of a chunk's events may be worth keeping: the gravest, and those that may go on in another chunk."""
    totals = np.append(0.0, np.cumsum(added))
    order = np.lexsort((starts - stops, totals[starts] - totals[stops]))
    return sorted({0, *order[:MOST_EPISODES].tolist(), len(starts) - 1}) if len(starts) else []


@dataclass(frozen=True)
class Peak(Generic[Kept]):
    """The highest of some rows, with what is kept of it."""

    rows: int
    index: float
    row: Kept

    def joined(self, later: "Peak[Kept]") -> "Peak[Kept]":
        return replace(self if self.index >= later.index else later, rows=self.rows + later.rows)


@dataclass(frozen=True)
class Episode:
    """One alert, from the engine's raise to its clear."""

    kind: int  # in ALERTS
    start: float  # seconds since 1970, or the row if there are no times
    first: KeptRow
    rows: int
    gravity: float
    peaks: tuple[Peak[KeptRow], ...]  # of all its rows, of those judged a process upset, and of those with a tag named
    standing: bool  # still on at the last row seen

    @property
    def peak(self) -> float:
        return self.peaks[0].index

    @property
    def telling(self) -> Peak[KeptRow]:
        """The worst row under the cause that prevailed, since a single row may be misjudged."""
        prevailing = max(self.peaks[1:], key=lambda peak: peak.rows)
        return prevailing if prevailing.rows else self.peaks[0]

    def joined(self, later: "Episode") -> "Episode":
        peaks = tuple(a.joined(b) for a, b in zip(self.peaks, later.peaks, strict=True))
        rows, total = self.rows + later.rows, self.gravity + later.gravity
        return replace(self, rows=rows, gravity=total, peaks=peaks, standing=later.standing)


class Told(NamedTuple):
    """An episode in the engine's words."""

    episode: Episode
    raised: Event  # as a server would have logged it
    worst: Event


class AlertLog:
    def __init__(self, model: Engine) -> None:
        self.model, self.rows, self.timed = model, 0, False
        self.alerting, self.raised = np.zeros((2, len(ALERTS)), np.int64)
        self.unexplained = 0  # rows of collinearity alert that failed sensors do not account for
        self.reasons = dict.fromkeys(Reason, 0)
        self.series = Envelope()  # the place in time, then each index
        self.alerts_on, self.statuses = Buckets(np.logical_or), Buckets(np.logical_or)  # a column for each
        self._episodes: list[Episode] = []
        self.grain = grain(np.empty(0))

    @property
    def running(self) -> int:
        return self.rows - self.reasons[Reason.NOT_RUNNING]

    def places(self, results: Results, timed: bool) -> Floats:
        """Of the rows that are added next."""
        return results.times if timed else np.arange(self.rows, self.rows + len(results.times), dtype=np.float64)

    def when(self, place: float) -> str:
        return moment(place, self.grain if self.timed else None)

    def add(self, values: Floats, results: Results, timed: bool, counted: Bools | None = None) -> None:
        """An alert stands through the rows that are not `counted`, but they add nothing to its length."""
        places, counted = self.places(results, timed), np.ones(len(values), bool) if counted is None else counted
        self.rows, self.timed, alerts = self.rows + len(values), timed, results.alerts & counted[:, None]
        self.grain = grain(places, self.grain)
        self.series.add(np.column_stack([places, results.indices]))
        self.alerts_on.add(alerts)
        self.statuses.add(results.status[:, None] == np.array(list(Status)))
        self.alerting += alerts.sum(axis=0)
        self.raised += (results.changes > 0).sum(axis=0)
        upset, named = (results.reasons & int(cause) > 0 for cause in (Reason.PROCESS_UPSET, SENSOR_FAULTS))
        self.unexplained += int(np.count_nonzero(alerts[:, 0] & (results.status != Status.BAD) & (upset | ~named)))
        for reason in Reason(int(np.bitwise_or.reduce(results.reasons))):
            self.reasons[reason] += int(np.count_nonzero(results.reasons & int(reason)))
        for kind, causes in enumerate([(upset, named), (np.zeros_like(upset),) * 2]):
            self._follow(kind, places, values, results, counted, causes)

    def episodes(self, most: int | None = MOST_EPISODES) -> list[Told]:
        """The gravest alerts, the gravest first. With no `most`, also any other that still stands."""
        told = []
        for episode in self._episodes[:most]:
            raised = next(e for e in events(self.model, *episode.first) if e.kind == ALERTS[episode.kind])
            told.append(Told(episode, raised, explained(self.model, *episode.telling.row, 0, episode.kind)))
        return told

    def _follow(
        self, kind: int, places: Floats, values: Floats, results: Results, counted: Bools, causes: tuple[Bools, ...]
    ) -> None:
        def peak(start: int, index: Floats) -> Peak[KeptRow]:
            return Peak(int((index > 1).sum()), index.max(), KeptRow.of(values, results, start + int(index.argmax())))

        on, index = results.alerts[:, kind], np.nan_to_num(results.indices[:, kind])
        # The collinearity index grows with the square of a fault.
        indices, added = [index, *(index * cause for cause in causes)], gravity(index if kind else np.sqrt(index))
        kept = [each for each in self._episodes if not (each.standing and each.kind == kind)]
        earlier = next((each for each in self._episodes if each.standing and each.kind == kind), None)
        if earlier and (not on[0] or results.changes[0, kind] > 0):  # another unit's first row may raise its own
            kept.append(replace(earlier, standing=False))
            earlier = None
        starts, stops = runs(on).T
        for k in gravest(starts, stops, added):
            start, stop = int(starts[k]), int(stops[k])
            peaks, first = tuple(peak(start, each[start:stop]) for each in indices), KeptRow.of(values, results, start)
            rows, total = int(counted[start:stop].sum()), float(added[start:stop].sum())
            episode = Episode(kind, places[start], first, rows, total, peaks, stop == len(on))
            kept.append(earlier.joined(episode) if earlier and start == 0 else episode)
        kept.sort(key=lambda each: (-each.gravity, -each.rows, each.start, each.kind))
        self._episodes = kept[:MOST_EPISODES] + [each for each in kept[MOST_EPISODES:] if each.standing]
