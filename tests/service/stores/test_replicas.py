"""Two replicas on one Redis."""

import asyncio
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from urllib.parse import quote

import pytest
from redis import Redis as RedisClient

from covary.rows import Reason, Status
from covary_service import Client
from covary_service.settings import Settings
from covary_service.stores import open_store
from covary_service.stores.stored_unit import UnitKey, UnitUpdate
from tests.service import plant
from tests.service.certificates import certify
from tests.service.plant import assert_same, expected, faulty, healthy, install, refused, singly, table
from tests.service.processes import Redis, Server, free_port, until

pytestmark = pytest.mark.servers
PASSWORD = "secret-of-the-store"


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    durable = ("--appendonly", "yes", "--appendfsync", "always", "--requirepass", PASSWORD)
    with Redis(tmp_path_factory.mktemp("redis"), *durable) as running:
        yield running


@pytest.fixture(scope="module")
def replicas(redis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    models, url = install(folder / "models" / "reactor"), redis.url.replace("//", f"//:{PASSWORD}@")
    with (
        Server(models, folder / "a", "--state", redis.url, env={"COVARY_STATE_PASSWORD": PASSWORD}) as a,
        Server(models, folder / "b", env={"COVARY_STATE": url}) as b,
    ):
        yield a, b
        assert PASSWORD not in a.log_text() + b.log_text()


@pytest.fixture
def clients(replicas):
    with replicas[0].client() as a, replicas[1].client() as b:
        yield a, b


def test_a_unit_that_moves_mid_alert_gets_one_servers_answers(replicas, clients, unit):
    rows, answers = faulty(100), []
    for i, batch in enumerate(singly(rows)):
        answers.append(clients[i % 2].score("reactor", batch, unit=unit, sequence=i))
        assert_same([clients[1 - i % 2].score("reactor", batch, unit=unit, sequence=i)], answers[-1].results)
    assert_same(answers, expected(rows))
    assert sum(replica.metric("covary_rows_total", unit=unit) for replica in replicas) == 100
    until(lambda: replicas[0].metric("covary_collinearity_alert", unit=unit) is None)
    clients[0].command("reactor", unit, "freeze_bias", plant.model().schema.targets[0])
    time.sleep(2.5)  # a command elsewhere does not take the unit's series away
    assert replicas[1].metric("covary_collinearity_alert", unit=unit) == 1
    assert clients[1].unit("reactor", unit).biases[0].frozen


def test_a_record_is_fetched_only_after_another_replica_has_written_it(redis, clients, unit):
    rows, answers = faulty(60), []
    with RedisClient("127.0.0.1", redis.port, password=PASSWORD) as store, store.monitor() as commands:
        for i, batch in enumerate(singly(rows)):
            answers.append(clients[i // 20 % 2].score("reactor", batch, unit=unit))
        store.echo("done")
        sent = list(iter(lambda: commands.next_command()["command"], "ECHO done"))
    assert_same(answers, expected(rows))
    assert sum(command.startswith("MGET") and quote(unit, safe="") in command for command in sent) == 3


def test_most_calls_append_to_a_record_which_stays_bounded(redis, clients, unit):
    rows, answers, sizes = faulty(120), [], []
    with RedisClient("127.0.0.1", redis.port, password=PASSWORD) as store:
        for i, batch in enumerate(singly(rows)):
            answers.append(clients[i // 45 % 2].score("reactor", batch, unit=unit, sequence=i))
            sizes.append(store.strlen(f"covary:unit:reactor:{quote(unit, safe='')}"))
    assert_same(answers, expected(rows))
    whole = [after for before, after in pairwise(sizes) if after < before]
    assert 2 <= len(whole) <= 20 and max(sizes) <= 4 * max(whole)


def test_a_write_that_comes_too_late_by_the_stores_clock_is_refused_and_the_next_is_not(redis, unit):
    async def write():
        store, key = open_store(Settings(state=redis.url.replace("//", f"//:{PASSWORD}@"))), UnitKey("reactor", unit)
        state, outcomes = plant.model().fresh_state(), []
        for clock_step in 0, 60_000, 0:
            (before,) = await store.load([key])
            store._clock_lead -= clock_step
            outcomes += await store.save_rows([UnitUpdate(key, before, before.after_rows(state, (), None))])
        await store.close()
        return outcomes

    assert asyncio.run(write()) == [True, False, True]


def test_replicas_that_race_for_a_unit_count_each_row_once(replicas, clients, unit):
    rows = faulty(200)

    def send_to_both(i, batch):
        return list(pool.map(lambda client: client.score("reactor", batch, unit=unit, sequence=i), clients))

    with ThreadPoolExecutor(2) as pool:
        both = [send_to_both(i, batch) for i, batch in enumerate(singly(rows))]
    for answers in zip(*both, strict=True):
        assert_same(answers, expected(rows))
    assert {a.repeated_rows + b.repeated_rows for a, b in both} == {1}
    assert sum(replica.metric("covary_rows_total", unit=unit) or 0 for replica in replicas) == 200


def test_a_stream_outlives_a_killed_replica(replicas, unit):
    rows, answers = faulty(400, 40, 300), []
    with Client(f"ipv4:{replicas[0].address},{replicas[1].address}") as client:
        for answer in client.stream("reactor", singly(rows), unit=unit):
            answers.append(answer)
            if len(answers) == 60:
                (victim,) = [replica for replica in replicas if replica.samples(unit=unit)]
                victim.kill()
    victim.start()
    assert_same(answers, expected(rows))


@pytest.mark.parametrize("fault", ["killed", "frozen"])
def test_while_the_store_is_down_answers_say_so_and_service_resumes(redis, replicas, clients, unit, fault):
    rows, client, target = faulty(), clients[0], plant.model().schema.targets[0]
    answers = [client.score("reactor", table(rows, 0, 60), unit=unit)]
    redis.kill() if fault == "killed" else redis.process.send_signal(signal.SIGSTOP)
    try:
        row = client.score("reactor", table(rows, 60, 61), unit=unit).row()
        assert Reason.STATE_UNAVAILABLE in row.reasons and row.collinearity_alert
        for row in client.score("reactor", table(healthy(100)), unit=unit + " new").rows():
            assert Status.GOOD not in (row.status, row.estimates[target].status)
        assert Reason.STATE_UNAVAILABLE not in client.score("reactor", table(rows)).row().reasons
        with refused("UNAVAILABLE", "state store"):
            client.command("reactor", unit, "reset_bias", target)
        assert replicas[0].metric("covary_store_up") == 0
    finally:
        redis.start() if fault == "killed" else redis.process.send_signal(signal.SIGCONT)
    until(lambda: all(replica.metric("covary_store_up") for replica in replicas))
    answers.append(client.score("reactor", table(rows, 60), unit=unit))
    assert_same(answers, expected(rows))


def test_names_stay_in_their_own_keys(redis, clients):
    with RedisClient("127.0.0.1", redis.port, password=PASSWORD) as store:
        for name in ("a:b", "a%3Ab", "a*"):
            for i, batch in enumerate(singly(healthy(40))):
                assert clients[0].score("reactor", batch, unit=name, sequence=i).new_unit == (i == 0)
        assert [key.count(b":") for key in store.keys("covary:unit:reactor:a%*")] == [3, 3, 3]
        assert [store.hlen(key) for key in store.keys("covary:answers:reactor:a%*")] == [32, 32, 32]


def comes_up(url, **settings):
    async def start():
        store = open_store(Settings(state=url, **settings))
        try:
            await store.start()
            return store.up
        finally:
            await store.close()

    return asyncio.run(start())


def test_a_wrong_password_or_url_stops_the_start_without_being_shown(redis, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    assert comes_up(redis.url, state_password_file=tmp_path / "password")
    for url in redis.url, redis.url.replace("//", "//:secret@"), "redis://:secret/x@127.0.0.1", "reddis://:secret@":
        with pytest.raises(ValueError, match=r"login|URL") as caught:
            comes_up(url)
        assert "secret" not in str(caught.value)


def test_redis_over_tls_is_verified(tmp_path):
    certify(tmp_path, "redis")
    port, certificate = str(free_port()), str(tmp_path / "redis.crt")
    files = ("--tls-cert-file", certificate, "--tls-key-file", str(tmp_path / "redis.key"))
    with Redis(tmp_path, "--tls-port", port, "--tls-auth-clients", "no", *files):
        until(lambda: comes_up(f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}"))
        assert not comes_up(f"rediss://127.0.0.1:{port}/0")
