"""The configuration that training used, written out with its reasons for the engineer to edit."""

from collections.abc import Sequence
from pathlib import Path

import tomlkit

from covary.bundle.storage import checksum, replace_file
from covary_training.commissioning import PlantHistory
from covary_training.findings import Finding

_INTRODUCTION = """\
# The choices that training made. Edit them, then train again with --config.
# Roles: input (predicts and is checked), monitor (only checked), setpoint (predicts; never blamed or rebuilt),
# lab and ignored (not needed online). Every key is described in docs/reference/config.md.
#
# running = "`FI-101.PV` > 5"
# exclude = [[2026-03-01T00:00:00, 2026-03-04T12:00:00]]

"""
_STAMP = "# unedited while its checksum is "


def write_proposed(history: PlantHistory, findings: Sequence[Finding], path: Path) -> Path:
    """To `path`, or beside it if that holds someone's edits."""
    body = _INTRODUCTION + _document(
        history, {tag for finding in findings if finding.level == "check" for tag in finding.tags}
    )
    if path.exists():
        text, _, stamp = path.read_bytes().rpartition(_STAMP.encode())
        if stamp.strip() != checksum(text).encode():
            path = path.with_suffix(".proposed.toml")
    replace_file(path, f"{body}{_STAMP}{checksum(body.encode())}\n".encode())
    return path


def _document(history: PlantHistory, doubtful: set[str]) -> str:
    """A role that is in doubt is left for the engineer to write, since writing it settles the doubt."""
    given = history.config.model_dump(exclude_defaults=True)
    targets, tags = given.pop("targets", {}), given.pop("tags", {})
    document = tomlkit.document()
    document.update(dict(sorted(given.items(), key=lambda item: isinstance(item[1], dict))))  # plain keys go first
    if history.rules:
        document["targets"] = {rule.name: {**targets.get(rule.name, {}), "held": rule.held} for rule in history.rules}
    table = tomlkit.table()
    for name, proposal in history.proposals.items():
        entry = tomlkit.inline_table()
        proposed = {"role": proposal.role} | ({"categorical": True} if proposal.categorical else {})
        entry.update(tags.get(name, {}) | ({} if name in doubtful else proposed))
        table[name] = entry
        if name in doubtful:
            entry.comment(f'CHECK the verdict, then settle it: role = "{proposal.role}" was used')
        elif name in history.intervals:
            entry.comment(f"interpolated: a stored point every {history.intervals[name]:.0f} rows")
        elif proposal.why:
            entry.comment("".join(filter(str.isprintable, proposal.why)))
    document["tags"] = table
    return tomlkit.dumps(document) + "\n"
