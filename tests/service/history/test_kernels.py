"""The kernels against numpy."""

import numpy as np
import pytest

from covary.rows import Reason
from covary_service.history import kernels
from covary_service.history.records import CALL_FIELDS, STRIDES, Columns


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
    rng, running, columns = np.random.default_rng(0), np.full((3, 4), np.nan), Columns("1", ("a",), ())
    rows, point = np.zeros(300, columns.types["row"]), columns.types["point"]
    rows["indices"] = np.where(rng.random((300, 2)) < 0.7, np.nan, rng.random((300, 2)))
    rows["alerts"], rows["times"] = rng.random((300, 2)) < 0.05, np.arange(1, 301)
    rows["reasons"] = rng.choice([0, Reason.GAP, Reason.SPIKE], 300)
    levels = np.c_[rows["indices"], rows["alerts"]]
    for written, held, stop in (0, 0, 3), (3, 8, 8), (8, 15, 130), (130, 131, 132), (132, 140, 300):
        # Of the finest level, only the last 20 are wanted.
        due = max(written + 1, stop - 19), *((written // stride + 1) * stride for stride in STRIDES[1:])
        own = [(n, stride) for first, stride in zip(due, STRIDES, strict=True) for n in range(first, stop + 1, stride)]
        tail = np.frombuffer(bytearray(rows[max(held - 8, 0) : held]), np.uint8).reshape(-1, rows.itemsize)
        call = tuple(rows[name][held:stop].copy() for name in CALL_FIELDS)
        data, troubled = np.empty((len(own), point.itemsize), np.uint8), np.empty(stop - written, np.bool_)
        kernels.thin(columns.plans["point"], tail, call, held, due, running, np.empty(len(own), int), data, troubled)
        points = np.frombuffer(data, point)
        assert points["number"].tolist() == points["times"].tolist() == [n for n, _ in own]
        wanted = [np.fmax.reduce(levels[n - stride : n]) for n, stride in own]
        np.testing.assert_array_equal(np.c_[points["indices"], points["alerts"]], wanted)
        wanted = rows["alerts"].any(axis=1) | (rows["reasons"] == Reason.SPIKE)
        np.testing.assert_array_equal(troubled, wanted[written:stop])
