"""LAPACK routines that let other threads run, which SciPy's own wrappers of them do not."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from covary.arrays import Floats


def call(name: str, *arguments: str | int | Floats) -> int:
    """With the routine's arguments as LAPACK lists them, but for the last, `info`, which is returned.

    Arrays are contiguous, and change in place. LAPACK sees a C-ordered matrix transposed.
    """
    info = ctypes.c_int()
    _routine(name)(*map(_pointer, arguments), ctypes.byref(info))
    return info.value


@cache
def _routine(name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address("scipy.linalg.cython_lapack", name))


def _pointer(value: str | int | Floats) -> Any:
    if isinstance(value, np.ndarray):
        assert value.dtype == np.float64 and value.flags.forc
        return ctypes.c_void_p(value.ctypes.data)
    return value.encode() if isinstance(value, str) else ctypes.byref(ctypes.c_int(value))
