import json
import re
import shutil
import time
from importlib.resources import files
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np

from covary.rows import Reason
from covary_service.live.fleet import GRAVITY, standing
from covary_service.registry import ServedModel
from covary_service.stores.stored_unit import UnitKey
from tests.service import plant
from tests.service.processes import Server, until


def get(server, path, **query):
    return json.loads(server.get(f"/live/{path}?{urlencode(query)}")[1], parse_constant=ValueError)


def test_faults_come_before_what_is_planned_or_passes(server, client):
    client.score("reactor", plant.table(plant.healthy(1)), unit="Öfen a warming")
    for unit, rows in ("b outage", plant.healthy(60)), ("c both", plant.faulty(60)), ("d good", plant.healthy(60)):
        client.score("reactor", plant.table(rows, 0, 30), unit=f"Öfen {unit}")
        if unit != "d good":
            client.command("reactor", f"Öfen {unit}", "take_out", "feed_flow", time.time() + 600)
        client.score("reactor", plant.table(rows, 30), unit=f"Öfen {unit}")
    lines = until(
        lambda: (
            (found := get(server, "units", search=" ofen ")["units"])[3:] and found[3]["condition"] == "good" and found
        )
    )
    assert [(line["unit"][5], line["troubles"][:1]) for line in lines] == [
        ("c", ["suspects"]),
        ("b", ["out_of_service"]),
        ("a", ["warming_up"]),
        ("d", []),
    ]
    assert lines[0]["suspects"] == [plant.failing_tag().name]


def test_the_last_lab_result_is_the_one_sampled_last_and_a_forgotten_unit_keeps_nothing(server, client, unit):
    rows = plant.faulty(400)
    rows.values[390, :3] = np.nan
    estimates = client.score("reactor", plant.table(rows), unit=unit).results.estimates[:, 0, 0]
    for i in 30, 20:
        client.submit_lab("reactor", unit, "concentration", estimates[i], rows.times[i])
    shown = get(server, "unit", model="reactor", unit=unit, span="all")
    assert [lab["time"] for lab in shown["targets"][0]["labs"]] == rows.times[[20, 30]].tolist()
    assert shown["times"][0] < rows.times[10] < get(server, "unit", model="reactor", unit=unit)["times"][0]
    assert [
        entry["event"]["tag_count"] for entry in shown["entries"] if entry.get("event", {}).get("cause") == "missing"
    ] == [3]
    client.forget("reactor", unit)
    assert get(server, "unit", model="reactor", unit=unit) is None
    client.score("reactor", plant.table(rows, 0, 5), unit=unit)
    assert len(get(server, "unit", model="reactor", unit=unit)["entries"]) == 1


def test_a_unit_stays_listed_when_it_is_no_longer_tracked_or_its_model_breaks(tmp_path):
    models = plant.install(tmp_path / "models" / "reactor")
    with Server(models, tmp_path / "server", "--unit-timeout", 1) as server, server.client() as client:
        client.score("reactor", plant.table(plant.faulty(50)), unit="R1")
        until(lambda: not client.units())
        # Only the store has its last row now, as after a restart.
        assert [line["suspects"] for line in get(server, "units")["units"]] == [[plant.failing_tag().name]]
        assert len(get(server, "unit", model="reactor", unit="R1")["times"]) == 50
        server.kill()
        shutil.copy(models / "reactor" / "config.toml", models / "reactor" / "manifest.json")
        server.start()
        fleet = get(server, "units")
        assert [line["troubles"] for line in fleet["units"]] == [["no_model"]] and fleet["models"][0]["error"]
        assert get(server, "unit", model="reactor", unit="R1")["troubles"] == ["no_model"]


def test_an_old_row_does_not_stand_for_the_present():
    registry = SimpleNamespace(models={"reactor": ServedModel("reactor", plant.model())})
    last, key = (plant.expected(plant.faulty(50)).part(49, 50), plant.model().schema.tags), UnitKey("reactor", "R1")
    worst = [standing(registry, key, time.time() - age, last).troubles[0] for age in (0, 86_400)]
    assert worst == ["suspects", "silent"]


def test_every_reason_has_a_rank_and_words():
    words = (files("covary_service.live") / "assets" / "words.js").read_text("utf-8")
    reasons = {reason.name.lower() for reason in Reason}
    assert reasons | set(GRAVITY) <= set(re.findall(r"^  (\w+): ", words, re.MULTILINE))
    assert {reason.name.lower() for reason in Reason if reason >= Reason.OUT_OF_SERVICE} <= set(GRAVITY)
