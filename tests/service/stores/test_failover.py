"""Redis's primary changes, or cannot work at all; a server goes and its units stay silent."""

import asyncio
import select
import socket
import socketserver
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest
from redis import Redis as RedisClient

from covary_service import AsyncClient
from tests.service.plant import assert_same, expected, healthy, refused, singly
from tests.service.processes import Redis, Server, free_port, program, until
from tests.service.stores.test_lost_state import assert_whole, commission, restart
from tests.service.stores.test_replicas import PASSWORD, comes_up

pytestmark = pytest.mark.servers


@contextmanager
def pair(folder):
    """Clients of a primary and of its replica."""
    with ExitStack() as stack:
        clients = []
        for name in "primary", "replica":
            (folder / name).mkdir()
            options = ("--requirepass", PASSWORD, "--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0")
            server = stack.enter_context(Redis(folder / name, *options))
            clients.append(stack.enter_context(RedisClient("127.0.0.1", server.port, password=PASSWORD)))
            clients[-1].server = server
        clients[1].replicaof("127.0.0.1", clients[0].server.port)
        until(lambda: clients[1].info()["master_link_status"] == "up")
        yield clients


def replicated(primary, replica):
    offset = primary.info()["master_repl_offset"]
    until(lambda: replica.info()["master_repl_offset"] >= offset)


class Relay(socketserver.BaseRequestHandler):
    """One address, as a Service or a virtual IP is: open connections stay where they were."""

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            other = {far: self.request, self.request: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_a_failover_behind_one_address(models, tmp_path):
    with pair(tmp_path) as (old, new), socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.target, relay.daemon_threads = old.server.port, True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"redis://:{PASSWORD}@127.0.0.1:{relay.server_address[1]}"
        with Server(models, tmp_path, "--state", url) as server, server.client() as client:
            commission(client, "before")
            replicated(old, new)
            new.replicaof("NO", "ONE")
            relay.target = new.server.port
            old.replicaof("127.0.0.1", new.server.port)
            time.sleep(1)  # for a probe to meet the demoted primary
            until(lambda: server.metric("covary_store_up"))
            commission(client, "after")
            assert_whole(client, "before")
            assert new.exists("covary:unit:reactor:after")
        relay.shutdown()


@pytest.mark.parametrize("login", [False, True])
def test_sentinel_names_the_new_primary(models, tmp_path, login):
    with pair(tmp_path) as (old, new), ExitStack() as stack:
        port, config = free_port(), tmp_path / "sentinel.conf"
        config.write_text(
            f"bind 127.0.0.1\nport {port}\ndir {tmp_path}\nsentinel monitor plant 127.0.0.1 {old.server.port} 1\n"
            f"sentinel auth-pass plant {PASSWORD}\nsentinel down-after-milliseconds plant 1000\n"
            + f"requirepass {PASSWORD}\n"
            * login
        )
        with (tmp_path / "sentinel.log").open("wb") as log:
            sentinel = stack.enter_context(
                subprocess.Popen([program("redis-server"), config, "--sentinel"], stdout=log)
            )
        stack.callback(sentinel.kill)
        until(lambda: "+slave" in (tmp_path / "sentinel.log").read_text())
        absent = stack.enter_context(socket.socket())  # a sentinel that is down
        absent.bind(("127.0.0.1", 0))
        url = f"redis+sentinel://127.0.0.1:{absent.getsockname()[1]},127.0.0.1:{port}/plant/2"
        url += "?sentinel_login=true" * login
        env = {"COVARY_STATE_PASSWORD": PASSWORD}
        with Server(models, tmp_path, "--state", url, env=env) as server, server.client() as client:
            commission(client, "before")
            replicated(old, new)
            old.server.kill()
            until(lambda: server.events("store_up"), 60)
            assert_whole(client, "before")
            assert "db2" in new.info() and PASSWORD not in server.log_text()


@pytest.mark.parametrize(
    "options",
    [
        ("--cluster-enabled", "yes", "--cluster-port", "{port}"),
        ("--replicaof", "127.0.0.1", "{port}"),
        ("--rename-command", "EVALSHA", ""),
        ("--user", "default", "on", "nopass", "~*", "+@all", "-hmget"),
        ("--user", "default", "on", "nopass", "~*", "+@all", "-setrange"),
    ],
)
def test_a_redis_that_cannot_work_stops_the_start(tmp_path, options):
    options = [word.format(port=free_port()) for word in options]
    with Redis(tmp_path, *options) as redis, pytest.raises(ValueError, match="cannot keep state in this Redis"):
        comes_up(redis.url)


def test_a_stream_waits_for_redis_and_a_dead_feed_outlives_its_server(models, tmp_path):
    def last_row(unit):
        return server.metric("covary_last_sample_timestamp_seconds", unit=unit)

    async def with_asyncio():
        async with AsyncClient(server.address) as client:
            return [answer async for answer in client.stream("reactor", singly(rows), unit="asyncio")]

    rows = healthy(20)
    with Redis(tmp_path) as redis, Server(models, tmp_path, "--state", redis.url) as server:
        with server.client() as client, ThreadPoolExecutor() as pool:
            redis.kill()
            with refused("UNAVAILABLE", "state store"):
                list(client.stream("reactor", singly(rows), unit="impatient", patience=0.2))
            streams = [pool.submit(list, client.stream("reactor", singly(rows), unit="blocking"))]
            streams.append(pool.submit(asyncio.run, with_asyncio()))
            until(lambda: server.metric("covary_requests_total", method="NextSequence", code="UNAVAILABLE") > 30)
            redis.start()
            for stream in streams:
                assert_same(stream.result(60), expected(rows))
        before = last_row("blocking")
        restart(server)
        assert until(lambda: last_row("blocking")) == pytest.approx(before, abs=1)
        with server.client() as client:
            client.forget("reactor", "blocking")
        assert last_row("blocking") is None and last_row("asyncio")
