"""Starts and ends a shadow run as a model's `shadow` folder comes and goes, and gives it a share of one thread."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import covary
from covary_service.observability.logs import log
from covary_service.registry import Registry, ServedModel, Signature
from covary_service.settings import Settings
from covary_service.shadow.run import ShadowRun

T = TypeVar("T")
_PAUSE, _REST = 0.1, 4.0  # seconds between turns; and times the length of a turn, so that it works a fifth of the time


@dataclass
class Shadow:
    served: ServedModel
    signature: Signature
    run: ShadowRun | None = None
    error: str = ""  # why it does not run
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Shadows:
    def __init__(self, registry: Registry, settings: Settings) -> None:
        self.by_model: dict[str, Shadow] = {}
        self._registry, self._settings = registry, settings
        self._thread = ThreadPoolExecutor(1, "shadow")  # it starts with its first work

    async def maintain(self) -> None:
        try:
            while True:
                await self._follow_folders()
                started = time.monotonic()
                for shadow in list(self.by_model.values()):
                    await self.catch_up(shadow)
                rest = max(_PAUSE, _REST * (time.monotonic() - started))
                await asyncio.sleep(rest if self.by_model else self._settings.reload_interval)
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)

    async def catch_up(self, shadow: Shadow) -> None:
        async with shadow.turn:
            run = shadow.run
            if run and (waiting := run.take()):
                try:
                    await self.in_thread(lambda: run.work(waiting))
                except Exception as error:  # whatever is wrong with a candidate, the live model goes on
                    self._fail(shadow, error)

    async def in_thread(self, function: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function)

    async def _follow_folders(self) -> None:
        models, folders = self._registry.models, self._registry.shadows
        for name, shadow in list(self.by_model.items()):
            if name not in folders or models.get(name) is not shadow.served:
                self._end(shadow)
                del self.by_model[name]
        for name, (folder, signature) in list(folders.items()):
            known = self.by_model.get(name)
            if name in models and (known is None or known.signature != signature):
                shadow = self.by_model.setdefault(name, Shadow(models[name], signature))
                shadow.signature = signature
                await self._load(shadow, folder)

    async def _load(self, shadow: Shadow, folder: Path) -> None:
        live = shadow.served.model
        try:
            run = await self.in_thread(lambda: ShadowRun(live, covary.load(folder), self._settings.shadow_units))
        except Exception as error:
            self._fail(shadow, error)
            return
        # A report that is copied in beside it must not cost the evidence.
        if not shadow.run or shadow.run.candidate.version != run.candidate.version:
            self._end(shadow)
            shadow.run, shadow.error, shadow.served.shadow = run, "", run.offer
            log("shadow_started", model=shadow.served.name, version=run.candidate.version, live_version=live.version)

    def _fail(self, shadow: Shadow, error: Exception) -> None:
        self._end(shadow)
        shadow.error = str(error) or type(error).__name__
        log("shadow_failed", logging.WARNING, model=shadow.served.name, error=shadow.error)

    def _end(self, shadow: Shadow) -> None:
        if shadow.run:
            log("shadow_ended", model=shadow.served.name, version=shadow.run.candidate.version)
        shadow.run = shadow.served.shadow = None
