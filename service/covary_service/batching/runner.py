"""Running a batch: load the units, answer retries, score the rest, save, and only then reply."""

import asyncio
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from covary_service.batching.batch import ScoreCall, ScoredBatch, UnitBatch, score
from covary_service.errors import SequenceReused, StoreDown, Unavailable, WrongVersion
from covary_service.observability.tracker import UnitTracker
from covary_service.registry import ServedModel
from covary_service.stores import retries
from covary_service.stores.base import WRITE_ATTEMPTS, Store, back_off
from covary_service.stores.stored_unit import UNKNOWN_UNIT, StoredUnit, UnitKey
from covary_service.wire.answers import Answer


@dataclass(slots=True)
class BatchRunner:
    store: Store
    tracker: UnitTracker
    served: ServedModel
    threads: Executor | None = None  # None to score on the event loop

    def run_now(self, key: UnitKey, call: ScoreCall) -> bool:
        """Settle one call without a turn of the event loop, if it needs no I/O."""
        stored = self.store.in_memory(key) if key.unit else UNKNOWN_UNIT
        if stored is None or _is_retry(call, stored):
            return False
        (scored,) = score(self.served, [UnitBatch(key, [call], stored)])
        if key.unit:
            self.store.keep(scored.to_update())
        call.reply.set_result(scored.answers[0])
        call.reply.get_loop().call_soon(self.tracker.record, self.served, scored, True)  # once the reply is on its way
        return True

    async def run(self, batches: list[UnitBatch]) -> None:
        """Settle every call. Either all the batches name a unit, or none does."""
        try:
            await (self._with_state(batches) if batches[0].key.unit else self._without_saving(batches))
        except Exception as error:
            if len(batches) == 1:
                for call in batches[0].calls:
                    _settle(call, error)
                return
            # One unit's damaged state must not fail the others.
            for batch in _unanswered(batches):
                await self.run([batch])

    async def _with_state(self, batches: list[UnitBatch]) -> None:
        for attempt in range(WRITE_ATTEMPTS):
            try:
                batches = await self._attempt(batches, presume=not attempt)
            except StoreDown:
                # Going on from what this replica last saw keeps a standing alert standing.
                left = [UnitBatch(b.key, b.calls, self.tracker.last_seen(b.key)) for b in _unanswered(batches)]
                return await self._without_saving(left, store_up=False)
            if not batches:
                return
            await back_off(attempt)
        raise Unavailable("other replicas keep changing this unit; send one unit's rows from one caller")

    async def _attempt(self, batches: list[UnitBatch], presume: bool) -> list[UnitBatch]:
        """Returns the batches whose unit another replica wrote first."""
        loaded = (presume and self._presumed(batches)) or await self.store.load([batch.key for batch in batches])
        work = []
        for batch, stored in zip(batches, loaded, strict=True):
            calls = batch.calls
            if any(_is_retry(call, stored) for call in calls):
                calls = [rest for call in calls if (rest := await self._unseen(batch.key, call, stored))]
            if calls:
                work.append(UnitBatch(batch.key, calls, stored))
        if not work:
            return []
        scored = await self._score(work)
        saved = await self.store.save_rows([item.to_update() for item in scored])
        self._deliver([item for item, done in zip(scored, saved, strict=True) if done])
        return [] if all(saved) else _unanswered(batches)

    def _presumed(self, batches: list[UnitBatch]) -> list[StoredUnit] | None:
        """Not for a retry, which is answered with no write to show that the record was the present one."""
        units = []
        for batch in batches:
            stored = self.store.presumed(batch.key)
            if stored is None or any(_is_retry(call, stored) for call in batch.calls):
                return None
            units.append(stored)
        return units

    async def _unseen(self, key: UnitKey, call: ScoreCall, stored: StoredUnit) -> ScoreCall | None:
        """What is left to score of a call that may be a retry. If nothing is, the call is settled here."""
        first, last, count = call.sequence, stored.sequence, len(call.rows.values)
        if first is None or first > last:
            return call
        spans = retries.overlapping(stored.spans, first, count)
        kept = await self.store.answers(key, spans) if spans else []
        try:
            earlier = retries.recall(list(zip(spans, kept, strict=True)), first, call.rows, self.served.names, last)
            if earlier.repeated_rows < count:
                retries.require_one_version([earlier.model_version, self.served.version])
                rest = call.rows.part(earlier.repeated_rows, None)
                return replace(call, rows=rest, sequence=last + 1, earlier=earlier)
            _settle(call, earlier)
        except (SequenceReused, WrongVersion) as error:
            _settle(call, error)
        return None

    async def _without_saving(self, batches: list[UnitBatch], store_up: bool = True) -> None:
        if batches:
            self._deliver(await self._score(batches, store_up), store_up)

    async def _score(self, batches: list[UnitBatch], store_up: bool = True) -> list[ScoredBatch]:
        if self.threads is None:
            return score(self.served, batches, store_up)
        return await asyncio.get_running_loop().run_in_executor(self.threads, score, self.served, batches, store_up)

    def _deliver(self, scored: list[ScoredBatch], store_up: bool = True) -> None:
        for item in scored:
            self.tracker.record(self.served, item, store_up)
            for call, answer in zip(item.batch.calls, item.answers, strict=True):
                _settle(call, retries.joined([call.earlier, answer]) if call.earlier else answer)


def _is_retry(call: ScoreCall, stored: StoredUnit) -> bool:
    return call.sequence is not None and call.sequence <= stored.sequence


def _unanswered(batches: list[UnitBatch]) -> list[UnitBatch]:
    waiting = [UnitBatch(batch.key, [call for call in batch.calls if not call.reply.done()]) for batch in batches]
    return [batch for batch in waiting if batch.calls]


def _settle(call: ScoreCall, outcome: Answer | Exception) -> None:
    if call.reply.done():
        return
    if isinstance(outcome, Exception):
        call.reply.set_exception(outcome)
    else:
        call.reply.set_result(outcome)
