"""Tag names: matching what a user typed, and keeping text inert in a spreadsheet."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from covary_tables.account import TableError, listing

TIME = "time"
TIME_TAG = "time (tag)"  # the heading of a tag named `time` in a file whose first column has that name
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def match(name: str, available: Iterable[str]) -> str:
    """The one of `available` that `name` means: itself, or else its only equal but for case and spaces."""
    names = list(available)
    if found := find(name, names):
        return found
    if alike := [other for other in names if _folded(other) == _folded(name)]:
        raise TableError(f"{name!r} could be any of {listing(map(repr, alike))}; give the exact name.")
    folded = {_folded(other): other for other in names}
    near = difflib.get_close_matches(_folded(name), folded, n=3)
    near += [key for key in folded if _folded(name) in key and key not in near][:3]
    hint = f"Did you mean {' or '.join(repr(folded[key]) for key in near)}?" if near else f"Found: {listing(names)}."
    raise TableError(f"There is no {name!r}. {hint}")


def find(name: str, available: Iterable[str]) -> str | None:
    """As `match`, but None where that raises."""
    names = list(available)
    if name in names:
        return name
    key = _folded(name)
    alike = {other for other in names if _folded(other) == key}
    return alike.pop() if len(alike) == 1 else None


def escape(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `tidy` takes off again."""
    return "'" + text if _FORMULA.match(text) else text


def tidy(text: str) -> str:
    """A name or label as its author meant it: no padding, line breaks, invisible marks or formula guard."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    return text[1:].lstrip() if text.startswith("'") and _FORMULA.match(text) else text


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
