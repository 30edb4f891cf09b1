"""Whole commands, as a user waits for them: `python -m benchmarks.commands [OTHER/bin/covary]`.

The other version, installed in its own environment, runs each command straight after this one.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed import COVARY, plant


class Job(NamedTuple):
    name: str
    rows: int
    tags: int
    bar: float | None  # as a share of the time of release 0.1.0
    repeats: int = 1

    @property
    def shape(self) -> str:
        return f"{self.rows:,} x {self.tags}"


# In this order: each `score` uses the model of an earlier `train` with as many tags.
JOBS = [
    Job("first train", 400, 12, 0.4),
    Job("train", 400, 12, 0.6, repeats=3),
    Job("train", 20_000, 30, 0.4),
    Job("train", 4000, 300, 0.4),
    Job("train", 2500, 70, None),
    Job("score", 400, 12, 0.8, repeats=5),
    Job("score", 500_000, 30, 0.6),
    Job("score", 60_000, 70, None),
]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float


class Version:
    """A `covary` command with its own models and its own cache of kernels, which starts empty."""

    def __init__(self, command: Sequence[str], folder: Path, environment: dict[str, str]) -> None:
        self._command, self._folder = command, folder
        self._environment = {key: value for key, value in environment.items() if not key.startswith("NUMBA_")}
        self._environment["NUMBA_CACHE_DIR"] = str(folder / "kernels")
        folder.mkdir()
        usage = subprocess.run([*command, "train", "--help"], env=self._environment, capture_output=True).stdout
        self._force = ["--force"] * (b"--force" in usage)  # 0.1.0 writes a model whatever its verdict

    def run(self, job: Job, data: Path) -> Cost:
        model, output = self._folder / f"model-{job.tags}", self._folder / "results.csv"
        arguments = ["score", model, data, "-o", output]
        if job.name != "score":
            shutil.rmtree(model, ignore_errors=True)
            arguments = ["train", data, "--target", "y", *self._force, "-o", model]
        before, start = os.times(), time.perf_counter()
        done = subprocess.run([*self._command, *arguments], env=self._environment, cwd=data.parent, capture_output=True)
        seconds, after = time.perf_counter() - start, os.times()
        if done.returncode:
            sys.exit(f"{' '.join(map(str, done.args))} failed:\n{done.stderr.decode()}")
        output.unlink(missing_ok=True)
        used = after.children_user + after.children_system - before.children_user - before.children_system
        return Cost(seconds, used)


def write_history(job: Job, seed: int, path: Path) -> None:
    frame = plant(job.rows, job.tags, 2 * seed + (job.name == "score"))
    frame["y"] = frame["y"].where(np.arange(job.rows) % 4 == 0)
    frame.to_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, help="the `covary` command of release 0.1.0")
    parser.add_argument("--seed", type=int, default=0, help="draws other histories")
    given, missed = parser.parse_args(), False
    for package in ("cli", "scoring", "service", "tables", "training"):  # as pip has done for the other version
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    print(f"{'':26}{'s':>8}{'CPU s':>8}" + f"{'other, s':>10}{'CPU s':>8}{'share':>8}{'bar':>6}" * bool(given.other))
    with tempfile.TemporaryDirectory() as scratch:
        data, versions = Path(scratch, "history.csv"), [Version(COVARY, Path(scratch, "this"), dict(os.environ))]
        if given.other:
            own = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
            versions.append(Version([str(given.other.absolute())], Path(scratch, "other"), own))
        for job in JOBS:
            write_history(job, given.seed, data)
            runs = [[version.run(job, data) for version in versions] for _ in range(job.repeats)]
            ours, *others = (statistics.median_low(costs) for costs in zip(*runs, strict=True))
            line = f"{job.name:12}{job.shape:>14}{ours.seconds:8.2f}{ours.processor_seconds:8.1f}"
            for theirs in others:
                share = ours.seconds / theirs.seconds
                line += f"{theirs.seconds:10.2f}{theirs.processor_seconds:8.1f}{share:8.2f}{job.bar or '':>6}"
                if job.bar and share > job.bar:
                    line, missed = f"{line}  missed", True
            print(line, flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
