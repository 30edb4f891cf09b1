"""Every metric's name, meaning and labels. The manual's tables are written from this."""

from typing import NamedTuple

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily


class Series(NamedTuple):
    meaning: str
    labels: tuple[str, ...] = ()


_TAG, _TARGET, _MODEL = ("tag",), ("target",), ("model",)

# Each also has the labels `model` and `unit`.
UNIT = {
    "rows_total": Series("Rows scored. A retried row counts once.", ("status",)),
    "alerts_total": Series("Alerts raised, so that one between two scrapes is not lost.", ("kind",)),
    "last_sample_timestamp_seconds": Series("When the last row arrived that was neither repeated nor out of order."),
    "forgotten_timestamp_seconds": Series("When a unit that this server was not scoring was forgotten."),
    "status": Series("The last row's status: 0 good, 1 uncertain, 2 bad."),
    "reason": Series("1 for each reason why the last row is not good.", ("reason",)),
    "collinearity_index": Series("How far the sensors disagree; 1 is the limit."),
    "collinearity_alert": Series("1 while the alert that sensors disagree stands."),
    "extrapolation_index": Series("How far the row is outside the training range; 1 is the limit."),
    "extrapolation_alert": Series("1 while the alert that the plant is outside the training range stands."),
    "process_change_probability": Series("The probability that the process itself has changed."),
    "drift_index": Series("How far the plant has moved from its training; 1 advises retraining."),
    "prediction": Series("The last estimate, with the lab bias.", _TARGET),
    "prediction_low": Series("The lower end of the estimate's 90% interval.", _TARGET),
    "prediction_high": Series("The upper end of the estimate's 90% interval.", _TARGET),
    "prediction_status": Series("The estimate's status: 0 good, 1 uncertain, 2 bad.", _TARGET),
    "lab_error": Series("Rolling root mean square error against the lab, from the first result on.", _TARGET),
    "lab_expected_error": Series("The error expected from training.", _TARGET),
    "lab_bias": Series("What lab results have added to the raw estimate.", _TARGET),
    "lab_bias_alert": Series("1 while the lab bias is at its clamp.", _TARGET),
    "lab_age_rows": Series("Rows since the last sample, or command, that confirmed the estimate.", _TARGET),
    "lab_age_index": Series("How far time and drift have used up the trust in the estimate; 1 is the limit.", _TARGET),
    "lab_bias_frozen": Series("1 while an operator holds the lab bias.", _TARGET),
    "sensor_suspect": Series("1 for a tag that is judged failed or missing now.", _TAG),
    "sensor_fault_probability": Series("The probability that a suspect tag has failed.", _TAG),
    "sensor_deviation": Series("Measured minus corrected, for a suspect tag that has a value.", _TAG),
    "sensor_excess": Series("How far a tag is outside its training range, while that alert stands.", _TAG),
    "sensor_out_of_service_until_timestamp_seconds": Series("When an outage that an operator ordered ends.", _TAG),
    "sensor_offset": Series("The offset that an operator has accepted for a tag.", _TAG),
    "sensor_estimated_offset": Series("How far a tag on the worklist is believed to read high.", _TAG),
    "sensor_cost": Series("What a tag's offset costs the estimates, in expected errors.", _TAG),
    "known_fault_likeness": Series("How like a labelled fault the present trouble is, up to 1.", ("label",)),
}
SERVER = {
    "model_info": Series("1 for the version in service.", ("model", "version", "verdict", "forced")),
    "model_period_seconds": Series("The time between rows, if it is regular.", _MODEL),
    "model_load_failed": Series("1 while the model's folder does not load.", _MODEL),
    "model_load_failures_total": Series("Loads that failed.", _MODEL),
    "requests_total": Series("Calls and stream messages, by the name of their gRPC code.", ("method", "code")),
    "request_duration_seconds": Series("A histogram of the time until a successful reply.", ("method",)),
    "lab_results_total": Series("Lab results received.", ("outcome",)),
    "labels": Series("Faults that engineers have labelled.", _MODEL),
    "store_up": Series("1 while the state store works."),
    "history_shortened": Series("1 for an hour after the store was so full that trends were cut short."),
    "state_losses_total": Series("Units whose state the store lost: restored whole, or marked as lost.", ("outcome",)),
    "units": Series("Units that this server is scoring."),
    "streams": Series("Open scoring streams."),
    "stream_bytes": Series("Memory set aside for streams' unsent replies."),
    "waiting_calls": Series("Calls queued or being scored."),
    "series_dropped": Series("Series left out of this scrape for --max-series."),
}
SHADOW = {
    "shadow_failed": Series("1 while the model's shadow cannot run.", _MODEL),
    "shadow_info": Series("1 for the two versions that are compared.", ("model", "version", "live_version")),
    "shadow_rows_total": Series("Live rows on which the two have been compared.", _MODEL),
    "shadow_skipped_rows_total": Series("Live rows that were not compared.", ("model", "reason")),
    "shadow_outcome_rows_total": Series("Compared rows by status, alert, suspect or doubt.", ("model", "role", "kind")),
    "shadow_prediction": Series("The candidate's last estimate, with its own lab bias.", ("model", "unit", "target")),
    "shadow_lab_results": Series("Lab results on which the two are compared.", ("model", "target")),
    "shadow_lab_error": Series("Root mean square error on those results.", ("model", "target", "role")),
    "shadow_lab_coverage": Series("The share of those results inside the 90% interval.", ("model", "target", "role")),
}


def family(name: str, value: float | None = None) -> CounterMetricFamily | GaugeMetricFamily:
    """Empty, or with the one `value` of a series that has no labels."""
    meaning, labels = (SERVER | SHADOW)[name]
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"covary_{name}", meaning, value, labels=labels or None)
