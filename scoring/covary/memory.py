"""The layout of a unit's memory: one flat float64 array that kernels view as records.

Stored states hold this array as it is, so a change here is a new state format.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covary.arrays import Floats
from covary.jit import kernel, rowwise

Records = NDArray[Any]
Entry = Any  # one element of `Records`


def floats(*names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.float64) for name in names])


UNIT = floats(
    "started",  # 1 after the first row
    "time",  # of the latest row
    "slot_time",  # of its slot on the grid of periods
    "behind",  # rows in a row that came out of order, and the time of the last of them
    "behind_time",
    "settled",  # rows since the history last restarted
    "judged",  # 1 if the row before was judged, so that this one can be compared with it
    "smoothed",  # running means, see covary.statistics
    "dynamic",
    "baseline_rows",
    "unexplained",  # rows in a row with a violation that no sensor explains
    "upset",  # 1 from then until the violation ends
    "doubtful",  # 1 if the row before was over a limit
    "leaping",  # tags that leapt on the row before
    "convictions",  # tags now convicted
    "abroad",  # rows for which the plant has been outside its training region with the relation intact
    "lag_head",  # newest slot of the lag history, or -1
)
ALERT = floats("on", "count")
TAG = floats(
    "raw",  # last value received
    "run",  # rows for which it has not changed
    "changed_at",
    "z",  # last value used, standardised
    "operator_offset",
    "out_of_service",
    "offset",  # running mean of measured minus rebuilt
    "convicted",  # rows for which it has been held to be inconsistent with the others
    "calm",  # rows in a row for which a convicted tag has agreed with them again
    "deficit",  # how much worse than the convicted tag it explains the violation; infinite if it is no rival
    "carry",  # measured minus rebuilt when last trusted, fading
    "carry_share",  # how much of that is left
)
TARGET = floats(
    "frozen",
    "effect",  # of rebuilt tags that are still in the lag history
    "spell",  # the tick at which the present extrapolation or upset began; 0 if there is none
    "count",  # results in the log
    "tick",  # rows of plant time so far
    "recent_count",  # predictions kept so far in each ring
    "sparse_count",
    "sparse_rows",  # in the newest mean
)
FILTER = floats(
    "slow",  # the bias: a lasting part and a fading part, with their covariance
    "fading",
    "slow_var",
    "cross_var",
    "fading_var",
    "tick",  # when they were last updated
    "spread",  # squared ratio of the errors seen to the errors expected
    "error",  # rolling mean square error against the lab
    "accepted",  # number of results
    "surprise",  # error of the last result, if that was large
    "spell",  # that this filter serves
)
PREDICTION = floats(
    "time",
    "tick",
    "raw",
    "issued",  # the bias that went with it
    "blur",  # variance of `raw` as a stand-in for the model's answer at the sampling time
    "spell",
)
RESULT = floats("sampled_at", "value", "outcome", "frozen", "final", *PREDICTION.names or ())
RECENT, SPARSE, LAB_LOG = 256, 128, 24
_UNIT, _ALERT, _TAG, _TARGET, _FILTER, _PREDICTION, _RESULT = (
    dtype.itemsize // 8 for dtype in (UNIT, ALERT, TAG, TARGET, FILTER, PREDICTION, RESULT)
)
_FEEDBACK = _TARGET + (2 + LAB_LOG) * _FILTER + LAB_LOG * _RESULT + (RECENT + SPARSE) * _PREDICTION


class Shape(NamedTuple):
    tags: int
    residuals: int
    factors: int
    lagged: int  # columns in the lag history
    depth: int  # its rows
    targets: int


class Watch(NamedTuple):
    """What the checks remember."""

    unit: Records  # (1,)
    alerts: Records  # (2,)
    tags: Records  # (m,)
    previous: Floats  # (residuals,) of the row before
    shifted: Floats  # (residuals,) their running mean
    baseline: Floats  # (residuals + factors,) the slow mean of both, where the relation wanders


class Feedback(NamedTuple):
    """What one estimate remembers."""

    target: Records  # (1,)
    filters: Records  # (2,) for ordinary rows, and for the latest spell of extrapolation or upset
    log: Records  # (LAB_LOG,) oldest first
    undo: Records  # (LAB_LOG,) the filter as it was before each of them
    predictions: Records  # (RECENT + SPARSE,) two rings: every recent one, and means over a stride


@kernel
def watch_size(shape: Shape) -> int:
    return _UNIT + 2 * _ALERT + shape.tags * _TAG + 3 * shape.residuals + shape.factors


def size(shape: Shape) -> int:
    return watch_size(shape) + shape.lagged * shape.depth + shape.targets * _FEEDBACK


def _watch(memory: Floats, shape: Shape) -> Watch:
    tags = _UNIT + 2 * _ALERT
    at, q = tags + shape.tags * _TAG, shape.residuals
    return Watch(
        memory[:_UNIT].view(UNIT),
        memory[_UNIT:tags].view(ALERT),
        memory[tags:at].view(TAG),
        memory[at : at + q],
        memory[at + q : at + 2 * q],
        memory[at + 2 * q : at + 3 * q + shape.factors],
    )


watch, borrowed_watch = kernel(_watch), rowwise(_watch)  # the second must not outlive the call that it is made in


@kernel
def history(memory: Floats, shape: Shape) -> Floats:
    """(lagged, depth): a ring of past values for each column."""
    at = watch_size(shape)
    return memory[at : at + shape.lagged * shape.depth].reshape(shape.lagged, shape.depth)


@kernel
def feedback(memory: Floats, shape: Shape, t: int) -> Feedback:
    target = watch_size(shape) + shape.lagged * shape.depth + t * _FEEDBACK
    filters = target + _TARGET
    log = filters + 2 * _FILTER
    undo = log + LAB_LOG * _RESULT
    predictions = undo + LAB_LOG * _FILTER
    return Feedback(
        memory[target:filters].view(TARGET),
        memory[filters:log].view(FILTER),
        memory[log:undo].view(RESULT),
        memory[undo:predictions].view(FILTER),
        memory[predictions : target + _FEEDBACK].view(PREDICTION),
    )
