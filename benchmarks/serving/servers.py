"""Starting each server, and the requests that it takes."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.serving.http2 import Connection
from covary.arrays import Floats
from covary_service.rpc.kserve.messages import SERVICE, message
from covary_service.rpc.scoring import PATH
from covary_service.v1 import covary_pb2 as pb


@dataclass(frozen=True)
class Contender:
    name: str
    command: Callable[[Sequence[int]], Sequence[object]]  # given free ports, of which the first is for gRPC
    path: str
    request: Callable[[str, Floats], bytes]  # for a unit's rows
    library_path: str = ""


@dataclass(frozen=True)
class Running:
    pid: int
    ports: Sequence[int]
    seconds_to_ready: float

    def cpu_seconds(self) -> float:
        """With its descendants'."""
        ticks = 0
        for pid in _family(self.pid):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def covary(name: str, bundle: Path, tags: Sequence[str], state: str) -> Contender:
    def command(ports: Sequence[int]) -> Sequence[object]:
        serve = [sys.executable, "-m", "covary_cli", "serve", bundle]
        return [*serve, "--port", ports[0], "--metrics-port", ports[1], "--state", state, "--max-units", 20_000]

    def request(unit: str, rows: Floats) -> bytes:
        packed = pb.PackedRows(tags=tags, values=rows.tobytes())
        score = pb.ScoreRequest(model=bundle.name, unit=unit, packed=packed, details=[pb.DETAIL_CORRECTED])
        return bytes(score.SerializeToString())

    return Contender(name, command, PATH + "Score", request)


def peer(name: str, python: str, graph: Path, columns: Sequence[int]) -> Contender:
    """`columns` are the tags that the graph takes."""

    def request(unit: str, rows: Floats) -> bytes:
        rows = rows[:, columns]
        if name == "bare":
            return rows.tobytes()
        inputs = [{"name": "rows", "datatype": "FP64", "shape": rows.shape}]
        infer = message("ModelInferRequest")(model_name="tep", inputs=inputs, raw_input_contents=[rows.tobytes()])
        return bytes(infer.SerializeToString())

    script, library_path = Path(__file__).with_name("peer.py"), ""
    if name == "Triton":  # its backend links to libpython
        ask = "import sysconfig; print(sysconfig.get_config_var('LIBDIR'))"
        library_path = subprocess.check_output([python, "-c", ask], text=True).strip()
    path = "/bare/Infer" if name == "bare" else f"/{SERVICE}/ModelInfer"
    return Contender(name, lambda ports: [python, script, name.lower(), graph, *ports], path, request, library_path)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def process(command: Sequence[object], folder: Path, library_path: str = "") -> Iterator["subprocess.Popen[bytes]"]:
    """In a session of its own, so that its children stop with it. Its output goes to `folder`/log."""
    env = os.environ | ({"LD_LIBRARY_PATH": library_path} if library_path else {})
    with open(folder / "log", "wb") as log:
        child = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield child
    finally:
        child.terminate()
        with suppress(subprocess.TimeoutExpired):
            child.wait(30)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


@contextmanager
def running(contender: Contender, folder: Path, row: Floats) -> Iterator[Running]:
    """Ready means that it has scored a row."""
    ports, began = free_ports(3), time.perf_counter()
    with process(contender.command(ports), folder, contender.library_path) as child:
        while not _answers(ports[0], contender.path, contender.request("ready", row)):
            if child.poll() is not None or time.perf_counter() - began > 300:
                raise RuntimeError(f"{contender.name} did not start:\n{(folder / 'log').read_text()[-3000:]}")
            time.sleep(0.02)
        yield Running(child.pid, ports, time.perf_counter() - began)
        if '"store_down"' in (folder / "log").read_text():
            raise RuntimeError(f"{contender.name} lost its store, and so answered without state")


def _family(pid: int) -> list[int]:
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family


def _answers(port: int, path: str, request: bytes) -> bool:
    with suppress(ConnectionError), closing(Connection(port, path)) as connection:
        connection.send(connection.open(), request, last=True)
        for _ in range(30):
            for _, reply in connection.exchange(1):
                return reply is not None
    return False
