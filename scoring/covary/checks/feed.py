"""Checks of the feed as a whole: whether it is alive, and whether it moves as the trained one did."""

import math
from collections.abc import Sequence

import numpy as np

from covary._numba.jit import inline_subroutine, kernel
from covary._numba.structs import Records, Struct
from covary.arrays import Bytes, Floats, Ints
from covary.bundle.manifest import NEVER, Manifest, Tag
from covary.checks.tags import ABSENT, JUMP, Reading, TagRule

RESENT_ROWS = 10  # so many identical rows are a dead interface, unless the plant is known to rest for longer
# A pace is a mean squared move in ordinary steps: about 1 in training, and up to k with every k-th row.
PACE_MEMORY, PACE_LIMIT = 0.85, 3.0
SLOW_MEMORY, SLOW_CLIP = 0.985, 4.0  # clipped, so that a burst cannot pass for a lasting change
LEAST_SLOW_LIMIT, USUAL_SLOW_LIMIT, SLOW_MARGIN = 1.25, 1.35, 1.1


class Feed(Struct):
    checksum: float = -1.0  # of the last row received
    identical: float  # rows that have equalled the one before
    pace: float = 1.0  # running mean of the squared moves
    slow_pace: float = 1.0
    time: float = -math.inf  # of the last row received
    rewound_from: float = -math.inf  # the time from which the rows last went back
    rewound_checksum: float  # of the row that did so
    looped: float  # rows since it went back in just the same way again
    judged: float  # 1 if the row before was judged
    settled: float  # rows since the lag history last restarted


def still_rows(manifest: Manifest) -> float:
    """For how long a live plant may give identical rows."""
    limits = [tag.frozen_rows or np.inf for tag in manifest.tags if tag.related and tag.role != "setpoint"]
    return max(float(np.median(limits or [np.inf])), RESENT_ROWS) if manifest.limits.memory else RESENT_ROWS


def slow_pace_limit(manifest: Manifest) -> float:
    """A pace that is only a little off harms nothing but lags."""
    if all(feature.lag + feature.window == 1 for feature in manifest.features):
        return NEVER
    return manifest.pace_limit or (USUAL_SLOW_LIMIT if still_rows(manifest) == RESENT_ROWS else NEVER)


def fit_pace_limit(tags: Sequence[Tag], values: Floats, segment: Ints) -> float:
    """A little over what the slow pace reaches on the training rows. `segment` numbers their unbroken stretches."""
    total, count = np.zeros((2, len(values) - 1))
    for tag, column in zip(tags, values.T, strict=True):
        squares = np.minimum(np.abs(np.diff(column)) / (tag.step or np.nan), JUMP) ** 2
        total, count = total + np.nan_to_num(squares), count + np.isfinite(squares)
    known = (count > 0) & (np.diff(segment) == 0)
    paces = _slow_paces(Feed.array(1), total[known] / count[known])
    return max(SLOW_MARGIN * float(np.quantile(np.append(paces, 1.0), 0.99)), LEAST_SLOW_LIMIT)


@kernel
def _slow_paces(feed: Records[Feed], moves: Floats) -> Floats:
    for i in range(len(moves)):
        _note_move(feed[0], moves[i], True)
        moves[i] = feed[0].slow_pace
    return moves


@inline_subroutine
def is_resent(feed: Feed, row: Reading, limit: float) -> bool:
    """Polling faster than the period repeats values, but not times."""
    bits, checksum = row.values.view(np.int64), 0
    for j in range(len(bits)):
        checksum += (bits[j] ^ bits[j] >> 29) * (2 * j + 1)
    checksum &= (1 << 52) - 1  # so that a float holds it
    feed.identical = feed.identical + (row.step != 0) if checksum == feed.checksum else 0.0
    feed.checksum = checksum
    return feed.identical + 1 >= (RESENT_ROWS if row.step < 0 else limit)


@inline_subroutine
def is_looping(feed: Feed, time: float) -> bool:
    """Whether one block of rows keeps coming. Once is a clock put back, or a retry. Call it after `is_resent`."""
    again = feed.looped > 0 and time <= feed.rewound_from
    if time < feed.time:
        again = feed.time == feed.rewound_from and feed.checksum == feed.rewound_checksum
        feed.rewound_from, feed.rewound_checksum = feed.time, feed.checksum
    feed.time, feed.looped = time, feed.looped + 1 if again else 0.0
    return feed.looped >= RESENT_ROWS


@inline_subroutine
def zeroed_share(rules: Records[TagRule], values: Floats) -> float:
    """Of the varying tags, those that read exactly 0 and never did so by nature."""
    zeros, related = 0.0, 0.0
    for j in range(len(values)):
        rule = rules[j]
        related += rule.related
        if values[j] == 0:
            seldom_rests = rule.frozen_rows <= RESENT_ROWS and rule.rests_low < 0 < rule.rests_high
            zeros += rule.related * (seldom_rests or not rule.low - rule.margin <= 0 <= rule.high + rule.margin)
    return zeros / related if zeros > 1 else 0.0


@inline_subroutine
def _note_move(feed: Feed, move: float, new_period: bool) -> None:
    """A period in which no tag moves at all is as far from the usual pace as a jump."""
    feed.pace += (1 - PACE_MEMORY) * (move - feed.pace)
    clipped = SLOW_CLIP if new_period and move == 0 else min(move, SLOW_CLIP)
    feed.slow_pace += (1 - SLOW_MEMORY) * (clipped - feed.slow_pace)


@inline_subroutine
def update_pace(feed: Feed, rules: Records[TagRule], row: Reading, flags: Bytes, jumps: Floats, limit: float) -> float:
    """Returns the pace that the lags should allow for: 1 up to the limits, and rising from there to the one seen.

    Each tag counts only up to a jump, so that a few failed sensors cannot raise it.
    """
    total, count = 0.0, 0
    for j in range(len(jumps) if row.follows else 0):
        if rules[j].per_step and not flags[j] & ABSENT:
            total, count = total + min(jumps[j], JUMP) ** 2, count + 1
    if row.follows:
        _note_move(feed, total / count if count else 1.0, row.step > 0)
    return max(_beyond(feed.pace, PACE_LIMIT), _beyond(feed.slow_pace, limit))


@inline_subroutine
def _beyond(pace: float, limit: float) -> float:
    """The whole pace from a fifth past its limit."""
    return 1 + max(pace - 1, 0.0) * min(max(5 * (pace / limit - 1), 0.0), 1.0)
