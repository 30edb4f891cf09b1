"""Alert discipline: a deadband and two delays, so that an index hovering at its limit gives one event."""

from covary.jit import rowwise
from covary.memory import Entry


@rowwise
def update_alert(settings: Entry, alert: Entry, index: float) -> int:
    """Returns +1 if the alert was raised by this row, -1 if it cleared. A NaN index changes nothing."""
    turning = index < 1 - settings.deadband if alert.on else index > 1
    alert.count = alert.count + 1 if turning else 0
    if alert.count < (settings.off_delay if alert.on else settings.on_delay):
        return 0
    alert.on, alert.count = 1 - alert.on, 0
    return 1 if alert.on else -1


@rowwise
def silence(alert: Entry) -> int:
    """Clear at once: a unit that is not running has nothing to alert about."""
    change = -1 if alert.on else 0
    alert.on, alert.count = 0, 0
    return change
