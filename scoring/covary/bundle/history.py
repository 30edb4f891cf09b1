"""`history.json`: who put which version into a model's folder, when and why.

It lies beside the manifest and not in it, since a bundle must keep its version from training through shadow to service.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, Field

from covary.bundle.manifest import FrozenModel, Verdict
from covary.bundle.storage import BundleError, replace_file

HISTORY, FORMAT = "history.json", 1
KEEP = 10

# `found` is a bundle that came into the folder some other way, and `write` one that a command wrote straight into it.
Action = Literal["promote", "rollback", "write", "found", "shadow"]


class Change(FrozenModel):
    """It repeats what the manifest says of the bundle's origin, which then outlives the kept copy."""

    action: Action
    version: str = Field(pattern="^[0-9a-f]{16}$")
    replaces: str | None = None
    when: AwareDatetime
    who: str = ""
    why: str = ""
    forced: bool = False  # promoted against the recommendation
    evidence: tuple[str, ...] = ()  # the comparison, in words
    parent: str | None = None
    data: str = ""
    verdict: Verdict | None = None


class VersionHistory(FrozenModel):
    format: int = FORMAT
    keep: int = Field(default=KEEP, ge=1)  # earlier versions
    changes: tuple[Change, ...] = ()  # oldest first
    pending: Change | None = None  # under way; it took effect if its version is the folder's

    def after(self, change: Change) -> "VersionHistory":
        return self.model_copy(update={"changes": (*self.changes, change), "pending": None})

    def line(self) -> list[str]:
        """The version in service last, and before it those that one rollback after another would return to."""
        line: list[str] = []
        for change in self.changes:
            if change.action == "rollback" and change.version in line:
                del line[line.index(change.version) + 1 :]
            elif change.action != "shadow":
                line = [*(version for version in line if version != change.version), change.version]
        return line

    def rolled_back(self, version: str) -> bool:
        """Whether it last left service by a rollback."""
        leavings = [change.action for change in self.changes if change.replaces == version != change.version]
        return leavings[-1:] == ["rollback"]

    def expired(self) -> set[str]:
        """Candidates that only ran in shadow are counted apart, so that they push out nothing that has served."""
        served = _latest_first(change for change in self.changes if change.action != "shadow")
        tried = _latest_first(change for change in self.changes if change.version not in served)
        return {*served[1 + self.keep :], *tried[self.keep :]}


def read(folder: Path) -> VersionHistory:
    path = folder / HISTORY
    if not path.exists():
        return VersionHistory()
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored["format"]) == FORMAT:
            return VersionHistory.model_validate(stored)
    except (ValueError, LookupError, TypeError):
        raise BundleError(f"{path} is damaged: restore it, or move it away to start a new history") from None
    raise BundleError(f"{path} has format {found!r}; this release reads {FORMAT}: upgrade covary")


def write(history: VersionHistory, folder: Path) -> None:
    replace_file(folder / HISTORY, history.model_dump_json(indent=1).encode() + b"\n")


def _latest_first(changes: Iterable[Change]) -> list[str]:
    return list(dict.fromkeys(change.version for change in reversed(list(changes))))
