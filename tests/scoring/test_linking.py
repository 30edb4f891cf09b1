"""Kernels that call each other, as they are linked here."""

import numpy as np

from covary._numba.jit import entry_point, kernel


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
