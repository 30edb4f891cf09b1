import math
import signal
from dataclasses import replace

import numpy as np
import pytest
from asyncua import ua
from click.testing import CliRunner

import covary
from covary.rows import Rows
from covary_cli.main import main
from tests.service.bridge.control_system import NAMESPACE, OUTPUTS, PERIOD, Bridge, settings, steady, write_config
from tests.service.processes import until

slow = pytest.mark.servers


def good(dcs):
    until(lambda: dcs.value("status") == "good" and dcs.value("concentration.status") == 0 and dcs.writes)
    dcs.beats(1)


def test_a_day_in_the_life(dcs, service, quick_models, tmp_path):
    model = covary.load(quick_models / "reactor")
    held = np.tile(list(steady().values()), (50, 1))
    wanted = model.step(model.fresh_state(), Rows(held, ages=0 * held))[0].estimates[-1, 0]
    dcs.set("concentration", 9.9)  # left by a bridge that was killed
    with Bridge(tmp_path, settings(dcs.url), service.address) as bridge:
        dcs.beats(8)  # longer than the tags' max_age, with no change in any of them
        good(dcs)
        assert next(data for name, data in dcs.writes if name == "concentration").StatusCode.is_bad()
        assert dcs.value("concentration") == pytest.approx(wanted[0], rel=1e-3)
        assert dcs.value("concentration.low") == pytest.approx(wanted[2], rel=1e-3)
        assert {dcs.code(name) for name in OUTPUTS} == {"Good"}
        assert dcs.value("model_version") == model.version

        dcs.set("feed_flow", 500.0, "UncertainSensorNotAccurate")
        until(lambda: dcs.value("suspect") == "feed_flow")
        assert "bad_quality" in dcs.value("reason") and dcs.value("status") == "uncertain"
        assert dcs.value("feed_flow.corrected") == pytest.approx(steady()["feed_flow"], abs=3)
        assert dcs.code("feed_flow.corrected") == "Uncertain"

        for tag in steady():
            dcs.set(tag, 0.0, "BadDeviceFailure")
        until(lambda: dcs.code("concentration") == "Bad")
        assert dcs.value("concentration.status") == 2

        for tag, value in steady().items():
            dcs.set(tag, value)
        good(dcs)
        bridge.process.send_signal(signal.SIGTERM)
        assert bridge.process.wait(30) == 0
    assert dcs.code("concentration") == dcs.code("collinearity_alert") == "BadNoCommunication"
    assert [dcs.value(name) for name in ("concentration.status", "status", "reason")] == [2, "bad", "bridge_stopped"]
    assert {name for name, _ in dcs.writes} == {*OUTPUTS, "heartbeat"}

    status, estimate_bad = 2, True
    for name, data in dcs.writes:  # at no moment did a good status stand beside a bad estimate
        status = data.Value.Value if name == "concentration.status" else status
        estimate_bad = data.StatusCode.is_bad() if name == "concentration" else estimate_bad
        assert status == 2 or not estimate_bad


def check(folder, config, service):
    arguments = ["bridge", str(write_config(folder, config)), "--check", "--address", service.address]
    return CliRunner().invoke(main, arguments)


def test_check_writes_and_scores_nothing(dcs, service, tmp_path):
    config = settings(dcs.url)
    config["units"][0]["heartbeat"] = f"nsu={NAMESPACE};s=heartbeat"
    dcs.set("pressure", 0.0, "BadSensorFailure")
    result = check(tmp_path, config, service)
    assert result.output == "reactor/R1: 12 inputs and 10 outputs, every 0.2 s; not good now: pressure\n"
    assert not dcs.writes and service.metric("covary_rows_total", unit="R1") is None


@pytest.mark.parametrize(
    ("table", "key", "node", "message"),
    [
        ("outputs", "concentration", "ns=2;s=absent", "ns=2;s=absent is not a variable"),
        ("outputs", "concentration", "nsu=urn:absent;s=valve", "is not a variable"),
        ("outputs", "concentration", "ns=2;s=locked", "is not writable"),
        ("outputs", "reason", "ns=2;s=valve", "is Double, but 'reason' needs String"),
        ("outputs", "concentration", f"nsu={NAMESPACE};s=pressure", "is also an input"),
        ("inputs", "pressure", "ns=2;s=absent", "will not report ns=2;s=absent (BadNodeIdUnknown)"),
    ],
)
def test_check_names_an_unfit_node(dcs, service, tmp_path, table, key, node, message):
    config = settings(dcs.url)
    config["units"][0][table][key] = node
    result = check(tmp_path, config, service)
    assert result.exit_code == 1 and message in result.output


@slow
def test_a_fault_in_the_config_ends_the_bridge_with_its_outputs_bad(dcs, service, tmp_path):
    config = settings(dcs.url)
    config["units"][0]["model"] = "raector"
    dcs.set("concentration", 9.9)
    with Bridge(tmp_path, config, service.address) as bridge:
        assert bridge.process.wait(60) == 1
    assert "unknown model 'raector'" in bridge.log_text() and dcs.code("concentration") == "BadNoCommunication"


@slow
def test_units_are_scored_on_their_grid_and_fail_apart(dcs, service, tmp_path):
    config = settings(dcs.url, ["concentration", "concentration.status", "status"])
    second = {"unit": "R2", "heartbeat": "ns=2;s=collinearity_alert", "outputs": {"concentration": "ns=2;s=valve"}}
    config["units"].append(config["units"][0] | second | {"must_change": ["pressure"]})
    with Bridge(tmp_path, config, service.address) as bridge, service.client() as client:
        until(lambda: service.metric("covary_sensor_suspect", unit=f"R2-{tmp_path.name}", tag="pressure"))
        assert {data.Value.Value for name, data in dcs.writes if name == "collinearity_alert"} == {True, False}
        dcs.treat = lambda name, data: "BadDeviceFailure" if name == "valve" else data
        until(lambda: bridge.events("unit_down"))
        good(dcs)
        (last,) = [entry.last_row for entry in client.units() if entry.unit == bridge.unit]
        assert last.time / PERIOD == pytest.approx(round(last.time / PERIOD), abs=1e-3)


def refuse_codes(name, data):
    return data if data.StatusCode is None or data.StatusCode.is_good() else "BadWriteNotSupported"


def drop_codes(name, data):
    return replace(data, StatusCode=ua.StatusCode())


@slow
@pytest.mark.parametrize("treat", [refuse_codes, drop_codes])
def test_a_server_without_status_codes_gets_no_number_that_is_not_good(dcs, service, tmp_path, treat):
    dcs.treat = treat
    with Bridge(tmp_path, settings(dcs.url, OUTPUTS.keys() - {"status"}), service.address) as bridge:
        dcs.beats(1)
        until(lambda: dcs.value("reason") == "" and math.isfinite(dcs.value("feed_flow.corrected")))
        dcs.set("feed_flow", 0.0, "BadSensorFailure")
        until(lambda: dcs.value("suspect") == "feed_flow")
        dcs.beats(1)
        assert math.isnan(dcs.value("feed_flow.corrected"))  # uncertain, and no node says so
        assert math.isfinite(dcs.value("concentration"))  # it has a status node
        bridge.process.send_signal(signal.SIGINT)
        assert bridge.process.wait(30) == 0
    assert math.isnan(dcs.value("concentration")) and dcs.value("concentration.status") == 2
    assert dcs.value("collinearity_alert") is True
    assert len(bridge.events("status_codes_not_kept")) == 1


@slow
def test_no_estimate_goes_to_a_node_that_cannot_be_marked_bad(dcs, service, tmp_path):
    dcs.treat = lambda name, data: "BadOutOfRange" if data.Value.Value != data.Value.Value else refuse_codes(name, data)
    with Bridge(tmp_path, settings(dcs.url), service.address) as bridge:
        until(lambda: len(bridge.events("unit_down")) and sum(name == "reason" for name, _ in dcs.writes) > 3)
    assert not {"concentration", "heartbeat"} & {name for name, _ in dcs.writes}
    with Bridge(tmp_path, settings(dcs.url, bad_value=-9999), service.address) as bridge:
        good(dcs)
        bridge.process.terminate()
        assert bridge.process.wait(30) == 0
    assert dcs.value("concentration") == -9999
