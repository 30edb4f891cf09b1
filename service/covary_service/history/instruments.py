"""The worklist of every unit in the store, whichever replica scores it."""

import asyncio
import time
from contextlib import suppress
from dataclasses import asdict

import numpy as np

from covary.state.stored import StateError
from covary.worklist import Instrument, urgency
from covary_service.history import reading
from covary_service.history.journal import TRENDS, Journal
from covary_service.registry import Registry, ServedModel
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey
from covary_service.v1 import covary_pb2 as pb

_SHARE = 0.05  # of the time that a page's polling may spend on the list


class Instruments:
    def __init__(self, registry: Registry, store: Store) -> None:
        self._registry, self._store = registry, store
        self._ranking = asyncio.Lock()
        self._recent: list[pb.Instrument] = []
        self._good_until = 0.0

    async def ranked(self, model: str = "", unit: str = "") -> list[pb.Instrument]:
        """In order of `urgency`. Either name may be empty, for all."""
        keys = [key for key in await self._store.keys() if model in ("", key.model) and unit in ("", key.unit)]
        found: list[tuple[UnitKey, Instrument]] = []
        async for key, journal in reading.journals(self._store, keys):
            if served := self._registry.models.get(key.model):
                with suppress(StateError):
                    found += [(key, each) for each in await self._of_unit(served, key, journal)]
        found.sort(key=lambda pair: (urgency(pair[1]), pair[0]))
        return [pb.Instrument(**key._asdict(), **asdict(instrument)) for key, instrument in found]

    async def recent(self) -> list[pb.Instrument]:
        """The whole list, made less often the longer it takes, however many ask."""
        async with self._ranking:
            if (began := time.monotonic()) >= self._good_until:
                self._recent = await self.ranked()
                self._good_until = began + (time.monotonic() - began) / _SHARE
        return self._recent

    async def _of_unit(self, served: ServedModel, key: UnitKey, journal: Journal) -> list[Instrument]:
        last = journal.in_columns(served.recorder.columns).last_row
        offsets, suspects = last["offsets"].ravel(), last["suspects"].ravel()
        if np.isfinite(offsets).any() and not served.worklist.listed(offsets, suspects):
            return []  # as for most units, whose trends need not be read
        trend = (await reading.read(self._store, served, key, journal, TRENDS)).trend()
        return served.worklist.instruments(trend, trend.measured)
