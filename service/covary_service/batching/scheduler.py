"""Decides what is scored together. Each unit's calls keep their order, and no unit waits for another's large batch."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

import numpy as np

from covary.errors import InputError
from covary.rows import Rows
from covary_service.batching.batch import ScoreCall, UnitBatch
from covary_service.batching.linger import Linger
from covary_service.batching.runner import BatchRunner
from covary_service.errors import OverLimit, Overloaded
from covary_service.observability.tracker import UnitTracker
from covary_service.registry import ServedModel
from covary_service.settings import MAX_TIME, MAX_VALUES, Settings
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey
from covary_service.wire.answers import Answer

# Rows times tags squared that take about a millisecond. Less is scored on the event loop, more in a thread.
_INLINE_WORK = 700_000
_MAX_SEQUENCE = 2**63 - 1

UnitLock = asyncio.Future[None]  # done when its holder has the unit to itself
UnitQueue = deque[ScoreCall | UnitLock]


class Scheduler:
    def __init__(self, settings: Settings, store: Store, tracker: UnitTracker) -> None:
        self.waiting_calls = 0
        self.threads = ThreadPoolExecutor(min(4, os.cpu_count() or 1), "score")
        self._waiting_values = 0
        self._settings = settings
        self._tracker = tracker
        self._runner = partial(BatchRunner, store, tracker)
        self._loop = asyncio.get_running_loop()
        self._queues: dict[UnitKey, UnitQueue] = {}  # a unit is here while it has work waiting or running
        self._ready: list[tuple[UnitKey, UnitQueue]] = []  # those with none running
        self._free_slots = store.concurrent_batches
        self._linger = Linger(self._dispatch, settings.max_waiting_calls // 2)  # or waiting would get calls refused
        self._tasks: set[asyncio.Task[None]] = set()

    def check_size(self, served: ServedModel, rows: int) -> None:
        """Call this before laying rows out, which may make them far larger than their message."""
        if rows == 0:
            raise InputError("the request has no rows")
        if rows > self._settings.max_rows or rows * served.width > MAX_VALUES:
            most = min(self._settings.max_rows, MAX_VALUES // served.width)
            raise OverLimit(f"{rows} rows in one call; the limit for this model is {most}: send smaller batches")

    async def lay_out(self, served: ServedModel, rows: int, read: Callable[[], Rows], slow: bool) -> Rows:
        """Check the size, then convert. A slow conversion goes to a thread, and counts as waiting meanwhile."""
        self.check_size(served, rows)
        if not slow:
            return read()
        self._require_room(rows, served.width)
        self._count(rows, served.width, 1)
        try:
            return await self._loop.run_in_executor(self.threads, read)
        finally:
            self._count(rows, served.width, -1)

    def submit(
        self, served: ServedModel, unit: str, rows: Rows, sequence: int | None, streamed: bool
    ) -> asyncio.Future[Answer]:
        """Queue rows that are in the model's order. Once queued they are scored, even if the caller goes away."""
        count = len(rows.values)
        if sequence is not None:
            if not unit:
                raise InputError("a sequence number needs a unit")
            if not 0 <= sequence <= _MAX_SEQUENCE - count:
                raise InputError(f"sequence {sequence} is negative or too large")
        if rows.times is not None and np.count_nonzero(np.abs(rows.times) > MAX_TIME):
            raise InputError("a row's time is infinite or thousands of years away; times are in seconds since 1970")
        self._require_room(count, served.width)
        key = UnitKey(served.name, unit)
        self._tracker.admit(served, key)
        call = ScoreCall(served, rows, sequence, self._loop.create_future())
        joins = key in self._queues
        alone = not (self._linger.worthwhile(streamed, joins) or joins)
        if not (alone and _work(served, count) <= _INLINE_WORK and self._runner(served).run_now(key, call)):
            self._count(count, served.width, 1)
            self._enqueue(key, call)
        return call.reply

    @asynccontextmanager
    async def exclusive(self, key: UnitKey) -> AsyncIterator[None]:
        """Have the unit to oneself, after the calls that are already waiting for it."""
        lock: UnitLock = self._loop.create_future()
        self._enqueue(key, lock)
        try:
            await lock
            yield
        finally:
            if not lock.cancelled():
                self._release(key)

    async def close(self) -> None:
        while self._tasks or self._ready:
            await asyncio.sleep(0.01)
        self.threads.shutdown()

    def _require_room(self, rows: int, width: int) -> None:
        # Single rows do not count as values, so that large batches cannot crowd them out.
        crowded = rows > 1 and 0 < self._waiting_values > self._settings.max_waiting_values - rows * width
        if crowded or self.waiting_calls >= self._settings.max_waiting_calls:
            raise Overloaded("the server is overloaded; nothing was scored: try again shortly")

    def _count(self, rows: int, width: int, sign: int) -> None:
        self.waiting_calls += sign
        if rows > 1:
            self._waiting_values += sign * rows * width

    def _enqueue(self, key: UnitKey, item: ScoreCall | UnitLock) -> None:
        queue = self._queues.get(key)
        if queue is not None:
            queue.append(item)
            return
        queue = deque([item])
        if key.unit:  # calls without a unit have nothing to do with each other
            self._queues[key] = queue
        self._make_ready(key, queue)

    def _release(self, key: UnitKey) -> None:
        if queue := self._queues.get(key):
            self._make_ready(key, queue)
        elif key.unit:
            del self._queues[key]

    def _make_ready(self, key: UnitKey, queue: UnitQueue) -> None:
        self._ready.append((key, queue))
        self._wake()

    def _wake(self) -> None:
        if self._ready and self._free_slots > 0:
            self._linger.dispatch_soon()

    def _dispatch(self) -> None:
        queues, self._ready = self._ready, []
        filling: dict[tuple[ServedModel, bool], list[UnitBatch]] = {}
        room: dict[tuple[ServedModel, bool], int] = {}
        for key, queue in queues:
            head = queue[0]
            if not isinstance(head, ScoreCall):
                queue.popleft()
                self._release(key) if head.cancelled() else head.set_result(None)
                continue
            served = head.served
            calls, rows = _take(queue, served)
            work = _work(served, rows)
            if work > _INLINE_WORK:
                self._start(self._runner(served, self.threads), [UnitBatch(key, calls)])
                continue
            kind = (served, bool(key.unit))
            if room.get(kind, -1) < work:
                # The task runs once this function has returned, and so sees all that is added to its list.
                filling[kind], room[kind] = [], _INLINE_WORK
                self._free_slots -= 1
                self._start(self._runner(served), filling[kind])
            filling[kind].append(UnitBatch(key, calls))
            room[kind] -= work

    def _start(self, runner: BatchRunner, batches: list[UnitBatch]) -> None:
        task = self._loop.create_task(self._run(runner, batches))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run(self, runner: BatchRunner, batches: list[UnitBatch]) -> None:
        try:
            await runner.run(batches)
        finally:
            self._free_slots += runner.threads is None
            self._wake()
            for batch in batches:
                self._release(batch.key)
                for call in batch.calls:
                    self._count(len(call.rows.values), runner.served.width, -1)


def _work(served: ServedModel, rows: int) -> int:
    return rows * max(served.width, 48) ** 2


def _take(queue: UnitQueue, served: ServedModel) -> tuple[list[ScoreCall], int]:
    """The calls at the head of a unit's queue that can be scored as one run of rows, and how many rows they have."""
    calls: list[ScoreCall] = []
    rows, next_sequence = 0, 0
    while queue and rows < 256:
        call = queue[0]
        if not isinstance(call, ScoreCall) or call.served is not served:
            break
        if call.sequence is not None:
            if call.sequence < next_sequence:  # a retry of a call in this run: it needs that answer first
                break
            next_sequence = call.sequence + len(call.rows.values)
        calls.append(call)
        rows += len(call.rows.values)
        queue.popleft()
    return calls, rows
