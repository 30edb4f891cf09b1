"""Numbers, spans and times as an engineer would write them."""

import math

import pandas as pd

from covary.arrays import Floats
from covary.bundle.manifest import Tag
from covary.events import Involved
from covary.rows import Reason
from covary.text import ALERT_NAMES
from covary_training.evaluation.tag_trust import is_checked

UNKNOWN = "–"
_CAUSES = {
    Reason.INCONSISTENT: "at odds with the other tags",
    Reason.INSTRUMENT_RANGE: "beyond the instrument’s range",
    Reason.SPIKE: "spiking",
    Reason.COLLINEARITY: ALERT_NAMES["collinearity"],
    Reason.EXTRAPOLATION: ALERT_NAMES["extrapolation"],
    Reason.GAP: "after a gap in time",
    Reason.REPEATED: "time repeated",
    Reason.TOO_FEW_TAGS: "too few trusted tags",
    Reason.BIAS_AT_LIMIT: "lab bias at its limit",
}
_FAILINGS = {
    "offset": "had an offset",
    "drift": "drifted",
    "noise": "was noisy",
    "stuck": "was stuck",
    "spike": "spiked",
    "bad_quality": "had bad quality",
    "instrument_range": "was beyond the instrument’s range",
    "inconsistent": "was at odds with the other tags",
}
_TIME_FORMATS = {86400: "%Y-%m-%d", 60: "%Y-%m-%d %H:%M", 1: "%Y-%m-%d %H:%M:%S"}
_SPANS = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float | None, scale: float | None = None) -> str:
    """To three significant digits of `scale`, by default of itself: a tag may sit at 1e7 and move by 0.1."""
    if value is None or math.isnan(value):
        return UNKNOWN
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    size = float(f"{abs(scale or value) or 100:.3g}")
    places = 2 - math.floor(math.log10(size))
    plain = -9 <= places <= 7 and abs(value) < 1e15
    return (f"{value:z,.{max(places, 0)}f}" if plain else f"{value:.3g}").replace("-", "−")


def signed(value: float, scale: float | None = None) -> str:
    text = number(value, scale)
    return "+" + text if value > 0 and text.strip("0.") else text


def percent(share: float) -> str:
    """Never rounds some to none, or most to all."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def counted(count: float, noun: str) -> str:
    if noun == "time" and count in (1, 2):
        return "once" if count == 1 else "twice"
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


def span(rows: float, period: float | None) -> str:
    """So many rows, as a time if rows have a period."""
    if period is None:
        return counted(rows, "row")
    seconds = rows * period
    unit, size = next((each for each in _SPANS if seconds >= 2 * each[1]), _SPANS[-1])
    return f"{seconds / size:,.0f} {unit}" if seconds >= 10 * size else f"{seconds / size:.2g} {unit}"


def grain(times: Floats, most: int = max(_TIME_FORMATS)) -> int:
    """Seconds: the times of all rows may be whole days, or whole minutes."""
    return next((size for size in _TIME_FORMATS if size <= most and not (times % size).any()), 1)


def moment(place: float, grain: int | None) -> str:
    """A time since 1970, without the parts that are zero on every row. With no `grain`, a row."""
    if grain is None:
        return f"row {place + 1:,.0f}"
    return str(pd.Timestamp(round(place), unit="s").strftime(_TIME_FORMATS[grain]))


def failing(fault: str) -> str:
    """The cause of a `suspect` event, as a verb."""
    return _FAILINGS.get(fault) or f"was {fault.replace('_', ' ')}"


def expected(tag: Tag, involved: Involved) -> float | None:
    """The corrected value of a tag that the others cannot check follows its own reading, and would vouch for it."""
    return involved.expected if is_checked(tag) else None


def error(tag: Tag, involved: Involved) -> float | None:
    """How far it reads high; judged by its own past, if the others cannot check it."""
    if involved.measured is not None and (value := expected(tag, involved)) is not None:
        return involved.measured - value
    return involved.offset if "inconsistent" in involved.causes else None


def reading(tag: Tag, involved: Involved) -> str:
    if involved.measured is None:
        return "had no value"
    if tag.levels:
        return "was at a level not seen in training"
    unit, value = f" {tag.engineering_unit}".rstrip(), expected(tag, involved)
    text, size = f"read {number(involved.measured, tag.scale)}{unit}", error(tag, involved)
    if value is not None and size is not None:
        return f"{text}, expected {number(value, tag.scale)} ({signed(size, tag.scale)})"
    text += "" if size is None else f", off by about {signed(size, tag.scale)}"
    return text + ("; no expected value could be found" if is_checked(tag) else "; the other tags cannot check it")


def cause(reason: Reason) -> str:
    return _CAUSES.get(reason) or str(reason.name).lower().replace("_", " ")
