"""How one faulty tag misreads over time: a multiple-model filter on its error, given the other tags.

Each kind of fault predicts the next error in its own way, and their probabilities follow by Bayes' rule.

| Kind | The next error is |
| --- | --- |
| offset | on a straight line: a constant, or a drift (a Kalman filter on size and slope) |
| noise | anything of the size seen so far |
| stuck | whatever keeps the reading where it is |
| wander | near the last, but on no line. Sensors do not fail so; control loops do |
"""

import math

from covary._numba.jit import inline_subroutine, subroutine
from covary._numba.structs import Struct

SWITCH = 1e-3  # chance per row that a fault changes its kind or jumps to another size
SLOPE, WALK = 0.1, 0.03  # a drift's prior slope per row, over its first size; a constant's walk, over the noise
WANDER_MEMORY = 0.9
STILL = 0.05  # of an ordinary step: the most that a stuck reading moves


class Fault(Struct):
    """Sizes are in the tag's standard deviations."""

    tag: float
    age: float  # rows seen
    onset: float  # the time at which it is thought to have begun
    offset: float  # probability of each kind
    noise: float
    stuck: float
    wander: float
    size: float  # as an offset, with its slope and their covariance
    slope: float
    size_var: float
    cross_var: float
    slope_var: float
    power: float  # running mean of its squared error
    last: float  # the error seen on the last row
    error: float  # the part of that which is believed to be the fault's
    gradual: float  # 1 if it showed on no single row
    unbacked: float  # 1 if no other tag could tell a slope of it from the tag's own moves
    process: float  # log odds that it began with a change of the process, and so is part of that


@inline_subroutine
def student(x: float, variance: float) -> float:
    """The density of Student's t with 4 degrees of freedom: a plant's errors have heavy tails."""
    u = 1 + x * x / (4 * variance)
    return 0.375 / (u * u * math.sqrt(u * variance))


@inline_subroutine
def cauchy(x: float, width: float) -> float:
    return 1 / (math.pi * width * (1 + (x / width) ** 2))


@inline_subroutine
def log_size_prior(size: float, limit: float) -> float:
    """A new fault may have any size that matters."""
    return math.log(cauchy(size, max(1.0, 2 * limit))) - math.log1p((limit / max(abs(size), 1e-9 * limit)) ** 16)


@inline_subroutine
def _restart_line(fault: Fault, size: float, variance: float) -> None:
    fault.size, fault.slope = size, 0.0
    fault.size_var, fault.cross_var, fault.slope_var = variance, 0.0, (SLOPE * size) ** 2 * (1 - fault.unbacked)


@subroutine
def begin(fault: Fault, error: float, variance: float) -> None:
    fault.offset, fault.noise, fault.stuck, fault.wander = 0.5, 0.3, 0.1, 0.1
    fault.power, fault.last, fault.error, fault.age = error**2, error, error, 1.0
    _restart_line(fault, error, variance)


@subroutine
def update_fault(fault: Fault, seen: float, variance: float, limit: float, stillness: float, ordered: bool) -> float:
    """Take in the error `seen`, which has this `variance`. Returns the log of its predicted density.

    `stillness` is the density of the reading's last move, were the tag stuck. Only `ordered` rows, of which each says
    something about the next, can wander.
    """
    size, power = fault.size + fault.slope, max(fault.power, limit**2)
    size_var = fault.size_var + 2 * fault.cross_var + fault.slope_var + WALK**2 * variance
    cross_var, miss, stays = fault.cross_var + fault.slope_var, seen - size, 1 - 4 * SWITCH
    on_line = (stays * fault.offset + SWITCH) * student(miss, size_var + variance)
    jumped = (stays * fault.offset + SWITCH) * SWITCH * cauchy(miss, max(1.0, math.sqrt(power)))
    noise = (stays * fault.noise + SWITCH) * student(seen, variance + 0.7 * power)  # 0.7 scales a t to that power
    stuck = (stays * fault.stuck + SWITCH / 100) * stillness
    wandered = variance + 0.7 * (1 - WANDER_MEMORY**2) * power
    wander = ordered * (stays * fault.wander + SWITCH / 10) * student(seen - WANDER_MEMORY * fault.last, wandered)
    total = on_line + jumped + noise + stuck + wander + 1e-300
    fault.offset, fault.noise = (on_line + jumped) / total, noise / total
    fault.stuck, fault.wander = stuck / total, wander / total
    if jumped > on_line or fault.offset < 0.01:
        _restart_line(fault, seen, variance)
    else:
        spread = size_var + variance * max(1.0, (4 + miss**2 / (size_var + variance)) / 5)  # an outlier counts less
        gain, slope_gain = size_var / spread, cross_var / spread
        fault.size, fault.slope = size + gain * miss, fault.slope + slope_gain * miss
        fault.size_var, fault.cross_var = size_var * (1 - gain), cross_var * (1 - gain)
        may_drift = fault.slope_var > 0 or not fault.unbacked
        fault.slope_var += (0.1 * SLOPE * size) ** 2 * may_drift - slope_gain * cross_var
    fault.age, fault.last = fault.age + 1, seen
    fault.error = fault.offset * fault.size + (1 - fault.offset) * seen * power / (power + variance)
    fault.power += max(1 / fault.age, 0.15 if fault.offset > 0.5 else 0.07) * (fault.error**2 - fault.power)
    return math.log(total)


@inline_subroutine
def sensor_share(fault: Fault) -> float:
    """The probability that the sensor is at fault, and not the process."""
    return (1 - fault.wander) / (1 + math.exp(min(fault.process, 50.0)))
