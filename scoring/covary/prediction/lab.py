"""Lab feedback: match a result to the prediction at its sampling time, and log it.

The bias is the log played from a checkpoint in order of sampling. So a result can be corrected or retracted as if it
had never been sent, and one that comes late does not undo what has happened since its sample.
Each grade has a filter of its own.
"""

import math
from enum import IntEnum
from typing import NamedTuple, cast

import numpy as np

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, kernel, subroutine
from covary._numba.structs import Records
from covary.arrays import Floats
from covary.prediction.archive import Prediction
from covary.prediction.bias import (
    Bias,
    Filter,
    MatchedResult,
    TargetRule,
    age,
    bias_at,
    lasting,
    level,
    restart,
    update,
)
from covary.prediction.position import Position
from covary.state.stored import LabHistory


class LabOutcome(IntEnum):
    ACCEPTED = 0  # in use; it replaces any earlier value for the same sample
    DUPLICATE = 1  # this very result is in use already
    TOO_LATE = 2  # sampled before the lab window
    NO_PREDICTION = 3  # no row near the sampling time, or that row was bad
    IMPLAUSIBLE = 4  # far from the estimate; a second sample like it is taken as a real step
    RETRACTED = 5


ACCEPTED, DUPLICATE, TOO_LATE, NO_PREDICTION, IMPLAUSIBLE, RETRACTED = (int(outcome) for outcome in LabOutcome)
RESULT, SET, HOLD, SWAP = range(1, 5)  # kinds of log entry: the last three set the bias, hold it, or pass it to a model
MOST_ENTRIES, LEAST_ENTRIES = 256, 24  # between these, the log covers the lab window
LOST = 3.0  # held-out errors by which a bias that was lost may well be off
CONFIRMATIONS = 3
SAME_SAMPLE, REENTRY = 60.0, 600.0  # seconds: sampling times that mean one sample; and that may, if the value is equal


class LabMemory(Position):
    """With the position of the latest row."""

    frozen: float
    earlier: float = math.nan  # running mean of the raw prediction
    unchecked: float  # the tick at which something was accepted as normal that only the lab can check
    entries: float  # in the log
    horizon: float = -1.0  # the latest tick whose entry has left the log


class LogEntry(MatchedResult):
    kind: float  # 0 past the end of the log
    sampled_at: float
    outcome: float
    final: float  # it is in the checkpoint already


class Feedback(NamedTuple):
    """All that one target remembers."""

    rule: TargetRule
    memory: LabMemory
    # The first filter serves any grade that has no other, and has grade 0. The second half is the checkpoint.
    filters: Records[Bias]  # (2 * (1 + grades),)
    tables: Floats  # (2 * (1 + grades), *TABLE)
    log: Records[LogEntry]  # (MOST_ENTRIES,) in the order of their ticks


def read_log(history: LabHistory, names: tuple[str, ...] = ()) -> Records[LogEntry]:
    """With room for `MOST_ENTRIES`. `names` are the fields with which it was stored."""
    log, stored = np.zeros(MOST_ENTRIES, LogEntry.dtype), LogEntry.parse(history.log, names)
    log[: len(stored)] = stored
    return cast(Records[LogEntry], log)


def confirms(rule: TargetRule, history: LabHistory, since: float) -> bool:
    """Whether the last few samples, all taken since that time, found the estimates as good as in training."""
    log = LogEntry.parse(history.log)
    last = log[(log["kind"] == RESULT) & (log["outcome"] != RETRACTED)][-CONFIRMATIONS:]
    with np.errstate(all="ignore"):
        misses = (np.log(last["value"]) if rule.log else last["value"]) - last["raw"] - last["issued"]
    return int(np.count_nonzero((last["time"] >= since) & (np.abs(misses) < 2 * rule.error))) == CONFIRMATIONS


def stored_log(log: Records[LogEntry]) -> bytes:
    return log[log["kind"] > 0].tobytes()


@inline_subroutine
def _slot(filters: Records[Bias], first: int, grade: float) -> int:
    for k in range(first + 1, first + len(filters) // 2):
        if filters[k].grade == grade:
            return k
    return first


@inline_subroutine
def correction(own: Feedback) -> tuple[float, int]:
    """At the latest position; and the filter that serves it."""
    k = _slot(own.filters, 0, own.memory.grade)
    return bias_at(own.rule, Filter(own.filters[k], own.tables[k]), own.memory), k


@subroutine
def _copy(own: Feedback, source: int, k: int) -> None:
    copy(own.filters[source], own.filters[k])
    copy(own.tables[source], own.tables[k])


@subroutine
def _take_result(own: Feedback, first: int, entry: LogEntry) -> bool:
    """A grade's first result starts its filter, in place of the one that has gone longest without."""
    filters, stop = own.filters, first + len(own.filters) // 2
    k = _slot(filters, first, entry.grade)
    if k == first and entry.grade and stop > first + 1:
        k = first + 1
        for other in range(first + 2, stop):
            if not math.isnan(filters[k].grade):
                k = other if math.isnan(filters[other].grade) or filters[other].tick < filters[k].tick else k
        _copy(own, first, k)
        filters[k].grade = entry.grade
    taught = Filter(filters[k], own.tables[k])
    before, known = lasting(taught, entry), filters[k].elsewhere
    plausible = update(own.rule, taught, entry)
    moved = lasting(taught, entry) - before
    moved -= min(max(moved, min(known, 0.0)), max(known, 0.0))  # catching up with the others is no news to them
    for other in range(first, stop):
        filters[other].elsewhere += moved * (other != k)
    return plausible


@subroutine
def _play(own: Feedback, first: int, entry: LogEntry) -> None:
    """On the half of the filters that starts at `first`."""
    if entry.final or entry.outcome == RETRACTED:
        return
    if entry.kind == RESULT:
        entry.outcome = ACCEPTED if _take_result(own, first, entry) else IMPLAUSIBLE
        return
    rule, present = own.rule, _slot(own.filters, first, entry.grade)
    now = lasting(Filter(own.filters[present], own.tables[present]), entry)
    for k in range(first, first + len(own.filters) // 2):
        each = Filter(own.filters[k], own.tables[k])
        if entry.kind == SET:
            restart(rule, each, entry.value, entry)
        elif entry.kind == SWAP:
            # The new model may have learned the slopes, and what set the grades apart.
            level(rule, each, lasting(each, entry))
            each.bias.spread, each.bias.drift = max(each.bias.spread, 1.0), 0.0
            each.bias.doubt = entry.value + max((lasting(each, entry) - now) ** 2 - rule.error**2, 0.0)
        elif k == present:
            each.bias.held = bias_at(rule, each, entry) if math.isnan(entry.value) else entry.value
        elif math.isnan(each.bias.held):
            each.bias.held = lasting(each, entry)


@subroutine
def _replay(own: Feedback) -> None:
    for k in range(len(own.filters) // 2):
        _copy(own, len(own.filters) // 2 + k, k)
    for line in range(int(own.memory.entries)):
        _play(own, 0, own.log[line])


@subroutine
def _new_entry(own: Feedback, kind: int, value: float, tick: float) -> int:
    """Returns its line. Makes room by moving the checkpoint on."""
    memory, log, count, dropped = own.memory, own.log, int(own.memory.entries), 0
    while count - dropped >= (LEAST_ENTRIES if log[dropped].tick < memory.tick - own.rule.window else MOST_ENTRIES):
        _play(own, len(own.filters) // 2, log[dropped])
        memory.horizon = max(memory.horizon, log[dropped].tick)
        dropped += 1
    for line in range(count if dropped else 0):
        copy(log[min(line + dropped, count - 1)], log[line])
        log[line].kind *= line + dropped < count
    line, memory.entries = count - dropped, count - dropped + 1
    while line > 0 and log[line - 1].tick > tick:
        log[line], line = log[line - 1], line - 1
    entry = log[line]
    entry.kind, entry.value, entry.outcome, entry.final = kind, value, ACCEPTED, 0.0
    entry.tick, entry.episode, entry.frozen, entry.drift = tick, memory.episode, memory.frozen, memory.drift
    entry.settled = memory.settled
    entry.point, entry.detail, entry.region, entry.grade = memory.point, memory.detail, memory.region, memory.grade
    return line


@subroutine
def _spacing(rule: TargetRule, past: Records[Prediction]) -> float:
    if rule.period or len(past) < 2:
        return rule.period
    rows = min(len(past) - 1, MOST_ENTRIES)
    return abs(past[len(past) - 1].time - past[len(past) - 1 - rows].time) / rows


@subroutine
def _nearest_row(past: Records[Prediction], time: float, reach: float) -> int:
    """Its place in `past`, or minus the outcome that says why there is none."""
    best, gap = -1, math.inf
    for row in range(len(past) - 1, -1, -1):  # when the clocks go back a time comes twice, and the later is meant
        if abs(past[row].time - time) < gap:
            best, gap = row, abs(past[row].time - time)
        if past[row].time <= time and gap <= reach:
            break
    if gap <= reach:
        return -NO_PREDICTION if math.isnan(past[best].raw) else best
    return -TOO_LATE if len(past) and time < past[0].time else -NO_PREDICTION


@subroutine
def _same_sample(own: Feedback, time: float, value: float, spacing: float) -> int:
    """The log's line for it, or -1."""
    for line in range(int(own.memory.entries) - 1, -1, -1):
        entry = own.log[line]
        apart = abs(entry.sampled_at - time)
        # An odd value that is typed in again, with the time of typing, is no new sample.
        retyped = (entry.surprising > 0 or entry.outcome == IMPLAUSIBLE) and entry.value == value
        retyped &= entry.outcome != RETRACTED and apart <= max(spacing, entry.separate)
        if entry.kind == RESULT and (apart <= min(SAME_SAMPLE, 0.4 * spacing) or retyped):
            return line
    return -1


@kernel
def absorb(own: Feedback, past: Records[Prediction], time: float, value: float, lost: bool) -> int:
    """Take in one lab result. `past` holds the predictions so far, and `lost` says that the bias may be anything.

    Returns a LabOutcome.
    """
    rule, memory = own.rule, own.memory
    past = past[max(len(past) - int(rule.window) - 1, 0) :]
    spacing = _spacing(rule, past)
    line = _same_sample(own, time, value, spacing)
    if line >= 0 and own.log[line].value == value:
        return DUPLICATE if own.log[line].outcome == ACCEPTED else int(own.log[line].outcome)
    newest = False
    if line < 0:
        row = _nearest_row(past, time, 1.5 * spacing)
        if row < 0 or past[row].tick <= memory.horizon:  # the second may be a resend of one that the log has dropped
            return -row if row < 0 else TOO_LATE
        line = _new_entry(own, RESULT, value, past[row].tick)
        entry, then, newest = own.log[line], past[row], line == memory.entries - 1
        entry.sampled_at, entry.time, entry.raw, entry.issued = time, then.time, then.raw, then.issued
        entry.input_variance, entry.region_variance = then.input_variance, then.region_variance
        entry.point, entry.detail, entry.region, entry.grade = then.point, 0.0, then.region, then.grade
        entry.episode = memory.episode if then.tick >= memory.episode else 0.0
        entry.separate = REENTRY if rule.period or spacing != 1 else 1.0  # rows without times are counted in seconds
    entry, held = own.log[line], correction(own)[0]
    entry.value, entry.outcome, entry.surprising, entry.doubt = value, ACCEPTED, 0.0, lost * (LOST * rule.error) ** 2
    if newest:
        _play(own, 0, entry)
    else:
        _replay(own)
    outcome = int(entry.outcome)
    if memory.frozen and abs(correction(own)[0] - held) > 1e-9 * rule.error:
        change_bias(own, HOLD, held)
    return outcome


@kernel
def retract(own: Feedback, time: float) -> bool:
    for line in range(int(own.memory.entries) - 1, -1, -1):
        entry = own.log[line]
        if entry.kind == RESULT and entry.outcome != RETRACTED and abs(entry.sampled_at - time) < 1e-3:
            entry.outcome = RETRACTED
            _replay(own)
            return True
    return False


@kernel
def change_bias(own: Feedback, kind: int, value: float) -> None:
    """SET it to `value`; HOLD it there, or where it is if that is NaN; or SWAP with that much doubt."""
    line = max(int(own.memory.entries) - 1, 0)
    last = own.log[line]
    # The latest row was predicted by the old model, so its result cannot settle a doubt about the new one.
    tick = own.memory.tick + 0.5 * (kind == SWAP or last.tick > own.memory.tick)
    if kind == SWAP and last.kind == SWAP:  # replicas may swap on every row
        last.value, last.tick, last.final = value, tick, 0.0
    else:
        line = _new_entry(own, kind, value, tick)
    _play(own, 0, own.log[line])


class Present(NamedTuple):
    bias: float
    error: float  # rolling RMS against the lab; NaN before any result
    age: float
    rows: float  # since the estimate was last confirmed
    doubt: float


@kernel
def _present(rule: TargetRule, at: LabMemory, filters: Records[Bias], tables: Floats) -> tuple[float, ...]:
    k = _slot(filters, 0, at.grade)
    bias = filters[k]
    error = math.sqrt(bias.error) if bias.accepted else math.nan
    return (
        bias_at(rule, Filter(bias, tables[k]), at),
        error,
        age(rule, bias, at),
        max(at.tick - bias.confirmed, 0.0),
        bias.doubt,
    )


def present(rule: TargetRule, memory: LabMemory, filters: Records[Bias], tables: Floats) -> Present:
    return Present(*_present(rule, memory, filters, tables))
