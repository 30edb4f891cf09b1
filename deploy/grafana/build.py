"""Prints the dashboard: python -m deploy.grafana.build > deploy/helm/covary/files/dashboard.json

Its queries use no recording rule, so it works without the rules, but for the list of alerts.
"""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as models

from deploy.grafana.panels import (
    SOURCE,
    STATUS_COLOURS,
    STATUSES,
    coloured,
    listing,
    number,
    styled,
    timeline,
    trend,
)

SERVER = 'namespace=~"$namespace", job="$job"'
UNIT = SERVER + ', model="$model", unit="$unit"'
ARRIVAL = "covary_last_sample_timestamp_seconds"
KEY = "namespace, model, unit"


def latest(metric: str, scope: str, by: str, more: str = "") -> str:
    """A unit's gauge, from the replica that scored the unit last."""
    last = f"topk by ({KEY}) (1, {ARRIVAL}{{{scope}}})"
    return f"max by ({by}) (covary_{metric}{{{scope}{more}}} and on (instance, {KEY}) {last})"


def rate(metric: str, by: str, scope: str = SERVER) -> str:
    return f"sum by ({by}) (rate({metric}{{{scope}}}[$__rate_interval]))"


def fleet() -> list[Any]:
    def each(metric: str, more: str = "") -> str:
        return latest(metric, SERVER, KEY + more)

    def count(expr: str) -> str:
        # Zero only while a server is seen: no data is not the same as no trouble.
        return f"count({expr}) or 0 * count(covary_store_up{{{SERVER}}})"

    age, suspects = f"time() - max by ({KEY}) ({ARRIVAL}{{{SERVER}}})", each("sensor_suspect", ", tag")
    columns = {
        "status": each("status"),
        "collinearity": each("collinearity_index"),
        "extrapolation": each("extrapolation_index"),
        "suspect tags": f"count by ({KEY}) ({suspects}) or 0 * {each('status')}",
        "last row": age,
    }
    kept = "${datasource:queryparam}&${namespace:queryparam}&${job:queryparam}&${__url_time_range}"
    chosen = "var-model=${__data.fields.model:percentencode}&var-unit=${__data.fields.unit:percentencode}"
    units = (
        listing("Units", "Choose a unit's name to see it below.", KEY.split(", "), columns, 14)
        .sort_by([common.TableSortByFieldState().display_name("status").desc(True)])
        .override_by_name("unit", styled(links=[{"title": "Show this unit", "url": f"/d/covary?{kept}&{chosen}"}]))
        .override_by_name("status", styled(mappings=[STATUSES], custom_cellOptions={"type": "color-background"}))
        .override_by_regexp("/collinearity|extrapolation|suspect tags/", coloured(1))
        .override_by_name("last row", styled(unit="s") + coloured(300))
    )
    labels = ["alertname", "severity", "model", "unit", "tag", "target"]
    firing = f'count by ({", ".join(labels)}) (ALERTS{{{SERVER}, alertname=~"Covary.*", alertstate="firing"}})'
    return [
        number("Live units", "Units that a server has series for.", count(age)),
        number("Not good", "Units whose last row was uncertain or bad.", count(f"{each('status')} > 0"), alarm=1),
        number("Sensors disagree", "Alerts now.", count(f"{each('collinearity_alert')} == 1"), alarm=1),
        number("Outside the training range", "Alerts now.", count(f"{each('extrapolation_alert')} == 1"), alarm=1),
        number("Suspect tags", "Judged failed or missing now.", count(suspects), alarm=1),
        number("Silent units", "No new row for five minutes.", count(f"{age} > 300"), alarm=1),
        units,
        listing("Alerts", "Firing, by covary's Prometheus rules.", labels, {"firing": firing}, 10),
        listing(
            "Instruments to check",
            "On each unit's last row. A cost of 1 is an estimate's whole expected error. `covary sensors` says more.",
            [*KEY.split(", "), "tag"],
            {"offset": each("sensor_estimated_offset", ", tag"), "cost": each("sensor_cost", ", tag")},
            14,
        ).sort_by([common.TableSortByFieldState().display_name("cost").desc(True)]),
        listing(
            "Known faults",
            "Present trouble that is like a labelled fault.",
            [*KEY.split(", "), "label"],
            {"likeness": each("known_fault_likeness", ", label")},
            10,
        ),
    ]


def unit() -> list[Any]:
    def per_target(title: str, description: str, **metrics: str) -> Any:
        """A panel for each target, since each has its own engineering unit."""
        lines = {name: latest(metric, UNIT, "target", ', target=~"$target"') for name, metric in metrics.items()}
        return trend(f"$target: {title}", description, lines, width=24).repeat("target").max_per_row(3)

    def index(kind: str) -> dict[str, str]:
        return {kind: latest(f"{kind}_index", UNIT, "unit")}

    def tags(metric: str) -> dict[str, str]:
        return {"{{tag}}": latest(metric, UNIT, "tag")}

    estimates = {"estimate": "prediction", "low": "prediction_low", "high": "prediction_high"}
    dashed = styled(color={"mode": "fixed", "fixedColor": "gray"}, custom_lineStyle={"fill": "dash", "dash": [6, 6]})
    statuses = {"row": latest("status", UNIT, "unit"), "{{target}}": latest("prediction_status", UNIT, "target")}
    suspect = models.ValueMap({"1": models.ValueMappingResult("suspect", "red")})
    present = models.ValueMap({"1": models.ValueMappingResult("present", "orange")})
    lab = {"error": "lab_error", "expected": "lab_expected_error", "bias": "lab_bias"}
    overrides = {
        "out until": "1000 * " + latest("sensor_out_of_service_until_timestamp_seconds", UNIT, "tag"),
        "accepted offset": latest("sensor_offset", UNIT, "tag"),
    }
    return [
        per_target("estimate", "With its 90% interval.", **estimates).override_by_regexp("/low|high/", dashed),
        trend("Sensors disagree", "The collinearity index; its limit is 1.", index("collinearity"), limit=1, width=12),
        trend(
            "Outside the training range",
            "The extrapolation index; its limit is 1.",
            index("extrapolation"),
            limit=1,
            width=12,
        ),
        trend("Drift", "Above 1, retrain soon.", index("drift"), limit=1, width=12),
        trend(
            "Process change",
            "Its probability.",
            {"process": latest("process_change_probability", UNIT, "unit")},
            width=12,
        ),
        timeline("Status", "Of the row, and of each estimate.", statuses, STATUSES),
        timeline("Suspects", "Empty while every tag is trusted.", tags("sensor_suspect"), suspect),
        timeline("Reasons", "Why the row is not good.", {"{{reason}}": latest("reason", UNIT, "reason")}, present),
        trend("Measured minus corrected", "For suspect tags.", tags("sensor_deviation"), width=12),
        trend("Past the training range", "While the extrapolation alert stands.", tags("sensor_excess"), width=12),
        trend("Estimated offsets", "Also under the alert limit.", tags("sensor_estimated_offset"), width=12),
        trend("Cost of offsets", "In expected errors of the estimate.", tags("sensor_cost"), limit=1, width=12),
        per_target("against the lab", "Retrain when the error stays well above the expected one.", **lab),
        listing("Operators' overrides", "In force now.", ["tag"], overrides, 24).override_by_name(
            "out until", styled(unit="dateTimeAsIso")
        ),
    ]


def service() -> list[Any]:
    def total(metric: str, how: str = "sum") -> str:
        return f"{how}({metric}{{{SERVER}}})"

    def replicas(metric: str) -> str:
        return f"sum by (instance) ({metric}{{{SERVER}}})"

    rows = trend("Rows", "Scored per second.", {"{{status}}": rate("covary_rows_total", "status")}, width=8)
    for status, colour in STATUS_COLOURS.items():
        rows.override_by_name(status, styled(color={"mode": "fixed", "fixedColor": colour}))
    buckets = rate("covary_request_duration_seconds_bucket", "le", SERVER + ', method=~"Score.*|Model.*Infer"')
    latency = {f"p{percent}": f"histogram_quantile({percent / 100}, {buckets})" for percent in (50, 99)}
    requests = {"{{method}} {{code}}": rate("covary_requests_total", "method, code")}
    load = {f"{{{{instance}}}} {name}": replicas(f"covary_{name}") for name in ("units", "streams", "waiting_calls")}
    memory = {"{{instance}}": replicas("process_resident_memory_bytes")}
    outcomes = {"{{outcome}}": rate("covary_lab_results_total", "outcome") + " * 3600"}
    versions = {"replicas": f"count by (model, version) (covary_model_info{{{SERVER}}})"}
    cramped = {"{{instance}}": replicas("covary_history_shortened")}
    uptime = f"time() - {total('process_start_time_seconds', 'max')}"
    return [
        number("Replicas up", "Those that Prometheus can scrape.", total("up")),
        number("Replicas down", "Those that it cannot.", f"sum(1 - up{{{SERVER}}})", alarm=1),
        number("Store down", "Replicas that cannot keep state.", f"sum(1 - covary_store_up{{{SERVER}}})", alarm=1),
        number(
            "Failed loads", "Bundles that do not load, on each replica.", total("covary_model_load_failed"), alarm=1
        ),
        number("Series dropped", "Left out for --max-series.", total("covary_series_dropped"), alarm=1),
        number("Since the last start", "Of the youngest replica.", uptime, unit="s"),
        rows,
        trend("Requests", "Calls and stream messages, by gRPC code.", requests, unit="reqps", width=8),
        trend("Latency", "Of scoring calls, inside the server.", latency, unit="s", width=8),
        trend("CPU", "In cores.", {"{{instance}}": rate("process_cpu_seconds_total", "instance")}, width=8),
        trend("Memory", "Resident.", memory, unit="bytes", width=8),
        trend("Load", "Of each replica.", load, width=8),
        trend("Lab results", "Per hour, by outcome.", outcomes, width=8),
        trend("History shortened", "1 if the store is nearly full.", cramped, width=8),
        listing("Models", "The versions in service.", ["model", "version"], versions, 8),
    ]


def variable(name: str, series: str) -> dashboard.QueryVariable:
    choices = dashboard.QueryVariable(name).datasource(SOURCE).query(f"label_values({series}, {name})")
    return choices.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(models.VariableSort.NATURAL_ASC)


def every(choices: dashboard.QueryVariable) -> dashboard.QueryVariable:
    return choices.include_all(True).current(models.VariableOption(True, "All", "$__all"))


def as_json() -> str:
    # ".*" also matches series that have no namespace, as outside Kubernetes.
    namespace = every(variable("namespace", "covary_store_up")).all_value(".*")
    board = (
        dashboard.Dashboard("covary")
        .uid("covary")
        .tags(["covary"])
        .refresh("30s")
        .time("now-1h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(namespace)
        .with_variable(variable("job", 'covary_store_up{namespace=~"$namespace"}'))
        .with_variable(variable("model", f"{ARRIVAL}{{{SERVER}}}"))
        .with_variable(variable("unit", f'{ARRIVAL}{{{SERVER}, model="$model"}}'))
        .with_variable(every(variable("target", f"covary_prediction{{{UNIT}}}").multi(True)))
    )
    for title, panels in {"Fleet": fleet(), "Unit: $model / $unit": unit(), "Service": service()}.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for identity, panel in enumerate(built.panels or (), 1):
        panel.id_val = identity
    return JSONEncoder(sort_keys=True, indent=1).encode(built)


if __name__ == "__main__":
    print(as_json())
