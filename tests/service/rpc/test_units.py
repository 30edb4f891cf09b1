import asyncio
import json
import time

import pytest
from click.testing import CliRunner

from covary.rows import Reason
from covary_cli.main import main
from covary_service import AsyncClient
from tests.service import plant
from tests.service.plant import faulty, healthy, refused, table
from tests.service.processes import until


@pytest.fixture
def target():
    return plant.model().manifest.targets[0]


@pytest.fixture
def run(server, unit):
    def invoke(command, *arguments, fails=False):
        words = ["unit", command, "reactor", unit, *map(str, arguments), "--address", server.address]
        result = CliRunner().invoke(main, [*words, "--operator", "shift B"])
        assert (result.exit_code != 0, isinstance(result.exception, SystemExit | None)) == (fails, True), result.output
        return result.output

    return invoke


def test_a_lab_result_moves_the_bias_once_and_can_be_retracted(server, client, unit, target, run):
    rows = healthy(101)
    sampled = client.score("reactor", table(rows, 0, 100), unit=unit).row(90)
    result = (target.name, sampled.estimates[target.name].value + target.error, sampled.time)
    assert server.metric("covary_lab_error", unit=unit) is None
    first, again = (client.submit_lab("reactor", unit, *result) for _ in range(2))
    assert (first.accepted, again.accepted, again.outcome) == (True, False, "duplicate")
    assert first.unit.biases[0].bias == again.unit.biases[0].bias > 0
    assert server.metric("covary_lab_error", unit=unit, target=target.name) == pytest.approx(target.error, rel=2e-3)
    estimate = client.score("reactor", table(rows, 100), unit=unit).row().estimates[target.name]
    assert estimate.value > estimate.raw
    assert 0 < server.metric("covary_lab_age_index", unit=unit) < 0.01
    assert server.metric("covary_lab_age_rows", unit=unit) == 10
    assert "already in use" in run("lab", *result[:2], "--sampled-at", sampled.time)
    assert "Check the date" in run("lab", *result[:2], "--sampled-at", "2001-01-01T00:00Z", fails=True)
    assert "has no estimate" in run("lab", *result[:2], "--sampled-at", sampled.time + 86_400, fails=True)
    assert "Check the value" in run("lab", target.name, -9999, "--sampled-at", sampled.time - 600, fails=True)
    assert "no time zone" in run("lab", *result[:2], "--sampled-at", "2001-01-01T00:00", fails=True)
    assert "accepted" in run("lab", target.name, result[1] + target.error, "--sampled-at", sampled.time)
    assert "retracted" in run("retract-lab", target.name, "--sampled-at", sampled.time)
    assert "retracted" in run("lab", target.name, result[1] + target.error, "--sampled-at", sampled.time, fails=True)
    assert server.metric("covary_lab_bias", unit=unit) == 0


def test_lab_results_from_a_file_keep_their_sampling_times(client, unit, target, run, tmp_path):
    answer = client.score("reactor", table(healthy(100), 0, 100), unit=unit)
    samples = [(answer.row(i).time + 7, round(answer.row(i).estimates[target.name].value, 4)) for i in (90, 41, 60)]
    lines = ["Sampled,Approved,Component,Result"]
    for moment, value in samples:
        sampled, approved = (time.strftime("%F %T", time.gmtime(moment + late)) for late in (0, 9000))
        lines += [f"{sampled},{approved},{target.name.upper()},{value}"]
    lines += [f"{time.strftime('%F %T', time.gmtime(samples[0][0] - 613 * i))},,ash,1.{i}" for i in range(9)]
    (lims := tmp_path / "lims.csv").write_text("\n".join([*lines, f"2001-01-01 00:00:00,,{target.name.upper()},1"]))
    assert "--timezone" in run("lab", lims, fails=True)
    sent = run("lab", lims, "--timezone", "UTC", "--from", "2002")
    assert sent.count(f"  {target.name}  ") == 3 and sent.count("SAMPLED AT") == 2  # the unit's own results follow
    results = client.unit("reactor", unit).biases[0].results
    assert sorted((result.sampled_at, result.value) for result in results) == sorted(samples)
    again = run("lab", lims, "--timezone", "UTC", fails=True)
    assert (again.count("already in use"), "1 of 4 lab results were not used (too late)" in again) == (3, True)
    assert "--sampled-at" in run("lab", target.name, 1.5, fails=True)


def test_a_tag_out_of_service_ends_its_alert_and_shows_everywhere(server, client, unit, run):
    rows, tag = faulty(200), plant.failing_tag().name
    assert client.score("reactor", table(rows, 0, 80), unit=unit).row().collinearity_alert
    assert "sensors disagree" in next(line for line in run("show").splitlines() if line.startswith("last row"))
    assert "shift B (unauthenticated): take_out" in run("take-out", tag, "--for", "8h", "--note", "loop check")
    answer = client.score("reactor", table(rows, 80, 140), unit=unit)
    assert (answer.row().suspects, answer.row().collinearity_alert) == ({tag: Reason.OUT_OF_SERVICE}, False)
    expiry = server.metric("covary_sensor_out_of_service_until_timestamp_seconds", unit=unit, tag=tag)
    assert answer.overrides.out_of_service == {tag: expiry}
    assert expiry == pytest.approx(time.time() + 8 * 3600, abs=60)
    assert until(lambda: server.events("command", unit=unit, action="take_out", note="loop check"))
    listed = CliRunner().invoke(main, ["unit", "list", "--address", server.address]).output
    assert listed.startswith("MODEL ") and tag in listed
    units = json.loads(CliRunner().invoke(main, ["unit", "list", "--json", "--address", server.address]).stdout)[
        "units"
    ]
    assert tag in [suspect["tag"] for each in units for suspect in each["last_row"]["suspects"]]
    run("return", tag)
    assert client.score("reactor", table(rows, 140), unit=unit).row().collinearity_alert


def test_a_new_normal_is_accepted_and_undone_by_command(client, unit, run):
    client.score("reactor", table(faulty(200)), unit=unit)
    change = f"{plant.failing_tag().name}: its accepted offset changes by "
    assert change + "+" in run("accept-normal", fails=True)  # nobody confirms it
    assert change + "+" in run("accept-normal", "--yes")
    assert change + "-" in run("undo-accept", fails=True) and client.unit("reactor", unit).overrides.offsets
    assert change + "-" in run("undo-accept", "--yes") and not client.unit("reactor", unit).overrides.offsets


def test_an_offset_counts_in_what_a_tag_should_read_until_it_proves_needless(client, unit, run):
    rows, tag = healthy(200), plant.failing_tag().name
    client.score("reactor", table(rows, 0, 100), unit=unit)
    run("accept-offset", tag, "4")
    client.score("reactor", table(rows, 100, 105), unit=unit)
    (suspect,) = client.unit("reactor", unit).last_row.suspects
    assert suspect.corrected == pytest.approx(rows.values[104, plant.model().schema.position(tag)] + 4, abs=1)
    assert f"should read {suspect.corrected:.6g}" in run("show")
    client.score("reactor", table(rows, 105, 200), unit=unit)
    assert "no alert stands" in run("show") and "gone back towards its reading in training" in run("history")


def test_an_outage_lapses(client, unit):
    rows, tag = healthy(2), plant.failing_tag().name
    client.score("reactor", table(rows, 0, 1), unit=unit)
    client.command("reactor", unit, "take_out", tag, time.time() + 0.5)
    until(lambda: not client.unit("reactor", unit).overrides.out_of_service)
    assert not client.score("reactor", table(rows, 1), unit=unit).row().suspects


def test_offset_and_bias_commands(server, client, unit, target, run):
    rows, tag = faulty(200), plant.failing_tag()
    client.score("reactor", table(rows, 0, 80), unit=unit)
    run("accept-offset", tag.name, 3 * tag.scale)
    run("set-bias", target.name, -target.max_bias)
    assert "(frozen) (at its limit)" in run("freeze-bias", target.name)
    assert server.metric("covary_lab_bias_alert", unit=unit) == server.metric("covary_lab_bias_frozen", unit=unit) == 1
    answer = client.score("reactor", table(rows, 80), unit=unit)
    assert not answer.row().suspects and Reason.BIAS_AT_LIMIT in answer.row().reasons
    assert (answer.overrides.offsets, answer.overrides.frozen) == ({tag.name: 3 * tag.scale}, (target.name,))
    run("unfreeze-bias", target.name)
    run("reset-bias", target.name)
    assert f"{target.name}: bias 0\n" in run("show")
    run("forget", "--yes")
    assert not server.samples(unit=unit)
    assert "has no unit" in run("show", fails=True)


def test_bad_commands_change_nothing(client, unit, target):
    with refused("NOT_FOUND", "exists from its first row"):
        client.command("reactor", unit, "reset_bias", target.name)
    client.score("reactor", table(healthy(1)), unit=unit)
    with refused("INVALID_ARGUMENT", "unknown target"):
        client.command("reactor", unit, "reset_bias", "nothing")
    with refused("INVALID_ARGUMENT", "expiry"):
        client.command("reactor", unit, "take_out", plant.failing_tag().name)
    with refused("INVALID_ARGUMENT", "finite"):
        client.command("reactor", unit, "set_bias", target.name, float("nan"))
    with refused("INVALID_ARGUMENT", "needs its value"):
        client.submit_lab("reactor", unit, target.name, None, 0.0)
    assert not client.unit("reactor", unit).commands


def test_commands_among_rows_lose_neither(server, unit, target):
    async def run():
        async with AsyncClient(server.address) as client:
            row = (await client.score("reactor", table(healthy(1)), unit=unit, sequence=0)).row()

            async def feed():
                return [a async for a in client.stream("reactor", plant.singly(healthy(200), 1), unit=unit)]

            orders = [client.command("reactor", unit, "reset_bias", target.name, note=str(k)) for k in range(10)]
            await asyncio.gather(feed(), *orders, client.submit_lab("reactor", unit, target.name, 1.0, row.time))
            assert unit in [entry.unit for entry in await client.units("reactor")]
            assert (await client.next_sequence("reactor", unit)).sequence == 200
            assert len((await client.unit("reactor", unit)).commands) == 10
            assert await client.forget("reactor", unit)

    asyncio.run(run())


def test_accepting_normal_says_what_it_takes_in_and_can_be_undone(server, client, unit):
    rows, tag = faulty(200, 40, 200), plant.failing_tag()
    last = client.score("reactor", table(rows, 0, 100), unit=unit).row()
    assert last.faults == {tag.name: "offset"} and last.probabilities[tag.name] > 0.95 > 0.2 > last.process_change
    assert server.metric("covary_drift_index", unit=unit) == last.drift
    assert until(lambda: server.events("suspect_named", unit=unit, cause="offset"))[0]["tags"][0]["tag"] == tag.name

    preview = client.accept_normal("reactor", unit, dry_run=True)
    (change,) = (each for each in preview.changes if each.offset)
    assert (change.tag, change.offset) == (tag.name, pytest.approx(3 * tag.scale, rel=0.1))
    assert not client.unit("reactor", unit).commands
    assert client.accept_normal("reactor", unit, note="recalibrated").changes == preview.changes
    assert not client.score("reactor", table(rows, 100, 150), unit=unit).row().suspects
    assert not client.accept_normal("reactor", unit, undo=True).unit.overrides.offsets
    assert list(client.score("reactor", table(rows, 150), unit=unit).row().suspects) == [tag.name]
