"""A candidate beside the live model, in a real server."""

import re
import shutil
import time

import numpy as np
import pytest

import covary
from covary import commands
from covary.bundle import versions
from covary.evidence import COUNTED, Evidence
from covary.frames import to_rows
from covary.state.overrides import Command
from covary_service import Table
from covary_service.shadow.run import MOST_WAITING, ShadowRun
from covary_service.shadow.unit import ShadowUnit
from covary_training.reactor import simulate
from tests.service import plant
from tests.service.plant import install, refused
from tests.service.processes import Redis, Server, until
from tests.training.maintenance.bundles import edited, run, version

TARGET = "concentration"


@pytest.fixture
def folder(models, client, unit):
    """A model of its own, in service."""
    name = re.sub(r"\W", "", unit)
    install(models / name)
    until(lambda: any(entry.name == name and entry.version for entry in client.models()))
    return models / name


def start(server, folder, candidate):
    run("shadow", "start", candidate, folder)
    until(lambda: server.metric("covary_shadow_info", model=folder.name, version=version(candidate)))


def feed(client, model, count=300):
    """Rows from after the training, with a result for every tenth. Returns the answers."""
    frame = simulate(count, seed=12, lab_every=5)
    frame.index += np.timedelta64(400, "D")
    schema = plant.model().schema
    rows, answers = to_rows(schema, frame), []
    for start in range(0, count, 10):
        answers.append(client.score(model, Table(schema.tags, rows.part(start, start + 10)), unit="u"))
        client.submit_lab(model, "u", TARGET, frame[TARGET].iloc[start + 5], rows.times[start + 5])
    return answers, rows


def history(client, model):
    """Without the server's clock."""
    found = client.history(model, "u", trend=True)
    for entry in found.entries:
        entry.ClearField("recorded")
    return found


def test_a_twin_does_exactly_as_the_live_model_and_is_promoted_on_that(server, client, folder, tmp_path):
    twin, name = install(tmp_path / "twin", "twin") / "twin", folder.name
    with refused("NOT_FOUND", "no shadow"):
        client.shadow(name)
    assert not [sample for sample in server.samples(model=name) if "shadow" in sample.name]
    start(server, folder, twin)
    command = ["promote", twin, folder, "--shadow", "--address", server.address]
    assert "There are 0 running rows" in run(*command, code=1)

    answers, rows = feed(client, name)
    client.command(name, "u", "retract_lab", TARGET, rows.times[295])
    client.command(name, "u", "set_bias", TARGET, 0.001)
    client.command(name, "u", "take_out", plant.failing_tag().name, time.time() + 3600)
    last = client.score(name, plant.by_name(rows, -1), unit="u")
    evidence = client.shadow(name)
    pairs = np.frombuffer(evidence.lab_results[TARGET]).reshape(-1, 7)
    assert evidence.rows == 301 and dict(evidence.live_rows) == dict(evidence.candidate_rows)
    assert set(evidence.live_rows) == set(COUNTED)
    np.testing.assert_allclose(pairs[:, 1], [answer.results.estimates[5, 0, 0] for answer in answers[:-1]])
    np.testing.assert_allclose(pairs[:, 1:4], pairs[:, 4:])
    assert server.metric("covary_shadow_prediction", model=name) == pytest.approx(last.results.estimates[0, 0, 0])
    error = np.sqrt(np.mean((pairs[:, 4] - pairs[:, 0]) ** 2))
    assert server.metric("covary_shadow_lab_error", model=name, role="candidate") == pytest.approx(error)

    other = install(tmp_path / "other", "other") / "other"
    assert "says nothing about" in run("promote", other, *command[2:], code=1)
    assert "In shadow, on 301 live rows" in run(*command)
    until(lambda: client.describe(name).model_version == version(twin))
    until(lambda: server.metric("covary_shadow_failed", model=name) is None)
    run("rollback", folder)
    until(lambda: client.describe(name).model_version == version(plant.BUNDLE))
    assert not server.metric("covary_model_load_failures_total", model=name)


def test_a_bad_candidate_changes_no_answer_raises_no_alert_and_writes_no_history(server, client, folder, tmp_path):
    jumpy = edited(plant.BUNDLE, tmp_path / "jumpy", lambda m: m["limits"].update(instant=0.1, smoothed=0.1))
    alone, name = feed(client, folder.name, 150)[0], folder.name
    history_alone = history(client, name)
    client.forget(name, "u")
    start(server, folder, jumpy)
    for before, now in zip(alone, feed(client, name, 150)[0], strict=True):
        plant.assert_same([now], before.results)
    output = run("promote", jumpy, folder, "--shadow", "--address", server.address, code=1)
    assert "The candidate is in alert on" in output and "has 15 lab results" in output
    assert server.metric("covary_shadow_outcome_rows_total", model=name, role="candidate", kind="alert") > 100
    assert server.metric("covary_alerts_total", model=name) == 0 and not server.events("alert_raised", model=name)
    assert history(client, name) == history_alone


def test_lab_results_sent_by_command_count_once_and_as_corrected(server, client, folder, tmp_path):
    twin, schema = install(tmp_path / "twin", "twin") / "twin", plant.model().schema
    start(server, folder, twin)
    frame = simulate(120, seed=12, lab_every=5).shift(freq="400D")
    client.score(folder.name, Table(schema.tags, to_rows(schema, frame)), unit="u")
    results = frame[TARGET].dropna()
    results.to_csv(tmp_path / "lims.csv")
    send = ["unit", "lab", folder.name, "u", "--address", server.address]
    for _ in range(2):
        run(*send, tmp_path / "lims.csv", "--timezone", "UTC")
    results.iloc[3] += 1e-4
    run(*send, TARGET, results.iloc[3], "--sampled-at", f"{results.index[3]:%Y-%m-%dT%H:%M:%S}Z")
    pairs = np.frombuffer(client.shadow(folder.name).lab_results[TARGET]).reshape(-1, 7)
    np.testing.assert_allclose(np.sort(pairs[:, 0]), np.sort(results))
    output = run("compare", folder, twin, "--shadow", "--address", server.address)
    assert re.search(r"lab results +24 +24", output) and "Promote the candidate" in output


def test_a_shadow_joins_a_running_unit_with_its_bias(server, client, folder, tmp_path):
    rows = feed(client, folder.name, 50)[1]
    client.command(folder.name, "u", "set_bias", TARGET, 0.01)
    start(server, folder, install(tmp_path / "twin", "twin") / "twin")
    answer = client.score(folder.name, plant.by_name(rows, -1), unit="u")
    assert client.shadow(folder.name).rows == 1
    shadowed = server.metric("covary_shadow_prediction", model=folder.name)
    assert shadowed == pytest.approx(answer.results.estimates[0, 0, 0], abs=1e-4)


def test_a_model_of_the_first_release_runs_in_shadow_as_it_would_alone(server, client, folder):
    released = plant.BUNDLE.parents[1] / "tests/stored/17b60b5/models/reactor"
    start(server, folder, released)
    frame = simulate(80, seed=13).shift(freq="400D")
    client.score(folder.name, Table(plant.model().schema.tags, to_rows(plant.model().schema, frame)), unit="u")
    assert client.shadow(folder.name).rows == 80
    alone = covary.load(released).score(frame)[TARGET].iloc[-1]
    assert server.metric("covary_shadow_prediction", model=folder.name) == pytest.approx(alone)


@pytest.mark.servers
def test_a_lab_result_that_another_replica_took_reaches_the_shadow(tmp_path):
    models, twin = install(tmp_path / "models" / "reactor"), install(tmp_path / "twin", "twin") / "twin"
    with (
        Redis(tmp_path) as redis,
        Server(models, tmp_path / "a", "--state", redis.url) as scoring,
        Server(models, tmp_path / "b", "--state", redis.url) as other,
        scoring.client() as client,
        other.client() as lab,
    ):
        start(scoring, models / "reactor", twin)
        client.submit_lab = lab.submit_lab
        feed(client, "reactor", 60)
        pairs = np.frombuffer(client.shadow("reactor").lab_results[TARGET]).reshape(-1, 7)
        assert len(pairs) == 5  # the sixth comes with the next row
        np.testing.assert_allclose(pairs[:, 1:4], pairs[:, 4:])


def test_a_replay_of_training_rows_is_no_evidence(server, client, folder, tmp_path):
    start(server, folder, install(tmp_path / "twin", "twin") / "twin")
    client.score(folder.name, plant.table(plant.healthy(200)), unit="u")
    evidence = client.shadow(folder.name)
    assert (evidence.rows, evidence.learned_rows) == (0, 200)


def test_a_damaged_shadow_is_reported_and_the_model_goes_on(server, client, folder):
    shutil.copytree(plant.BUNDLE, folder / "shadow", ignore=shutil.ignore_patterns("*.npz"))
    until(lambda: server.metric("covary_shadow_failed", model=folder.name))
    with refused("NOT_FOUND", "is the copy complete"):
        client.shadow(folder.name)
    plant.assert_same(
        [client.score(folder.name, plant.table(plant.healthy(5)), unit="u")], plant.expected(plant.healthy(5))
    )
    assert server.metric("covary_model_load_failed", model=folder.name) == 0


def test_no_call_fails_while_versions_come_and_go(server, client, folder, tmp_path):
    other = install(tmp_path / "other", "other") / "other"
    for _ in range(3):
        versions.promote(other, folder, version=version(other), replaces=version(folder))
        until(lambda: client.score(folder.name, plant.table(plant.healthy(1))).model_version == version(other))
        versions.rollback(folder)
        until(lambda: client.score(folder.name, plant.table(plant.healthy(1))).model_version != version(other))
    assert not server.events("model_load_failed", model=folder.name)


def test_a_shadow_that_falls_behind_or_has_too_many_units_passes_rows_over():
    class Scored:
        results = plant.expected(plant.healthy(1))

    shadow = ShadowRun(plant.model(), plant.model(), most_units=1)
    for name in ["first", "second", *["first"] * MOST_WAITING]:
        shadow.offer(name, None, Scored)
    assert shadow.skipped == {"busy": 1, "unit_limit": 1} and len(shadow.take()) == MOST_WAITING


def test_a_reset_bias_returns_to_the_unit_s_own_offset_in_the_shadow_too(tmp_path):
    offsets = {"east": 0.01, "west": -0.01}
    model = covary.load(edited(plant.BUNDLE, tmp_path / "m", lambda m: m["targets"][0].update(unit_offsets=offsets)))
    shadow = ShadowUnit(model, model, "east", None)
    reset = Command(action="reset_bias", name=TARGET, who="ana", when=0.0)
    state = commands.apply(model, commands.first_state(model, "east"), reset, "east")
    shadow.catch_up(state)
    live = model.step(state, plant.healthy(1))[0]
    shadow.score(plant.healthy(1), live, Evidence())
    value, raw = live.estimates[0, 0, :2]
    assert value - raw == pytest.approx(0.01) and shadow.latest[TARGET] == pytest.approx(value)
