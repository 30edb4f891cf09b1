"""Measure covary beside its peers, print each ratio against its bar, and fail if one is short."""

import os
import platform
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

import covary
from benchmarks import datasets
from benchmarks.serving import servers
from benchmarks.serving.measures import Session
from benchmarks.serving.servers import Contender
from covary.arrays import Floats

Figures = dict[str, dict[str, float]]  # by server, then by measure
_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_PYTHON = click.Path(exists=True, dir_okay=False)


@click.command()
@click.option("--data", type=_FOLDER, required=True, help="Holds tep/d00.dat and tep/d00_te.dat.")
@click.option("--mlserver-python", type=_PYTHON, required=True, envvar="MLSERVER_PYTHON", show_envvar=True)
@click.option("--triton-python", type=_PYTHON, required=True, envvar="TRITON_PYTHON", show_envvar=True)
@click.option("--bundle", type=_FOLDER, help="A model of tep/d00.dat; by default one is trained.")
@click.option("--seconds", type=click.FloatRange(1), default=10.0, help="Of each measure; 1,000 units get six times.")
def main(data: Path, mlserver_python: str, triton_python: str, bundle: Path | None, seconds: float) -> None:
    """The peers' interpreters need onnxruntime, and mlserver or nvidia-pytriton. redis-server must be on PATH."""
    redis = shutil.which("redis-server") or shutil.which("valkey-server")
    if redis is None:
        raise click.ClickException("redis-server is not on PATH")
    rows = datasets.tep_run(data, 0).to_numpy()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        served = shutil.copytree(bundle, folder / "tep") if bundle else _train(data, folder)
        manifest = covary.load(served).manifest
        tags, graph = [tag.name for tag in manifest.tags], served / manifest.files["monitor"]
        columns = [j for j, tag in enumerate(manifest.tags) if tag.related]
        (port,) = servers.free_ports(1)
        (folder / "redis").mkdir()
        durable = ["--appendonly", "yes", "--save", ""]
        stack.enter_context(servers.process([redis, "--bind", "127.0.0.1", "--port", port, *durable], folder / "redis"))
        contenders = [
            servers.covary("covary", served, tags, "state.db"),
            servers.peer("MLServer", os.path.abspath(mlserver_python), graph, columns),
            servers.peer("Triton", os.path.abspath(triton_python), graph, columns),
            servers.peer("bare", sys.executable, graph, columns),
            servers.covary("covary+Redis", served, tags, f"redis://127.0.0.1:{port}"),
        ]
        figures: Figures = {}
        for each in contenders:
            figures[each.name] = _measure(each, folder, rows, seconds)
            click.echo(", ".join(f"{name} {value:.4g}" for name, value in figures[each.name].items()), err=True)
    click.echo(f"\n{platform.machine()}, {os.cpu_count()} CPUs shared with the load generator, {len(tags)} tags\n")
    _print_figures(figures)
    if not _meets_bars(figures):
        sys.exit(1)


def _train(data: Path, folder: Path) -> Path:
    from covary_training import train

    datasets.tep(data).train.to_csv(folder / "tep.csv", index=False)
    train([folder / "tep.csv"], output=folder / "tep")
    return folder / "tep"


def _measure(contender: Contender, folder: Path, rows: Floats, seconds: float) -> dict[str, float]:
    click.echo(f"measuring {contender.name}", err=True)
    ours = contender.name.startswith("covary")
    with servers.running(contender, folder, rows[:1]) as server:
        session = Session(contender, server, rows, seconds)
        figures = session.calls() | session.latency() | session.batches() | (session.streams() if ours else {})
    with servers.running(contender, folder, rows[:1]) as server:  # the first start has warmed every cache
        figures["start s"] = server.seconds_to_ready
        session = Session(contender, server, rows, seconds)
        return figures | (session.fleet(6 * seconds) | session.scrapes() if ours else {})


def _print_figures(figures: Figures) -> None:
    click.echo(f"{'':20}" + "".join(f"{name:>14}" for name in figures))
    for measure in figures["covary"]:
        cells = [each.get(measure) for each in figures.values()]
        texts = ["" if cell is None else f"{cell:,.0f}" if cell >= 100 else f"{cell:.2f}" for cell in cells]
        click.echo(f"{measure:20}" + "".join(f"{text:>14}" for text in texts))


def _meets_bars(figures: Figures) -> bool:
    ours, mlserver, triton = figures["covary"], figures["MLServer"], figures["Triton"]
    redis = figures["covary+Redis"]
    best_rate, best_batch = (max(mlserver[name], triton[name]) for name in ("calls/s", "batch rows/s"))
    at_least = {
        "calls/s over MLServer's": (ours["calls/s"] / mlserver["calls/s"], 1.5),
        "calls/s over Triton's": (ours["calls/s"] / triton["calls/s"], 1.1),
        "stream rows/s over the better peer's calls/s": (ours["stream rows/s"] / best_rate, 2.0),
        "batch rows/s over the better peer's": (ours["batch rows/s"] / best_batch, 1.6),
        "calls/s with Redis over without": (redis["calls/s"] / ours["calls/s"], 0.85),
    }
    at_most = {
        "p50 over the better peer's": (ours["p50 ms"] / min(mlserver["p50 ms"], triton["p50 ms"]), 0.6),
        "p99 over the better peer's": (ours["p99 ms"] / min(mlserver["p99 ms"], triton["p99 ms"]), 0.6),
        "1,000 units: p99 in ms": (ours["fleet p99 ms"], 10.0),
        "1,000 units with Redis: p99 in ms": (redis["fleet p99 ms"], 10.0),
        "while 10,000 units are scraped: p99 in ms": (ours["in scrape: p99 ms"], 10.0),
        "1,000 units: peak memory in MB": (ours["fleet MB"], 400.0),
        "start to ready over MLServer's": (ours["start s"] / mlserver["start s"], 1.0),
    }
    lines = [(name, value, f">= {bar}", value >= bar) for name, (value, bar) in at_least.items()]
    lines += [(name, value, f"<= {bar}", value <= bar) for name, (value, bar) in at_most.items()]
    click.echo(f"\n{'measure':48}{'value':>8}  bar")
    for name, value, bar, met in lines:
        click.echo(f"{name:48}{value:8.2f}  {bar:10}{'ok' if met else 'SHORT'}")
    click.echo(f"{'calls/s over the bare handler':48}{ours['calls/s'] / figures['bare']['calls/s']:8.2f}")
    return all(met for *_, met in lines)


main()
