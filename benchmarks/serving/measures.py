"""What is measured on one running server."""

import threading
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.serving import load
from benchmarks.serving.servers import Contender, Running
from covary.arrays import Floats
from covary_service.rpc.scoring import PATH
from covary_service.v1 import covary_pb2 as pb

CALLERS, BATCH_ROWS, BATCH_CALLERS, FLEET, SCRAPE_SECONDS = 32, 1000, 4, 1000, 15.0
SCRAPED_UNITS, STEADY_CALLERS, STEADY_PERIOD = 10_000, 100, 0.2


@dataclass(frozen=True)
class Session:
    """Every caller is a unit of its own, and goes round the same healthy rows from a different start."""

    contender: Contender
    server: Running
    rows: Floats
    seconds: float

    def calls(self) -> dict[str, float]:
        rate, cpu = self._rate(lambda: self._calls("call", 1, CALLERS))
        return {"calls/s": rate, "CPU µs/call": cpu}

    def latency(self) -> dict[str, float]:
        p50, p99 = np.percentile(self._calls("alone", 1, 1), [50, 99]) * 1e3
        return {"p50 ms": p50, "p99 ms": p99}

    def batches(self) -> dict[str, float]:
        rate, cpu = self._rate(lambda: self._calls("batch", BATCH_ROWS, BATCH_CALLERS))
        return {"batch rows/s": rate * BATCH_ROWS, "CPU µs/batch row": cpu / BATCH_ROWS}

    def streams(self) -> dict[str, float]:
        rate, cpu = self._rate(lambda: self._streams("stream", CALLERS, self.seconds, 0.0))
        return {"stream rows/s": rate, "CPU µs/stream row": cpu}

    def fleet(self, seconds: float) -> dict[str, float]:
        """Run this on a new server: its peak memory is reported."""
        done = threading.Event()

        def keep_scraping() -> None:
            while not done.wait(min(SCRAPE_SECONDS, seconds)):
                self._scrape()

        with ThreadPoolExecutor(1) as pool:
            scraping = pool.submit(keep_scraping)
            try:
                latencies = self._streams("fleet", FLEET, seconds, 1.0)
            finally:
                done.set()
            scraping.result()
        self._require_units(b"fleet", FLEET)
        return {"fleet p99 ms": float(np.percentile(latencies, 99)) * 1e3, "fleet MB": self.server.peak_megabytes()}

    def scrapes(self) -> dict[str, float]:
        """Time scrapes of many units, and the calls that come meanwhile: 500 a second, from a hundred more units."""
        (port, *_), path, rows = self.server.ports, self.contender.path, self.rows
        load.each_once(
            port, path, (self.contender.request(f"idle{k}", rows[k % len(rows), None]) for k in range(SCRAPED_UNITS))
        )
        time.sleep(self.seconds / 2)  # for the store to write them
        self._require_units(b"idle", SCRAPED_UNITS)
        done = threading.Event()

        def keep_scraping() -> list[float]:
            durations: list[float] = []
            while not done.is_set():
                began = time.perf_counter()
                self._scrape()
                durations.append(time.perf_counter() - began)
            return durations

        with ThreadPoolExecutor(1) as pool:
            scraping = pool.submit(keep_scraping)
            try:
                latencies = self._streams("steady", STEADY_CALLERS, self.seconds, STEADY_PERIOD)
            finally:
                done.set()
        p99, worst = np.percentile(latencies, [99, 100]) * 1e3
        return {"scrape s": float(np.median(scraping.result())), "in scrape: p99 ms": p99, "in scrape: worst ms": worst}

    def _scrape(self) -> list[bytes]:
        """In pieces, so that this thread does not keep the GIL from the load generator."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.server.ports[1]}/metrics") as reply:
            return list(iter(lambda: reply.read(1 << 16), b""))

    def _require_units(self, prefix: bytes, count: int) -> None:
        if (units := b"".join(self._scrape()).count(b'covary_collinearity_index{model="tep",unit="' + prefix)) != count:
            raise RuntimeError(f"the metrics show {units} units, not {count}")

    def _rate(self, run: Callable[[], list[float]]) -> tuple[float, float]:
        """Replies a second, and the server's CPU microseconds for each."""
        before = self.server.cpu_seconds()
        count = len(run())
        return count / self.seconds, (self.server.cpu_seconds() - before) * 1e6 / (count * (1 + load.WARM_UP))

    def _calls(self, name: str, size: int, callers: int) -> list[float]:
        count = len(self.rows)

        @cache
        def request(caller: int, start: int) -> bytes:
            return self.contender.request(f"{name}{caller}", self.rows[np.arange(start, start + size) % count])

        def body(caller: int, sent: int) -> bytes:
            return request(caller, (29 * caller + sent * size) % count)

        for caller in range(callers):  # made beforehand, so that the load generator only sends
            for sent in range(count):
                body(caller, sent)
        return load.calls(self.server.ports[0], self.contender.path, body, callers, self.seconds)

    def _streams(self, name: str, count: int, seconds: float, period: float) -> list[float]:
        """Rows are numbered, as the Python client's are, so their answers are kept for retries."""
        requests = [pb.ScoreRequest.FromString(self.contender.request("", row[None])) for row in self.rows]
        rows = [pb.ScoreStreamRequest(request=request).SerializeToString() for request in requests]

        def body(caller: int, sent: int) -> bytes:
            # Messages that are joined end to end merge.
            own = pb.ScoreStreamRequest(request=pb.ScoreRequest(unit=f"{name}{caller}", sequence=sent))
            return bytes(rows[(29 * caller + sent) % len(rows)] + own.SerializeToString())

        return load.streams(self.server.ports[0], PATH + "ScoreStream", body, count, seconds, period)
