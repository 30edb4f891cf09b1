"""The server: puts the parts together, runs them, and drains them on a signal."""

import asyncio
import gc
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from functools import partial

import grpc
from aiohttp import web
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from covary_service.batching.scheduler import Scheduler
from covary_service.errors import StoreDown
from covary_service.history.instruments import Instruments
from covary_service.history.labels import Labels
from covary_service.live.detail import Details
from covary_service.live.fleet import Fleet
from covary_service.live.routes import routes
from covary_service.observability.http import application
from covary_service.observability.logs import log
from covary_service.observability.metrics import Metrics
from covary_service.observability.tracker import UnitTracker
from covary_service.registry import Registry
from covary_service.rpc.handlers import Handlers
from covary_service.rpc.history import HistoryServicer
from covary_service.rpc.kserve import messages as kserve
from covary_service.rpc.kserve.servicer import InferenceServicer
from covary_service.rpc.scoring import PATH, ScoringServicer
from covary_service.rpc.units import UnitServicer
from covary_service.security import Access
from covary_service.settings import Settings
from covary_service.shadow.metrics import ShadowMetrics
from covary_service.shadow.runs import Shadows
from covary_service.shadow.servicer import ShadowServicer
from covary_service.stores import open_store
from covary_service.stores.backups import Backups
from covary_service.stores.sqlite import SqliteStore
from covary_service.v1 import covary_pb2 as pb

_SERVICES = (PATH.strip("/"), kserve.SERVICE)


async def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    stopping = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    try:
        async with AsyncExitStack() as stack:
            await Server(settings, stopping).run(stack)
    except StoreDown as error:
        raise OSError(f"the state store failed, and the last rows' state is not saved: {error.__cause__}") from error
    log("stopped")


class _Health(health.aio.HealthServicer):  # type: ignore[misc]
    """A `Watch` never ends by itself, and would hold up every stop for the whole drain timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.drained = asyncio.Event()

    async def Watch(self, request: object, context: object) -> None:
        watching = asyncio.create_task(super().Watch(request, context))
        try:
            await self.drained.wait()
        finally:
            await _cancel([watching])


class Server:
    def __init__(self, settings: Settings, stopping: asyncio.Event) -> None:
        self._settings = settings
        self._stopping = stopping
        self._health = _Health()
        self._port = settings.port  # until it is bound
        self.access = Access(settings)
        self.registry = Registry(settings.models, self._publish_health, settings.history_scale)
        self.store = open_store(settings)
        self.tracker = UnitTracker(settings, self.registry, self.store)
        self.labels, self.instruments = Labels(self.registry, self.store), Instruments(self.registry, self.store)
        self.scheduler = Scheduler(settings, self.store, self.tracker)
        self.metrics = Metrics(self.registry, self.store, self.tracker, self.labels, settings.max_series)
        self.metrics.gauge("waiting_calls", lambda: self.scheduler.waiting_calls)
        in_thread = partial(asyncio.get_running_loop().run_in_executor, self.scheduler.threads)
        self._handlers = Handlers(self.access, self.metrics, settings, in_thread, self.store.flush)
        ScoringServicer(self.registry, self.scheduler, self.store).add_to(self._handlers)
        history = HistoryServicer(self.registry, self.store, self.labels, self.instruments)
        history.add_to(self._handlers)
        UnitServicer(
            registry=self.registry,
            store=self.store,
            tracker=self.tracker,
            scheduler=self.scheduler,
            access=self.access,
            metrics=self.metrics,
            history=history,
        ).add_to(self._handlers)
        InferenceServicer(self.registry, self.scheduler, self.ready).add_to(self._handlers)
        self.shadows = Shadows(self.registry, settings)
        self.metrics.include(ShadowMetrics(self.shadows))
        ShadowServicer(self.registry, self.shadows).add_to(self._handlers)

    def ready(self) -> bool:
        return self.registry.scanned and bool(self.registry.models) and not self._stopping.is_set()

    async def run(self, stack: AsyncExitStack) -> None:
        """`stack` stops the parts, in the reverse of the order in which they start here."""
        settings = self._settings
        stack.push_async_callback(self.store.close)
        arrivals = await self.store.start()
        await self._publish_health()
        metrics_port = await self._start_web(stack)
        tasks = [asyncio.create_task(self.store.maintain())]
        stack.push_async_callback(_cancel, tasks)
        stack.push_async_callback(self.scheduler.close)
        self._port = await self._start_grpc(stack)
        await self.registry.refresh()
        self.tracker.restore(arrivals)
        tasks += map(asyncio.create_task, (self.registry.watch(settings.reload_interval), self.tracker.maintain()))
        tasks += map(asyncio.create_task, (self.access.watch(), self.shadows.maintain(), self.labels.maintain()))
        if isinstance(self.store, SqliteStore):
            backups = Backups(self.store, self.scheduler.exclusive)
            tasks.append(asyncio.create_task(backups.maintain(settings.backup_interval)))
        gc.freeze()  # full collections would otherwise walk every imported module, for tens of milliseconds
        gc.enable()
        log(
            "serving",
            host=settings.host,
            port=self._port,
            metrics_port=metrics_port,
            tls=self.access.web_context is not None,
            models=sorted(self.registry.models),
        )
        if not self.registry.models:
            log("no_models", logging.WARNING, repository=settings.models)
        tasks.append(asyncio.create_task(self._stopping.wait()))  # type: ignore[arg-type]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()  # a server whose background work has died must not go on
        log("draining")
        await self._publish_health()
        await asyncio.sleep(settings.drain_delay)
        self._handlers.drain()
        self._health.drained.set()

    async def _publish_health(self) -> None:
        statuses = health_pb2.HealthCheckResponse
        for service in ("", *_SERVICES):
            await self._health.set(service, statuses.SERVING if self.ready() else statuses.NOT_SERVING)

    async def _start_web(self, stack: AsyncExitStack) -> int:
        app = application(self.access, self.metrics, self.ready)
        parts = self.registry, self.store, self.tracker
        app.add_routes(routes(Fleet(*parts), Details(*parts, self.labels), self.instruments, lambda: self._port))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        host, port = self._settings.host, self._settings.metrics_port
        with _listening(host, port, "--metrics-port"):
            await web.TCPSite(runner, host, port, ssl_context=self.access.web_context).start()
        return int(runner.addresses[0][1])

    async def _start_grpc(self, stack: AsyncExitStack) -> int:
        settings = self._settings
        interceptors = [self._handlers] if self.access.needs_token else []
        server = grpc.aio.server(handlers=[self._handlers], interceptors=interceptors, options=_options(settings))
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection((*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME), server, _pool())
        host, credentials = settings.host, self.access.grpc_credentials()
        with _listening(host, settings.port, "--port"):
            # Tried first, because gRPC does not say why it failed.
            family, _, _, _, address = socket.getaddrinfo(host, settings.port, type=socket.SOCK_STREAM)[0]
            socket.create_server(address, family=family).close()
            target = f"[{host}]:{settings.port}" if ":" in host else f"{host}:{settings.port}"
            port: int = server.add_secure_port(target, credentials) if credentials else server.add_insecure_port(target)
        await server.start()
        stack.push_async_callback(server.stop, settings.drain_timeout)
        return port


def _options(settings: Settings) -> list[tuple[str, int]]:
    # gRPC cancels calls at random once 1,000 wait to be picked up; our own limits refuse them with a reason.
    pending = min(2 * (settings.max_waiting_calls + settings.max_streams) + 1000, 2**31 - 1)
    options = {
        "grpc.server.max_pending_requests": pending,
        "grpc.server.max_pending_requests_hard_limit": pending,
        "grpc.so_reuseport": 0,  # or a busy port is shared without a word
        "grpc.enable_channelz": 0,
        "grpc.max_receive_message_length": settings.max_message_mb << 20,
        # gRPC would otherwise widen every stream's window, and hold megabytes for each that we are not reading.
        "grpc.http2.bdp_probe": 0,
        # Find streams whose callers have vanished, and let callers look for a vanished server.
        "grpc.keepalive_time_ms": 60_000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": 5000,
    }
    if settings.max_connection_age:
        options["grpc.max_connection_age_ms"] = round(1000 * settings.max_connection_age)
        options["grpc.max_connection_age_grace_ms"] = round(1000 * settings.drain_timeout)
    return list(options.items())


def _pool() -> DescriptorPool:
    """One pool with every service, for reflection."""
    pool = DescriptorPool()
    inference = kserve.POOL.FindServiceByName(kserve.SERVICE).file
    for file in (pb.DESCRIPTOR, health_pb2.DESCRIPTOR, reflection_pb2.DESCRIPTOR, inference):
        pool.AddSerializedFile(file.serialized_pb)
    return pool


@contextmanager
def _listening(host: str, port: int, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError) as error:
        advice = f"stop what uses it, or choose another with {option}"
        raise OSError(f"cannot listen on {host} port {port} ({error}); {advice}") from error


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
