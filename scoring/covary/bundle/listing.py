"""`covary versions`: a model folder's history in words."""

from collections.abc import Iterator
from pathlib import Path

from covary.bundle import versions
from covary.bundle.history import Change, VersionHistory
from covary.bundle.provenance import moment
from covary.bundle.storage import MANIFEST, REPORT, SHADOW, BundleError, version_in

_VERBS = {
    "promote": "promoted",
    "rollback": "put back",
    "write": "written into the folder",
    "found": "found in the folder",
    "shadow": "put in shadow",
}


def every_version(folder: Path) -> Iterator[str]:
    past = _history(folder)
    for version in _known(folder, past):
        yield from _described(folder, past, version, evidence=False)
    yield f"Up to {past.keep} earlier versions are kept."


def one_version(folder: Path, start: str) -> Iterator[str]:
    past = _history(folder)
    version = versions.find(folder, past, start)
    yield from _described(folder, past, version, evidence=True)
    if bundle := _bundle(folder, version):
        yield f"  bundle: {bundle}"
        yield f"  report: {bundle / REPORT if versions.has_report(bundle, version) else 'it came without one'}"
        for path in sorted(bundle.glob(versions.comparison_name("*"))):
            yield f"  comparison: {path}"


def facts(folder: Path, start: str | None) -> dict[str, object]:
    """The same for a program: of the version that begins with `start`, or of all."""
    past = _history(folder)
    described = [
        {"version": version, "place": _place(folder, version), "bundle": _bundle(folder, version)}
        | {"changes": [change for change in past.changes if change.version == version]}
        for version in ([versions.find(folder, past, start)] if start else _known(folder, past))
    ]
    return {"keep": past.keep, "versions": described}


def _known(folder: Path, past: VersionHistory) -> list[str]:
    """The one in service first, then the others, latest first."""
    changed = (change.version for change in reversed(past.changes))
    return list(dict.fromkeys(filter(None, [version_in(folder), *changed, *versions.kept_versions(folder)])))


def _place(folder: Path, version: str) -> str:
    places = {version_in(folder / SHADOW): "in shadow", version_in(folder): "in service"}
    return places.get(version) or ("kept" if _bundle(folder, version) else "no longer kept")


def _history(folder: Path) -> VersionHistory:
    past = versions.settled(folder)
    if not past.changes and not versions.kept_versions(folder):
        raise BundleError(f"{folder} is not a model's folder: it has no {MANIFEST} and no earlier version")
    return past


def _bundle(folder: Path, version: str) -> Path | None:
    return next((path for path in (folder / versions.VERSIONS / version, folder) if version_in(path) == version), None)


def _described(folder: Path, past: VersionHistory, version: str, evidence: bool) -> Iterator[str]:
    yield f"{version}  {_place(folder, version)}"
    changes = [change for change in past.changes if change.version == version]
    if changes:
        first = changes[0]
        parent = first.parent or next((change.replaces for change in changes if change.action != "shadow"), None)
        yield f"  {first.data or 'damaged'}; verdict {first.verdict or 'unknown'}; parent {parent or 'none'}"
    for change in changes:
        yield f"  {_sentence(change)}"
        yield from (f"    {line}" for line in change.evidence if evidence)


def _sentence(change: Change) -> str:
    words = [f"{moment(change.when.timestamp())} UTC  {_VERBS[change.action]}"]
    words += [f"by {change.who}"] * bool(change.who) + ["with --force"] * change.forced
    words += [f"in place of {change.replaces}"] * bool(change.replaces)
    return " ".join(words) + f": {change.why}" * bool(change.why)
