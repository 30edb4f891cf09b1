"""Starting, stopping and being killed."""

import asyncio
import resource
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import grpc
import pytest
from click.testing import CliRunner
from grpc_health.v1 import health_pb2, health_pb2_grpc

from covary.rows import Reason
from covary_cli.main import main
from covary_cli.serve import serve
from covary_service import AsyncClient
from covary_service.settings import Settings
from covary_service.stores import open_store
from tests.service import plant
from tests.service.plant import assert_same, expected, faulty, healthy, install, refused, singly, table
from tests.service.processes import COVARY, Server, until


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A server that tests may stop, as long as they start it again."""
    folder = tmp_path_factory.mktemp("lifecycle")
    with Server(install(folder / "models" / "reactor"), folder) as running:
        yield running


def test_kill_9_loses_no_acknowledged_command_and_no_row_older_than_a_second(own):
    rows, target = faulty(), plant.model().manifest.targets[0]
    with own.client() as client:
        answers = [client.score("reactor", table(rows, 0, 60), unit="rows", sequence=0)]
        sampled = client.score("reactor", table(healthy(60)), unit="orders").row()
        client.score("reactor", table(rows, 0, 1), unit="damaged")
        time.sleep(1)
        own.kill()
    with closing(sqlite3.connect(own.folder / "covary-state.db")) as db, db:
        db.execute("UPDATE units SET record = substr(record, 1, 200) WHERE unit = 'damaged'")
    own.start()
    assert own.metric("covary_last_sample_timestamp_seconds", unit="rows") < time.time() - 1
    with own.client() as client:
        assert_same(
            [client.score("reactor", table(rows, 59, 60), unit="rows", sequence=59)], expected(rows).part(59, 60)
        )
        answers.append(client.score("reactor", table(rows, 60), unit="rows", sequence=60))
        assert_same(answers, expected(rows))
        with refused("DATA_LOSS", "covary unit forget"):
            client.score("reactor", table(rows, 1, 2), unit="damaged")
        assert client.forget("reactor", "damaged")
        client.submit_lab("reactor", "orders", target.name, sampled.estimates[target.name].high, sampled.time)
        acknowledged = client.command("reactor", "orders", "freeze_bias", target.name)
        own.kill()
    own.start()
    with own.client() as client:
        found = client.unit("reactor", "orders")
        assert found.last_row.time == sampled.time
        found.ClearField("last_row")  # which a command's reply leaves out
        assert found == acknowledged
    assert acknowledged.biases[0].bias > 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_streams_resume_after_a_stop_with_no_row_lost_or_doubled(own, stop):
    rows, restarted = faulty(300, 40, 200), threading.Event()
    answers = {"blocking": [], "asyncio": []}

    def blocking():
        def source():
            for batch in singly(rows):
                restarted.wait(0.02)
                yield batch

        with own.client() as client:
            for answer in client.stream("reactor", source(), unit=f"blocking {stop}"):
                answers["blocking"].append(answer)

    async def with_asyncio():
        async def source():
            for batch in singly(rows):
                await asyncio.sleep(0 if restarted.is_set() else 0.02)
                yield batch

        async with AsyncClient(own.address) as client:
            async for answer in client.stream("reactor", source(), unit=f"asyncio {stop}"):
                answers["asyncio"].append(answer)

    callers = [threading.Thread(target=run, daemon=True) for run in (blocking, lambda: asyncio.run(with_asyncio()))]
    for caller in callers:
        caller.start()
    until(lambda: min(map(len, answers.values())) > 45)
    own.process.send_signal(stop)
    assert own.process.wait(15) == (0 if stop is signal.SIGTERM else -stop)
    assert bool(own.events("stopped")) == (stop is signal.SIGTERM) and not own.events("library")
    assert max(map(len, answers.values())) < 300
    restarted.set()
    own.start()
    for caller in callers:
        caller.join(60)
    for received in answers.values():
        assert_same(received, expected(rows))


@pytest.mark.servers
def test_answered_rows_are_saved_by_the_time_their_stream_ends(own):
    rows = faulty(100)
    for unit, kill_at in ("killed after", None), ("killed during", 90):
        with own.client() as client:
            answers = []
            for answer in client.stream("reactor", singly(rows), unit=unit):
                answers.append(answer)
                if len(answers) == kill_at:
                    own.kill()
                    own.start()
        own.kill()
        own.start()
        with own.client() as client:
            assert client.next_sequence("reactor", unit).sequence == 100
        assert_same(answers, expected(rows))


def test_a_full_disk_is_reported_and_outlived(own):
    rows, unlimited = faulty(), resource.RLIM_INFINITY
    with own.client() as client:
        answers = [client.score("reactor", table(rows, 0, 60), unit="disk")]
        resource.prlimit(own.process.pid, resource.RLIMIT_FSIZE, (len(own.log_text()) + 8000, unlimited))
        with refused("UNAVAILABLE", "state store"):
            client.command("reactor", "disk", "freeze_bias", plant.model().schema.targets[0])
        row = client.score("reactor", table(rows, 60, 61), unit="disk").row()
        assert Reason.STATE_UNAVAILABLE in row.reasons and row.collinearity_alert
        resource.prlimit(own.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        until(lambda: own.metric("covary_store_up"))
        answers.append(client.score("reactor", table(rows, 60), unit="disk"))
        assert not client.unit("reactor", "disk").commands
    assert_same(answers, expected(rows))


def test_a_busy_port_is_an_error(own, tmp_path):
    command = [*COVARY, "serve", str(tmp_path), "--port", str(own.port), "--metrics-port", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert f"cannot listen on 127.0.0.1 port {own.port}" in result.stderr and "Traceback" not in result.stderr


def test_a_state_file_has_one_server_and_one_reader(own):
    path = own.folder / "covary-state.db"
    with pytest.raises(ValueError, match="another server is using it"):
        open_store(Settings(state=str(path)))
    assert {file.stat().st_mode & 0o077 for file in own.folder.glob("covary-state.db*")} == {0}


def test_a_file_that_is_no_state_is_left_alone(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n" * 100)
    with pytest.raises(ValueError, match="not a database"):
        open_store(Settings(state=str(tmp_path / "data.csv")))
    assert (tmp_path / "data.csv").read_text() == "a,b\n" * 100


def test_every_setting_is_an_option_and_an_environment_variable():
    assert {option.name: option.envvar for option in serve.params} == {
        name: f"COVARY_{name.upper()}" for name in Settings.__dataclass_fields__
    }


def test_no_server_is_a_short_error():
    result = CliRunner().invoke(main, ["unit", "list", "--address", "unix:/nonexistent/covary.sock"])
    assert result.exit_code == 1 and "no answer from" in result.output


def test_a_health_watch_does_not_hold_up_the_stop(models, tmp_path):
    with Server(models, tmp_path, "--drain-timeout", 600) as server, grpc.insecure_channel(server.address) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        server.process.terminate()
        until(lambda: server.process.poll() is not None)
        assert server.events("stopped")
