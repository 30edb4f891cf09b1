"""Work in threads and in chunks. Neither changes a result."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

import numpy as np
from joblib import cpu_count

from covary.arrays import Floats
from covary_training.numerics.blas import limit_this_thread, single_blas_thread

Job = TypeVar("Job")
Done = TypeVar("Done")
Other = TypeVar("Other")

MOST_THREADS = 8
CHUNK = 16384


def in_threads(work: Callable[[Job], Done], jobs: Iterable[Job]) -> list[Done]:
    with single_blas_thread(), ThreadPoolExecutor(min(cpu_count(), MOST_THREADS), "", limit_this_thread) as pool:
        return list(pool.map(work, jobs))


def side_by_side(first: Callable[[], Done], second: Callable[[], Other]) -> tuple[Done, Other]:
    return cast(tuple[Done, Other], tuple(in_threads(lambda job: job(), (first, second))))


def in_chunks(function: Callable[[Floats], Floats], z: Floats) -> Floats:
    return np.concatenate([function(z[start : start + CHUNK]) for start in range(0, len(z), CHUNK)])
