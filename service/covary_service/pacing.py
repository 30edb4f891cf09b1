"""Long loops over units, run on the event loop without holding up calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")
_SLICE_SECONDS = 0.001
_PAUSE_SECONDS = 0.001  # a call takes tens of turns of the loop, so pausing for a single turn would stretch it as often


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Give the items in short slices. A busy loop gets half of the time, so the work also ends under overload."""
    until = time.perf_counter() + _SLICE_SECONDS
    for item in items:
        yield item
        if time.perf_counter() > until:
            # One at a time, or each paced loop would fill the others' pauses, and take their slices for load.
            async with _pausing(asyncio.get_running_loop()):
                paused = time.perf_counter()
                await asyncio.sleep(_PAUSE_SECONDS)
            resumed = time.perf_counter()
            until = resumed + max(_SLICE_SECONDS, resumed - paused - _PAUSE_SECONDS)


@lru_cache(maxsize=1)
def _pausing(_: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
