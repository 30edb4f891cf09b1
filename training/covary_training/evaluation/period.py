"""A file through a model, and the verdict on it: what `covary score` prints and `covary report` draws."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary.engine import Engine
from covary.frames import to_frame, to_rows
from covary.rows import ALERTS, Mark, Reason, Results, Status
from covary_tables import write
from covary_training.evaluation.alert_log import AlertLog
from covary_training.evaluation.backtest import Accuracy, Backtest, ScoredRows, scored
from covary_training.evaluation.buckets import Envelope
from covary_training.evaluation.files import DataFiles, delay_rows, merged, with_columns
from covary_training.evaluation.offset_log import OffsetLog
from covary_training.evaluation.outcomes import TargetOutcome, outcome
from covary_training.evaluation.pairs import Pairs
from covary_training.evaluation.period_findings import Evidence, period_findings, period_verdict
from covary_training.evaluation.suspect_log import SuspectLog
from covary_training.findings import Finding, printed, verdict_code


class Period(Backtest):
    """A backtest that keeps what a verdict and its charts need. Call `close` after the last frame."""

    def __init__(self, model: Engine, lab_delay: int | None) -> None:
        super().__init__(model)
        self.log, self.suspect_log, self.lab_delay, self.utc = AlertLog(model), SuspectLog(model), lab_delay, False
        self.offset_log = OffsetLog(model.manifest)
        self.outcomes: list[TargetOutcome] = []
        self.findings: list[Finding] = []
        self.measured, self.corrected, self.estimates = Envelope(), Envelope(), Envelope()
        self._good = np.zeros(len(model.manifest.targets), np.int64)
        self._paired: list[list[Floats]] = [[np.empty((8, 0))] for _ in model.manifest.targets]
        self._drift, self._accepted = 0.0, 0

    def add(self, frame: pd.DataFrame, results: Results) -> None:
        if not len(frame):
            return
        super().add(frame, results)
        values, times = to_rows(self.model.schema, frame)[:2]
        for tag, column in zip(self.model.manifest.tags, values.T, strict=True):
            column[np.isin(column, tag.sentinels)] = np.nan
        timed = times is not None
        places = self.log.places(results, timed)
        self.suspect_log.add(values, results, places, timed)
        self.offset_log.add(values, results, places)
        self.log.add(values, results, timed)
        self.utc = getattr(frame.index, "tz", None) is not None
        self.measured.add(values)
        self.corrected.add(results.corrected)
        self.estimates.add(results.estimates)
        self._good += (results.target_status == Status.GOOD).sum(axis=0)
        self._drift = float(np.append(self._drift, results.drift[np.isfinite(results.drift)])[-1])
        self._accepted += int(np.count_nonzero(results.marks & int(Mark.ACCEPTED)))

    def pair(self, t: int, lab: Floats, sampled: ScoredRows) -> None:
        value, _, low, high = sampled.estimates[:, t].T
        good, warming = sampled.target_status[:, t] == Status.GOOD, sampled.reasons & int(Reason.WARMING_UP)
        self._paired[t].append(np.array([sampled.numbers, sampled.times, lab, value, low, high, good, warming]))

    def close(self) -> None:
        self.outcomes = []
        for target, good_rows, parts in zip(self.model.manifest.targets, self._good, self._paired, strict=True):
            table = np.hstack(parts)
            rows, times, lab, value, low, high, good, warming = table[:, np.argsort(table[0], kind="stable")]
            results = Pairs(times if self.log.timed else rows, lab, value, low, high, self.log.timed)
            self.outcomes.append(outcome(target, good_rows / self.rows, results, rows, good > 0, warming > 0))
        absent = [
            tag for tag, count in zip(self.model.schema.tags, self.missing, strict=True) if count == self._running
        ]
        self.findings = period_findings(
            Evidence(
                log=self.log,
                suspects=self.suspect_log.suspects(),
                outcomes=self.outcomes,
                absent=absent if self._running else [],
                fed_back=self.lab_delay is not None,
                drift=self._drift,
                accepted=self._accepted,
            )
        )

    @property
    def _running(self) -> int:
        return self.rows - self.log.reasons[Reason.NOT_RUNNING]

    @property
    def verdict(self) -> str:
        return period_verdict(self.findings)

    def accuracy(self) -> Iterator[Accuracy]:
        """Over the results that count."""
        for target, pairs in ((each.target, each.pairs) for each in self.outcomes if each.pairs):
            yield Accuracy(target.name, len(pairs), pairs.error, pairs.offset, pairs.coverage, target.error)

    def lines(self) -> Iterator[str]:
        yield from super().lines()
        yield f"Verdict: {self.verdict}"
        yield from printed(self.findings)

    def facts(self) -> dict[str, object]:
        """What `lines` says, for a program."""
        return {
            "verdict": verdict_code(self.findings),
            "findings": self.findings,
            "reading": self.notes,
            "rows": self.rows,
            "status": {status.name.lower(): self.statuses[status] for status in Status},
            "alerts": {kind: {"rows": self.alerting[k], "raised": self.raised[k]} for k, kind in enumerate(ALERTS)},
            "suspects": {tag: rows for tag, rows in zip(self.model.schema.tags, self.suspect, strict=True) if rows},
            "targets": list(self.accuracy()),
        }


def score_period(model: Engine, files: DataFiles, lab_delay: int | str | None) -> Period:
    period = Period(model, delay_rows(model.manifest, lab_delay))
    for _ in scored(period, files, lab_delay):
        pass
    period.close()
    return period


def score_files(
    model: Engine, files: DataFiles, output: Path, lab_delay: int | str | None, columns: Sequence[str] = ()
) -> dict[str | None, Period]:
    """Returns how the model did on each unit; under None, if the files hold just one."""
    periods = [(unit, Period(model, delay_rows(model.manifest, lab_delay))) for unit in files.units(model.manifest)]

    def frames(unit: DataFiles, period: Period) -> Iterator[pd.DataFrame]:
        for frame, results in scored(period, unit, lab_delay):
            yield to_frame(model.schema, results, frame.index, model.version)
        period.close()

    parts = [(unit, with_columns(frames(unit, period), columns)) for unit, period in periods]
    write(merged(parts), output, inputs=files.paths)
    return {unit.unit if unit.table else None: period for unit, period in periods}
