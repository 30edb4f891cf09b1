"""The bridge's loops: one that keeps a session open, and in it one for each unit."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
from asyncua.ua import uaerrors

from covary.names import listing
from covary_service.bridge.columns import ModelMapping
from covary_service.bridge.config import Config, Unit
from covary_service.bridge.inputs import Inputs
from covary_service.bridge.outputs import Outputs, WriteRefused
from covary_service.bridge.session import REQUEST_ERRORS, Connector
from covary_service.client.aio import AsyncClient
from covary_service.client.connection import ServiceError, is_local
from covary_service.observability.logs import json_logs, log

_RETRY = 2.0  # seconds, at most, between two attempts
_DENIED_RETRY = 60.0  # quick attempts with a wrong password would lock the account
_DENIED = (uaerrors.BadUserAccessDenied, uaerrors.BadIdentityTokenRejected, uaerrors.BadIdentityTokenInvalid)
_LASTING = {grpc.StatusCode[name] for name in ("NOT_FOUND", "INVALID_ARGUMENT", "UNAUTHENTICATED", "PERMISSION_DENIED")}


def run(config: Config, connection: dict[str, Any]) -> None:
    """Bridge until SIGTERM, SIGINT or SIGHUP. `connection` holds the arguments for the service's client."""

    async def main() -> None:
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        for name in {"SIGTERM", "SIGINT", "SIGHUP"} & signal.Signals.__members__.keys():
            if name != "SIGHUP" or signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:  # as under nohup
                signal.signal(signal.Signals[name], lambda *_: loop.call_soon_threadsafe(stopping.set))
        async with _client(config, connection) as service:
            await Bridge(config, service).run(stopping)

    with json_logs("info"):
        asyncio.run(main())


def check(config: Config, connection: dict[str, Any]) -> list[str]:
    """Try both servers once, with no row scored and no node written. Returns a line for each unit."""

    async def main() -> list[str]:
        lines = []
        async with _client(config, connection) as service, Connector(config).session() as session:
            inputs = Inputs(session, config.opcua, config.read)
            await inputs.subscribe()
            for unit in config.units:
                with _naming(unit):
                    await Outputs(session, unit, None).inspect()
                    _refuse_unwatched(unit, inputs)
                    columns = ModelMapping(unit, await service.describe(unit.model), inputs.interval)
                    columns.require_current(inputs.sampling)
                row = columns.row(inputs.present(unit.inputs), 0.0)
                poor = [tag for tag, value in row.values.items() if value is None or tag in row.quality]
                lines.append(
                    f"{unit.model}/{unit.unit}: {len(row.values)} inputs and {len(unit.outputs)} outputs, every "
                    f"{columns.period:g} s; " + (f"not good now: {listing(poor)}" if poor else "all inputs are good")
                )
        return lines

    try:
        return asyncio.run(main())
    except REQUEST_ERRORS as error:
        raise OSError(_no_session(config, error)) from error


class Bridge:
    """A fault in the config ends it, until every unit has had an answer. From then on it outlasts every fault."""

    def __init__(self, config: Config, service: AsyncClient) -> None:
        self._config = config
        self._service = service
        self._connector = Connector(config)
        self._started = False
        self._answered: set[tuple[str, str]] = set()
        self._standing: set[tuple[str, str]] = set()  # units whose outputs may read good
        self._faults: dict[tuple[str, str] | None, str] = {}  # as last logged, by unit; None is the session

    async def run(self, stopping: asyncio.Event) -> None:
        pause = 0.1
        while not stopping.is_set():
            began = time.monotonic()
            try:
                await self._session(stopping)
            except Exception as error:  # asyncua passes on whatever its parser or its cryptography raises
                if isinstance(error, ValueError) and not self._started:
                    raise
                denied = isinstance(error, _DENIED)
                if denied and not self._started:
                    raise ValueError(_no_session(self._config, error)) from error
                self._report(None, "opcua_down", _no_session(self._config, error))
                pause = 0.1 if time.monotonic() - began > 10 * _RETRY else min(2 * pause, _RETRY)
                await _wait(stopping, _DENIED_RETRY if denied else pause)
        log("stopped")
        if self._standing:
            units = listing(sorted("/".join(key) for key in self._standing))
            raise OSError(f"could not mark the outputs of {units} bad; only the stopped heartbeat shows them stale")

    async def _session(self, stopping: asyncio.Event) -> None:
        config, over = self._config, asyncio.Event()
        async with self._connector.session() as session:
            inputs = Inputs(session, config.opcua, config.read)
            outputs = [Outputs(session, unit, config.opcua.bad_value) for unit in config.units]
            units = list(zip(config.units, outputs, strict=True))
            tasks: list[asyncio.Task[Any]] = []
            try:
                for unit, nodes in units:  # first of all, since whatever they hold is old
                    with suppress(ValueError):  # the unit's own loop reports it
                        await nodes.inspect()
                    await self._withdraw(unit, nodes, "bridge_starting")
                await inputs.subscribe()
                self._faults.pop(None, None)
                log("opcua_up", url=config.opcua.url, secure=bool(config.opcua.certificate), refused=inputs.refused)
                loops = [self._unit(unit, inputs, nodes, over) for unit, nodes in units]
                tasks += [asyncio.create_task(job) for job in (stopping.wait(), inputs.watch(), *loops)]
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    task.result()
            finally:
                over.set()  # asyncua can swallow a cancellation
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                reason = "bridge_stopped" if stopping.is_set() else "source_unavailable"
                await asyncio.gather(*(self._withdraw(*pair, reason) for pair in units), return_exceptions=True)

    async def _unit(self, unit: Unit, inputs: Inputs, outputs: Outputs, over: asyncio.Event) -> None:
        key, columns, slot, reason = (unit.model, unit.unit), None, None, "bridge_starting"
        while not over.is_set():
            try:
                if columns is None:
                    columns, slot = await self._prepare(unit, inputs, outputs, reason), None
                # Rows lie on the clock's own grid, so a unit keeps its slots across restarts of the bridge.
                period = columns.period
                now, into = divmod(time.time(), period)
                if now == slot:
                    await _wait(over, period - into)
                    continue
                slot = now
                columns.require_current(inputs.sampling)  # for each row, since a node that comes back is revised anew
                row = columns.row(inputs.present(unit.inputs), slot * period)
                answer = await self._service.score(unit.model, row, unit=unit.unit)
                if answer.model_version != columns.version:
                    columns = ModelMapping(unit, await self._service.describe(unit.model), inputs.interval)
                    if answer.model_version != columns.version:
                        raise ServiceError(grpc.StatusCode.ABORTED, "the service's replicas have different versions")
                self._standing.add(key)
                await outputs.publish(columns.readings(answer))
            except (ValueError, WriteRefused) as error:
                lasting = error.code in _LASTING if isinstance(error, ServiceError) else isinstance(error, ValueError)
                if lasting and not self._started:
                    with _naming(unit):
                        raise
                self._report(key, "unit_down", str(error))
                reason = "service_unavailable" if isinstance(error, ServiceError) else "bridge_fault"
                await self._withdraw(unit, outputs, reason)
                await _wait(over, min(columns.period, _RETRY) if columns else _RETRY)
                columns = None
            else:
                if self._faults.pop(key, None) or key not in self._answered:
                    log("unit_up", model=unit.model, unit=unit.unit, version=columns.version, period=columns.period)
                self._answered.add(key)
                self._started = len(self._answered) == len(self._config.units)

    async def _prepare(self, unit: Unit, inputs: Inputs, outputs: Outputs, reason: str) -> ModelMapping:
        await outputs.inspect()
        await outputs.withdraw(reason)  # no estimate goes to a node that cannot be marked bad later
        if not self._started:  # later, a node that has gone is one more failed sensor
            _refuse_unwatched(unit, inputs)
        return ModelMapping(unit, await self._service.describe(unit.model), inputs.interval)

    async def _withdraw(self, unit: Unit, outputs: Outputs, reason: str) -> None:
        key = (unit.model, unit.unit)
        try:
            await outputs.withdraw(reason)
        except WriteRefused as error:
            self._standing.add(key)
            self._report(key, "unit_down", str(error))
            return
        if outputs.complete:
            self._standing.discard(key)

    def _report(self, key: tuple[str, str] | None, event: str, error: str) -> None:
        if self._faults.get(key) != error:
            self._faults[key] = error
            log(event, logging.ERROR, **dict(zip(("model", "unit"), key or (), strict=False)), error=error)


def _client(config: Config, connection: dict[str, Any]) -> AsyncClient:
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it would repeat each fault at every attempt
    address = connection["address"]
    if not (any(connection.get(name) for name in ("tls", "ca_file", "cert_file", "insecure")) or is_local(address)):
        raise ValueError(f"estimates from {address} would reach the control system unverified: use TLS, or --insecure")
    return AsyncClient(**connection, timeout=config.opcua.timeout)


def _refuse_unwatched(unit: Unit, inputs: Inputs) -> None:
    if refused := [f"{node} ({inputs.refused[node]})" for node in unit.inputs.values() if node in inputs.refused]:
        raise ValueError(f"the server will not report {listing(refused)}")


@contextmanager
def _naming(unit: Unit) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{unit.model}/{unit.unit}: {error}") from error


def _no_session(config: Config, error: Exception) -> str:
    said = str(error) or type(error).__name__
    if isinstance(error, _DENIED):
        said += " (check `user` and its password)"
    elif config.opcua.certificate and isinstance(error, uaerrors.UaError | TimeoutError | ConnectionResetError):
        said += " (if it never connects: is `server_certificate` this server's, and does it trust `certificate`?)"
    return f"no session with {config.opcua.url}: {said}"


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
