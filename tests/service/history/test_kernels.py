"""The kernels against numpy."""

import numpy as np
import pytest

from covary_service.history import kernels
from covary_service.history.records import CALL_FIELDS, Columns


@pytest.mark.parametrize("kind", ["row", "point", "onset"])
def test_rows_are_copied_field_by_field(kind):
    rng, columns = np.random.default_rng(0), Columns("1", ("a", "b", "c"), ("y", "z"))
    rows = np.zeros(12, columns.types["row"])
    for name in CALL_FIELDS:
        rows[name] = rng.integers(0, 3, rows[name].shape) * (rng.random() if rows[name].dtype.kind == "f" else 1)
    rows["offsets"][[0, 11]] = np.nan, 1e300, -np.inf
    tail = np.frombuffer(rows[:5].tobytes(), np.uint8).reshape(5, -1)
    call, places = tuple(rows[name][5:].copy() for name in CALL_FIELDS), np.array([-5, -1, 0, 3, 6, -2])
    data, wanted = np.zeros((6, columns.types[kind].itemsize), np.uint8), columns.zeros(kind, 6)
    kernels.copy_rows(columns.plans[kind], tail, call, places, data)
    with np.errstate(over="ignore"):
        for name in set(CALL_FIELDS) & set(wanted.dtype.names):
            wanted[name] = rows[name][places + 5]
    assert data.tobytes() == wanted.tobytes()
    for place in -6, 7:
        with pytest.raises(IndexError):
            kernels.copy_rows(columns.plans[kind], tail, call, np.array([place]), data)


def test_a_point_has_the_peaks_since_the_last_also_across_calls():
    rng, running = np.random.default_rng(0), np.full((1, 4), np.nan)
    indices, alerts = np.where(rng.random((60, 2)) < 0.7, np.nan, rng.random((60, 2))), rng.random((60, 2)) < 0.1
    levels, due = np.c_[indices, alerts], np.array([[1, 58], [4, 12]])
    wanted = {(0, n): levels[n - 1] for n in range(58, 61)}
    wanted |= {(1, n): np.fmax.reduce(levels[n - 4 : n]) for n in range(12, 61, 4)}
    for start, stop in (0, 3), (3, 18), (18, 19), (19, 60):
        own = [key for key in wanted if start < key[1] <= stop]
        numbers, peaks = np.empty(len(own), np.int64), np.empty((len(own), 4))
        kernels.thin(indices[start:stop], alerts[start:stop], start + 1, due, running, numbers, peaks)
        assert numbers.tolist() == [number for _, number in own]
        np.testing.assert_array_equal(peaks, np.reshape([wanted[key] for key in own], (-1, 4)))
