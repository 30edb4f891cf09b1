import time
from dataclasses import replace

import pytest

from covary.bundle import storage
from covary_service.observability.tracker import TARGET_SERIES, UNIT_SERIES
from tests.service import plant
from tests.service.plant import faulty, healthy, refused, table
from tests.service.processes import Server, until

LAST_SAMPLE = "covary_last_sample_timestamp_seconds"


def test_a_failed_sensor_shows_in_metrics_and_log_until_it_recovers(server, client, unit):
    rows, tag = faulty(200, 40, 80), plant.failing_tag()
    last = client.score("reactor", table(rows, 0, 80), unit=unit).row()
    assert server.metric("covary_collinearity_alert", model="reactor", unit=unit) == 1
    assert server.metric("covary_collinearity_index", unit=unit) == last.collinearity
    assert server.metric("covary_sensor_suspect", unit=unit, tag=tag.name) == 1
    assert server.metric("covary_sensor_deviation", unit=unit, tag=tag.name) == pytest.approx(3 * tag.scale, rel=0.2)
    for target, estimate in last.estimates.items():
        assert server.metric("covary_prediction", unit=unit, target=target) == estimate.value
    assert server.metric("covary_last_sample_timestamp_seconds", unit=unit) == pytest.approx(time.time(), abs=60)

    client.score("reactor", table(rows, 80), unit=unit)
    assert server.metric("covary_collinearity_alert", unit=unit) == 0
    assert server.metric("covary_sensor_suspect", unit=unit) is None
    assert server.metric("covary_alerts_total", unit=unit, kind="collinearity") == 1
    (cleared,) = until(lambda: server.events("alert_cleared", unit=unit, kind="collinearity"))
    (raised,) = server.events("alert_raised", unit=unit, kind="collinearity")
    assert (raised["cause"], raised["tags"][0]["tag"]) == ("sensor_fault", tag.name)
    assert rows.times[40] <= raised["row_time"] < rows.times[80] <= cleared["row_time"]


def test_the_last_rows_reasons_are_series(server, client, unit):
    def reasons():
        return {sample.labels["reason"] for sample in server.samples(unit=unit) if sample.name == "covary_reason"}

    client.score("reactor", table(healthy(60)), unit=unit)
    assert not reasons()
    client.score("reactor", {plant.model().schema.tags[0]: None}, unit=unit)
    assert {"missing", "too_few_tags"} <= reasons()


def test_rows_that_leave_the_clock_where_it_was_do_not_keep_a_feed_alive(server, client, unit):
    rows = healthy(12)
    client.score("reactor", table(rows, 0, 10), unit=unit)
    stopped = server.metric(LAST_SAMPLE, unit=unit)
    for start, stop in (9, 10), (3, 4), (9, 10):
        client.score("reactor", table(rows, start, stop), unit=unit)
        assert server.metric(LAST_SAMPLE, unit=unit) == stopped
    (listed,) = [entry for entry in client.units() if entry.unit == unit]
    assert listed.last_arrival > stopped
    rows.times[11] = rows.times[10]  # one new row in a batch is enough
    client.score("reactor", table(rows, 10), unit=unit)
    assert server.metric(LAST_SAMPLE, unit=unit) > listed.last_arrival


def test_a_dead_feed_shows_past_the_timeout_and_a_restart_until_it_is_forgotten(models, tmp_path):
    rows = healthy(1)
    with Server(models, tmp_path, "--unit-timeout", 1, "--max-units", 1) as server, server.client() as client:
        for unit in ("dead", "stuck"):  # the first makes room for the second
            client.score("reactor", table(rows), unit=unit)
            stopped = server.metric(LAST_SAMPLE, unit=unit)
            until(lambda: not client.units())
            assert [(sample.name, sample.value) for sample in server.samples(unit=unit)] == [(LAST_SAMPLE, stopped)]
        server.kill()
        server.start()
        with server.client() as again:
            again.score("reactor", table(rows), unit="stuck")
            assert server.metric(LAST_SAMPLE, unit="stuck") <= stopped
            assert server.metric(LAST_SAMPLE, unit="dead") < stopped
            for unit in ("dead", "elsewhere"):
                again.forget("reactor", unit)
        assert not server.samples(unit="dead")
        assert [sample.name for sample in server.samples(unit="elsewhere")] == ["covary_forgotten_timestamp_seconds"]


def test_a_units_name_stays_text(server, client):
    name = 'a"} 1 \\n {é:/../'
    client.score("reactor", table(healthy(2)), unit=name)
    assert server.metric("covary_rows_total", unit=name) == 2


def test_a_unit_exports_the_series_that_are_reserved_for_it(server, client, unit):
    answer = client.score("reactor", table(healthy(60)), unit=unit).row()
    for target, estimate in answer.estimates.items():
        client.submit_lab("reactor", unit, target, estimate.value, answer.time)
    standing = [sample for sample in server.samples(unit=unit) if not {"tag", "reason"} & sample.labels.keys()]
    assert len(standing) == UNIT_SERIES + TARGET_SERIES * len(answer.estimates)


def test_a_family_that_is_formatted_in_parts_is_described_once(server):
    lines = server.get("/metrics")[1].splitlines()
    assert len(set(lines)) == len(lines) and lines.count("# TYPE covary_requests_total counter") == 1
    assert sum(line.startswith("covary_requests_total{") for line in lines) > 100


def test_requests_are_counted_by_code(server, client):
    before = server.metric("covary_requests_total", method="DescribeModel", code="NOT_FOUND") or 0
    with refused("NOT_FOUND"):
        client.describe("absent")
    client.describe("reactor")
    assert server.metric("covary_requests_total", method="DescribeModel", code="NOT_FOUND") == before + 1
    assert server.metric("covary_request_duration_seconds_count", method="DescribeModel") >= 1
    assert server.metric("covary_model_info", model="reactor", version=plant.model().version) == 1


@pytest.mark.parametrize(("verdict", "forced"), [("fail", True), (None, False)])
def test_the_verdict_is_shown(server, client, models, tmp_path, verdict, forced):
    name, stored = f"verdict-{verdict}", plant.model().bundle
    manifest = stored.manifest.model_copy(update={"verdict": verdict, "forced": forced})
    storage.write(replace(stored, manifest=manifest), tmp_path / name)
    (tmp_path / name).rename(models / name)
    shown = {"verdict": verdict or "unknown", "forced": "true" if forced else "false"}
    until(lambda: server.metric("covary_model_info", model=name, **shown))
    description = client.describe(name)
    assert (description.verdict, description.forced) == (shown["verdict"], forced)


def test_the_open_port_answers_only_to_local_names(server):
    assert server.get("/metrics", {"Host": "localhost:1"})[0] == 200
    assert server.get("/metrics", {"Host": "plant.example"})[0] == 403
    assert server.get("/readyz", {"Host": "plant.example"})[0] == 200
