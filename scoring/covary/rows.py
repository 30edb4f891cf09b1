"""What goes into the engine and what comes out: n rows, m tags, t targets."""

from collections.abc import Iterable, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covary.arrays import Bools, Bytes, Floats, Ints


class Status(IntEnum):
    GOOD = 0
    UNCERTAIN = 1
    BAD = 2


STATUS_NAMES = tuple(status.name.lower() for status in Status)


class Reason(IntFlag):
    """Why a row is not `good`. The first eight are also the causes for which one tag is suspect."""

    MISSING = 1 << 0
    BAD_QUALITY = 1 << 1
    STALE = 1 << 2
    INSTRUMENT_RANGE = 1 << 3
    SPIKE = 1 << 4
    FROZEN = 1 << 5
    INCONSISTENT = 1 << 6
    OUT_OF_SERVICE = 1 << 7
    COLLINEARITY = 1 << 8
    PROCESS_UPSET = 1 << 9
    EXTRAPOLATION = 1 << 10
    WARMING_UP = 1 << 11
    GAP = 1 << 12
    REPEATED = 1 << 13
    OUT_OF_ORDER = 1 << 14
    NOT_RUNNING = 1 << 15
    TOO_FEW_TAGS = 1 << 16
    BIAS_AT_LIMIT = 1 << 17
    STATE_UNAVAILABLE = 1 << 18  # set by the service
    STATE_LOST = 1 << 19
    DEAD_FEED = 1 << 20
    UNUSUAL_PACE = 1 << 21
    NO_CORRECTED_VALUE = 1 << 22
    UNCONFIRMED = 1 << 23
    LAB_OVERDUE = 1 << 24
    SENSOR_OR_PROCESS = 1 << 25


SENSOR_FAULTS = int(Reason.INCONSISTENT | Reason.FROZEN | Reason.SPIKE)  # a tag has a value, and it is found wrong
BEHIND_CLOCK = int(Reason.REPEATED | Reason.OUT_OF_ORDER)  # such a row leaves its unit's clock where it was


class Cause(IntEnum):
    """How a suspect tag has failed."""

    NONE = 0
    OFFSET = 1
    DRIFT = 2
    NOISE = 3
    STUCK = 4
    CHECK = 5  # a check of that tag alone; its reason says which


CHANGED = 128  # added to a `Cause` on the row where it begins or ends


class Mark(IntFlag):
    """What else happened on a row, besides the alerts' changes."""

    SUSPECTS_CHANGED = 1
    UPSET_BEGAN = 2
    UPSET_ENDED = 4
    ACCEPTED = 8  # what had stood for `accept_after` rows became the new normal
    UNCHECKED = 16  # and the estimates now wait for the lab
    GIVEN_BACK = 32  # a tag has gone back towards its trained relation, and its accepted offset has followed


def reason_names(bits: int) -> list[str]:
    return [str(reason.name).lower() for reason in Reason(bits)]


def fault_name(cause: int, flags: int) -> str:
    """How a tag has failed: its `Cause`, or else the first of its own checks that it fails. Empty if it is trusted."""
    fault = Cause(cause & (CHANGED - 1))
    return fault.name.lower() if Cause.NONE < fault < Cause.CHECK else "".join(reason_names(flags)[:1])


ALERTS = ("collinearity", "extrapolation")


class Rows(NamedTuple):
    """Consecutive rows, with tags in the model's order. NaN and infinity are missing values."""

    values: Floats  # (n, m)
    times: Floats | None = None  # (n,) seconds since 1970; NaN is one period after the row before
    distrusted: Bools | None = None  # (n, m) the caller marked the value's quality as other than good
    ages: Floats | None = None  # (n, m) seconds since each value was measured; NaN if not known

    def part(self, start: int, stop: int | None) -> "Rows":
        return Rows._make(None if field is None else field[start:stop] for field in self)

    def chosen(self, which: Bools | Ints) -> "Rows":
        return Rows._make(None if field is None else field[which] for field in self)


class Results(NamedTuple):
    """One answer per row. Every field is C-contiguous, with rows first."""

    times: Floats  # (n,) as given or as counted; lab results are matched against these
    status: Bytes  # (n,) Status
    reasons: NDArray[np.uint32]  # (n,) Reason bits
    indices: Floats  # (n, 2) in the order of ALERTS; NaN if the row could not be judged
    alerts: Bools  # (n, 2)
    changes: NDArray[np.int8]  # (n, 2) +1 where an alert was raised, -1 where it cleared
    suspects: Bytes  # (n, m) Reason bits; 0 for a trusted tag
    corrected: Floats  # (n, m) including any accepted offset, as the measured values do
    contributions: Floats  # (n, m) signed; their magnitudes add up to the collinearity index
    excess: Floats  # (n, m) how far outside its training range each tag is, in engineering units
    estimates: Floats  # (n, t, 4) value, raw, low, high
    target_status: Bytes  # (n, t) Status
    offsets: Floats  # (n, m) how far each tag is believed to read high, in engineering units
    probabilities: Floats  # (n, m) that each tag has failed
    process_change: Floats  # (n,) the probability that the process has changed
    drift: Floats  # (n,) how far the plant has been followed from its training; 1 advises retraining
    causes: Bytes  # (n, m) Cause, and CHANGED
    marks: Bytes  # (n,) Mark bits
    onsets: Floats  # (n,) when the newest suspect's fault, or else the standing alert, is thought to have begun

    def distrust(self, reason: Reason, targets: Sequence[bool] | bool = True) -> None:
        """Add a reason to every row, in place. Neither they nor these targets' estimates are then good."""
        self.reasons[:] |= np.uint32(reason)
        np.maximum(self.status, np.uint8(Status.UNCERTAIN), out=self.status)
        np.maximum(self.target_status, np.array(targets, np.uint8), out=self.target_status)

    def part(self, start: int, stop: int) -> "Results":
        return Results._make(field[start:stop] for field in self)

    def chosen(self, which: Bools | Ints) -> "Results":
        return Results._make(field[which] for field in self)

    @staticmethod
    def joined(parts: Iterable["Results"]) -> "Results":
        return Results._make(map(np.concatenate, zip(*parts, strict=True)))
