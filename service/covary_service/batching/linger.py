"""When to hold calls back for a moment, so that they share one pass of the engine.

gRPC hands calls over one at a time, a few turns of the event loop apart, and does not say whether more are waiting.
So the scheduler idles for a few turns to see, as long as that has lately been bringing more calls.

A stream's caller can send on without waiting, and each further row of a unit in a batch costs far less than the first.
So once a unit has a second request waiting, streams are read for longer, unless a single call waits too.
"""

import asyncio
import time
from collections.abc import Callable

_QUIET_TURNS = 24  # with no new call, after which none is coming; an idle turn takes a few microseconds
_ENOUGH_CALLS = 24  # that are not streamed
_MOST_SECONDS, _MOST_STREAM_SECONDS = 0.005, 0.025
_LONE_BATCHES = 8  # of a single call, in a row, after which calls are no longer held back
_LOOK_EVERY = 128  # except for one in so many, to notice when calls come together again


class Linger:
    def __init__(self, dispatch: Callable[[], None], most_calls: int) -> None:
        self._dispatch, self._most_calls = dispatch, most_calls
        self._loop = asyncio.get_running_loop()
        self._lone_batches = _LONE_BATCHES
        self._calls = self._unary_calls = self._quiet_turns = 0
        self._joined = False  # whether a call has joined an earlier one of its unit
        self._due = False  # whether a dispatch is scheduled

    def worthwhile(self, streamed: bool, joins: bool) -> bool:
        """Note a new call, and tell whether it should wait for others."""
        if not self._due and self._lone_batches >= _LONE_BATCHES:
            self._lone_batches += 1
            if self._lone_batches % _LOOK_EVERY:
                return False
        self._calls += 1
        self._unary_calls += not streamed
        self._joined |= joins
        self._quiet_turns = 0
        return True

    def dispatch_soon(self) -> None:
        if not self._due:
            self._due = True
            self._loop.call_soon(self._look, time.monotonic())

    def _look(self, began: float) -> None:
        self._quiet_turns += 1
        room = 0 < self._calls < self._most_calls and self._unary_calls < _ENOUGH_CALLS
        patience = _MOST_STREAM_SECONDS if self._joined and not self._unary_calls else _MOST_SECONDS
        if room and self._quiet_turns < _QUIET_TURNS and time.monotonic() - began < patience:
            self._loop.call_soon(self._look, began)
            return
        if self._calls:
            self._lone_batches = self._lone_batches + 1 if self._calls == 1 else 0
        self._calls, self._unary_calls, self._joined, self._due = 0, 0, False, False
        self._dispatch()
