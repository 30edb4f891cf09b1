"""The patterns of load. Each gives the latency of every reply in its measured time, and fails on any error."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import islice

from benchmarks.serving.http2 import Connection
from covary_service.v1 import covary_pb2 as pb

Body = Callable[[int, int], bytes]  # which caller, and how many requests it has sent: the next one
WARM_UP = 0.2  # a further share of the time, which is not measured


def calls(port: int, path: str, body: Body, callers: int, seconds: float) -> list[float]:
    """Each caller makes its next call as soon as the last has ended."""
    latencies, sent, answered = [], [0] * callers, set()
    in_flight: dict[int, tuple[int, float]] = {}
    with closing(Connection(port, path)) as connection:

        def call(caller: int) -> None:
            stream = connection.open()
            connection.send(stream, body(caller, sent[caller]), last=True)
            sent[caller] += 1
            in_flight[stream] = caller, time.perf_counter()

        start = time.perf_counter() + WARM_UP * seconds
        for caller in range(callers):
            call(caller)
        while in_flight:
            for stream, reply in connection.exchange(1):
                if reply is not None:
                    answered.add(stream)
                    continue
                if stream not in answered:
                    raise ConnectionError(f"a call to {path} failed")
                answered.remove(stream)
                (caller, began), now = in_flight.pop(stream), time.perf_counter()
                if now < start + seconds:
                    call(caller)
                    if now > start:
                        latencies.append(now - began)
            if time.perf_counter() > start + seconds + 60:
                raise TimeoutError(f"{path} stopped answering")
    return latencies


def each_once(port: int, path: str, requests: Iterable[bytes]) -> None:
    """Make these calls, untimed and a few at a time."""
    waiting = iter(requests)
    with closing(Connection(port, path)) as connection:
        while some := list(islice(waiting, 64)):
            for request in some:
                connection.send(connection.open(), request, last=True)
            replies: list[bytearray | None] = []
            deadline = time.perf_counter() + 60
            while replies.count(None) < len(some) and time.perf_counter() < deadline:
                replies += [reply for _, reply in connection.exchange(1)]
            if len(replies) != 2 * len(some):
                raise ConnectionError(f"a call to {path} failed")


def streams(port: int, path: str, body: Body, count: int, seconds: float, period: float = 0.0) -> list[float]:
    """Streams that each keep eight requests in flight; or with `period`, send one that often, evenly staggered.

    Paced latency runs from when a request was due, so a stall is charged to every request that it delays.
    """
    latencies, sent, paced = [], [0] * count, 0
    with closing(Connection(port, path)) as connection:
        ids = [connection.open() for _ in range(count)]
        callers = {stream: caller for caller, stream in enumerate(ids)}
        waiting: list[deque[float]] = [deque() for _ in ids]

        def send(caller: int, due: float) -> None:
            connection.send(ids[caller], body(caller, sent[caller]), last=False)
            sent[caller] += 1
            waiting[caller].append(due)

        began = time.perf_counter()
        start = began + max(WARM_UP * seconds, 2 * period)
        for caller in [] if period else list(range(count)) * 8:
            send(caller, began)
        while (now := time.perf_counter()) < start + seconds or any(waiting):
            while period and (due := began + paced * period / count) <= min(now, start + seconds):
                send(paced % count, due)
                paced += 1
            if now > start + seconds + 60:
                raise TimeoutError(f"{path} stopped answering")
            for stream, reply in connection.exchange(max(0.0, due - now) if period else 1):
                if reply is None or not pb.ScoreStreamResponse.FromString(bytes(reply)).HasField("response"):
                    raise ConnectionError(f"a stream to {path} failed: {reply!r}")
                asked, now = waiting[callers[stream]].popleft(), time.perf_counter()
                if start < (asked if period else now) < start + seconds:
                    latencies.append(now - asked)
                if not period and now < start + seconds:
                    send(callers[stream], now)
    return latencies
