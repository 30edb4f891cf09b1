"""Every feature beside its peer or its floor: `python -m benchmarks.speed [--large]`.

Peers of the estimators, the reader and the service have benchmarks of their own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import covary
from covary import commands
from covary.bundle.graphs import GraphSession
from covary.frames import to_rows
from covary.rows import Rows
from covary_service import Client, Table
from covary_training import NLFA, train
from covary_training.nlfa import sweep
from covary_training.report.training import write_training_report
from tests.service.processes import Server

COVARY = [sys.executable, "-m", "covary_cli"]


def plant(rows: int, tags: int, seed: int = 0) -> pd.DataFrame:
    """Mildly curved tags on a few slow factors, and a lagged, curved target."""
    rng, factors = np.random.default_rng(seed), max(2, min(tags // 5, 10))
    v = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(rows + 3, factors)), axis=0)
    x = v[3:] @ np.random.default_rng(0).normal(size=(factors, tags)) / np.sqrt(factors)
    x += 0.1 * x**2 + rng.normal(0, 0.05, x.shape)
    frame = pd.DataFrame(x.round(4), pd.date_range("2026-01-01", periods=rows, freq="1min", name="time")).add_prefix(
        "x"
    )
    return frame.assign(y=(np.sin(v[:-3, 0]) + v[3:, 1] * v[3:, 0] + rng.normal(0, 0.1, rows)).round(4))


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments: object) -> None:
    subprocess.run([*COVARY, *map(str, arguments)], check=True, capture_output=True)


def show(what: str, ours: float, beside: str = "", theirs: float = 0.0) -> None:
    print(f"{what:58}{ours:11.4g}" + (f"   {beside} {theirs:.4g} ({ours / theirs:.2f}x)" if beside else ""), flush=True)


def one_size(rows: int, tags: int, folder: Path) -> None:
    size, history, bundle = f"{rows:,} x {tags}", folder / "history.parquet", folder / "models" / "plant"
    plant(rows, tags).to_parquet(history)
    start = time.perf_counter()
    trained = train(history, ["y"], output=bundle, report=False, force=True)
    show(f"{size}: train, s", time.perf_counter() - start)
    show("  report, s", seconds(lambda: write_training_report(trained, folder / "report.html"), 1))
    show("  load and self-test, ms", 1e3 * seconds(lambda: covary.load(bundle)))
    model, later = trained.model, plant(5000, tags, 1)
    failed = later.assign(x1=later["x1"] + 3 * (np.arange(5000) > 10))
    healthy, faulty = (Rows(np.ascontiguousarray(to_rows(model.schema, f).values)) for f in (later, failed))
    graph, fresh = GraphSession(model.bundle.graphs["monitor"]), model.fresh_state()
    engine = seconds(lambda: model.step(fresh, healthy)) * 200
    show("  engine, µs a row", engine, "monitor graph alone", seconds(lambda: graph(healthy.values)) * 200)
    show("  with a failed tag, µs a row", seconds(lambda: model.step(fresh, faulty)) * 200, "healthy", engine)
    show("  score(frame), µs a row", seconds(lambda: model.score(later)) * 200, "engine", engine)
    show("  one row a call, µs", 1e6 * seconds(lambda: model.step(fresh, Rows(healthy.values[:1])), 200))
    results, state = model.step(fresh, healthy)
    show(
        "  one lab result, µs",
        1e6 * seconds(lambda: commands.submit_lab(model, state, "y", 0.0, results.times[-9]), 50),
    )
    with Server(bundle.parent, folder) as server, server.client() as client:
        over_grpc(client, Table(model.schema.tags, Rows(healthy.values[:1000])), engine)


def over_grpc(client: Client, batch: Table, engine: float) -> None:
    show(
        "  gRPC batch of 1,000 with every output, µs a row",
        1e3 * seconds(lambda: client.score("plant", batch), 5),
        "engine",
        engine,
    )


def files(folder: Path, counts: list[int]) -> None:
    plant(5000, 25).to_csv(folder / "history.csv")
    command("train", folder / "history.csv", "--target", "y", "--force", "-o", folder / "model")
    show(
        "covary --help, s",
        seconds(lambda: command("--help")),
        "bare Python",
        seconds(lambda: subprocess.run([sys.executable, "-c", ""])),
    )
    for rows in counts:
        plant(rows, 25, 1).to_parquet(folder / "later.parquet")
        command("clean", folder / "later.parquet", "-o", folder / "later.csv")
        for kind in ("csv", "parquet"):
            arguments = ("score", folder / "model", folder / f"later.{kind}", "-o", folder / f"out.{kind}")
            show(f"covary score, {rows:,} x 25 {kind}, s", seconds(lambda: command(*arguments), 1))  # noqa: B023


def nlfa() -> None:
    x = plant(2000, 10).drop(columns="y").to_numpy()
    show("NLFA sweep, 2,000 x 10, s", seconds(lambda: sweep(NLFA(), x), 1))
    model = NLFA(2, association="implicit").fit(x[:, 1:], x[:, 0])
    show("implicit solve, µs a row", seconds(lambda: model.predict(x[:, 1:])) * 500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also a year of one-minute rows for 100 tags")
    large = parser.parse_args().large
    print(f"{'measure':58}{'covary':>11}   beside")
    with tempfile.TemporaryDirectory() as scratch:
        files(Path(scratch), [50, 100_000, 1_000_000])
        nlfa()
        for rows, tags in [(50, 5), (10_000, 25), (100_000, 25), (5000, 500), *[(525_600, 100)] * large]:
            one_size(rows, tags, Path(scratch))
    show("peak memory of this process, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


if __name__ == "__main__":
    main()
