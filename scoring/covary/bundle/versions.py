"""A model's folder over time: the bundle in service, a copy of each version that is kept, and a shadow.

A version is copied into `versions/` before it enters or leaves service, and replacing the manifest is the one step
that changes what is served. So a process may be killed anywhere, and the next one to take the lock tidies up.
"""

import getpass
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from covary.bundle import history, provenance, storage
from covary.bundle.history import HISTORY, Action, Change, VersionHistory
from covary.bundle.storage import CONFIG, MANIFEST, REPORT, SHADOW, BundleError, replace_file, version_in
from covary.model import load
from covary.names import listing

VERSIONS, LOCK = "versions", ".lock"
LOCK_SECONDS = 120
MAX_TEXT = 500


def promote(
    candidate: Path,
    folder: Path,
    *,
    version: str,
    replaces: str | None,
    who: str | None = None,
    why: str = "",
    forced: bool = False,
    evidence: Sequence[str] = (),
    report: bytes | None = None,
    keep: int | None = None,
) -> Change:
    """`version` and `replaces` are the two that were compared; if either folder has changed since, nothing is done."""
    who = signed(who, why)
    with _changing(folder) as past:
        if version_in(folder) != replaces:
            raise BundleError(f"{folder} changed to version {version_in(folder)} meanwhile; compare again")
        kept = _working(_keep(candidate, folder, version))
        if report and replaces:
            replace_file(kept / comparison_name(replaces), report)
        change = _change("promote", kept, replaces, who=who, why=why, forced=forced, evidence=tuple(evidence))
        _switch(folder, past.model_copy(update={"keep": keep or past.keep}), change)
    return change


def rollback(folder: Path, to: str | None = None, who: str | None = None, why: str = "") -> Change:
    """To the version before, or to the kept one that begins with `to`. The bundle in service need not be whole."""
    who = signed(who, why)
    if not (folder / VERSIONS).is_dir():
        raise BundleError(f"{folder} keeps no earlier version; `covary promote` keeps them")
    with _changing(folder) as past:
        present = version_in(folder)
        earlier = [version for version in past.line() if version != present]
        if not (to or earlier):
            raise BundleError(f"no version came before the one in service; `covary versions {folder}` lists the others")
        version = find(folder, past, to) if to else earlier[-1]
        if {change.action for change in past.changes if change.version == version} == {"shadow"}:
            raise BundleError(f"version {version} has never been in service: promote {folder / VERSIONS / version}")
        if version not in kept_versions(folder):
            raise BundleError(f"version {version} is no longer kept; `covary versions {folder}` lists those that are")
        change = _change("rollback", _working(folder / VERSIONS / version), present, who=who, why=why)
        _switch(folder, past, change)
    return change


def start_shadow(
    candidate: Path, folder: Path, version: str, who: str | None = None, why: str = "", keep: int | None = None
) -> Change:
    who = signed(who, why)
    with _changing(folder) as past:
        past = past.model_copy(update={"keep": keep or past.keep})
        kept = _working(_keep(candidate, folder, version))
        change = _change("shadow", kept, None, who=who, why=why)
        history.write(past.after(change), folder)
        storage.copy(kept, folder / SHADOW, version)
        _prune(folder, past.after(change))
    return change


def stop_shadow(folder: Path) -> str:
    """Returns its version."""
    if not (version := version_in(folder / SHADOW)):
        raise BundleError(f"{folder} has no shadow")
    with _changing(folder):
        _remove(folder / SHADOW)
    return version


@contextmanager
def overwriting(folder: Path, why: str) -> Iterator[None]:
    """Around writing a bundle straight into a folder. If the folder has a history, that stays whole."""
    _refuse_kept(folder)
    refuse_repository(folder)
    if not (folder / HISTORY).exists():
        yield
        return
    with _changing(folder) as past:
        before = version_in(folder)
        yield
        if version_in(folder) != before:
            past = past.after(_change("write", folder, before, who=signed(None, why), why=why))
        _keep_present(folder)
        history.write(past, folder)
        _prune(folder, past)


def settled(folder: Path) -> VersionHistory:
    """The history, brought into line with what the folder holds. Nothing is written."""
    past, present = history.read(folder), version_in(folder)
    if past.pending and past.pending.version == present:
        past = past.after(past.pending)
    last = next(reversed(past.line()), None)
    if present and present != last:
        written = datetime.fromtimestamp(int((folder / MANIFEST).stat().st_mtime), UTC)
        past = past.after(_change("found", folder, last).model_copy(update={"when": written}))
    return past.model_copy(update={"pending": None})


def kept_versions(folder: Path) -> list[str]:
    return sorted(path.name for path in (folder / VERSIONS).glob("*") if version_in(path) == path.name)


def find(folder: Path, past: VersionHistory, start: str) -> str:
    """The one version that begins so."""
    known = sorted({*kept_versions(folder), *(change.version for change in past.changes)})
    if len(found := [version for version in known if version.startswith(start.lower())]) != 1:
        raise BundleError(f"{start!r} is not the start of exactly one version of {folder}: {listing(found or known)}")
    return found[0]


def has_report(bundle: Path, version: str) -> bool:
    """A report names its version; one that does not was left behind when other files were copied over its bundle."""
    return (bundle / REPORT).is_file() and version.encode() in (bundle / REPORT).read_bytes()


def comparison_name(replaces: str) -> str:
    return f"comparison-with-{replaces}.html"


def signed(who: str | None, why: str) -> str:
    """Checks both texts. By default `who` is the user who is logged in."""
    if who is None:
        try:
            who = getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            who = f"uid {os.getuid()}"
    if not who.strip() or not (who + why).isprintable() or max(len(who), len(why)) > MAX_TEXT:
        raise ValueError(f"a name is needed; that and the note are each one line of at most {MAX_TEXT} characters")
    return who


@contextmanager
def _changing(folder: Path) -> Iterator[VersionHistory]:
    """Have the folder to oneself, with the bundle in service kept and on record."""
    _refuse_kept(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder):
        past = settled(folder)
        _keep_present(folder)
        history.write(past, folder)
        yield past


def refuse_repository(folder: Path, candidate: Path | None = None) -> None:
    """A server that finds a bundle at the top of its folder serves that alone, and drops the models inside."""
    inside = [path for path in sorted(folder.glob("*")) if version_in(path) and not path.samefile(candidate or folder)]
    if inside and not (version_in(folder) or (folder / HISTORY).exists()):
        names = listing(path.name for path in inside)
        raise ValueError(f"{folder} is a folder of models ({names}); name the model's own, as in {inside[0]}")


def _refuse_kept(folder: Path) -> None:
    if folder.resolve().parent.name == VERSIONS and version_in(folder) == folder.resolve().name:
        raise BundleError(f"{folder} is a kept version, which must stay as it is; choose another folder")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # SQLite's is the standard library's one lock that works on every system and ends with its process.
    (folder / LOCK).touch()
    with closing(sqlite3.connect(folder / LOCK, timeout=LOCK_SECONDS, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            raise OSError(f"cannot lock {folder} ({error}); is another command changing it?") from error
        yield


def _keep(source: Path, folder: Path, version: str) -> Path:
    """As far as it is whole. Files that a kept copy has already are not lost."""
    kept = folder / VERSIONS / version
    storage.copy(source, kept, version)
    _copy_papers(source, kept, version)
    return kept


def _keep_present(folder: Path) -> None:
    if version := version_in(folder):
        _keep(folder, folder, version)


def _working(kept: Path) -> Path:
    if load(kept).version != kept.name:
        raise BundleError(f"{kept} holds another version than its name says")
    return kept


def _copy_papers(source: Path, folder: Path, version: str) -> None:
    """The config, with any edits; and the report, which is never replaced."""
    if (source / CONFIG).is_file():
        replace_file(folder / CONFIG, (source / CONFIG).read_bytes())
    if not (folder / REPORT).exists() and has_report(source, version):
        replace_file(folder / REPORT, (source / REPORT).read_bytes())


def _switch(folder: Path, past: VersionHistory, change: Change) -> None:
    kept = folder / VERSIONS / change.version
    history.write(past.model_copy(update={"pending": change}), folder)
    for name in (REPORT, CONFIG):  # they are kept, and must never lie beside another version
        (folder / name).unlink(missing_ok=True)
    storage.copy(kept, folder, change.version)
    _copy_papers(kept, folder, change.version)
    history.write(past.after(change), folder)
    _prune(folder, past.after(change))


def _prune(folder: Path, past: VersionHistory) -> None:
    if version_in(folder / SHADOW) == version_in(folder):
        _remove(folder / SHADOW)
    for version in past.expired() - {version_in(folder / SHADOW)}:
        _remove(folder / VERSIONS / version)


def _remove(bundle: Path) -> None:
    """The manifest first, so that what a fault leaves is not taken for a bundle."""
    (bundle / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(bundle, ignore_errors=True)


def _change(action: Action, bundle: Path, replaces: str | None, **fields: object) -> Change:
    fields |= {"action": action, "version": version_in(bundle), "replaces": replaces}
    with suppress(BundleError):  # a damaged bundle has its place in the history too
        manifest = storage.read(bundle).manifest
        fields |= {"parent": manifest.parent, "data": provenance.data_period(manifest), "verdict": manifest.verdict}
    return Change.model_validate(fields | {"when": datetime.now(UTC).replace(microsecond=0)})
