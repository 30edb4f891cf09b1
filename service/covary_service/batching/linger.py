"""When to hold calls back for a moment, so that they share one pass of the engine.

gRPC hands calls over one at a time, a few turns of the event loop apart, and does not say whether more are waiting.
So the scheduler idles for a few turns to see, as long as that has lately been bringing more calls.
"""

import asyncio
import time
from collections.abc import Callable

_QUIET_TURNS = 24  # with no new call, after which none is coming; an idle turn takes a few microseconds
_ENOUGH_CALLS = 24
_MOST_SECONDS = 0.005
_LONE_BATCHES = 8  # of a single call, in a row, after which calls are no longer held back
_LOOK_EVERY = 128  # except for one in so many, to notice when calls come together again


class Linger:
    def __init__(self, dispatch: Callable[[], None]) -> None:
        self._dispatch = dispatch
        self._loop = asyncio.get_running_loop()
        self._lone_batches = _LONE_BATCHES
        self._calls = self._quiet_turns = 0
        self._due = False  # whether a dispatch is scheduled

    def worthwhile(self) -> bool:
        """Note a new call, and tell whether it should wait for others."""
        if not self._due and self._lone_batches >= _LONE_BATCHES:
            self._lone_batches += 1
            if self._lone_batches % _LOOK_EVERY:
                return False
        self._calls += 1
        self._quiet_turns = 0
        return True

    def dispatch_soon(self) -> None:
        if not self._due:
            self._due = True
            self._loop.call_soon(self._look, time.monotonic() + _MOST_SECONDS)

    def _look(self, deadline: float) -> None:
        self._quiet_turns += 1
        if 0 < self._calls < _ENOUGH_CALLS and self._quiet_turns < _QUIET_TURNS and time.monotonic() < deadline:
            self._loop.call_soon(self._look, deadline)
            return
        if self._calls:
            self._lone_batches = self._lone_batches + 1 if self._calls == 1 else 0
        self._calls, self._due = 0, False
        self._dispatch()
