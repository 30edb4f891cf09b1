"""Long loops over units, run on the event loop without holding up calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")
_SLICE_SECONDS = 0.001
_PAUSE_SECONDS = 0.001  # a call takes tens of turns of the loop, so pausing for a single turn would stretch it as often
_STORE_SHARE, _MOST_REST_SECONDS = 0.1, 30.0  # of the time that each such round may take, and between two of them


async def paced(items: Iterable[T], pauses: int = 3) -> AsyncIterator[T]:
    """Give the items in short slices. A busy loop gets `pauses` times as long, so the work ends under overload."""
    until = time.perf_counter() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.perf_counter() > until:
            # One at a time, or each paced loop would fill the others' pauses, and take their slices for load.
            async with _pausing(asyncio.get_running_loop()):
                paused = time.perf_counter()
                for _ in range(pauses):
                    used = time.thread_time()
                    await asyncio.sleep(_PAUSE_SECONDS)
                    if time.thread_time() - used < _PAUSE_SECONDS / 2:
                        break
            resumed = time.perf_counter()
            until = resumed + max(_SLICE_SECONDS, (resumed - paused - _PAUSE_SECONDS) / pauses)


def rest_since(began: float) -> float:
    """Seconds to wait before going through a shared store's units again. `began` is by the monotonic clock."""
    return min((time.monotonic() - began) * (1 / _STORE_SHARE - 1), _MOST_REST_SECONDS)


@lru_cache(maxsize=1)
def _pausing(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
