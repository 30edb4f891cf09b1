"""Alert discipline: a deadband and two delays, so that an index hovering at its limit gives one event."""

from covary._numba.jit import inline_subroutine
from covary._numba.structs import Struct

# An alert that comes back soon waits twice as long before it clears again, up to so many off-delays.
LONGEST_HOLD, HOLD_MEMORY = 8.0, 0.96


class AlertRule(Struct):
    on_delay: float
    off_delay: float
    deadband: float


class Alert(Struct):
    on: float
    count: float  # consecutive rows that speak for a change
    hold: float  # the off-delay that its recent raises have earned


@inline_subroutine
def update_alert(rule: AlertRule, alert: Alert, index: float) -> int:
    """Returns +1 if the alert was raised by this row, -1 if it cleared. A NaN index does neither."""
    turning = index < 1 - rule.deadband if alert.on else index > 1
    alert.count = alert.count + 1 if turning else 0
    if alert.count < (max(rule.off_delay, alert.hold) if alert.on else rule.on_delay):
        alert.hold *= 1.0 if alert.on else HOLD_MEMORY
        return 0
    alert.hold = alert.hold if alert.on else min(2 * alert.hold + rule.off_delay, LONGEST_HOLD * rule.off_delay)
    alert.on, alert.count = 1 - alert.on, 0
    return 1 if alert.on else -1


@inline_subroutine
def silence(alert: Alert) -> int:
    """Clear at once: a unit that is not running has nothing to alert about."""
    change = -1 if alert.on else 0
    alert.on, alert.count, alert.hold = 0, 0, 0
    return change
