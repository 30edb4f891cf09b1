"""What the monitor remembers of a unit, and the room that it works in. Both grow with the number of tags."""

from typing import NamedTuple

import numpy as np

from covary._numba.structs import Records, Struct
from covary.arrays import Bools, Floats, Ints
from covary.monitor.decoder import Point, Relation, Workspace, new_point, new_workspace
from covary.monitor.hypotheses import MOST_FAULTS, Beam, new_beam
from covary.monitor.parameters import INNOVATION_VARIANCE, MEAN_VARIANCE, ROW_VARIANCE, MonitorArrays

# Rows of `Watch.channels`. The variances follow the plant; the last four are as they were before the last acceptance.
CHANNEL_ROWS = (
    *("innovation_variance", "mean_variance", "row_variance", "accepted_level", "recent_variance"),
    *("former_mean_variance", "former_row_variance", "former_accepted_level", "former_level"),
)
INNOVATIONS, MEANS, ROWS, ACCEPTED, RECENT, FORMER, FORMER_LEVEL = 0, 1, 2, 3, 4, 5, 8
MOST_CENTRES = 4  # accepted operating points
MOST_CANDIDATES = 9


class Progress(Struct):
    rows: float  # judged so far
    live: float  # hypotheses; 0 until they have been made from the suspicions
    quiet: float  # rows in a row on which no tag was in doubt
    centres: float  # operating points accepted so far
    former_centres: float  # the same, before the last acceptance
    accepted_at: float  # `rows` at the last acceptance; 0 for none
    undoable: float  # 1 if the last acceptance can be undone


class StandingAlert(Struct):
    rows: float  # for which an alert or a suspect has stood
    upset: float  # 1 while that is put down to the process
    onset: float  # when it began


class Suspicion(Struct):
    """What was last reported of one tag. It is in engineering units, so that another model can take it over."""

    cause: float  # a `covary.rows.Cause`; 0 for a trusted tag
    named: float  # 1 while it is found inconsistent
    error: float  # how far it then reads high
    onset: float
    slow_offset: float  # the part of the level's drift that is put down to it
    slow_onset: float = np.nan  # when that was last negligible


class TagScale(Struct):
    """How one tag's error, given the others, behaves on this unit."""

    innovation_norm: float  # squared length of its Jacobian, over each channel's present variance
    mean_norm: float
    innovation_ratio: float = 1.0  # how much more it varies than those imply
    mean_ratio: float = 1.0
    limit: float  # the least sudden fault that matters now
    swing: float  # squared size of its latest part in an upset, fading
    peak: float  # of the fault for which it is named
    reading: float  # on the last row, standardised
    spiked_at: float = -np.inf  # the `Progress.rows` of its last spike
    unseen: float  # rows for which it has been rebuilt
    recent_mean: float  # of its error given the others, while an alert stands
    recent_variance: float
    recent_low: float  # its extremes in that time
    recent_high: float


class TagNormal(Struct):
    """What has been followed or accepted as normal for one tag, in standard deviations."""

    low: float
    high: float
    tolerance: float  # errors of this size are its habit
    offset: float  # what the last acceptance added to its accepted offset
    since: float  # when that last changed
    may_rest: float  # see `covary.checks.tags.TagMemory`, before the last acceptance
    slow_offset: float  # see `Suspicion`, likewise


class Watch(NamedTuple):
    progress: Records[Progress]  # (1,)
    standing: Records[StandingAlert]  # (1,)
    suspicions: Records[Suspicion]  # (m,)
    scales: Records[TagScale]  # (m,)
    normal: Records[TagNormal]  # (m, 2) now, and before the last acceptance
    channels: Floats  # (CHANNEL_ROWS, q)
    centres: Floats  # (MOST_CENTRES, p)
    beam: Beam


class Candidates(NamedTuple):
    """Sets of up to three more tags that would explain a deviation."""

    tags: Ints  # (MOST_CANDIDATES, 3) padded with -1
    sizes: Floats  # (MOST_CANDIDATES, 3)
    costs: Floats  # (MOST_CANDIDATES + 1,) what each leaves; the last is with none


class Belief(Struct):
    """About one tag on this row, over all hypotheses."""

    probability: float
    error: float  # its expectation, and that of its square
    square: float
    onset: float
    cause: float


class Scratch(NamedTuple):
    """One thread's working arrays."""

    readings: Floats  # (m,) the row, standardised
    measured: Point  # the same, with the last repaired value of each absent tag
    point: Point  # the row as the hypothesis at hand repairs it
    trial: Point
    work: Workspace
    parent: Beam  # the leader before this row
    children: Beam
    candidates: Candidates
    beliefs: Records[Belief]  # (m,)
    absent: Bools  # (m,) tags that give no evidence on this row
    free: Ints  # (m,) the tags being solved for
    shifts: Floats  # (m,) in step with `free`
    jumps: Floats  # (m,) see `covary.checks.tags.check_tags`
    scores: Floats  # (m,) cost that each tag alone would remove
    pulls: Floats  # (m,) each tag's error, were it the only one
    norms: Floats  # (2, m) see `covary.monitor.jacobian.squared_norms`
    weights: Floats  # (q,) of the innovations
    expected: Floats  # (q,) the channels as predicted
    innovation: Floats  # (q,) what the hypothesis at hand leaves of that
    deviation: Floats  # (q,) what a search is to explain, and its weights
    deviation_weights: Floats
    weighted: Floats  # (q,)
    direction: Floats  # (q,) one tag's row of the Jacobian
    statistics: Floats  # the charts of the hypothesis at hand
    saved: Floats  # the checks' memory, while a row behind the clock is judged


def first_channels(learned: MonitorArrays) -> Floats:
    """`Watch.channels` of a new unit."""
    channels = np.zeros((len(CHANNEL_ROWS), len(learned.centre)))
    channels[[INNOVATIONS, MEANS]] = learned.channels[[INNOVATION_VARIANCE, MEAN_VARIANCE]]
    channels[ROWS] = np.maximum(learned.channels[ROW_VARIANCE], 1.0)
    return channels


def new_scratch(rel: Relation, statistics: int, saved: int) -> Scratch:
    m, q = rel.linear.shape
    return Scratch(
        readings=np.zeros(m),
        measured=new_point(rel),
        point=new_point(rel),
        trial=new_point(rel),
        work=new_workspace(rel, m),
        parent=new_beam(1, m, q),
        children=new_beam(MOST_FAULTS + 1 + MOST_CANDIDATES, m, q),
        candidates=Candidates(
            np.zeros((MOST_CANDIDATES, 3), np.int64), np.zeros((MOST_CANDIDATES, 3)), np.zeros(MOST_CANDIDATES + 1)
        ),
        beliefs=Belief.array(m),
        absent=np.zeros(m, np.bool_),
        free=np.zeros(m, np.int64),
        shifts=np.zeros(m),
        jumps=np.zeros(m),
        scores=np.zeros(m),
        pulls=np.zeros(m),
        norms=np.zeros((2, m)),
        weights=np.zeros(q),
        expected=np.zeros(q),
        innovation=np.zeros(q),
        deviation=np.zeros(q),
        deviation_weights=np.zeros(q),
        weighted=np.zeros(q),
        direction=np.zeros(q),
        statistics=np.zeros(statistics),
        saved=np.zeros(saved),
    )
