"""The model repository: which bundles are in service, kept in step with their folders."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import lru_cache
from pathlib import Path

import covary
from covary.bundle.storage import MANIFEST, SHADOW
from covary.names import listing
from covary.worklist import Worklist
from covary_service.errors import NotFound, Unavailable, WrongVersion
from covary_service.history.recording import Recorder
from covary_service.observability.logs import log
from covary_service.wire.answers import ColumnNames

_GRACE = 5.0  # seconds for which a folder may be gone, so that `rm -r` and `cp -r` replace a model with no failed call

Signature = tuple[object, ...]
Folders = dict[str, tuple[Path, Signature]]


class ServedModel:
    """One version of a model, with what calls need of it worked out once."""

    def __init__(self, name: str, model: covary.Model, history_scale: float = 1.0) -> None:
        self.name = name
        self.model = model
        self.version = model.version
        self.schema = model.schema
        self.names = ColumnNames(model.schema.tags, model.schema.targets)
        self.width = len(model.schema.tags)
        self.recorder, self.worklist = Recorder(model, history_scale), Worklist(model.manifest)
        self.positions = lru_cache(maxsize=64)(model.schema.positions)  # callers send the same names every time
        self.shadow: Callable[..., None] | None = None  # `ShadowRun.offer`, while a candidate runs beside it


class Registry:
    def __init__(self, root: Path, on_change: Callable[[], Awaitable[None]], history_scale: float = 1.0) -> None:
        if not root.is_dir():
            raise ValueError(f"the model repository {str(root)!r} is not a folder")
        self.models: dict[str, ServedModel] = {}
        self.errors: dict[str, str] = {}  # why a folder's present contents are not in service
        self.shadows: Folders = {}  # by the name of their model
        self.failures: Counter[str] = Counter()
        self.scanned = False
        self._root = root
        self._on_change = on_change
        self._history_scale = history_scale
        self._signatures: dict[str, Signature] = {}
        self._last_seen: dict[str, float] = {}
        self._readable = True

    def get(self, name: str, version: str = "") -> ServedModel:
        """Names are only ever looked up here, never joined to a path."""
        served = self.models.get(name)
        if served is None:
            if not self.scanned:
                raise Unavailable("the server is still loading its models")
            if name in self.errors:
                raise Unavailable(f"model {name!r} did not load: {self.errors[name]}")
            raise NotFound(f"unknown model {name[:200]!r}; in service: {listing(sorted(self.models)) or 'none'}")
        if version and version != served.version:
            raise WrongVersion(f"model {name!r} is at version {served.version}, not {version[:200]!r}")
        return served

    def statuses(self) -> list[tuple[str, str, str]]:
        """Name, version in service and load error of every folder."""
        versions = {name: served.version for name, served in self.models.items()}
        return [(name, versions.get(name, ""), self.errors.get(name, "")) for name in sorted({*versions, *self.errors})]

    async def watch(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            await self.refresh()

    async def refresh(self) -> None:
        try:
            found, self.shadows = await asyncio.to_thread(_scan, self._root)
        except OSError as error:
            if self._readable:
                log("repository_unreadable", logging.ERROR, error=str(error))
            self._readable, self.scanned = False, True
            return
        self._readable = True
        now = time.monotonic()
        for name, (folder, signature) in found.items():
            self._last_seen[name] = now
            if signature != self._signatures.get(name):
                # Taken before the load: files that change meanwhile are loaded again on the next look.
                self._signatures[name] = signature
                await self._load(name, folder, signature)
        for name in [name for name, seen in self._last_seen.items() if now - seen > _GRACE]:
            self._unload(name)
        self.scanned = True
        await self._on_change()

    async def _load(self, name: str, folder: Path, signature: Signature) -> None:
        previous = self.models[name].version if name in self.models else None
        try:
            served = await asyncio.to_thread(lambda: ServedModel(name, covary.load(folder), self._history_scale))
        except Exception as error:  # whatever is wrong with one bundle, the others stay in service
            if await asyncio.to_thread(_signature, folder) != signature:
                return  # it was replaced while it was read, which is no fault of either version
            self.errors[name] = str(error) or type(error).__name__
            self.failures[name] += 1
            log("model_load_failed", logging.ERROR, model=name, error=self.errors[name], in_service=previous)
            return
        self.errors.pop(name, None)
        if served.version != previous:
            self.models[name] = served
            log("model_loaded", model=name, version=served.version, replaces=previous)

    def _unload(self, name: str) -> None:
        del self._last_seen[name], self._signatures[name], self.failures[name]
        self.errors.pop(name, None)
        if self.models.pop(name, None):
            log("model_unloaded", model=name)


def _scan(root: Path) -> tuple[Folders, Folders]:
    """Each model's folder and each shadow's, with a value that changes when its files do."""
    folders = _model_folders(root)
    shadows = {name: folder / SHADOW for name, folder in folders.items() if os.path.exists(folder / SHADOW / MANIFEST)}
    models, candidates = (
        {name: (path, _signature(path)) for name, path in each.items()} for each in (folders, shadows)
    )
    return models, candidates


def _model_folders(root: Path) -> dict[str, Path]:
    if os.path.exists(root / MANIFEST):
        return {Path(os.path.abspath(root)).name: root}
    # Hidden folders are copies under way, or the real files behind a Kubernetes volume's links.
    names = [name for name in sorted(os.listdir(root)) if name[0] != "." and name != "lost+found"]
    return {name: root / name for name in names if name.isprintable() and os.path.isdir(root / name)}


def _signature(folder: Path) -> Signature:
    try:
        files = [path for path in sorted(folder.iterdir()) if path.name[0] != "." and path.is_file()]
        stats = [os.stat(path) for path in files]  # through links
    except OSError as error:
        return (error.errno,)
    return tuple((stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
