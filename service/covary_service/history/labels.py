"""Known faults: the labels that engineers have given to a model's episodes, and which of them an episode is like."""

import asyncio
import hashlib
import logging
import struct
from contextlib import suppress

import numpy as np

from covary.patterns import LEAST_ROWS, Signature, most_alike
from covary.state.stored import StateError
from covary_service.errors import NotFound, OverLimit, StoreDown
from covary_service.history.journal import LABELS, Journal
from covary_service.history.reading import History
from covary_service.history.recording import pattern_of
from covary_service.history.records import Table, seal, unseal
from covary_service.observability.logs import log
from covary_service.registry import Registry, ServedModel
from covary_service.stores.base import Store
from covary_service.stores.stored_unit import UnitKey
from covary_service.v1 import covary_pb2 as pb

MOST_LABELS = 500  # of a model
_REFRESH_SECONDS = 5.0  # for the labels that other replicas take
_LENGTH = struct.Struct("<I")


class KnownFaults:
    """One model's labels, as one version of it reads them."""

    def __init__(self, served: ServedModel, items: list[tuple[int, bytes]]) -> None:
        self.served, self.items = served, items
        self.labels: list[pb.Label] = []
        self._signatures: list[Signature] = []
        for number, item in items:
            try:
                data, _ = unseal(item)
            except StateError as error:  # the other labels are still of use
                log("label_unreadable", logging.ERROR, model=served.name, id=_name(number), error=str(error))
                continue
            if data:  # else it was deleted
                end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
                self.labels.append(pb.Label.FromString(data[_LENGTH.size : end]))
                self._signatures.append(self._signature(served.recorder.columns.opened("episode", [data[end:]])[0]))

    def citation(self, unit: str, episode: Table | np.void) -> pb.Citation | None:
        """The episode's own label, or else that of the fault that is most like it."""
        if not self.labels or episode["rows"] < LEAST_ROWS:
            return None
        name = _name(_number(unit, episode))
        if own := [label for label in self.labels if label.id == name]:
            return pb.Citation(label=own[0], likeness=1.0, own=True)
        found = most_alike(self._signature(episode), self._signatures)
        return pb.Citation(label=self.labels[found[0]], likeness=found[1]) if found else None

    def standing(self, unit: str, journal: Journal) -> pb.Citation | None:
        """For the trouble that the unit is in now. The journal is in this model's columns."""
        episodes = journal.columns.read("episode", journal.episode)
        return self.citation(unit, episodes[0]) if len(episodes) and episodes[0].last_row >= journal.written else None

    def cite(self, unit: str, history: History, entries: list[pb.HistoryEntry]) -> None:
        """Fill in `known_fault` in the events that begin something."""
        events = [entry.event for entry in entries if entry.event.raised]
        for episode in history.episodes:
            own = [event for event in events if event.episode == episode.number]
            if own and (citation := self.citation(unit, episode)):
                for event in own:
                    event.known_fault.CopyFrom(citation)

    def _signature(self, episode: Table | np.void) -> Signature:
        return self.served.recorder.patterns.signature(pattern_of(episode))


class Labels:
    def __init__(self, registry: Registry, store: Store) -> None:
        self.known: dict[str, KnownFaults] = {}  # by model, as last read
        self._registry, self._store = registry, store

    async def of(self, served: ServedModel) -> KnownFaults:
        known = self.known.get(served.name)
        (items,) = await self._store.items(UnitKey(served.name, ""), [LABELS])
        # Even a deleted label leaves a trace, so one that is missing was lost by the store.
        present = dict(items)
        if known and (lost := [item for item in known.items if item[0] not in present]):
            for number, data in lost:
                await self._store.put_label(served.name, number, data)
            items = sorted([*items, *lost])
        if known is None or known.served is not served or known.items != items:
            known = self.known[served.name] = await asyncio.to_thread(KnownFaults, served, items)
        return known

    async def add(self, served: ServedModel, label: pb.Label, episode: Table) -> None:
        """Gives the label its id. It replaces an earlier one of the same episode, which is a table of one record."""
        number = _number(label.unit, episode[0])
        label.id = _name(number)
        if sum(other.id != label.id for other in (await self.of(served)).labels) >= MOST_LABELS:
            raise OverLimit(f"model {served.name!r} has its limit of {MOST_LABELS} labels: delete some first")
        text, pattern = label.SerializeToString(), served.recorder.columns.sealed(episode.tobytes())
        await self._store.put_label(served.name, number, seal(_LENGTH.pack(len(text)) + text + pattern))
        await self.of(served)

    async def delete(self, served: ServedModel, name: str) -> pb.Label:
        found = [label for label in (await self.of(served)).labels if label.id == name]
        if not found:
            raise NotFound(
                f"model {served.name!r} has no label with the id {name[:50]!r}; `covary unit labels` lists them"
            )
        # A trace stays, or a backup would take the label for lost and keep it.
        await self._store.put_label(served.name, int(name, 16), seal(b""))
        await self.of(served)
        return found[0]

    async def maintain(self) -> None:
        while True:
            self.known = {name: known for name, known in self.known.items() if name in self._registry.models}
            with suppress(StoreDown):
                for served in list(self._registry.models.values()):
                    await self.of(served)
            await asyncio.sleep(_REFRESH_SECONDS)


def _number(unit: str, episode: Table | np.void) -> int:
    """The same on every replica, and another once a forgotten unit's ids start again."""
    identity = f"{unit} {int(episode['number'])} {float(episode['opened'])}"
    return int.from_bytes(hashlib.sha256(identity.encode()).digest()[:5])


def _name(number: int) -> str:
    return f"{number:010x}"
