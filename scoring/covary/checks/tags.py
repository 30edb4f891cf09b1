"""Checks that need only one tag: missing, distrusted, stale, out of range, frozen, spiking."""

import math
from typing import NamedTuple

import numpy as np

from covary._numba.jit import inline_subroutine
from covary._numba.structs import Records, Struct
from covary.arrays import Bools, Bytes, Floats
from covary.bundle.manifest import Tag
from covary.rows import Reason

MISSING, BAD_QUALITY, STALE = int(Reason.MISSING), int(Reason.BAD_QUALITY), int(Reason.STALE)
INSTRUMENT_RANGE, OUT_OF_SERVICE = int(Reason.INSTRUMENT_RANGE), int(Reason.OUT_OF_SERVICE)
SPIKE, FROZEN, INCONSISTENT = int(Reason.SPIKE), int(Reason.FROZEN), int(Reason.INCONSISTENT)
ABSENT = MISSING | BAD_QUALITY | STALE | INSTRUMENT_RANGE | OUT_OF_SERVICE  # no measurement to judge
FARTHEST = 1e4  # standard deviations; a wilder value says no more, and would swamp the arithmetic
SLOW_ERRORS, UNBACKED_ERRORS = 4.0, 4.5  # rebuild errors that make a slow offset a fault
PLAIN_OFFSET = 1.2  # standard deviations that do so in any tag that the others explain
JUMP = 4.0  # ordinary steps that make a move stand out


class TagRule(Struct):
    """A `Tag` as kernels read it. A check that it does not have gets a limit that nothing reaches."""

    mean: float
    scale: float
    per_scale: float  # reciprocals, since division is slow
    low: float
    high: float
    margin: float
    plausible_low: float  # a corrected value lies within one training range of that range
    plausible_high: float
    instrument_low: float
    instrument_high: float
    max_age: float
    frozen_rows: float
    rests_low: float  # it may stand still from these outwards
    rests_high: float
    spike: float  # in standard deviations, like `step`
    step: float
    per_step: float
    related: float
    held: float  # never rebuilt
    categorical: float
    deciding: float  # the running condition reads it
    redundant: float
    blamed: float  # it can be found inconsistent
    sudden_limit: float  # the least fault that matters, if it comes at once, over tens of rows, or over more
    gradual_limit: float
    slow_limit: float
    harmless: float  # the largest offset that hardly moves any estimate
    rebuild_error: float
    update_ratio: float


class TagMemory(Struct):
    """What is remembered of one tag."""

    raw: float = math.nan  # last value received
    run: float  # rows for which it has not changed
    changed_at: float
    z: float  # last value used, standardised
    operator_offset: float
    out_of_service: float
    may_rest: float  # rows for which it has been accepted to stand still


class Reading(NamedTuple):
    """One row as it came."""

    values: Floats
    distrusted: Bools  # this and `ages` may be empty
    ages: Floats
    time: float
    step: int  # see `covary.checks.clock.advance`
    follows: bool  # the row before was judged, so that this one can be compared with it


def tag_rule(tag: Tag, deciding: bool, wander: float, harmless: float) -> Records[TagRule]:
    """`wander` is the offset that the plant may reach by itself."""
    # A slow move of a tag that little else explains is most likely real, until it is far out.
    plain = min(SLOW_ERRORS * tag.rebuild_error, PLAIN_OFFSET) if tag.redundant else UNBACKED_ERRORS * tag.rebuild_error
    lowest = -np.inf if tag.instrument_low is None else tag.instrument_low
    highest = np.inf if tag.instrument_high is None else tag.instrument_high
    reach = max(tag.high - tag.low, tag.margin)
    return TagRule.array(
        1,
        **tag.model_dump(
            include={"mean", "scale", "low", "high", "margin", "related", "rebuild_error", "update_ratio"}
        ),
        per_scale=1 / tag.scale,
        plausible_low=tag.low - reach,
        plausible_high=tag.high + reach,
        instrument_low=lowest,
        instrument_high=highest,
        max_age=tag.max_age or np.inf,
        frozen_rows=tag.frozen_rows or np.inf,
        rests_low=tag.low if "low" in tag.rests else tag.low - tag.margin,
        rests_high=tag.high if "high" in tag.rests else tag.high + tag.margin,
        spike=(tag.spike or np.inf) / tag.scale,
        step=(tag.step or np.inf) / tag.scale,
        per_step=tag.scale / (tag.step or np.inf),
        held=tag.role == "setpoint" or not tag.related,
        categorical=bool(tag.levels),
        deciding=deciding,
        redundant=tag.redundant and tag.role != "setpoint",
        blamed=tag.offset_limit is not None and tag.related and tag.role != "setpoint",
        sudden_limit=tag.offset_limit or np.inf,
        gradual_limit=max(0.8 * plain if tag.redundant else plain, wander / 2),
        slow_limit=max(plain, wander),
        harmless=harmless,
    )


@inline_subroutine
def check_tags(
    rules: Records[TagRule],
    sentinels: Floats,
    sensors: Records[TagMemory],
    row: Reading,
    z: Floats,
    jumps: Floats,
    flags: Bytes,
) -> int:
    """Standardise a row into `z` and flag its tags; an absent tag gets its last value. Returns all flags, or-ed.

    `jumps` gets each tag's move in ordinary steps.
    """
    every, jumping, spiking = 0, 0, -1
    for j in range(len(row.values)):
        rule, tag, value = rules[j], sensors[j], row.values[j]
        flag = 0 if math.isfinite(value) else MISSING
        for code in range(sentinels.shape[1]):
            flag |= MISSING if value == sentinels[j, code] else 0
        if not flag:
            before = tag.raw
            if value != before:
                tag.raw, tag.run, tag.changed_at = value, 1.0, row.time
            elif row.step > 0:
                tag.run += 1
            if value < rule.instrument_low or value > rule.instrument_high:
                flag |= INSTRUMENT_RANGE
            age = row.ages[j] if len(row.ages) and not math.isnan(row.ages[j]) else row.time - tag.changed_at
            if age > rule.max_age:
                flag |= STALE
            # A shut valve or a full tank rests for good reason; and far outside its range a tag alerts anyway.
            if tag.run >= max(rule.frozen_rows, tag.may_rest) and rule.rests_low < value < rule.rests_high:
                flag |= FROZEN
        if len(row.distrusted) and row.distrusted[j]:
            flag |= BAD_QUALITY
        if tag.out_of_service:
            flag = OUT_OF_SERVICE
        z[j], jumps[j] = tag.z, 0.0
        if not flag & ABSENT:
            z[j] = min(max((value - tag.operator_offset - rule.mean) * rule.per_scale, -FARTHEST), FARTHEST)
            if row.follows:
                # Against both the last value used and the last received: the way back from a spike is no jump.
                move = min(abs(z[j] - tag.z), abs(value - before) * rule.per_scale)
                jumps[j] = jump = move * rule.per_step
                jumping += jump > JUMP
                spiking = j if move > rule.spike else spiking
        flags[j] = flag
        every |= flag
    if spiking >= 0 and jumping <= 1:
        flags[spiking] |= SPIKE
        every |= SPIKE
    return every


@inline_subroutine
def is_plausible(rule: TagRule, corrected: float, trusted: float) -> bool:
    """Near its training range, or near the tag's own trusted value (NaN if there is none)."""
    return rule.plausible_low <= corrected <= rule.plausible_high or abs(corrected - trusted) <= rule.margin
