"""Are labelled faults known again? `python -m benchmarks.known_faults [--data FOLDER] [--seed N]`.

Each fault is labelled on one unit and met again on another, through the server's own history and labels. It is then
met once more with its own label deleted, when nothing should be cited. Without the data, only simulated plants are run.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import covary
from benchmarks import datasets
from benchmarks.quality.alerts import UNDETECTABLE
from covary_service import Client, ServiceError
from covary_training import reactor, train

LEAST_RIGHT, MOST_MATCHED = 0.85, 0.10
HEALTHY_ROWS = 160

Faults = dict[str, tuple[pd.DataFrame, pd.DataFrame]]  # by name: the run to label, and the run to meet it in


def tennessee_eastman(folder: Path) -> Faults:
    """The first half of each visible fault's rows; and the second half, after healthy rows."""
    normal, faults = datasets.tep_run(folder, 0)[:HEALTHY_ROWS], {}
    for fault in sorted(set(datasets.TEP_FAULTS) - set(UNDETECTABLE)):
        run = datasets.tep_run(folder, fault)
        middle = (datasets.TEP_ONSET + len(run)) // 2
        faults[f"fault {fault}"] = run[:middle], pd.concat([normal, run[middle:]])
    return faults


def simulated(model: covary.Model, region: reactor.Region, seed: int) -> Faults:
    """Sensor and process faults. The two runs of each differ in their noise, operating point, length and size."""
    rng, tags = np.random.default_rng(seed), [tag for tag in model.manifest.tags if tag.redundant]

    def run(kind: str, name: str, rows: int) -> pd.DataFrame:
        on = (np.arange(HEALTHY_ROWS + rows) >= HEALTHY_ROWS) * rng.uniform(1, 2.5)
        weather = 8 * on * {"hot weather": 1, "cold weather": -1}.get(kind, 0)
        ageing, excursion = reactor.Ageing(weather, 0.15 * on * (kind == "fouling")), on / 1.5 * (kind == "throughput")
        frame = reactor.simulate(len(on), int(rng.integers(1 << 30)), region=region, ageing=ageing, excursion=excursion)
        for tag in (tag for tag in tags if tag.name == name):
            if kind == "stuck":
                frame.loc[on > 0, name] = frame[name].iloc[HEALTHY_ROWS]
            else:
                shape = {"high": 1.0, "low": -1.0, "noisy": rng.normal(size=len(on))}[kind]
                frame[name] += 8 * tag.rebuild_error * tag.scale * on * shape
        return frame

    kinds = [(kind, tag.name) for kind in ("high", "low", "noisy", "stuck") for tag in tags]
    kinds += [(kind, "") for kind in ("fouling", "throughput", "hot weather", "cold weather")]
    return {f"{name} {kind}".strip(): (run(kind, name, 200), run(kind, name, 100)) for kind, name in kinds}


def cited(client: Client, model: str, unit: str) -> str:
    """What the unit's latest event cites."""
    events = [entry.event for entry in client.history(model, unit).entries if entry.event.raised]
    return str(events[-1].known_fault.label.text) if events else ""


def trial(client: Client, model: str, faults: Faults) -> bool:
    labels = {}
    for name, runs in faults.items():
        for unit, run in zip((f"first {name}", f"again {name}"), runs, strict=True):
            list(client.score_frames(model, [run.reset_index(drop=True)], unit=unit))
        try:
            labels[name] = client.label(model, f"first {name}", name)
        except ServiceError:
            print(f"  {name}: too little seen of it to label")
    found, others = {name: cited(client, model, f"again {name}") for name in labels}, {}
    for name, label in labels.items():
        client.delete_label(model, label.id)
        others[name] = cited(client, model, f"again {name}")
        client.label(model, f"first {name}", name)
        if found[name] != name or others[name]:
            print(f"  {name}: cites {found[name] or 'nothing'}; without its label, {others[name] or 'nothing'}")
    right, matched = sum(name == text for name, text in found.items()), sum(map(bool, others.values()))
    wrong = sum(text not in ("", name) for name, text in found.items())
    print(f"{model}: of {len(labels)} faults, {right} right and {wrong} wrong; {matched} matched when unlabelled\n")
    return right >= LEAST_RIGHT * len(labels) and matched <= MOST_MATCHED * len(labels)


@contextmanager
def serving(folder: Path) -> Iterator[Client]:
    command = [sys.executable, "-m", "covary_cli", "serve", "models", "--port", "0", "--metrics-port", "0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            port = next(line["port"] for line in map(json.loads, server.stderr) if line["event"] == "serving")
            server.stderr.close()
            with Client(f"127.0.0.1:{port}") as client:
                yield client
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds tep/")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    regions = {"reactor": reactor.NARROW, "curved-reactor": reactor.WIDE}
    histories = {
        name: reactor.simulate(3000, arguments.seed, region=region).drop(columns=reactor.TARGET).reset_index(drop=True)
        for name, region in regions.items()
    }
    histories |= {"tep": datasets.tep(arguments.data).train} if arguments.data else {}
    with tempfile.TemporaryDirectory() as scratch:
        folder, cases = Path(scratch), {}
        for name, history in histories.items():
            history.to_csv(folder / "history.csv", index=False)
            train(folder / "history.csv", (), output=folder / "models" / name, report=False, force=True)
            model = covary.load(folder / "models" / name)
            cases[name] = (
                tennessee_eastman(arguments.data) if name == "tep" else simulated(model, regions[name], arguments.seed)
            )
        with serving(folder) as client:
            met = {name: trial(client, name, faults) for name, faults in cases.items()}
    if not met.get("tep", True):
        sys.exit(f"Tennessee Eastman misses a bar: {LEAST_RIGHT:.0%} right, and {MOST_MATCHED:.0%} matched at most")


if __name__ == "__main__":
    main()
