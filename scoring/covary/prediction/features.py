"""The pass over rows that keeps the lag history: features out, with the variance that doubtful inputs add."""

from typing import NamedTuple

from covary._numba.jit import entry_point, inline_subroutine
from covary.arrays import Floats, Ints
from covary.checks.clock import RESTART
from covary.judge import BAD, CLEAR_CUT, COLLINEARITY, EXTRAPOLATION, PROCESS_UPSET, Judged
from covary.prediction.lag_errors import Weights, note_gap, note_trust, past_variance, rebuilt_variance
from covary.prediction.lags import LagPlan, push, read
from covary.rows import SENSOR_FAULTS, Results
from covary.state.memory import view


class Features(NamedTuple):
    values: Floats  # (n, f)
    variances: Floats  # (n, t)


@inline_subroutine
def is_upset(reasons: int) -> bool:
    """Whether the tags have left their relation, and no sensor explains it."""
    return bool(reasons & PROCESS_UPSET or (reasons & COLLINEARITY and not reasons & SENSOR_FAULTS))


@inline_subroutine
def is_troubled(reasons: int) -> bool:
    """Whether the row is one that the predictor cannot vouch for, even after repair."""
    return reasons & EXTRAPOLATION > 0 or is_upset(reasons)


@inline_subroutine
def unmended(reasons: int, indices: Floats) -> float:
    """The collinearity index under an alert that repair has not mended; else 0."""
    return float(indices[0]) if reasons & COLLINEARITY and not reasons & SENSOR_FAULTS else 0.0


@inline_subroutine
def strangeness(reasons: int, indices: Floats) -> float:
    return float(max(indices[1], unmended(reasons, indices)))


@entry_point
def make_features(
    lags: LagPlan,
    weights: Weights,
    starts: Ints,
    memories: Floats,
    bounds: Ints,
    inputs: Floats,
    judged: Judged,
    results: Results,
    out: Features,
) -> None:
    """A bad row does not enter the history: it is a gap. `out` starts at zero."""
    for k in range(len(memories)):
        memory = view(memories[k], starts)
        newest, slots, rings = memory.newest[0], memory.slots, memory.history.reshape(inputs.shape[1], -1)
        for i in range(bounds[k], bounds[k + 1]):
            newest.behind = min(newest.behind + max(judged.steps[i], 0), RESTART)
            if results.status[i] == BAD:
                continue
            step, head = int(newest.behind) if judged.steps[i] >= 0 else -1, int(newest.head)
            if step >= 0 or newest.behind == RESTART:
                step = max(step, int(newest.behind))
                head = push(rings, head, inputs[i], step, lags.depth)
                distrust = 1 - CLEAR_CUT / max(strangeness(results.reasons[i], results.indices[i]), CLEAR_CUT)
                note_gap(slots, head, step, lags.depth, weights.hurst)
                note_trust(weights, memory.doubts, inputs[i], distrust, slots[head])
                newest.doubtful = lags.depth if step > 1 or distrust else max(newest.doubtful - step, 0.0)
                newest.head, newest.behind, newest.rows = head, 0.0, newest.rows + 1
            read(lags, rings, head, inputs[i], out.values[i])
            rebuilt_variance(weights, memory.doubts, judged.errors[i], step, out.variances[i])
            if newest.doubtful or judged.pace[i] > 1:
                stray = not is_troubled(results.reasons[i])  # or the interval is widened for the trouble itself
                for t in range(len(weights.per_lag)):
                    past = past_variance(weights.per_lag[t], weights.farthest, slots, head, judged.pace[i], stray)
                    out.variances[i, t] += past
