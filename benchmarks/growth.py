"""Commands at their usual size and at ten times that: `python -m benchmarks.growth`. It needs Linux.

It exits non-zero if the processor time or the peak memory of one grows faster than its job.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.serving.servers import Running
from benchmarks.speed import COVARY, plant
from covary.bundle import storage, versions
from covary.rows import Rows
from covary_service import Client, Table
from covary_training import train
from tests.service.processes import Server

GROWTH, TAGS, TRAINING_ROWS = 10, 20, 1500
# A child's peak memory starts at its parent's, so a small process stands between this one and the command.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
"""


class Cost(NamedTuple):
    seconds: float  # of the processor
    megabytes: float


class Run(NamedTuple):
    command: str
    job: str
    cost: Cost


def cost(*arguments: object) -> Cost:
    done = subprocess.run([sys.executable, "-c", _METER, *COVARY, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(*map(float, done.stdout.split()))


def history(rows: int, tags: int, seed: int) -> pd.DataFrame:
    """Each seed has its own year, so that a model has learned no other seed's times."""
    frame = plant(rows, tags, seed).shift(365 * seed, freq="D")
    return frame.assign(y=frame["y"].where(np.arange(rows) % 4 == 0))


def trained(bundle: Path, tags: int, seed: int, kind: str | None = None) -> Path:
    history(TRAINING_ROWS, tags, seed).to_parquet(file := bundle.with_suffix(".parquet"))
    train(file, ["y"], output=bundle, model=kind, report=False, force=True)
    return bundle


def on_files(live: Path, candidate: Path, folder: Path, scale: int) -> Iterator[Run]:
    rows, lines, kept = 4000 * scale, 200 * scale, 10 * scale
    history(rows, TAGS, 2).to_csv(file := folder / "later.csv")
    served = shutil.copytree(live, folder / "served")
    yield Run("compare", f"{rows:,} rows", cost("compare", live, candidate, file, "-o", folder / "page.html"))
    yield Run("promote", f"{rows:,} rows", cost("promote", candidate, served, file, "--force"))
    yield Run("rebaseline", f"{rows:,} rows", cost("rebaseline", live, file, "-o", folder / "rebaselined"))
    yield Run("export", f"{lines:,} lines", cost("export", candidate, "--rows", lines, "-o", folder / "formula.xlsx"))
    bundle, child = storage.read(candidate), folder / "child"
    for _ in range(kept - 1):
        parent = storage.version_in(served)
        storage.write(replace(bundle, manifest=bundle.manifest.model_copy(update={"parent": parent})), child)
        versions.promote(child, served, version=storage.read(child).version, replaces=parent, keep=kept)
    yield Run("versions", f"{kept} kept", cost("versions", served))


def send(client: Client, model: str, unit: str, tags: int, seed: int, failed: int) -> None:
    """40 healthy rows, and 20 on which one tag reads high."""
    frame = plant(60, tags, seed).drop(columns="y")
    values = frame.to_numpy(copy=True)
    values[40:, failed % tags] += 4
    client.score(model, Table(list(frame.columns), Rows(values)), unit=unit, details=())


def on_server(live: Path, folder: Path, scale: int) -> Iterator[Run]:
    """The processor time is the command's and the server's together."""
    units, faults, tags = 100 * scale, 10 * scale, TAGS * scale
    shutil.copytree(live, folder / "models" / "plant")
    shutil.copytree(trained(folder / "wide", tags, 0, "linear"), folder / "models" / "wide")
    with Server(folder / "models", folder, "--reload-interval", 600) as server, server.client() as client:
        process = Running(server.process.pid, (), 0)

        def served(*arguments: object) -> Cost:
            before, own = process.cpu_seconds(), cost(*arguments, "--address", server.address)
            return Cost(own.seconds + process.cpu_seconds() - before, own.megabytes)

        for k in range(units):
            send(client, "plant", f"unit {k}", TAGS, k, k)
        yield Run("sensors", f"{units:,} units", served("sensors", "--limit", units))
        for k in range(faults):
            send(client, "plant", "old", TAGS, k, k)
            client.label("plant", "old", f"fault {k}")
        entries = len(client.history("plant", "old").entries)
        yield Run("unit history", f"{entries:,} entries", served("unit", "history", "plant", "old"))
        labels = len(client.labels("plant"))
        yield Run("unit label", f"{labels} labels", served("unit", "label", "plant", "unit 0", "filter changed"))
        send(client, "wide", "moved", tags, 0, 0)
        yield Run("unit accept-normal", f"{tags} tags", served("unit", "accept-normal", "wide", "moved", "--yes"))
        yield Run("the server, in all", f"{units:,} units", Cost(process.cpu_seconds(), process.peak_megabytes()))


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as beside:
        live, candidate = trained(Path(scratch, "live"), TAGS, 0), trained(Path(scratch, "new"), TAGS, 1, "pcmars")
        sizes = []
        for scale in (1, GROWTH):
            (folder := Path(scratch, str(scale))).mkdir()
            served = beside.submit(list[Run], on_server(live, folder, scale))
            sizes.append([*on_files(live, candidate, folder, scale), *served.result()])
    print(f"{'':18}{'usual':>14}{'CPU s':>8}{'MB':>6}{'ten times':>16}{'CPU s':>8}{'MB':>6}")
    missed = False
    for usual, large in zip(*sizes, strict=True):
        too_fast = any(after > GROWTH * before for before, after in zip(usual.cost, large.cost, strict=True))
        small, big = (f"{run.cost.seconds:8.2f}{run.cost.megabytes:6.0f}" for run in (usual, large))
        print(f"{usual.command:18}{usual.job:>14}{small}{large.job:>16}{big}" + "  missed" * too_fast)
        missed |= too_fast
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
