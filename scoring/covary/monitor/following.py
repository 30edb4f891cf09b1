"""Following the plant: the slow level, each channel's and tag's present spread, and the drift of single tags.

The level takes in whatever changes slowly. So that it cannot swallow a drifting sensor, its distance from normal is
split into the part that one tag explains, and the rest. Normal is the trained level, the accepted one, or any between.
"""

import math

from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.linalg import add_scaled, dot, multiply
from covary.monitor.decoder import evaluate_at
from covary.monitor.hypotheses import LEVEL, MEAN, PREVIOUS
from covary.monitor.jacobian import gradient, squared_norms
from covary.monitor.likelihood import DISTURBED_ROWS, YOUNG_ROWS
from covary.monitor.memory import ACCEPTED, INNOVATIONS, MEANS, ROWS, Scratch, Watch
from covary.monitor.parameters import INNOVATION_VARIANCE, MEAN_VARIANCE, Monitor
from covary.monitor.search import LASTING_DEGREES, NEEDED, is_ordinary

PRIOR_ROWS, SCALE_ROWS = 30, 200  # rows that the trained spreads are worth, and over which the present ones are taken
UPSET_GAIN = 0.05  # in an upset a tag's spread changes fast
LIMIT_ROWS, GRADUAL_ROWS, SLOW_ROWS = 16, 4, 8  # rows between updates of the limits, and between searches of each kind
MEAN_SPREADS, ROW_SPREADS, MOST_WIDENING = 5.0, 4.0, 6.0  # a fault is so many of its tag's present spreads
LEAST_DRIFT = 0.05  # variance of the level's drift along all channels alike, which a drifting tag must stand out from


@inline_subroutine
def tracked(variance: float, square: float, gain: float) -> float:
    """A running variance that one wild row cannot raise far."""
    return variance + gain * (min(square, 9 * variance) - variance)


@subroutine
def refresh_limits(monitor: Monitor, seen: Watch, s: Scratch) -> None:
    """Each tag's least sudden fault, at the row in `s.point`."""
    rows = seen.progress[0].rows
    for c in range(len(s.weights)):
        s.weighted[c], s.deviation_weights[c] = 1 / seen.channels[INNOVATIONS, c], 1 / seen.channels[MEANS, c]
    squared_norms(monitor, s.point, s.weighted, s.direction, s.norms[0])
    squared_norms(monitor, s.point, s.deviation_weights, s.direction, s.norms[1])
    for j in range(len(seen.scales)):
        tag, least = seen.scales[j], monitor.rules[j].sudden_limit
        gain = 0.2 if len(s.point.nodes) and tag.mean_norm else 1.0  # a curved relation's slopes vary from row to row
        tag.innovation_norm += gain * (s.norms[0, j] + 1e-12 - tag.innovation_norm)
        tag.mean_norm += gain * (s.norms[1, j] + 1e-12 - tag.mean_norm)
        lasting = min(MEAN_SPREADS * math.sqrt(tag.mean_ratio / tag.mean_norm), MOST_WIDENING * least)
        lasting *= monitor.settings[0].wander > 0  # elsewhere those swings are the plant's own, and gradual
        unlearned = monitor.settings[0].wander / (1 + rows / LIMIT_ROWS) ** 2  # a new unit's level is not known yet
        sudden = ROW_SPREADS * math.sqrt(monitor.rules[j].update_ratio / tag.innovation_norm)
        tag.limit = max(least, lasting, sudden, unlearned, seen.normal[j, 0].tolerance)


@inline_subroutine
def follow_innovations(monitor: Monitor, seen: Watch, s: Scratch) -> None:
    """Right after the leader has been advanced. Spreads never fall below those of training."""
    gain, variances = 1 / min(seen.progress[0].rows + PRIOR_ROWS, SCALE_ROWS), seen.channels[INNOVATIONS]
    for c in range(len(variances)):
        variances[c] = max(tracked(variances[c], s.innovation[c] ** 2, gain), monitor.channels[INNOVATION_VARIANCE, c])
    gain = UPSET_GAIN if seen.beam.heads[0].disturbed or seen.beam.heads[0].upset else gain
    for j in range(len(seen.scales)):
        tag = seen.scales[j]
        tag.innovation_ratio = max(tracked(tag.innovation_ratio, s.scores[j], gain), monitor.rules[j].update_ratio)


@inline_subroutine
def follow_level(monitor: Monitor, seen: Watch) -> None:
    """Learning pauses while a hypothesis is upset or outside the region, and along the tags that it repairs."""
    settings, progress, beam, spreads = monitor.settings[0], seen.progress[0], seen.beam, seen.channels
    gain = max(settings.level_gain, 1 / (progress.rows + settings.level_prior))
    if progress.accepted_at and gain:  # what was accepted rests on few rows
        gain = max(gain, 1 / (progress.rows - progress.accepted_at + PRIOR_ROWS))
    for k in range(int(progress.live) if gain else 0):
        own, bound = beam.channels[k], 3.0 if progress.rows > YOUNG_ROWS else math.inf
        for c in range(0 if beam.heads[k].upset or beam.heads[k].outside else own.shape[1]):
            most = bound * math.sqrt(spreads[ROWS, c])
            change = gain * min(max(own[PREVIOUS, c] - own[LEVEL, c], -most), most)
            own[LEVEL, c], own[MEAN, c] = own[LEVEL, c] + change, own[MEAN, c] - change / 2
    own, gain = beam.channels[0], 1 / (3 * min(progress.rows + PRIOR_ROWS, SCALE_ROWS))
    for c in range(0 if beam.heads[0].upset else own.shape[1]):
        spreads[MEANS, c] = max(tracked(spreads[MEANS, c], own[MEAN, c] ** 2, gain), monitor.channels[MEAN_VARIANCE, c])
        spreads[ROWS, c] = tracked(spreads[ROWS, c], (own[PREVIOUS, c] - own[LEVEL, c]) ** 2, gain)


@inline_subroutine
def _pull_on_leader(monitor: Monitor, seen: Watch, s: Scratch) -> None:
    """Into `s.pulls`: the Jacobian at the leader's row times the weighted `s.deviation`."""
    if len(s.point.nodes):
        evaluate_at(monitor.rel, seen.beam.rows[0], s.point)
    multiply(s.deviation, s.deviation_weights, s.weighted)
    gradient(monitor, s.point, s.weighted, s.pulls)


@subroutine
def split_running_mean(monitor: Monitor, seen: Watch, s: Scratch) -> bool:
    """Whether some tag seems to have left the others over tens of rows. Leaves the evidence in `s.deviation`."""
    head, due, most = seen.beam.heads[0], False, 0.0
    for c in range(len(s.deviation)):
        s.deviation[c], s.deviation_weights[c] = seen.beam.channels[0, MEAN, c], 1 / seen.channels[MEANS, c]
    _pull_on_leader(monitor, seen, s)
    for j in range(len(s.pulls)):
        tag, rule = seen.scales[j], monitor.rules[j]
        score = s.pulls[j] ** 2 / tag.mean_norm
        if score > NEEDED or head.upset:
            due |= rule.blamed > 0 and score > 0.7 * max(tag.limit, rule.gradual_limit) ** 2 * tag.mean_norm
        most = max(most, score)
        if not head.upset:
            tag.mean_ratio = max(tracked(tag.mean_ratio, score, GRADUAL_ROWS / (3 * SCALE_ROWS)), 1.0)
    if not due and head.upset and not is_ordinary((dot(s.deviation, s.weighted) - 2 * most) / 2, len(s.deviation)):
        head.disturbed = DISTURBED_ROWS
    return due


@subroutine
def split_level(monitor: Monitor, seen: Watch, time: float, s: Scratch) -> bool:
    """Estimate each tag's slow offset. Returns whether one seems to matter, and leaves the evidence likewise."""
    own, accepted, q = seen.beam.channels[0], seen.channels[ACCEPTED], len(s.deviation)
    for c in range(q):
        s.deviation[c], s.deviation_weights[c] = own[LEVEL, c] + own[MEAN, c], 1.0
    along = dot(s.deviation, accepted) / (dot(accepted, accepted) + 1e-12)
    add_scaled(-min(max(along, 0.0), 1.0), accepted, s.deviation)
    _pull_on_leader(monitor, seen, s)
    spread, total, best, due = LASTING_DEGREES * LEAST_DRIFT + dot(s.deviation, s.deviation), 0.0, 0.0, False
    for j in range(len(s.pulls)):  # log odds that the deviation is this tag's, against its being every tag's
        share = min(s.pulls[j] ** 2 * monitor.per_norm[j] / spread, 1 - LASTING_DEGREES * LEAST_DRIFT / spread)
        s.scores[j] = -0.5 * (LASTING_DEGREES + q) * math.log1p(-share) - math.log(q) - 2
        best = max(best, s.scores[j])
    for j in range(len(s.pulls)):
        s.scores[j] = math.exp(s.scores[j] - best) * monitor.rules[j].blamed
        total += s.scores[j]
    for j in range(len(s.pulls)):
        rule, tag, size = monitor.rules[j], seen.suspicions[j], s.pulls[j] * monitor.per_norm[j]
        # With no other tag to bear witness, a slow move is the process's.
        own_share = rule.redundant * s.scores[j] / (total + math.exp(-best))
        tag.slow_offset += 0.2 * (own_share * size * rule.scale - tag.slow_offset)
        if not tag.named and (abs(size) < 0.2 * rule.slow_limit or math.isnan(tag.slow_onset)):
            tag.slow_onset = time
        due |= rule.blamed > 0 and abs(size) > rule.slow_limit
    return due


@inline_subroutine
def drift_index(monitor: Monitor, seen: Watch) -> float:
    """1 where the plant's usual row would have been at a limit of the model as it was trained."""
    settings, level = monitor.settings[0], seen.beam.channels[0, LEVEL]
    relation, factors = level[: int(settings.residuals)], level[int(settings.residuals) :]
    return math.sqrt(max(dot(relation, relation) / settings.instant, dot(factors, factors) / settings.distance))
