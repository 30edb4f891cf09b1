"""Running the stages of a stream side by side."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items and errors in the same order, while a thread makes the next one.

    The first is made here: it may take a pass over a whole file, and only this thread can be interrupted.
    """
    remaining = iter(items)
    ready = list(islice(remaining, 1))
    with ThreadPoolExecutor(1) as thread:
        while ready:
            following = thread.submit(lambda: list(islice(remaining, 1)))
            yield ready.pop()
            ready = following.result()
