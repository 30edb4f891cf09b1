"""Control charts on what a hypothesis leaves unexplained. Each has a limit from held-out blocks.

| Chart | Of the residuals' deviation from their level | Catches |
| --- | --- | --- |
| instant | its squared length (the Q statistic) | any large change, at once |
| smoothed | the running mean of that | more noise than usual |
| shifted | the squared length of its running mean (MEWMA) | a small lasting shift |
| dynamic | the running mean of its squared innovations | changed dynamics |
"""

import math

from covary._numba.jit import inline_subroutine, subroutine
from covary.arrays import Floats
from covary.monitor.hypotheses import LEVEL, MEAN, PREVIOUS, Hypothesis
from covary.monitor.memory import ACCEPTED, ROWS, Watch
from covary.monitor.parameters import ALLOWANCE, CARRY_OVER, INNOVATION_VARIANCE, MEAN_VARIANCE, Monitor

# Columns of a calibration trace. The last is the log likelihood ratio for the row being an unsettled one.
INSTANT, SMOOTHED, SHIFTED, DYNAMIC, DISTANCE, UNSETTLED, STATISTICS = range(7)
WIND_UP = 2.0  # running means stop at this multiple of their limits, so that an alert ends soon after its cause
REST = 0.7  # a healthy running mean rests near this share of its channels, so it is measured from there
SETTLED_ROWS = 8  # of an upset, after which its running mean shows where it is


@subroutine
def squared_deviation(monitor: Monitor, seen: Watch, row: Floats, level: Floats) -> float:
    total = 0.0
    for c in range(int(monitor.settings[0].residuals)):
        total += (row[c] - level[c]) ** 2 / max(seen.channels[ROWS, c], 1.0)
    return total


@inline_subroutine
def mean_weight(monitor: Monitor, seen: Watch, c: int) -> float:
    variance = monitor.channels[MEAN_VARIANCE, c] + monitor.channels[ALLOWANCE, c]
    return float(1 / (variance * max(seen.channels[ROWS, c], 1.0)))


@subroutine
def shift(monitor: Monitor, seen: Watch, mean: Floats) -> float:
    total = 0.0
    for c in range(int(monitor.settings[0].residuals)):
        total += mean[c] ** 2 * mean_weight(monitor, seen, c)
    return total


@inline_subroutine
def resting_level(monitor: Monitor) -> float:
    settings = monitor.settings[0]
    return REST * min(settings.residuals, settings.smoothed, settings.dynamic)


@inline_subroutine
def update_charts(
    monitor: Monitor, seen: Watch, head: Hypothesis, own: Floats, row: Floats, follows: bool, room: float, out: Floats
) -> None:
    """Take in a repaired `row`, and set the hypothesis's index. `own` are its channels; `room` widens the limits."""
    settings, known, level, mean, previous = monitor.settings[0], monitor.channels, own[LEVEL], own[MEAN], own[PREVIOUS]
    keep, r, surprise, nearer = settings.memory, int(settings.residuals), 0.0, 0.0
    for c in range(r):
        innovation = row[c] - level[c] - known[CARRY_OVER, c] * (previous[c] - level[c])
        variance = (known[INNOVATION_VARIANCE, c] + known[ALLOWANCE, c]) * max(seen.channels[ROWS, c], 1.0)
        surprise += innovation**2 / variance
    for c in range(len(row)):
        mean[c] += (1 - keep) * (row[c] - level[c] - mean[c])
        previous[c] = row[c]
    instant, shifted = squared_deviation(monitor, seen, row, level) / room, shift(monitor, seen, mean) / room
    if head.upset > SETTLED_ROWS and shifted > settings.shifted and is_home(monitor, seen, level, mean, room):
        for c in range(len(row)):
            level[c], mean[c] = level[c] + mean[c], 0.0
    if shifted > WIND_UP * settings.shifted:
        for c in range(r):
            nearer += mean[c] * (mean[c] - 2 * (row[c] - level[c]))
        for c in range(len(row) if nearer > 0 and instant < settings.instant else 0):  # the row is back at its level
            mean[c] *= math.sqrt(WIND_UP * settings.shifted / shifted)
        shifted = WIND_UP * settings.shifted
    rest = resting_level(monitor)
    smoothed_span, dynamic_span = settings.smoothed - rest, settings.dynamic - rest
    head.smoothed = min(keep * head.smoothed + (1 - keep) * instant, rest + WIND_UP * smoothed_span)
    if follows:
        head.dynamic = min(keep * head.dynamic + (1 - keep) * surprise / room, rest + WIND_UP * dynamic_span)
    out[INSTANT], out[SMOOTHED], out[SHIFTED], out[DYNAMIC] = instant, head.smoothed, shifted, head.dynamic
    running = max(
        (head.smoothed - rest) / smoothed_span, (head.dynamic - rest) / dynamic_span, shifted / settings.shifted
    )
    head.index = max(instant / settings.instant, running if keep else 0.0)
    head.upset = head.upset + 1 if head.index > 1 - settings.deadband * (head.upset > 0) else 0.0


@subroutine
def is_home(monitor: Monitor, seen: Watch, level: Floats, mean: Floats, room: float) -> bool:
    """Whether the plant has jumped back to its trained or accepted relation, as after an overhaul."""
    settings, trained, accepted = monitor.settings[0], 0.0, 0.0
    for c in range(int(settings.residuals)):
        place, weight = level[c] + mean[c], mean_weight(monitor, seen, c)
        trained, accepted = trained + place**2 * weight, accepted + (place - seen.channels[ACCEPTED, c]) ** 2 * weight
    return settings.level_gain > 0 and min(trained, accepted) / room < (1 - settings.deadband) * settings.shifted
