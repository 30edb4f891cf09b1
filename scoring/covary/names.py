"""Matching a name as typed to a name as stored."""

from collections.abc import Iterable
from difflib import get_close_matches


def folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def match(name: str, available: Iterable[str], kind: str = "tag") -> str:
    """The exact name, else the only one that differs in case or spaces, else an error that suggests near names."""
    names = list(available)
    if name in names:
        return name
    alike = [other for other in names if folded(other) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise ValueError(f"{kind} {name!r} could mean {' or '.join(map(repr, alike))}; spell it exactly")
    by_folded = {folded(other): other for other in names}
    near = [by_folded[key] for key in get_close_matches(folded(name)[:200], by_folded)]
    hint = f"did you mean {' or '.join(map(repr, near))}?" if near else f"known: {listing(names) or 'none'}"
    raise ValueError(f"unknown {kind} {name[:200]!r}; {hint}")


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")
