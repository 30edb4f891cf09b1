"""The report of a file that was scored through a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from covary.engine import Engine
from covary_training.evaluation.buckets import Envelope, Trace
from covary_training.evaluation.files import DataFiles
from covary_training.evaluation.outcomes import TargetOutcome, Use
from covary_training.evaluation.period import Period, score_period
from covary_training.evaluation.suspect_log import Suspect
from covary_training.evaluation.tag_trust import is_checked
from covary_training.report.alerts import AlertView
from covary_training.report.canvas import Timeline, chart_style
from covary_training.report.charts import estimate_chart, tag_chart
from covary_training.report.page import MOST_LINES, check_page_name, write_page

MOST_TRENDS = 4


@dataclass(frozen=True)
class PeriodView:
    period: Period
    timeline: Timeline

    def trend(self, t: int) -> Markup:
        pairs, estimates = self.period.outcomes[t].pairs, self.period.estimates
        lab = Envelope(np.column_stack([pairs.places, pairs.lab]) if pairs else np.full((1, 2), np.nan))
        interval = Trace(estimates.trace(t, 2).low, estimates.trace(t, 3).high)
        return estimate_chart(self.timeline, estimates.trace(t, 0), interval, lab.trace(0).low, lab.trace(1))

    def tag_trends(self) -> list[tuple[Suspect, Markup]]:
        """For the worst suspects that have readings to show."""
        period, trends = self.period, list[tuple[Suspect, Markup]]()
        for suspect in period.suspect_log.suspects():
            measured = period.measured.trace(suspect.position)
            if len(trends) < MOST_TRENDS and not suspect.tag.levels and np.isfinite(measured.low).any():
                corrected = period.corrected.trace(suspect.position) if is_checked(suspect.tag) else None
                trends.append((suspect, tag_chart(self.timeline, measured, corrected)))
        return trends

    def suspect_periods(self, position: int) -> list[tuple[float, float]]:
        return self.timeline.stretches(self.period.suspect_log.flags.values[:, position] > 0)

    def left_out(self, outcome: TargetOutcome) -> list[tuple[float, float, float, Use]]:
        """Place, value, estimate and reason; the implausible first."""
        order, results = np.argsort(outcome.uses, kind="stable")[len(outcome.pairs) :], outcome.results
        return [
            (results.places[k], results.lab[k], results.estimate[k], Use(outcome.uses[k])) for k in order[:MOST_LINES]
        ]


def write_period_report(
    model: Engine,
    name: str,
    file: Path | Sequence[Path],
    path: Path,
    reading: Mapping[str, Any],
    lab_delay: int | str | None = None,
    start: str | None = None,
    end: str | None = None,
    unit_column: str | None = None,
    unit: str | None = None,
) -> Period:
    """Score one `file` or several from a fresh state, and report on them under the model's `name`."""
    files = DataFiles([file] if isinstance(file, Path) else file, reading, start, end, unit_column, unit)
    check_page_name(path)
    if path.exists() and any(map(path.samefile, files.paths)):
        raise ValueError(f"{path} is also the input and would be overwritten; choose another output file")
    path.parent.mkdir(parents=True, exist_ok=True)
    period = score_period(model, files, lab_delay)
    alerts = AlertView(period.log)
    with chart_style():
        write_page(
            path,
            "period.html",
            name=name,
            files=[source.name for source in files.paths],
            model=model,
            verdict=period.verdict,
            findings=period.findings,
            utc=period.utc,
            period=period,
            log=period.log,
            alerts=alerts,
            view=PeriodView(period, alerts.timeline),
        )
    return period
