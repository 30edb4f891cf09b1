"""History, labels and the worklist through real servers and the command line."""

import csv
import json
import shutil
import time
from contextlib import ExitStack

import numpy as np
import pytest
from click.testing import CliRunner
from redis import Redis as RedisClient

from covary.frames import to_rows
from covary_cli.main import main
from covary_cli.unit.history import as_csv
from covary_service.history.journal import KEPT
from covary_training.reactor import PERIOD, TARGET, simulate
from tests.service import plant
from tests.service.processes import Redis, Server, until


def run(server, *words, fails=False):
    result = CliRunner().invoke(main, [*map(str, words), "--address", server.address])
    assert bool(result.exit_code) == fails, result.output or result.exception
    return result.output


def feed(client, unit, seed, tag="", size=0.0, rows=260, ramp=False):
    frame = simulate(rows, seed)
    if tag:
        frame[tag] += size * (np.arange(rows) / rows if ramp else np.arange(rows) >= 160)
    table = to_rows(plant.model().schema, frame)
    client.score("reactor", plant.table(table), unit=unit, sequence=0)
    return table


def cited(client, unit):
    entries = client.history("reactor", unit).entries
    return {entry.event.known_fault.label.text for entry in entries if entry.event.raised and entry.event.row > 160}


@pytest.mark.parametrize("store", ["sqlite", pytest.param("redis", marks=pytest.mark.servers)])
def test_history_and_labels_outlive_a_kill_a_new_model_and_the_unit_itself(tmp_path, store):
    models = plant.install(tmp_path / "models" / "reactor")
    with ExitStack() as stack:
        options = ["--state", url := stack.enter_context(Redis(tmp_path)).url] if store == "redis" else []
        server = stack.enter_context(Server(models, tmp_path / "server", "--history-scale", 0.5, *options))
        client = stack.enter_context(server.client(operator="shift B"))
        rows = feed(client, "A", 21, "pressure", 20.0)
        feed(client, "A", 21, "pressure", 20.0)  # a retry adds nothing
        estimate = client.unit("reactor", "A").last_row.estimates[TARGET].value
        for _ in range(2):
            client.submit_lab("reactor", "A", TARGET, estimate, rows.times[-1])
        client.command("reactor", "A", "freeze_bias", TARGET, note="analyser away")
        label = client.label("reactor", "A", "impulse line blocked", note="rodded out")
        before, first = client.history("reactor", "A", trend=True), client.describe("reactor").model_version
        kinds = [entry.WhichOneof("content") for entry in before.entries]
        assert kinds == ["model_change", *["event"] * (len(kinds) - 4), "lab", "command", "label"]
        assert [entry.id for entry in before.entries] == list(range(1, len(kinds) + 1))
        assert before.trend[-1].estimates[TARGET].value == estimate and before.entries[-1].time == rows.times[-1]

        if store == "redis":  # it loses the label, and the server writes it back
            with RedisClient.from_url(url) as redis:
                assert redis.delete(*redis.keys("*:labels")) == 1
            assert client.labels("reactor") == [label]

        server.kill()
        shutil.rmtree(models / "reactor")  # the model of an earlier release stands for a retrained one
        shutil.copytree(plant.BUNDLE.parents[1] / "tests/stored/17b60b5/models/reactor", models / "reactor")
        server.start()
        client = stack.enter_context(server.client())
        assert client.history("reactor", "A", trend=True) == before
        assert client.sensors().instruments[0].tag == "pressure"
        client.score("reactor", plant.by_name(rows, -1), unit="A")
        change = client.history("reactor", "A").entries[len(kinds)]
        assert change.model_change.replaces == first != change.model_version

        client.forget("reactor", "A")
        feed(client, "A", 22, rows=20)
        afresh = client.history("reactor", "A", trend=True)
        assert (len(afresh.entries), len(afresh.trend)) == (1, 20)
        feed(client, "same", 22, "pressure", 35.0)
        feed(client, "opposite", 26, "pressure", -20.0)
        feed(client, "other", 32, "feed_flow", 12.0)
        assert [cited(client, unit) for unit in ("same", "opposite", "other")] == [{label.text}, {""}, {""}]
        assert server.metric("covary_known_fault_likeness", unit="same", label=label.text) > 0.8
        assert server.metric("covary_known_fault_likeness", unit="other") is None
        client.delete_label("reactor", label.id)
        assert cited(client, "same") == {""} and server.metric("covary_labels") == 0

        chatter = plant.healthy(100)._replace(times=None)
        chatter.values[::2, 0] = np.nan
        client.command("reactor", "A", "freeze_bias", TARGET)
        for _ in range(4):
            client.score("reactor", plant.table(chatter), unit="A")
        kinds = [entry.WhichOneof("content") for entry in client.history("reactor", "A").entries]
        assert kinds == ["model_change", "command", *["event"] * (KEPT["events"] // 2)]


def test_a_backup_brings_back_events_and_labels_but_no_deleted_label(models, tmp_path):
    with Server(models, tmp_path, "--backup-interval", 0.1) as server, server.client() as client:
        state = tmp_path / "covary-state.db"
        feed(client, "A", 21, "pressure", 20.0)
        feed(client, "B", 22, "feed_flow", 12.0)
        kept, deleted = client.label("reactor", "A", "blocked"), client.label("reactor", "B", "a mistake")
        entries, count = client.history("reactor", "A").entries, len(server.events("backup_written"))
        until(lambda: len(server.events("backup_written")) > count + 1)
        shutil.copy(f"{state}-backup", tmp_path / "saved")
        client.delete_label("reactor", deleted.id)
        state.unlink()  # under the running server
        until(lambda: server.events("state_restored", unit="A"))
        assert client.history("reactor", "A").entries == entries and client.labels("reactor") == [kept]
        shutil.copy(tmp_path / "saved", tmp_path / "incoming")
        (tmp_path / "incoming").replace(f"{state}-restore")
        until(lambda: server.events("restore_finished"))
        assert client.labels("reactor") == [kept]

        server.kill()
        for file in tmp_path.glob("covary-state.db*"):
            file.unlink()
        (tmp_path / "saved").replace(f"{state}-restore")
        server.start()
        until(lambda: server.events("restore_finished"))
        with server.client() as client:
            assert client.history("reactor", "A").entries == entries and len(client.labels("reactor")) == 2
            # A backup has no trend, yet what stands must show before the next row comes.
            assert client.sensors("reactor", "A").instruments[0].tag == "pressure"
            assert json.loads(server.get("/live/unit?model=reactor&unit=A")[1])["tags"][0]["name"] == "pressure"


def test_the_morning_s_questions_on_the_command_line(server, client, unit, tmp_path):
    rows = feed(client, unit, 21, "outlet_temp", 6.0)
    shown = run(server, "unit", "show", "reactor", unit)
    assert f"{TARGET}: estimate 0." in shown and "sensor fault: outlet_temp (reads" in shown
    assert "outlet_temp: suspect, offset of +" in shown and "alert: sensors disagree since 2026-01-05T01:2" in shown

    named = next(line for line in run(server, "unit", "history", "reactor", unit).splitlines() if "suspect, " in line)
    number = named.split()[0]
    assert "labelled" in run(server, "unit", "label", "reactor", unit, number, "well fouled", "--note", "=cleaned")
    assert "well fouled" in run(server, "unit", "labels", "reactor")
    feed(client, f"{unit} again", 22, "outlet_temp", 9.0)
    assert f'like "well fouled" on {unit}' in run(server, "unit", "show", "reactor", f"{unit} again")
    assert "suspect" not in run(server, "unit", "history", "reactor", unit, "--since", "10min")

    def table(*options):
        run(server, "unit", "history", "reactor", unit, *options, "-o", tmp_path / "out.csv")
        return list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))

    (event,) = (row for row in table("--since", "12h") if row["id"] == number)
    assert (event["name"], event["known_fault"], event["note"]) == ("outlet_temp", "well fouled", "'=cleaned")
    assert event["model_version"] == plant.model().version
    assert len(table("--trend", "--since", "10min")) == 600 / PERIOD + 1
    around = [float(row["outlet_temp.measured"]) for row in table("--event", number)]
    assert rows.values[160, plant.model().schema.position("outlet_temp")] in around[1:-1]
    run(server, "unit", "history", "reactor", unit, "-o", tmp_path / "all.json")
    assert set(json.loads((tmp_path / "all.json").read_text())) == {"entries", "trend"}

    client.score("reactor", plant.table(plant.faulty()._replace(times=None)), unit=f"{unit} untimed")
    assert "+0:20:00  suspect" in run(server, "unit", "history", "reactor", f"{unit} untimed")

    feed(client, f"{unit} healthy", 22, rows=30)
    for words, cause in (
        (["label", "reactor", f"{unit} healthy", "x"], "no event to label"),
        (["label", "reactor", unit, 999, "x"], "with the id 999"),
        (["label", "reactor", unit, "two", "words"], "in quotes"),
        (["label", "reactor", unit, " "], "the label needs a name"),
        (["history", "reactor", "nobody"], "has no unit"),
        (["history", "reactor", unit, "--since", "yesterday"], "neither a span"),
        (["labels", "reactor", "--delete", "x"], "no label with the id"),
    ):
        assert cause in run(server, "unit", *words, fails=True)


def test_names_and_notes_stay_text_in_a_spreadsheet():
    assert as_csv((["=A1-TT1", "b"], [{"=A1-TT1": -1.5, "b": " =1"}])) == "'=A1-TT1,b\n-1.5,' =1\n"


def test_the_worklist_has_drift_under_the_limit_and_ranks_by_cost(server, client):
    feed(client, "list", 5, "reactor_temp_b", 0.45, rows=3000, ramp=True)
    (drift,) = client.sensors("reactor", "list").instruments
    assert (drift.tag, drift.fault) == ("reactor_temp_b", "") and 0.15 < drift.offset < drift.limit
    assert drift.trend == pytest.approx(0.45 * 86400 / (3000 * PERIOD), rel=0.5) and drift.confidence > 0.8
    assert server.metric("covary_sensor_estimated_offset", unit="list") == pytest.approx(drift.offset, rel=0.2)

    rows = feed(client, "list cheap", 21, "coolant_out_temp", 6.0)  # the larger fault, which the estimate hardly feels
    feed(client, "list costly", 22, "pressure", 10.0)
    feed(client, "list healthy", 26)
    feed(client, "list planned", 22, "pressure", 10.0)
    client.command("reactor", "list planned", "take_out", "pressure", time.time() + 600)
    client.score("reactor", plant.by_name(rows, 0), unit="list planned")
    client.score("reactor", {"pressure": None}, unit="list costly")  # a row that cannot be judged changes nothing
    costly, cheap, last = (each for each in client.sensors("reactor").instruments if each.unit.startswith("list"))
    assert (costly.unit, cheap.unit, last.unit) == ("list costly", "list cheap", "list")
    assert (cheap.fault, cheap.trend, cheap.since) == ("offset", 0, rows.times[160])
    assert cheap.offset == pytest.approx(6.0, rel=0.1)
    assert "under the limit" in run(server, "sensors", "reactor", "list")
    page = json.loads(server.get("/live/sensors")[1])["instruments"]
    assert [each["unit"] for each in page] == [each.unit for each in client.sensors().instruments]
