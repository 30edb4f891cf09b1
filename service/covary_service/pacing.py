"""Long loops over units, run on the event loop without holding up calls."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")
_SLICE_SECONDS = 0.0003


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """Give the items in short slices. A busy loop gets half of the time, so the work also ends under overload."""
    until = time.perf_counter() + _SLICE_SECONDS
    for item in items:
        yield item
        paused = time.perf_counter()
        if paused > until:
            await asyncio.sleep(0)
            resumed = time.perf_counter()
            until = resumed + max(_SLICE_SECONDS, resumed - paused)
