"""The few explanations of the rows so far that are still likely. Each is a set of faulty tags, with its own filter."""

from typing import NamedTuple

import numpy as np

from covary._numba.blocks import copy
from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.structs import Records, Struct
from covary.arrays import Floats
from covary.monitor.faults import Fault

MOST_HYPOTHESES, MOST_FAULTS = 5, 6  # more failed tags than this are reported as a change of the process
UNLIKELY = -12.0  # log odds against the leader at which one is dropped
LEVEL, MEAN, PREVIOUS = range(3)  # rows of `Beam.channels`


class Hypothesis(Struct):
    weight: float  # log odds against the leader
    faults: float
    volatility: float = 1.0  # recent variance of the innovations, over the usual
    smoothed: float  # running means, see `covary.monitor.charts`
    dynamic: float
    index: float  # of what its faults leave unexplained
    upset: float  # rows for which that has been over the limit
    outside: float  # rows for which its repaired row has been outside the region
    disturbed: float  # for so many more quiet rows, a change of the process is the likelier cause of anything new


class Beam(NamedTuple):
    """The leader is first."""

    heads: Records[Hypothesis]  # (k,)
    faults: Records[Fault]  # (k, MOST_FAULTS)
    channels: Floats  # (k, 3, q) the slow level; the running mean of the deviation from it; the last repaired row
    rows: Floats  # (k, m) that row, in standard deviations


def new_beam(size: int, tags: int, channels: int) -> Beam:
    return Beam(
        Hypothesis.array(size), Fault.array(size, MOST_FAULTS), np.zeros((size, 3, channels)), np.zeros((size, tags))
    )


@subroutine
def copy_hypothesis(source: Beam, i: int, into: Beam, k: int) -> None:
    copy(source.heads[i], into.heads[k])
    for f in range(int(source.heads[i].faults)):
        copy(source.faults[i, f], into.faults[k, f])
    copy(source.channels[i], into.channels[k])
    copy(source.rows[i], into.rows[k])


@inline_subroutine
def add_fault(beam: Beam, k: int, tag: int, guess: float, onset: float) -> Fault:
    fault = beam.faults[k, int(beam.heads[k].faults)]
    beam.heads[k].faults += 1
    fault.tag, fault.error, fault.onset = tag, guess, onset
    fault.age, fault.gradual, fault.process = 0.0, 0.0, 0.0
    return fault


@inline_subroutine
def remove_fault(beam: Beam, k: int, f: int) -> None:
    """The last takes its place."""
    beam.heads[k].faults -= 1
    copy(beam.faults[k, int(beam.heads[k].faults)], beam.faults[k, f])


@subroutine
def same_tags(a: Beam, i: int, b: Beam, k: int) -> bool:
    shared = 0
    for f in range(int(a.heads[i].faults)):
        for g in range(int(b.heads[k].faults)):
            shared += a.faults[i, f].tag == b.faults[k, g].tag
    return shared == a.heads[i].faults and shared == b.heads[k].faults


@subroutine
def admit(beam: Beam, live: int, candidates: Beam, i: int) -> int:
    """Let a candidate replace the one with the same tags, or the least likely. Returns how many are then live."""
    slot = 0
    for k in range(live):
        if same_tags(candidates, i, beam, k):
            slot = k
            break
        slot = k if beam.heads[k].weight < beam.heads[slot].weight else slot
    else:
        if live < MOST_HYPOTHESES:
            copy_hypothesis(candidates, i, beam, live)
            return live + 1
    if candidates.heads[i].weight > beam.heads[slot].weight:
        copy_hypothesis(candidates, i, beam, slot)
    return live


@subroutine
def prune(beam: Beam, live: int, spare: Beam) -> int:
    """Put the leader first, and drop the unlikely and the repeated. Returns how many are left."""
    best = 0
    for k in range(live):
        best = k if beam.heads[k].weight > beam.heads[best].weight else best
    if best:
        copy_hypothesis(beam, 0, spare, 0)
        copy_hypothesis(beam, best, beam, 0)
        copy_hypothesis(spare, 0, beam, best)
    for k in range(live - 1, -1, -1):
        beam.heads[k].weight -= beam.heads[0].weight
    for k in range(live - 1, 0, -1):
        needless = not beam.heads[k].weight >= UNLIKELY
        for other in range(k):
            if same_tags(beam, k, beam, other):
                needless = True
                if beam.heads[k].weight > beam.heads[other].weight:
                    copy_hypothesis(beam, k, beam, other)
        if needless:
            live -= 1
            copy_hypothesis(beam, live, beam, k)
    return live
