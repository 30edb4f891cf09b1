"""Tag names: matching what a user typed, and tidying what a file holds."""

import unicodedata
from collections.abc import Iterable

from covary import names
from covary.text import escape
from covary_tables.account import TableError

TIME = "time"
TIME_TAG = "time (tag)"  # the heading of a tag named `time` in a file whose first column has that name
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060"))


def match(name: str, available: Iterable[str]) -> str:
    """The one of `available` that `name` means: itself, or else its only equal but for case and spaces."""
    return names.match(name, available, "name", TableError)


def tidy(text: str) -> str:
    """A name or label as its author meant it: no padding, line breaks, invisible marks or formula guard."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    return text[1:].lstrip() if text.startswith("'") and escape(text) != text else text
