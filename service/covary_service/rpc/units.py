"""The RPCs that read or change one unit's state: lab results, operator commands, labels, numbering."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, TypeVar, cast

from covary import Model, commands
from covary.errors import InputError
from covary.names import match
from covary.patterns import LEAST_ROWS
from covary.prediction.lab import LabOutcome
from covary.state.overrides import Action, Command
from covary.state.stored import State
from covary_service.batching.batch import current_state
from covary_service.batching.scheduler import Scheduler
from covary_service.errors import Unavailable
from covary_service.history import reading
from covary_service.history.recording import logged
from covary_service.observability.logs import log
from covary_service.observability.metrics import Metrics
from covary_service.observability.tracker import UnitTracker
from covary_service.pacing import paced
from covary_service.registry import Registry, ServedModel
from covary_service.rpc.handlers import Behaviour, Context, Handlers
from covary_service.rpc.history import HistoryServicer, existing, find_event, unit_key
from covary_service.rpc.scoring import PATH
from covary_service.security import Access, Right
from covary_service.settings import MAX_TIME, check_name
from covary_service.stores.base import WRITE_ATTEMPTS, Store, back_off
from covary_service.stores.stored_unit import UnitKey, UnitUpdate
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire import by_name
from covary_service.wire.packed import overrides_of

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class UnitServicer:
    registry: Registry
    store: Store
    tracker: UnitTracker
    scheduler: Scheduler
    access: Access
    metrics: Metrics
    history: HistoryServicer

    def add_to(self, handlers: Handlers) -> None:
        handlers.unary(PATH + "NextSequence", Right.SCORE, pb.NextSequenceRequest, self._next_sequence)
        handlers.unary(PATH + "ListUnits", Right.READ, pb.ListUnitsRequest, self._list_units)
        handlers.unary(PATH + "GetUnit", Right.READ, pb.GetUnitRequest, self._get_unit)
        handlers.unary(PATH + "SubmitLabResult", Right.OPERATE, pb.SubmitLabResultRequest, self._audited(self._lab))
        handlers.unary(PATH + "ApplyCommand", Right.OPERATE, pb.ApplyCommandRequest, self._audited(self._apply))
        handlers.unary(PATH + "ForgetUnit", Right.OPERATE, pb.ForgetUnitRequest, self._audited(self._forget))
        handlers.unary(PATH + "LabelEvent", Right.OPERATE, pb.LabelEventRequest, self._audited(self._label))
        handlers.unary(PATH + "DeleteLabel", Right.OPERATE, pb.DeleteLabelRequest, self._audited(self._delete_label))

    def _audited(self, change: Callable[[Any, str], Awaitable[Any]]) -> Behaviour:
        """Tell `change` who asks. It is shielded: a caller that goes away must not leave it stored but not logged."""

        async def run(request: Any, context: Context) -> Any:
            if request.operator:
                check_name(request.operator, "operator")
            return await asyncio.shield(change(request, self.access.who(request.operator, context)))

        return run

    async def _next_sequence(self, request: pb.NextSequenceRequest, context: Context) -> pb.NextSequenceResponse:
        key = unit_key(self.registry.get(request.model).name, request.unit)
        async with self.scheduler.exclusive(key):
            (stored,) = await self.store.load([key])
        return pb.NextSequenceResponse(sequence=stored.sequence + 1, known_unit=stored.exists)

    async def _list_units(self, request: pb.ListUnitsRequest, context: Context) -> pb.ListUnitsResponse:
        if request.model:
            self.registry.get(request.model)
        response = pb.ListUnitsResponse()
        async for (model, unit), tracked in paced(sorted(self.tracker.units.items(), key=lambda item: item[0])):
            if tracked.active and request.model in ("", model):
                entry = response.units.add(model=model, unit=unit, last_arrival=tracked.arrived)
                if tracked.last:
                    by_name.write_row(tracked.last.answer.row(), (), entry.last_row)
        return response

    async def _get_unit(self, request: pb.GetUnitRequest, context: Context) -> pb.GetUnitResponse:
        served, key = self.registry.get(request.model), unit_key(request.model, request.unit)
        stored = await existing(self.store, key)
        unit = _unit(served, current_state(served, stored, request.unit))
        if stored.journal:
            await self.history.add_present(served, key, stored.journal, unit)
        return pb.GetUnitResponse(unit=unit)

    async def _lab(self, request: pb.SubmitLabResultRequest, who: str) -> pb.SubmitLabResultResponse:
        if not (request.HasField("value") and request.HasField("sampled_at") and abs(request.sampled_at) <= MAX_TIME):
            raise InputError("a lab result needs its value, and sampled_at in seconds since 1970")
        key = unit_key(request.model, request.unit)
        result: dict[str, Any] = {"target": request.target, "value": request.value, "sampled_at": request.sampled_at}

        def entry(model: Model, outcome: LabOutcome) -> dict[str, Any]:
            received = pb.LabResult(sampled_at=request.sampled_at, value=request.value, outcome=outcome.name.lower())
            lab = pb.LoggedLabResult(target=match(request.target, model.schema.targets), result=received, who=who)
            return {} if outcome == LabOutcome.DUPLICATE else {"lab": lab}  # a LIMS export is sent again and again

        outcome, unit = await self._change(key, partial(commands.submit_lab, **result), entry)
        name = outcome.name.lower()
        self.metrics.lab_results.labels(name).inc()
        log("lab_result", **key._asdict(), who=who, outcome=name, **result)
        return pb.SubmitLabResultResponse(accepted=outcome == LabOutcome.ACCEPTED, outcome=name, unit=unit)

    async def _apply(self, request: pb.ApplyCommandRequest, who: str) -> pb.ApplyCommandResponse:
        key, command = unit_key(request.model, request.unit), _command(request.command, who)

        def apply(model: Model, state: State) -> tuple[list[dict[str, Any]], State]:
            after = commands.apply(model, state, command, key.unit)
            whole = command.action in ("accept_normal", "undo_accept")
            return [asdict(tag) for tag in commands.tag_changes(model, state, after)] if whole else [], after

        changes, unit = await self._change(key, apply, dry_run=request.dry_run)
        if not request.dry_run:
            log("command", **key._asdict(), **command.model_dump(), **({"changes": changes} if changes else {}))
        return pb.ApplyCommandResponse(unit=unit, changes=changes)

    async def _forget(self, request: pb.ForgetUnitRequest, who: str) -> pb.ForgetUnitResponse:
        key = unit_key(request.model, request.unit)
        async with self.scheduler.exclusive(key):
            known = await self.store.forget(key)
            self.tracker.drop(key)
        if known:
            log("unit_forgotten", **key._asdict(), who=who)
        return pb.ForgetUnitResponse(known_unit=known)

    async def _label(self, request: pb.LabelEventRequest, who: str) -> pb.LabelEventResponse:
        served, key = self.registry.get(request.model), unit_key(request.model, request.unit)
        check_name(text := request.text.strip(), "label")
        if len(request.note) > commands.MAX_TEXT or not request.note.isprintable():
            raise InputError(f"a note must be one line of up to {commands.MAX_TEXT} printable characters")
        if (journal := (await existing(self.store, key)).journal) is None:
            raise InputError("this unit has no history yet, so there is no event to label")
        history = await reading.read(self.store, served, key, journal, ["events", "episodes"])
        needed = f"a pattern needs {LEAST_ROWS} rows under an alert or with a tag that is found to read wrongly"
        # A tag that chatters through a long spell may have pushed out its first event.
        latest = (entry.id for entry in history.entries if entry.event.episode in history.episodes.number[-1:])
        if not (number := request.event or next(latest, 0)):
            raise InputError(f"this unit has had no event to label: {needed}")
        entry = find_event(history, number)
        episode = history.episodes[history.episodes.number == entry.event.episode]
        if not len(episode):
            raise InputError(f"event {entry.id} has no pattern to know it by, or no longer: {needed}")
        fields: dict[str, Any] = {"text": text, "note": request.note, "who": who, "unit": key.unit}
        label = pb.Label(**fields, when=time.time(), event=entry.id, time=entry.time)
        await self.history.labels.add(served, label, episode)
        log("label_given", model=key.model, id=label.id, event_id=entry.id, **fields)
        await self._change(key, lambda _, state: (None, state), lambda *_: {"label": label})
        return pb.LabelEventResponse(label=label)

    async def _delete_label(self, request: pb.DeleteLabelRequest, who: str) -> pb.DeleteLabelResponse:
        label = await self.history.labels.delete(self.registry.get(request.model), request.id)
        log("label_deleted", model=request.model, id=label.id, text=label.text, who=who)
        return pb.DeleteLabelResponse(label=label)

    async def _change(
        self,
        key: UnitKey,
        change: Callable[[Model, State], tuple[T, State]],
        entry: Callable[[Model, T], dict[str, Any]] = lambda *_: {},
        dry_run: bool = False,
    ) -> tuple[T, pb.Unit]:
        """`entry` gives the content of an entry for the history. Commands get theirs from the state's own log."""
        async with self.scheduler.exclusive(key):
            served = self.registry.get(key.model)
            for attempt in range(WRITE_ATTEMPTS):
                stored = await existing(self.store, key)
                outcome, changed = change(served.model, current_state(served, stored, key.unit))
                if dry_run:
                    return outcome, _unit(served, changed)
                content = entry(served.model, outcome)
                journal, items = served.recorder.after_edit(stored.journal, (stored.state, changed), **content)
                if await self.store.save_durably(
                    UnitUpdate(key, stored, stored.after_edit(changed, journal), (), items)
                ):
                    self.tracker.amend(key, served, changed)
                    return outcome, _unit(served, changed)
                await back_off(attempt)
        raise Unavailable("other replicas keep changing this unit; nothing was stored: try again")


def _command(given: pb.Command, who: str) -> Command:
    if given.action == pb.ACTION_UNSPECIFIED or given.action not in pb.Action.values():
        raise InputError(f"a command needs an action: one of {', '.join(pb.Action.keys()[1:])}")
    if not math.isfinite(given.value):
        raise InputError("a command's value must be finite")
    if not given.note.isprintable():
        raise InputError("a note must be one line of printable characters")
    action = cast(Action, pb.Action.Name(given.action).removeprefix("ACTION_").lower())
    value = given.value if given.HasField("value") else None
    return Command(action=action, name=given.name, who=who, when=time.time(), value=value, note=given.note)


def _unit(served: ServedModel, state: State) -> pb.Unit:
    unit = pb.Unit(
        model_version=served.version, overrides=overrides_of(state.overrides), state_lost=state.overrides.state_lost
    )
    for lab in commands.lab_summary(served.model, state):
        unit.biases.add(
            target=lab.target,
            bias=lab.bias,
            at_limit=lab.at_limit,
            frozen=lab.frozen,
            error=None if math.isnan(lab.error) else lab.error,
            expected_error=lab.expected_error,
            results=[
                pb.LabResult(sampled_at=sampled_at, value=value, outcome=outcome.name.lower())
                for sampled_at, value, outcome in lab.results
            ],
        )
    unit.commands.extend(map(logged, state.overrides.log))
    return unit
