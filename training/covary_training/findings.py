"""What training has to tell the engineer, and the verdict that follows from it."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from covary.bundle.manifest import Verdict
from covary.text import printable

Level = Literal["fail", "check", "note"]
LEVELS: tuple[Level, ...] = ("fail", "check", "note")
SENTENCES: dict[Verdict, str] = {
    "pass": "Fit to deploy.",
    "check": "Fit to deploy once the points marked CHECK are settled.",
    "fail": "Not fit to deploy.",
}


@dataclass(frozen=True)
class Finding:
    """`fail`: do not deploy. `check`: the data cannot settle it. `note`: settled, and worth knowing."""

    level: Level
    kind: str  # a fixed code
    text: str
    tags: tuple[str, ...] = ()


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: LEVELS.index(finding.level))


def printed(findings: Iterable[Finding]) -> Iterator[str]:
    """As lines for a terminal."""
    for finding in findings:
        text, first = printable(finding.text), f"  {finding.level.upper():<6}"
        yield from textwrap.wrap(text, 118, initial_indent=first, subsequent_indent=" " * 8, break_on_hyphens=False)


def verdict_code(findings: Sequence[Finding]) -> Verdict:
    levels = {finding.level for finding in findings}
    return "fail" if "fail" in levels else "check" if "check" in levels else "pass"


def verdict(findings: Sequence[Finding]) -> str:
    return SENTENCES[verdict_code(findings)]
