"""What training has to tell the engineer, and the verdict that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Level = Literal["fail", "check", "note"]
LEVELS: tuple[Level, ...] = ("fail", "check", "note")


@dataclass(frozen=True)
class Finding:
    """`fail`: do not deploy. `check`: the data cannot settle it. `note`: settled, and worth knowing."""

    level: Level
    kind: str  # a fixed code
    text: str
    tags: tuple[str, ...] = ()


def verdict(findings: Sequence[Finding]) -> str:
    levels = {finding.level for finding in findings}
    if "fail" in levels:
        return "Not fit to deploy."
    return "Fit to deploy once the points marked CHECK are settled." if "check" in levels else "Fit to deploy."
