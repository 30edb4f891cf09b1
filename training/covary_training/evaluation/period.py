"""A file through a model, and the verdict on it: what `covary score` prints and `covary report` draws."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from covary.engine import Engine
from covary.frames import FrameScorer, to_frame, to_rows
from covary.names import listing
from covary.rows import ALERTS, Mark, Reason, Results, Status
from covary.text import ALERT_NAMES
from covary_tables import write
from covary_tables.overlap import ahead
from covary_training.evaluation.alert_log import AlertLog
from covary_training.evaluation.buckets import Envelope
from covary_training.evaluation.files import DataFiles, chosen_columns, delay_rows, merged, with_columns
from covary_training.evaluation.lab_pairing import LabPairing
from covary_training.evaluation.offset_log import OffsetLog
from covary_training.evaluation.outcomes import TargetOutcome
from covary_training.evaluation.period_findings import PeriodRecord, period_findings, period_verdict
from covary_training.evaluation.suspect_log import SuspectLog
from covary_training.evaluation.wording import counted
from covary_training.findings import Finding, printed, verdict_code


@dataclass(frozen=True)
class Accuracy:
    target: str
    results: int
    error: float  # RMS
    bias: float  # mean of estimate minus result
    coverage: float  # share of results inside the 90% interval
    expected_error: float


class Period:
    """What a verdict and its charts need of consecutive frames. Call `close` after the last frame."""

    def __init__(self, model: Engine, lab_delay: int | None, charted: bool = True) -> None:
        self.model, self.statuses = model, np.zeros(len(Status), np.int64)
        self.suspect, self.missing = np.zeros((2, len(model.schema.tags)), np.int64)  # rows, by tag
        self.notes: list[str] = []  # what reading dropped or changed
        self.log, self.suspect_log, self.lab_delay, self.utc = AlertLog(model), SuspectLog(model), lab_delay, False
        self.offset_log = OffsetLog(model.manifest)
        self.outcomes: list[TargetOutcome] = []
        self.findings: list[Finding] = []
        self.measured, self.corrected, self.estimates, self._charted = Envelope(), Envelope(), Envelope(), charted
        self._pairing, self._drift, self._accepted = LabPairing(model.manifest), 0.0, 0

    def add(self, frame: pd.DataFrame, results: Results) -> None:
        if not len(frame):
            return
        self.statuses += np.bincount(results.status, minlength=len(Status))
        self.suspect += (results.suspects > 0).sum(axis=0)
        self.missing += (results.suspects & int(Reason.MISSING) > 0).sum(axis=0)
        self._pairing.add(frame, results)
        values, times = to_rows(self.model.schema, frame)[:2]
        for tag, column in zip(self.model.manifest.tags, values.T, strict=True):
            column[np.isin(column, tag.sentinels)] = np.nan
        timed = times is not None
        places = self.log.places(results, timed)
        self.suspect_log.add(values, results, places, timed)
        self.offset_log.add(values, results, places)
        self.log.add(values, results, timed)
        self.utc = getattr(frame.index, "tz", None) is not None
        if self._charted:
            self.measured.add(values)
            self.corrected.add(results.corrected)
            self.estimates.add(results.estimates)
        self._drift = float(np.append(self._drift, results.drift[np.isfinite(results.drift)])[-1])
        self._accepted += int(np.count_nonzero(results.marks & int(Mark.ACCEPTED)))

    def close(self) -> None:
        self.outcomes, running = self._pairing.outcomes(self.log.timed), self.log.running
        absent = [tag for tag, count in zip(self.model.schema.tags, self.missing, strict=True) if count == running]
        self.findings = period_findings(
            PeriodRecord(
                log=self.log,
                suspects=self.suspect_log.suspects(),
                outcomes=self.outcomes,
                absent=absent if running else [],
                fed_back=self.lab_delay is not None,
                drift=self._drift,
                accepted=self._accepted,
            )
        )

    @property
    def verdict(self) -> str:
        return period_verdict(self.findings)

    def accuracy(self) -> Iterator[Accuracy]:
        """Over the results that count."""
        for target, pairs in ((each.target, each.pairs) for each in self.outcomes if each.pairs):
            yield Accuracy(target.name, len(pairs), pairs.error, pairs.offset, pairs.coverage, target.error)

    def lines(self) -> Iterator[str]:
        yield from (f"Reading: {note}" for note in self.notes)
        rows, tags = max(self.log.rows, 1), self.model.schema.tags
        yield f"{self.log.rows:,} rows: " + ", ".join(f"{self.statuses[s] / rows:.1%} {s.name.lower()}" for s in Status)
        for kind, alerting, raised in self._alerts():
            yield f"{ALERT_NAMES[kind]}: alert on for {alerting / rows:.1%} of rows, raised {counted(raised, 'time')}"
        if absent := [tag for tag, count in zip(tags, self.missing, strict=True) if count == rows]:
            yield f"no value at all: {listing(absent)}"
        if self.suspect.any():
            worst = [j for j in np.argsort(-self.suspect, kind="stable") if self.suspect[j]]
            yield "suspect: " + listing(f"{tags[j]} ({counted(self.suspect[j], 'row')})" for j in worst)
        for a in self.accuracy():
            yield (
                f"{a.target}: error {a.error:.4g} over {a.results:,} lab results ({a.expected_error:.4g} expected), "
                f"mean offset {a.bias:+.3g}, {a.coverage:.0%} inside the 90% interval"
            )
        yield f"Verdict: {self.verdict}"
        yield from printed(self.findings)

    def facts(self) -> dict[str, object]:
        """What `lines` says, for a program."""
        return {
            "verdict": verdict_code(self.findings),
            "findings": self.findings,
            "reading": self.notes,
            "rows": self.log.rows,
            "status": {status.name.lower(): self.statuses[status] for status in Status},
            "alerts": {kind: {"rows": rows, "raised": raised} for kind, rows, raised in self._alerts()},
            "suspects": {tag: rows for tag, rows in zip(self.model.schema.tags, self.suspect, strict=True) if rows},
            "targets": list(self.accuracy()),
        }

    def _alerts(self) -> Iterator[tuple[str, int, int]]:
        """Each kind, the rows on which it was on, and how often it was raised."""
        return zip(ALERTS, self.log.alerting, self.log.raised, strict=True)


def _scored(period: Period, files: DataFiles) -> Iterator[tuple[pd.DataFrame, Results]]:
    """Each chunk of the files with its results, which are added to the period. The last one closes it."""
    manifest = period.model.manifest
    files = files.one_unit(manifest)
    if files.unit is not None and files.unit_column is None:
        raise ValueError("this model has no unit column, so --unit needs --unit-column")

    # Reading, scoring and the caller's work overlap.
    with ThreadPoolExecutor(1) as helper:
        scorer = FrameScorer(period.model.helped_by(helper), period.lab_delay, files.unit or "")
        for frame, results in ahead(
            (frame, scorer.results(frame)) for frame in ahead(files.chunks(manifest, period.notes.append))
        ):
            period.add(frame, results)
            yield frame, results
    period.close()


def score_period(model: Engine, files: DataFiles, lab_delay: int | str | None) -> Period:
    period = Period(model, delay_rows(model.manifest, lab_delay))
    for _ in _scored(period, files):
        pass
    return period


def score_files(
    model: Engine, files: DataFiles, output: Path, lab_delay: int | str | None, columns: Sequence[str] = ()
) -> dict[str | None, Period]:
    """Returns how the model did on each unit; under None, if the files hold just one."""
    chosen, delay = chosen_columns(model.schema, columns), delay_rows(model.manifest, lab_delay)
    periods = [(unit, Period(model, delay, charted=False)) for unit in files.units(model.manifest)]

    def frames(unit: DataFiles, period: Period) -> Iterator[pd.DataFrame]:
        for frame, results in _scored(period, unit):
            yield to_frame(model.schema, results, frame.index, model.version)

    parts = [(unit, with_columns(frames(unit, period), chosen)) for unit, period in periods]
    write(merged(parts), output, inputs=files.paths)
    return {unit.unit if unit.table else None: period for unit, period in periods}
