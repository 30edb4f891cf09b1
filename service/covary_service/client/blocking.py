"""The blocking client."""

import functools
import queue
import threading
import time
from collections.abc import Callable, Collection, Coroutine, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast

import grpc

from covary.schema import Schema
from covary_service.client import requests
from covary_service.client.aio import AsyncClient
from covary_service.client.connection import Connection, ServiceError
from covary_service.client.outbox import Outbox
from covary_service.client.requests import EVERY_DETAIL, Batch, Detail
from covary_service.v1 import covary_pb2 as pb
from covary_service.wire.answers import Answer

if TYPE_CHECKING:
    from pandas import DataFrame

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """A method of `AsyncClient` that awaits only `_call`, as a plain one. It needs no event loop."""

    @functools.wraps(method)
    def run(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            method(client, *args, **kwargs).send(None)
        except StopIteration as finished:
            return cast(T, finished.value)
        raise RuntimeError(f"{method.__name__} needs an event loop")

    return run


class Client(Connection):
    """Safe to share between threads. Every method raises `ServiceError` when the server refuses or is not there."""

    _channels = grpc

    score = _blocking(AsyncClient.score)
    models = _blocking(AsyncClient.models)
    describe = _blocking(AsyncClient.describe)
    shadow = _blocking(AsyncClient.shadow)
    next_sequence = _blocking(AsyncClient.next_sequence)
    units = _blocking(AsyncClient.units)
    unit = _blocking(AsyncClient.unit)
    history = _blocking(AsyncClient.history)
    sensors = _blocking(AsyncClient.sensors)
    label = _blocking(AsyncClient.label)
    labels = _blocking(AsyncClient.labels)
    delete_label = _blocking(AsyncClient.delete_label)
    submit_lab = _blocking(AsyncClient.submit_lab)
    command = _blocking(AsyncClient.command)
    accept_normal = _blocking(AsyncClient.accept_normal)
    forget = _blocking(AsyncClient.forget)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def stream(
        self,
        model: str,
        batches: Iterable[Batch],
        *,
        unit: str,
        sequence: int | None = None,
        details: Collection[Detail] = EVERY_DETAIL,
        patience: float = 300.0,
    ) -> Iterator[Answer]:
        """One answer for each batch, in order. A thread reads `batches`, so it may block.

        Rows are numbered from `sequence`, or else from where the unit left off. A broken stream is opened again for
        up to `patience` seconds, and no row is lost or counted twice: those that a killed server had answered but not
        saved are sent again. The last rows are saved when the iterator ends.
        """
        outbox = Outbox(patience)

        def stored() -> int:
            while True:
                try:
                    return self.next_sequence(model, unit).sequence
                except ServiceError as error:
                    time.sleep(outbox.pause_after(error))

        outbox.sequence = stored() if sequence is None else sequence
        changed, stopped = threading.Condition(), threading.Event()

        def feed() -> None:
            failure = None
            try:
                for batch in batches:
                    request, rows = requests.score_request(model, unit, batch, details)
                    with changed:
                        while not (stopped.is_set() or outbox.has_room(rows)):
                            changed.wait()
                        if stopped.is_set():
                            return
                        outbox.add(request, rows)
            except BaseException as error:
                failure = error
            with changed:
                outbox.close(failure)

        threading.Thread(target=feed, name="covary-feed", daemon=True).start()
        try:
            while True:
                resume_at = stored() if outbox.has_unsaved else 0
                outgoing: queue.SimpleQueue[pb.ScoreStreamRequest | None] = queue.SimpleQueue()
                with changed:
                    outbox.connect(outgoing.put, resume_at)
                call, failure = self._stub.ScoreStream(iter(outgoing.get, None), metadata=self._metadata), None
                try:
                    for reply in call:
                        with changed:
                            answer = outbox.answered(reply)
                            changed.notify()
                        if answer is not None:
                            yield answer
                except grpc.RpcError as error:
                    failure = self._error(error)
                finally:
                    call.cancel()
                    outgoing.put(None)
                with changed:
                    if outbox.finished(failure):
                        return
                    pause = outbox.pause_after(failure)
                time.sleep(pause)
        finally:
            stopped.set()
            with changed:
                changed.notify()

    def score_frames(self, model: str, frames: Iterable["DataFrame"], *, unit: str) -> Iterator["DataFrame"]:
        """Stream pandas frames, and give the result columns of `covary.load(...).score` for their rows, in pieces."""
        from covary_service.client.frames import FrameConverter

        converter = FrameConverter(self.describe(model))
        return map(converter.frame, self.stream(model, converter.tables(frames), unit=unit))

    def schema(self, model: str) -> Schema:
        """The manifest of the version in service, with the names of its tags and result columns."""
        return requests.schema_of(self.describe(model))

    async def _call(self, method: str, request: object) -> Any:
        """Blocks, and so never suspends."""
        try:
            return getattr(self._stub, method)(request, timeout=self._timeout, metadata=self._metadata)
        except grpc.RpcError as error:
            raise self._error(error) from None
