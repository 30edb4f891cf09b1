"""The asyncio client. The blocking one borrows all its calls but the stream."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Collection, Iterable
from typing import Any, Self, cast

import grpc

from covary.state.overrides import Action
from covary_service.client import requests
from covary_service.client.connection import Connection, ServiceError
from covary_service.client.outbox import Outbox
from covary_service.client.requests import EVERY_DETAIL, Batch, Detail
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer
from covary_service.wire.packed import read_answer


class AsyncClient(Connection):
    """`Client` for asyncio. Create it inside the running event loop."""

    _channels = grpc.aio

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def stream(
        self,
        model: str,
        batches: AsyncIterable[Batch] | Iterable[Batch],
        *,
        unit: str,
        sequence: int | None = None,
        details: Collection[Detail] = EVERY_DETAIL,
        patience: float = 300.0,
    ) -> AsyncGenerator[Answer, None]:
        """As `Client.stream`."""
        outbox = Outbox(patience)

        async def stored() -> int:
            while True:
                try:
                    return (await self.next_sequence(model, unit)).sequence
                except ServiceError as error:
                    await asyncio.sleep(outbox.pause_after(error))

        outbox.sequence = await stored() if sequence is None else sequence
        answered = asyncio.Event()

        async def feed() -> None:
            try:
                async for batch in batches if isinstance(batches, AsyncIterable) else _each(batches):
                    request, rows = requests.score_request(model, unit, batch, details)
                    while not outbox.has_room(rows):
                        answered.clear()
                        await answered.wait()
                    outbox.add(request, rows)
            except Exception as error:
                outbox.close(error)
            else:
                outbox.close(None)

        feeder = asyncio.create_task(feed())
        try:
            while True:
                resume_at = await stored() if outbox.has_unsaved else 0
                outgoing: asyncio.Queue[pb.ScoreStreamRequest | None] = asyncio.Queue()
                outbox.connect(outgoing.put_nowait, resume_at)
                call, failure = self._stub.ScoreStream(_until_none(outgoing), metadata=self._metadata), None
                try:
                    async for reply in call:
                        answered.set()
                        if (answer := outbox.answered(reply)) is not None:
                            yield answer
                except grpc.RpcError as error:
                    failure = self._error(error)
                finally:
                    call.cancel()
                if outbox.finished(failure):
                    return
                await asyncio.sleep(outbox.pause_after(failure))
        finally:
            feeder.cancel()

    async def score(
        self,
        model: str,
        batch: Batch,
        *,
        unit: str = "",
        sequence: int | None = None,
        details: Collection[Detail] = EVERY_DETAIL,
    ) -> Answer:
        """Score one row or many. With `sequence`, the number of the first row, the call is safe to repeat."""
        request, _ = requests.score_request(model, unit, batch, details, sequence)
        return read_answer(await self._call("Score", request))

    async def models(self) -> list[pb.ModelStatus]:
        return list((await self._call("ListModels", pb.ListModelsRequest())).models)

    async def describe(self, model: str) -> pb.DescribeModelResponse:
        return cast(pb.DescribeModelResponse, await self._call("DescribeModel", pb.DescribeModelRequest(model=model)))

    async def shadow(self, model: str) -> pb.GetShadowResponse:
        return cast(pb.GetShadowResponse, await self._call("GetShadow", pb.GetShadowRequest(model=model)))

    async def next_sequence(self, model: str, unit: str) -> pb.NextSequenceResponse:
        request = pb.NextSequenceRequest(model=model, unit=unit)
        return cast(pb.NextSequenceResponse, await self._call("NextSequence", request))

    async def units(self, model: str = "") -> list[pb.UnitStatus]:
        return list((await self._call("ListUnits", pb.ListUnitsRequest(model=model))).units)

    async def unit(self, model: str, unit: str) -> pb.Unit:
        return cast(pb.Unit, (await self._call("GetUnit", pb.GetUnitRequest(model=model, unit=unit))).unit)

    async def history(
        self,
        model: str,
        unit: str,
        *,
        since: float | None = None,
        span: float | None = None,
        trend: bool = False,
        event: int = 0,
    ) -> pb.GetHistoryResponse:
        """From the time `since`, or `span` seconds back from the last row; or one `event` with the rows around it."""
        request = pb.GetHistoryRequest(model=model, unit=unit, since=since, span=span, trend=trend, event=event)
        return cast(pb.GetHistoryResponse, await self._call("GetHistory", request))

    async def sensors(self, model: str = "", unit: str = "", limit: int = 0) -> pb.ListSensorsResponse:
        """The instruments that need a look: suspects first, and then by cost."""
        request = pb.ListSensorsRequest(model=model, unit=unit, limit=limit)
        return cast(pb.ListSensorsResponse, await self._call("ListSensors", request))

    async def label(self, model: str, unit: str, text: str, *, event: int = 0, note: str = "") -> pb.Label:
        """Name the fault behind an event; by default, behind the unit's latest spell of trouble."""
        request = pb.LabelEventRequest(
            model=model, unit=unit, event=event, text=text, note=note, operator=self._operator
        )
        return cast(pb.Label, (await self._call("LabelEvent", request)).label)

    async def labels(self, model: str) -> list[pb.Label]:
        return list((await self._call("ListLabels", pb.ListLabelsRequest(model=model))).labels)

    async def delete_label(self, model: str, label_id: str) -> pb.Label:
        request = pb.DeleteLabelRequest(model=model, id=label_id, operator=self._operator)
        return cast(pb.Label, (await self._call("DeleteLabel", request)).label)

    async def submit_lab(
        self, model: str, unit: str, target: str, value: float, sampled_at: float
    ) -> pb.SubmitLabResultResponse:
        """`sampled_at` is on the clock of the rows' times. A result that is not used is an outcome, not an error."""
        request = pb.SubmitLabResultRequest(
            model=model, unit=unit, target=target, value=value, sampled_at=sampled_at, operator=self._operator
        )
        return cast(pb.SubmitLabResultResponse, await self._call("SubmitLabResult", request))

    async def command(
        self, model: str, unit: str, action: Action, name: str, value: float | None = None, note: str = ""
    ) -> pb.Unit:
        """Carry out an operator's command, as `covary.state.overrides.Command` describes it."""
        command = pb.Command(action=f"ACTION_{action.upper()}", name=name, value=value, note=note)
        request = pb.ApplyCommandRequest(model=model, unit=unit, command=command, operator=self._operator)
        return cast(pb.Unit, (await self._call("ApplyCommand", request)).unit)

    async def accept_normal(
        self, model: str, unit: str, *, undo: bool = False, dry_run: bool = False, note: str = ""
    ) -> pb.ApplyCommandResponse:
        """Take the plant as it now is for normal, or undo that. The reply's `changes` say what that costs."""
        command = pb.Command(action=pb.ACTION_UNDO_ACCEPT if undo else pb.ACTION_ACCEPT_NORMAL, note=note)
        request = pb.ApplyCommandRequest(
            model=model, unit=unit, command=command, operator=self._operator, dry_run=dry_run
        )
        return cast(pb.ApplyCommandResponse, await self._call("ApplyCommand", request))

    async def forget(self, model: str, unit: str) -> bool:
        """Delete the unit's state and history, and tell whether it had any."""
        request = pb.ForgetUnitRequest(model=model, unit=unit, operator=self._operator)
        return bool((await self._call("ForgetUnit", request)).known_unit)

    async def _call(self, method: str, request: object) -> Any:
        try:
            return await getattr(self._stub, method)(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise self._error(error) from None


async def _each(batches: Iterable[Batch]) -> AsyncIterator[Batch]:
    for batch in batches:
        yield batch


async def _until_none(outgoing: asyncio.Queue[pb.ScoreStreamRequest | None]) -> AsyncIterator[pb.ScoreStreamRequest]:
    while (request := await outgoing.get()) is not None:
        yield request
