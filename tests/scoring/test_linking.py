"""Kernels that call each other, as they are linked here."""

import numba
import numpy as np

from covary._numba.jit import entry_point, kernel, subroutine


@kernel
def _add_one(values):
    values[0] += 1


@kernel
def _add_two(values):
    _add_one(values)
    _add_one(values)


@entry_point
def _add_three(values):
    _add_two(values)
    _add_one(values)


def test_kernels_that_an_entry_point_compiles_first_still_run():
    values = np.zeros(1)
    _add_three(values)
    assert values[0] == 3
    _add_two(values)
    assert values[0] == 5


def test_numbas_own_code_can_call_a_subroutine_that_a_kernel_has_linked(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    @subroutine
    def total(unused, values):
        return values[0] + values[1]

    def twice(values):
        return total(values[2:], values) + total(values, values[1:])

    assert kernel(twice)(np.arange(4.0)) == numba.njit(twice)(np.arange(4.0)) == 4
