"""A file through a model, and totals of how the model did on it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from covary.arrays import Bytes, Floats, Ints
from covary.engine import Engine
from covary.frames import FrameScorer, LabSamples, on_sampling_rows
from covary.names import listing
from covary.rows import ALERTS, Reason, Results, Status
from covary.text import ALERT_NAMES
from covary_tables.overlap import ahead
from covary_training.evaluation.files import DataFiles, delay_rows
from covary_training.progress import reached

CHUNK_VALUES = 1_000_000


@dataclass(frozen=True)
class Accuracy:
    target: str
    results: int
    error: float  # RMS
    bias: float  # mean of estimate minus result
    coverage: float  # share of results inside the 90% interval
    expected_error: float


class ScoredRows(NamedTuple):
    """Scored rows that a lab result may belong to."""

    numbers: Ints
    times: Floats
    estimates: Floats
    target_status: Bytes
    reasons: NDArray[np.uint32]


class Backtest:
    """Totals over consecutive frames, in bounded memory."""

    def __init__(self, model: Engine) -> None:
        self.model, self.rows = model, 0
        self.statuses, self.alerting, self.raised = np.zeros(3, np.int64), np.zeros(2, np.int64), np.zeros(2, np.int64)
        self.suspect, self.missing = np.zeros((2, len(model.schema.tags)), np.int64)
        self.notes: list[str] = []
        self._samples = LabSamples(model.manifest.targets)
        self._past: ScoredRows | None = None
        self._sums = np.zeros((len(model.schema.targets), 4))  # results, squared misses, misses, inside the interval

    def add(self, frame: pd.DataFrame, results: Results) -> None:
        self.rows += len(frame)
        self.statuses += np.bincount(results.status, minlength=3)
        self.alerting += results.alerts.sum(axis=0)
        self.raised += (results.changes > 0).sum(axis=0)
        self.suspect += (results.suspects > 0).sum(axis=0)
        self.missing += (results.suspects & int(Reason.MISSING) > 0).sum(axis=0)
        if self._samples.present(frame):
            numbers = np.arange(self.rows - len(frame), self.rows)
            past = ScoredRows(numbers, results.times, results.estimates, results.target_status, results.reasons)
            if self._past:
                past = ScoredRows._make(np.concatenate([self._past[k], past[k]]) for k in range(len(past)))
            samples = np.full((len(past.times), len(self._sums), 2), np.nan)
            samples[len(samples) - len(frame) :] = self._samples.take(frame, results.times)
            for t, lab in enumerate(on_sampling_rows(samples, past.times).T):
                rows = np.flatnonzero(np.isfinite(lab))
                self.pair(t, lab[rows], ScoredRows._make(field[rows] for field in past))
            self._past = ScoredRows._make(field[-self.model.manifest.lab_window :] for field in past)

    def pair(self, t: int, lab: Floats, sampled: ScoredRows) -> None:
        """Results for target `t`, with the rows on which they were sampled."""
        estimated = np.isfinite(sampled.estimates[:, t, 0])
        lab, (value, _, low, high) = lab[estimated], sampled.estimates[estimated, t].T
        self._sums[t] += len(lab), ((value - lab) ** 2).sum(), (value - lab).sum(), ((low <= lab) & (lab <= high)).sum()

    def accuracy(self) -> Iterator[Accuracy]:
        for target, (count, squares, misses, inside) in zip(self.model.manifest.targets, self._sums, strict=True):
            if count:
                yield Accuracy(
                    target.name, int(count), np.sqrt(squares / count), misses / count, inside / count, target.error
                )

    def lines(self) -> Iterator[str]:
        yield from self.notes
        rows, tags = max(self.rows, 1), self.model.schema.tags
        yield f"{self.rows:,} rows: " + ", ".join(f"{self.statuses[s] / rows:.1%} {s.name.lower()}" for s in Status)
        for kind, alerting, raised in zip(ALERTS, self.alerting, self.raised, strict=True):
            yield f"{ALERT_NAMES[kind]}: alert on for {alerting / rows:.1%} of rows, raised {raised:,} times"
        if absent := [tag for tag, count in zip(tags, self.missing, strict=True) if count == rows]:
            yield f"no value at all: {listing(absent)}"
        if self.suspect.any():
            worst = [j for j in np.argsort(-self.suspect, kind="stable") if self.suspect[j]]
            yield "suspect: " + listing(f"{tags[j]} ({self.suspect[j]:,} rows)" for j in worst)
        for a in self.accuracy():
            yield (
                f"{a.target}: error {a.error:.4g} over {a.results:,} lab results ({a.expected_error:.4g} expected), "
                f"mean offset {a.bias:+.3g}, {a.coverage:.0%} inside the 90% interval"
            )


def scored(backtest: Backtest, files: DataFiles, lab_delay: int | str | None) -> Iterator[tuple[pd.DataFrame, Results]]:
    """Each chunk of the files with its results, which are also added to the backtest."""
    manifest = backtest.model.manifest
    files = files.one_unit(manifest)
    if files.unit is not None and files.unit_column is None:
        raise ValueError("this model has no unit column, so --unit needs --unit-column")

    def frames() -> Iterator[pd.DataFrame]:
        done, size = 0, max(CHUNK_VALUES // len(manifest.tags), 1)
        reached("scoring", 0)
        for table in files.tables(manifest):
            backtest.notes += [f"Reading: {note}" for note in table.account]
            for start in range(0, len(table.frame), size):
                reached("scoring", (done + start) / (done + len(table.frame) + table.rows_after))
                yield table.frame.iloc[start : start + size]
            done += len(table.frame)

    # Reading, scoring and the caller's work overlap.
    with ThreadPoolExecutor(1) as helper:
        scorer = FrameScorer(backtest.model.helped_by(helper), delay_rows(manifest, lab_delay), files.unit or "")
        for frame, results in ahead((frame, scorer.results(frame)) for frame in ahead(frames())):
            backtest.add(frame, results)
            yield frame, results
    reached("scoring", 1)
