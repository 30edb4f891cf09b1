"""Streams through two replicas on Redis, while the model is swapped and one replica is killed again and again.

COVARY_SOAK_SECONDS sets the length. Run with -s to see the figures.
"""

import itertools
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from covary.rows import Reason, Rows
from covary_service import Client
from tests.service.plant import faulty, install, singly
from tests.service.processes import Redis, Server

pytestmark = pytest.mark.soak
SECONDS = float(os.environ.get("COVARY_SOAK_SECONDS", 600))
UNITS, ROUNDS = 16, 30


def feed(addresses, unit, done):
    """Returns the version and the time of each answer, and the set of versions."""
    batches, sent, times, versions = singly(Rows(faulty(400, 100, 200).values)), [], [], set()

    def source():
        for batch in itertools.takewhile(lambda _: not done.wait(0.02), itertools.cycle(batches)):
            sent.append(batch)
            yield batch

    with Client(f"ipv4:{','.join(addresses)}") as client:
        for answer in client.stream("reactor", source(), unit=unit):
            assert not answer.results.reasons[0] & Reason.STATE_UNAVAILABLE
            times.append((answer.model_version, answer.results.times[0]))
            versions.add(answer.model_version)
        assert client.next_sequence("reactor", unit).sequence == len(sent) == len(times)
    return times, versions


def test_no_row_is_lost_and_memory_stays_flat(tmp_path):
    models, done, memory = install(tmp_path / "models" / "reactor"), threading.Event(), []
    ageing = ("--max-connection-age", SECONDS / 10, "--drain-timeout", 1)
    with ExitStack() as stack:
        redis = stack.enter_context(Redis(tmp_path))
        steady = stack.enter_context(Server(models, tmp_path / "steady", "--state", redis.url, *ageing))
        victim = stack.enter_context(Server(models, tmp_path / "victim", "--state", redis.url))
        pool = stack.enter_context(ThreadPoolExecutor(UNITS + ROUNDS))
        stack.callback(done.set)
        feeds = [pool.submit(feed, [steady.address], f"steady{k}", done) for k in range(UNITS)]
        start = time.monotonic()
        for number in range(1, ROUNDS + 1):
            if number % 5 == 1:  # callers that move to the other replica stay there
                feeds.append(pool.submit(feed, [victim.address, steady.address], f"moving{number}", done))
                feeds.append(pool.submit(feed, [victim.address], f"waiting{number}", done))
            time.sleep(max(0.3, start + SECONDS * number / ROUNDS - time.monotonic()))
            install(models / "reactor", f"edition {number}")
            if number % 5 == 0:
                assert victim.metric("covary_rows_total") and not victim.events("internal_error")
                victim.kill()
                victim.start()
            memory.append(steady.metric("process_resident_memory_bytes") / 1e6)
        done.set()
        results = [each.result() for each in feeds]

    # Rows carry no time, so the unit's clock counts them: a lost row stops it for a step, a doubled one skips it on.
    for times, _ in results:
        steps = {round(b - a, 6) for (old, a), (new, b) in itertools.pairwise(times) if old == new}
        assert len(steps) == 1 and min(steps) > 0
    early, late = statistics.median(memory[ROUNDS // 3 : ROUNDS // 2]), statistics.median(memory[-ROUNDS // 6 :])
    rows, versions = sum(len(times) for times, _ in results), len(results[0][1])
    print(f"\n{rows:,} rows, {versions} versions, {ROUNDS // 5} kills; memory {early:.0f} MB, then {late:.0f} MB")
    assert versions > ROUNDS // 2
    assert late < 1.05 * early
