"""What every RPC shares: the check of rights, errors as statuses, counting, and the running of streams."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import grpc
from google.protobuf.message import DecodeError

from covary.errors import InputError
from covary_service.errors import Denied, OverLimit, Overloaded, Unauthenticated, Unavailable, status_of
from covary_service.observability.metrics import Metrics
from covary_service.rpc.stream_memory import Account, StreamMemory, cost
from covary_service.security import ANY_RIGHT, Access, Right
from covary_service.settings import Settings

Context: TypeAlias = grpc.aio.ServicerContext
Behaviour = Callable[[Any, Context], Awaitable[Any]]

# How far a stream's reading may run ahead of its writing.
_AHEAD_MESSAGES, _AHEAD_ROWS, _AHEAD_BYTES = 64, 2048, 1 << 20
_STALL_SECONDS = 60.0  # for which a stream's reader may leave a large reply unread
_LARGE_REPLY = 65_536  # bytes


class PendingReply(NamedTuple):
    """A scoring request that has its place in the queue."""

    rows: int
    values: int
    answer: asyncio.Future[Any]
    encode: Callable[[Any], bytes]
    slow: bool  # whether encoding belongs in a thread


class ScoringProtocol(Protocol):
    """One wire format for scoring."""

    async def begin(self, data: bytes, streamed: bool) -> PendingReply: ...

    def refusal(self, data: bytes, code: grpc.StatusCode, message: str) -> bytes:
        """The stream's reply to a request that is refused."""


def parse(request_type: Any, data: bytes) -> Any:
    try:
        return request_type.FromString(data)
    except DecodeError as error:
        raise InputError(str(error)) from None


class Handlers(grpc.aio.ServerInterceptor):  # type: ignore[misc]
    """Collects the methods of the services, each with the right that it needs."""

    def __init__(
        self,
        access: Access,
        metrics: Metrics,
        settings: Settings,
        in_thread: Callable[..., Awaitable[bytes]],
        flush: Callable[[], Awaitable[None]],
    ) -> None:
        self._rights: dict[str, Right] = {}
        self._handlers: dict[str, Any] = {}
        self._access = access
        self._metrics = metrics
        self._max_streams = settings.max_streams
        self._memory = StreamMemory(settings.max_stream_mb << 20)
        self._flush = flush
        self._in_thread = in_thread
        self._streams: set[_Stream] = set()
        self._draining = False
        access.on_new_tokens.append(self._end_revoked)
        metrics.gauge("streams", lambda: len(self._streams))
        metrics.gauge("stream_bytes", lambda: self._memory.held)

    def service(self, details: Any) -> Any:
        """As `grpc.GenericRpcHandler`."""
        return self._handlers.get(details.method)

    async def intercept_service(self, continuation: Callable[[Any], Awaitable[Any]], details: Any) -> Any:
        """As `grpc.aio.ServerInterceptor`: checks a call's token before any of its messages is read."""
        needed = self._rights.get(details.method, ANY_RIGHT)  # health and reflection
        try:
            self._access.check_token(details.invocation_metadata, needed)
        except (Unauthenticated, Denied) as error:
            method = details.method.rpartition("/")[2] if details.method in self._rights else "other"
            status = self._refuse(method, error)
        else:
            return await continuation(details)

        async def abort(_: object, context: Context) -> None:
            await context.abort(*status)

        return grpc.stream_stream_rpc_method_handler(abort)

    def unary(self, path: str, right: Right, request_type: Any, behaviour: Behaviour) -> None:
        async def run(data: bytes, context: Context) -> bytes:
            return bytes((await behaviour(parse(request_type, data), context)).SerializeToString())

        self._add_unary(path, right, run)

    def scoring(self, path: str, stream_path: str, scoring: ScoringProtocol) -> None:
        async def run(data: bytes, _: Context) -> bytes:
            return await self._reply(await scoring.begin(data, False))

        method = stream_path.rpartition("/")[2]
        finished = self._metrics.timer(method)

        async def run_stream(_: object, context: Context) -> None:
            try:
                with self._memory.account() as account:  # open during an abort too, which waits behind an unread reply
                    try:
                        await self._stream(method, finished, scoring, context, account)
                    except (OverLimit, Unavailable, Unauthenticated, Denied) as error:
                        await context.abort(*self._refuse(method, error))
            except grpc.aio.InternalError:  # the caller went away during a write
                self._metrics.refused(method, grpc.StatusCode.CANCELLED)
                raise asyncio.CancelledError from None  # or gRPC tries to send it a status, and logs an error

        self._add_unary(path, Right.SCORE, run)
        self._rights[stream_path] = Right.SCORE
        self._handlers[stream_path] = grpc.stream_stream_rpc_method_handler(run_stream)

    def drain(self) -> None:
        """End every stream once it has answered what it has read."""
        self._draining = True
        for stream in self._streams:
            stream.end(Unavailable("the server is shutting down; send the unanswered rows again"))

    def _end_revoked(self) -> None:
        for stream in self._streams:
            try:
                self._access.check(stream.context, Right.SCORE)
            except (Unauthenticated, Denied) as error:
                stream.end(error)

    def _add_unary(self, path: str, right: Right, run: Callable[[bytes, Context], Awaitable[bytes]]) -> None:
        method = path.rpartition("/")[2]
        finished = self._metrics.timer(method)

        async def handle(data: bytes, context: Context) -> bytes | None:
            started = time.perf_counter()
            try:
                self._access.check(context, right)  # the interceptor sees no certificate, and may be long past
                reply = await run(data, context)
            except Exception as error:
                await context.abort(*self._refuse(method, error))
                return None
            finished(started)
            return reply

        self._rights[path] = right
        self._handlers[path] = grpc.unary_unary_rpc_method_handler(handle)

    def _refuse(self, method: str, error: Exception) -> tuple[grpc.StatusCode, str]:
        code, message = status_of(error)
        self._metrics.refused(method, code)
        return code, message

    async def _reply(self, pending: PendingReply) -> bytes:
        answer = await pending.answer
        return await self._in_thread(pending.encode, answer) if pending.slow else pending.encode(answer)

    async def _stream(
        self,
        method: str,
        finished: Callable[[float], None],
        scoring: ScoringProtocol,
        context: Context,
        account: Account,
    ) -> None:
        self._access.check(context, Right.SCORE)  # the tokens may have changed since the interceptor ran
        if self._draining:
            raise Unavailable("the server is shutting down")
        if len(self._streams) >= self._max_streams:
            raise OverLimit(
                f"this server has its limit of {self._max_streams} streams (--max-streams); one can carry many units"
            )
        stream = _Stream(scoring, context, account)
        self._streams.add(stream)
        try:
            while await self._answer_next(stream, method, finished, scoring):
                pass
            await self._flush()  # a stream that ends with OK has no unsaved row
        finally:
            self._streams.discard(stream)
            stream.abandon()

    async def _answer_next(
        self, stream: "_Stream", method: str, finished: Callable[[float], None], scoring: ScoringProtocol
    ) -> bool:
        """False at the stream's end. A function of its own, so that an idle stream keeps nothing of its last reply."""
        if (entry := await stream.next()) is None:
            return False
        started, data, pending, size = entry
        try:
            if isinstance(pending, Exception):
                raise pending
            reply = await self._reply(pending)
            finished(started)
        except Unavailable:
            raise
        except Exception as error:
            reply = scoring.refusal(data, *self._refuse(method, error))
        await _write(stream.context, reply)
        stream.account.add(-size)
        return True


async def _write(context: Context, reply: bytes) -> None:
    if len(reply) < _LARGE_REPLY:
        await context.write(reply)
        return
    try:
        async with asyncio.timeout(_STALL_SECONDS):
            await context.write(reply)
    except TimeoutError:
        raise Unavailable(f"the caller read no reply for {_STALL_SECONDS:.0f} s") from None


class _Request(NamedTuple):
    started: float
    data: bytes
    pending: PendingReply | Exception
    size: int  # as charged to the stream's account


class _Stream:
    """Reads a bounded way ahead of the replies, so that one stream's requests can be scored together."""

    def __init__(self, scoring: ScoringProtocol, context: Context, account: Account) -> None:
        self.context = context
        self.account = account
        self._entries: deque[_Request] = deque()
        self._rows = self._bytes = 0
        self._has_entry, self._has_room = asyncio.Event(), asyncio.Event()
        self._ended = False
        self._error: Exception | None = None
        self._reader = asyncio.create_task(self._read(scoring))

    async def next(self) -> _Request | None:
        while not self._entries:
            if self._error:
                raise self._error
            if self._ended:
                return None
            self._has_entry.clear()
            await self._has_entry.wait()
        entry = self._entries.popleft()
        self._rows -= entry.pending.rows if isinstance(entry.pending, PendingReply) else 0
        self._bytes -= len(entry.data)
        self._has_room.set()
        return entry

    def end(self, error: Exception | None) -> None:
        if not self._ended:
            self._ended, self._error = True, error
            self._has_entry.set()

    def abandon(self) -> None:
        self._reader.cancel()
        while self._entries:
            _, _, pending, size = self._entries.pop()
            self.account.add(-size)
            if isinstance(pending, PendingReply) and not pending.answer.cancel():
                pending.answer.exception()  # or asyncio logs that nobody looked at it

    async def _read(self, scoring: ScoringProtocol) -> None:
        try:
            while await self._read_next(scoring):
                while len(self._entries) >= _AHEAD_MESSAGES or self._rows >= _AHEAD_ROWS or self._bytes >= _AHEAD_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
        except Exception:  # gRPC has already given the caller a status
            return self.end(Unavailable("the stream broke"))
        self.end(None)

    async def _read_next(self, scoring: ScoringProtocol) -> bool:
        if (data := await self.context.read()) is grpc.aio.EOF or self._ended:
            return False
        started, values = time.perf_counter(), 0
        pending: PendingReply | Exception
        try:
            self.account.require_room(data)
            pending = await scoring.begin(data, True)
            self._rows, values = self._rows + pending.rows, pending.values
        except (Overloaded, Unavailable) as error:
            # Going on would score later rows first, and then the refused ones could not be sent again.
            self.end(Unavailable(str(error)))
            return False
        except Exception as error:
            pending = error
        size = cost(data, values)
        self.account.add(size)
        self._entries.append(_Request(started, data, pending, size))
        self._bytes += len(data)
        self._has_entry.set()
        return True
