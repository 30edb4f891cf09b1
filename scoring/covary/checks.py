"""Checks that need only one tag: missing, distrusted, stale, out of range, frozen, spiking."""

import math

from covary.arrays import Bools, Bytes, Floats
from covary.jit import rowwise
from covary.memory import Records
from covary.rows import Reason

MISSING, BAD_QUALITY, STALE = int(Reason.MISSING), int(Reason.BAD_QUALITY), int(Reason.STALE)
INSTRUMENT_RANGE, OUT_OF_SERVICE = int(Reason.INSTRUMENT_RANGE), int(Reason.OUT_OF_SERVICE)
SPIKE, FROZEN, INCONSISTENT = int(Reason.SPIKE), int(Reason.FROZEN), int(Reason.INCONSISTENT)
ABSENT = MISSING | BAD_QUALITY | STALE | INSTRUMENT_RANGE | OUT_OF_SERVICE  # no measurement to judge
FARTHEST = 1e4  # standard deviations; a wilder value says no more, and would swamp the arithmetic
JUMP = 4.0  # ordinary steps that make a move stand out


@rowwise
def check_tags(
    rules: Records,
    sentinels: Floats,
    seen: Records,
    values: Floats,
    distrusted: Bools,
    ages: Floats,
    time: float,
    step: int,
    follows: bool,
    z: Floats,
    jumps: Floats,
    flags: Bytes,
) -> int:
    """Standardise a row into `z` and flag its tags; an absent tag gets its last value. Returns all flags, or-ed.

    `jumps` gets each tag's move in ordinary steps, if the row `follows` a judged one. `distrusted` and `ages` may
    be empty.
    """
    every, jumping, spiking = 0, 0, -1
    for j in range(len(values)):
        rule, tag, value = rules[j], seen[j], values[j]
        flag = 0 if math.isfinite(value) else MISSING
        for code in range(sentinels.shape[1]):
            flag |= MISSING if value == sentinels[j, code] else 0
        if not flag:
            before = tag.raw
            if value != before:
                tag.raw, tag.run, tag.changed_at = value, 1.0, time
            elif step > 0:
                tag.run += 1
            if value < rule.instrument_low or value > rule.instrument_high:
                flag |= INSTRUMENT_RANGE
            if (ages[j] if len(ages) and not math.isnan(ages[j]) else time - tag.changed_at) > rule.max_age:
                flag |= STALE
            # A shut valve or a full tank rests for good reason; and far outside its range a tag alerts anyway.
            if tag.run >= rule.frozen_rows and rule.rests_low < value < rule.rests_high:
                flag |= FROZEN
        if len(distrusted) and distrusted[j]:
            flag |= BAD_QUALITY
        if tag.out_of_service:
            flag = OUT_OF_SERVICE
        z[j], jumps[j] = tag.z, 0.0
        if not flag & ABSENT:
            z[j] = min(max((value - tag.operator_offset - rule.mean) * rule.per_scale, -FARTHEST), FARTHEST)
            if follows:
                # Against both the last value used and the last received: the way back from a spike is no jump.
                move = min(abs(z[j] - tag.z), abs(value - before) * rule.per_scale)
                jumps[j] = move * rule.per_step
                jumping += jumps[j] > JUMP
                spiking = j if move > rule.spike else spiking
        flags[j] = flag
        every |= flag
    if spiking >= 0 and jumping <= 1:
        flags[spiking] |= SPIKE
        every |= SPIKE
    return every
