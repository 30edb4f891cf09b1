"""One BLAS thread while any fit runs. Threaded BLAS rounds differently for each thread count."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock, _held, _users = threading.Lock(), ExitStack(), 0
_controller = cache(ThreadpoolController)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Fits may overlap in any order, and none waits for another.

    OpenBLAS has one limit for the process, which only the thread that set it may lift, so a thread of its own holds
    it from the first fit's start to the last one's end. Other libraries have one limit per thread.
    """
    global _users
    with _lock:
        if not _users:
            keeper = _held.enter_context(ThreadPoolExecutor(1))
            limit = keeper.submit(limit_this_thread).result()
            _held.callback(lambda: keeper.submit(limit.restore_original_limits).result())
        _users += 1
    try:
        with limit_this_thread():
            yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _held.close()


def limit_this_thread() -> Any:
    return _controller().limit(limits=1, user_api="blas")
