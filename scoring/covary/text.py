"""Text for people: what they call the alerts, and tables for a terminal."""

import re
from collections.abc import Iterable, Iterator, Sequence

ALERT_NAMES = {"collinearity": "sensors disagree", "extrapolation": "outside the training range"}
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")


def printable(text: str) -> str:
    """Names come from files and callers, and a terminal would obey their control characters."""
    return "".join(char if char.isprintable() else "?" for char in text)


def escape(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which reading takes off again."""
    return "'" + text if _FORMULA.match(text) else text


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    lines = [[heading.upper() for heading in headings], *([*map(printable, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
