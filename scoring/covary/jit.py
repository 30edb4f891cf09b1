"""The one place that sets how kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Every fast-math flag but "nnan" and "ninf": NaN means a missing value here.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def kernel(function: F) -> F:
    """Compile `function` on first use. It releases the GIL, so threads can share the work."""
    return cast(F, numba.njit(**_OPTIONS)(function))


def inlined(function: F) -> F:
    """A small kernel for inner loops, where a call would cost more than the work."""
    return cast(F, numba.njit(**_OPTIONS, forceinline=True)(function))


def rowwise(function: F) -> F:
    """A kernel that runs once per row and allocates nothing, so it can skip counting references to its arrays."""
    return cast(F, numba.njit(**_OPTIONS, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)(function))
