"""An alert log drawn along one time axis."""

from markupsafe import Markup

from covary.rows import Status
from covary_training.evaluation.alert_log import AlertLog
from covary_training.report.canvas import Timeline
from covary_training.report.charts import index_chart


class AlertView:
    def __init__(self, log: AlertLog) -> None:
        places = log.series.trace(0)
        self._log, self.timeline = log, Timeline(places.low, places.high, log.timed)

    def chart(self, kind: int) -> Markup:
        return index_chart(self.timeline, self._log.series.trace(1 + kind))

    def alert_periods(self, kind: int) -> list[tuple[float, float]]:
        return self.timeline.stretches(self._log.alerts_on.values[:, kind])

    def status_periods(self, status: Status) -> list[tuple[float, float]]:
        return self.timeline.stretches(self._log.statuses.values[:, status])
