"""The demo's run: train, serve, stream, and set the service's answers beside the truth."""

import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import cast
from urllib.request import ProxyHandler, build_opener

import click

from covary._numba.jit import announce_compiling
from covary.rows import Status
from covary.text import ALERT_NAMES, table
from covary_cli.demo.scenario import DRIFTING, LENGTH, MODEL, Moment, moments
from covary_service import Client
from covary_service.wire.answers import RowAnswer
from covary_training.findings import verdict
from covary_training.kernels import compiling_ahead
from covary_training.pipeline import train
from covary_training.reactor import PERIOD, TARGET, WIDE, simulate

UNIT = "demo"
HISTORY_ROWS = 4000
SHOWN = ("covary_collinearity_alert", "covary_extrapolation_alert", "covary_sensor_suspect")
HEADINGS = ("phase", "status", "estimate", "truth", "T reads", "corrected", "truth", "alert")


@contextmanager
def trained_and_served(progress: Callable[[str], None]) -> Iterator[tuple[Client, str]]:
    """A client of a real server in a process of its own, and the address of its metrics port."""
    announce_compiling(progress)
    with compiling_ahead(), tempfile.TemporaryDirectory() as scratch:
        history, models = Path(scratch, "history.csv"), Path(scratch, "models")
        click.echo(
            f"Learning {HISTORY_ROWS:,} rows of a simulated reactor: 12 sensors, and a lab {TARGET} on every tenth."
        )
        simulate(HISTORY_ROWS, region=WIDE).to_csv(history)
        trained = train(history, [TARGET], output=models / MODEL, report=False)
        (fitted,) = trained.target_models
        errors = f"{fitted.held_out_error:.2g} mol/L, against {fitted.linear_error:.2g} for a linear model"
        click.echo(f"{verdict(trained.findings)} Its error in validation is {errors}.")
        options = [
            "--host=127.0.0.1",
            "--port=0",
            "--metrics-port=0",
            "--log-level=info",
            f"--state={scratch}/state.db",
        ]
        command = [sys.executable, "-m", "covary_cli", "serve", str(models), *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                port, metrics_port = _ports(server)
                with Client(f"127.0.0.1:{port}") as client:
                    yield client, f"http://127.0.0.1:{metrics_port}"
            finally:
                server.terminate()
                server.wait()


def _ports(server: "subprocess.Popen[str]") -> tuple[int, int]:
    log, said = server.stdout or iter(()), []
    for line in log:
        said.append(line)
        if '"serving"' in line:
            threading.Thread(target=lambda: all(log), daemon=True).start()  # a full pipe would block the server
            return json.loads(line)["port"], json.loads(line)["metrics_port"]
    raise ValueError("the server did not start:\n" + "".join(said))


def tell(client: Client, web: str) -> None:
    script = moments(seed=1, start=float(int(time.time()) - LENGTH * PERIOD), region=WIDE)
    rows, notes, seen = [], [], set()
    for phase, group in groupby(script, lambda moment: moment.phase):
        batch = list(group)
        answers = [a.row() for a in client.stream(MODEL, [moment.row for moment in batch], unit=UNIT)]
        rows.append(_cells(batch[-1], answers[-1]))
        if raised := [line for line in _scraped(web) if line not in seen]:
            seen.update(raised)
            notes += ["", f"{phase.capitalize()}: {_finding(batch, answers)}. Prometheus sees:"]
            notes += [f"  {line}" for line in raised]
    click.echo(f"\nThe last row of each phase, as a real server answers. T is {DRIFTING}, in °C.\n")
    click.echo("\n".join([*table(HEADINGS, rows), *notes]))
    click.echo("\nNext: covary train YOUR_FILE.csv --target NAME -o models/NAME")


def _scraped(web: str) -> list[str]:
    """The alert series that stand at 1."""
    with build_opener(ProxyHandler({})).open(f"{web}/metrics") as page:
        return [line for line in page.read().decode().splitlines() if line.startswith(SHOWN) and line.endswith(" 1")]


def _finding(batch: Sequence[Moment], answers: Sequence[RowAnswer]) -> str:
    for moment, answer in zip(batch, answers, strict=True):
        if DRIFTING in answer.suspects:
            error = cast(float, moment.row.values[DRIFTING]) - moment.true_temperature
            return f"it was named and rebuilt once it read {error:.1f} K high"
    doubted = sum(answer.estimates[TARGET].status != Status.GOOD for answer in answers)
    return f"{doubted} of its {len(answers)} estimates were marked uncertain"


def _cells(moment: Moment, answer: RowAnswer) -> list[str]:
    standing = answer.collinearity_alert, answer.extrapolation_alert
    alerts = [name for name, stands in zip(ALERT_NAMES.values(), standing, strict=True) if stands]
    concentrations = answer.estimates[TARGET].value, moment.true_concentration
    temperatures = moment.row.values[DRIFTING], answer.corrected[DRIFTING], moment.true_temperature
    return [
        moment.phase,
        answer.status.name.lower(),
        *(f"{value:.3f}" for value in concentrations),
        *(f"{value:.1f}" for value in temperatures),
        ", ".join(alerts) or "none",
    ]
