"""A real OPC UA server on loopback that stands for a control system, and `covary bridge` as a process."""

import asyncio
import json
import os
import subprocess
import threading
from contextlib import suppress
from dataclasses import replace
from functools import cache

import tomlkit
from asyncua import Server, ua

from covary.bundle import storage
from covary.model import Model
from tests.service import plant
from tests.service.processes import COVARY, free_port, until

NAMESPACE = "urn:example:plant"
PERIOD = 0.2
OUTPUTS = {  # result column -> the type of its node, which has the same name
    "concentration": "Double",
    "concentration.low": "Float",
    "concentration.status": "Int16",
    "status": "String",
    "reason": "String",
    "suspect": "String",
    "model_version": "String",
    "collinearity": "Double",
    "collinearity_alert": "Boolean",
    "feed_flow.corrected": "Double",
}


def install(folder, **changes):
    """The reactor with a short period, and without the frozen and pace checks, so that steady values are healthy."""
    model = plant.model()
    tags = tuple(tag.model_copy(update={"frozen_rows": None, "max_age": 3 * PERIOD}) for tag in model.manifest.tags)
    manifest = model.manifest.model_copy(update={"period": PERIOD, "tags": tags, "pace_limit": None} | changes)
    stored = replace(model.bundle, manifest=manifest)
    manifest = manifest.model_copy(update={"self_test": Model(stored).self_test(plant.healthy(4).values)})
    storage.write(replace(stored, manifest=manifest), folder)
    return folder.parent


@cache
def steady():
    """A row without noise, which would look like a sensor's offset if it were held."""
    return dict(zip(plant.model().schema.tags, plant.expected(plant.healthy(51)).corrected[-1].tolist(), strict=True))


class ControlSystem:
    """Runs in a thread. `writes` lists what clients wrote, and `treat` may refuse or alter each write."""

    def __init__(self, prepare=None, **options):
        self.port, self.writes, self.treat = free_port(), [], lambda name, data: data
        self.url = f"opc.tcp://127.0.0.1:{self.port}"
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        threading.Thread(target=self._serve, daemon=True).start()
        self.server = Server(**options)
        self.do(self._build(prepare))
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._closing.set)

    def _serve(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._closing.wait())

    def do(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(180)

    def start(self):
        self.do(self.server.start())

    def stop(self):
        """Nodes keep their values, as retained memory does."""
        self.do(self.server.stop())

    def set(self, name, value, code="Good", kind="Double"):
        data = ua.DataValue(ua.Variant(value, ua.VariantType[kind]), ua.StatusCode(getattr(ua.StatusCodes, code)))
        self.do(self.server.write_attribute_value(ua.NodeId(name, 2), data))

    def value(self, name, namespace=2):
        return self.server.read_attribute_value(ua.NodeId(name, namespace)).Value.Value

    def code(self, name, namespace=2):
        return (self.server.read_attribute_value(ua.NodeId(name, namespace)).StatusCode or ua.StatusCode()).name

    def beats(self, count):
        """Wait for so many more heartbeats."""
        start = len(self.writes)
        until(lambda: sum(name == "heartbeat" for name, _ in self.writes[start:]) >= count)

    def reset(self):
        self.treat = lambda name, data: data
        self.writes.clear()
        for tag, value in steady().items():
            self.set(tag, value)

    async def add_nodes(self, namespace):
        kinds = dict.fromkeys(steady(), "Double") | OUTPUTS | {"heartbeat": "UInt16", "valve": "Double"}
        for name, kind in (kinds | {"locked": "Double"}).items():
            first = steady().get(name, {"String": "", "Boolean": False}.get(kind, 0.0 if kind in "Double Float" else 0))
            node = await self.server.nodes.objects.add_variable(
                ua.NodeId(name, namespace), name, first, ua.VariantType[kind]
            )
            await node.set_writable(name != "locked")

    async def _build(self, prepare):
        await self.server.init()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if prepare:
            await prepare(self.server)
        await self.add_nodes(await self.server.register_namespace(NAMESPACE))
        service = self.server.iserver.attribute_service
        plain_write = service.write

        async def write(parameters, **user):
            results = []
            for item in parameters.NodesToWrite:
                if isinstance(item.NodeId.Identifier, str) and item.AttributeId == ua.AttributeIds.Value:
                    item.Value = self.treat(item.NodeId.Identifier, item.Value)
                    if isinstance(item.Value, str):
                        results.append(ua.StatusCode(getattr(ua.StatusCodes, item.Value)))
                        continue
                    self.writes.append((item.NodeId.Identifier, item.Value))
                results += await plain_write(ua.WriteParameters([item]), **user)
            return results

        service.write = write


class Cable:
    """A TCP relay to the control system that can fall silent without closing anything."""

    def __init__(self, system):
        self.cut, self._system = False, system
        self._listener = system.do(asyncio.start_server(self._relay, "127.0.0.1", 0))
        self.url = f"opc.tcp://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"

    async def _relay(self, reader, writer):
        async def pump(source, sink):
            with suppress(OSError):
                while data := await source.read(65536):
                    if not self.cut:
                        sink.write(data)
            sink.close()

        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._system.port)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))


def settings(url, outputs=OUTPUTS, **opcua):
    unit = {"model": "reactor", "unit": "R1", "heartbeat": "ns=2;s=heartbeat"}
    unit["inputs"] = {tag: f"ns=2;s={tag}" for tag in steady()}
    unit["outputs"] = {column: f"ns=2;s={column}" for column in outputs}
    return {"opcua": {"url": url, "sampling_interval": 0.05} | opcua, "units": [unit]}


def write_config(folder, config):
    (folder / "bridge.toml").write_text(tomlkit.dumps(config))
    return folder / "bridge.toml"


class Bridge:
    def __init__(self, folder, config, address, *options, env=None):
        for unit in config["units"]:
            unit["unit"] += f"-{folder.name}"  # tests share a service
        self.unit, self._log = config["units"][0]["unit"], folder / "bridge.log"
        command = [*COVARY, "bridge", str(write_config(folder, config)), "--address", address, *options]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log_text())  # shown if the test failed
        assert "Traceback" not in self.log_text()

    def log_text(self):
        return self._log.read_text()

    def events(self, event):
        lines = [json.loads(line) for line in self.log_text().split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == event]
