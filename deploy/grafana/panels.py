"""The dashboard's kinds of panel, built with Grafana's Foundation SDK."""

from collections.abc import Sequence
from typing import Any, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = TypeVar("Panel", stat.Panel, timeseries.Panel, statetimeline.Panel, table.Panel)

SOURCE = models.DataSourceRef("prometheus", "${datasource}")
STATUS_COLOURS = {"good": "green", "uncertain": "orange", "bad": "red"}
STATUSES = models.ValueMap(
    {str(code): models.ValueMappingResult(name, colour) for code, (name, colour) in enumerate(STATUS_COLOURS.items())}
)


def number(title: str, description: str, expr: str, *, unit: str = "short", alarm: float | None = None) -> stat.Panel:
    """One present value, which turns red at `alarm`."""
    panel = stat.Panel().graph_mode(styles.BigValueGraphMode.NONE).unit(unit).thresholds(_limit(alarm, "text"))
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return _placed(panel, title, description, [_query(expr).instant()], 4, 4)


def trend(
    title: str, description: str, lines: dict[str, str], *, unit: str = "none", limit: float | None = None, width: int
) -> timeseries.Panel:
    """`lines` maps a legend to its query."""
    panel = timeseries.Panel().unit(unit).legend(common.VizLegendOptions().show_legend(True))
    panel.tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
    if limit is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_limit(limit, "green")).thresholds_style(dashed).min(0).axis_soft_max(1.2 * limit)
    return _placed(panel, title, description, _ranges(lines), width, 8)


def timeline(title: str, description: str, lines: dict[str, str], states: models.ValueMap) -> statetimeline.Panel:
    panel = statetimeline.Panel().mappings([states]).legend(common.VizLegendOptions().show_legend(False))
    # Under the default scheme, thresholds would replace the mapped states.
    panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("text"))
    return _placed(panel, title, description, _ranges(lines), 12, 8)


def listing(title: str, description: str, labels: Sequence[str], columns: dict[str, str], width: int) -> table.Panel:
    """A row for each set of `labels`. `columns` maps a heading to a query that gives just those labels."""
    queries = [_query(expr).instant().format(PromQueryFormat.TABLE) for expr in columns.values()]
    fields = ["Value"] if len(columns) == 1 else [f"Value #{_letter(i)}" for i in range(len(columns))]
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: i for i, name in enumerate([*labels, *fields])},
        "renameByName": dict(zip(fields, columns, strict=True)),
    }
    steps = [
        models.DataTransformerConfig(name, options=how) for name, how in (("merge", {}), ("organize", arrangement))
    ]
    return _placed(table.Panel().transformations(steps), title, description, queries, width, 8)


def styled(**properties: Any) -> list[models.DynamicConfigValue]:
    """For an override of one field. `custom_x` stands for Grafana's `custom.x`."""
    return [models.DynamicConfigValue(name.replace("_", "."), value) for name, value in properties.items()]


def coloured(limit: float) -> list[models.DynamicConfigValue]:
    return styled(thresholds=_limit(limit, "text").build(), custom_cellOptions={"type": "color-text"})


def _limit(value: float | None, below: str) -> dashboard.ThresholdsConfig:
    steps = [models.Threshold(None, below), *([] if value is None else [models.Threshold(value, "red")])]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def _query(expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(expr)


def _ranges(lines: dict[str, str]) -> list[prometheus.Dataquery]:
    return [_query(expr).range().legend_format(legend) for legend, expr in lines.items()]


def _letter(i: int) -> str:
    return chr(ord("A") + i)


def _placed(panel: Panel, title: str, description: str, queries: list[Any], width: int, height: int) -> Panel:
    targets = [query.ref_id(_letter(i)) for i, query in enumerate(queries)]
    return panel.title(title).description(description).datasource(SOURCE).targets(targets).span(width).height(height)
