"""How often a period's verdict is wrong, on simulated plants: `python -m benchmarks.verdicts [--seed N]`.

It exits non-zero if more than one healthy period in 20 gets a CHECK or FAIL, or if as many faulty ones get none.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import curved
from covary import Model
from covary.frames import FrameScorer
from covary_training import train
from covary_training.evaluation.period import Period
from covary_training.evaluation.tag_trust import is_checked
from covary_training.findings import verdict_code
from covary_training.reactor import TARGET, WIDE, simulate

HISTORIES, PERIODS, REPEATS = (1500, 4000), (300, 1000, 3000, 10_000), 10
MOST_WRONG = 0.05
Plant = Callable[[int, int], pd.DataFrame]  # from rows and seed


def _curved(rows: int, seed: int) -> pd.DataFrame:
    return curved.plant(rows, seed).rename(columns={"x6": TARGET})


PLANTS: dict[str, Plant] = {
    "reactor": simulate,
    "reactor, analyser": partial(simulate, lab_every=1),
    "reactor, wide range": partial(simulate, region=WIDE),
    "curved": _curved,
}


def _doubted(model: Model, frame: pd.DataFrame, lab_delay: int | None = None) -> bool:
    period = Period(model, lab_delay)
    period.add(frame, FrameScorer(model, lab_delay).results(frame))
    period.close()
    return verdict_code(period.findings) != "pass"


def _trials(model: Model, plant: Plant, random: np.random.Generator) -> Iterator[dict[str, float]]:
    checked = [tag for tag in model.manifest.tags if is_checked(tag) and tag.offset_limit]
    for rows in np.repeat(PERIODS, REPEATS).tolist():
        healthy, tag = plant(rows, int(random.integers(2**31))), checked[random.integers(len(checked))]
        mistyped, stepped, start = healthy.copy(), healthy.copy(), random.integers(100, rows - 50)
        mistyped.loc[random.choice(healthy[TARGET].dropna().index[:-1]), TARGET] += 10 * healthy[TARGET].std()
        stepped.loc[healthy.index[start : start + 20], tag.name] += 4 * (tag.offset_limit or 0) * tag.scale
        errors = random.normal(0, 2.5 * model.manifest.targets[0].error, rows)
        yield {
            "rows": rows,
            "healthy": _doubted(model, healthy),
            "with lab feedback": _doubted(model, healthy, 5),
            "one mistyped result": _doubted(model, mistyped),
            "brief offset": _doubted(model, stepped),
            "larger errors": _doubted(model, healthy.assign(**{TARGET: healthy[TARGET] + errors})),
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="draws other histories and periods")
    random, lines = np.random.default_rng(parser.parse_args().seed), list[dict[str, float | str]]()
    with tempfile.TemporaryDirectory() as scratch:
        for name, plant in PLANTS.items():
            for rows in HISTORIES:
                history = plant(rows, int(random.integers(2**31)))
                history.to_csv(file := Path(scratch, "history.csv"), index=history.index.name is not None)
                model = train(file, [TARGET], output=Path(scratch, f"{name}{rows}"), report=False).model
                lines += ({"plant": f"{name}, {rows}", **trial} for trial in _trials(model, plant, random))
    table = pd.DataFrame(lines)
    shares = table.drop(columns=["plant", "rows"])
    print(f"Share of {len(table)} periods with a CHECK or FAIL")
    parts = [
        shares.groupby(table["plant"]).mean(),
        shares.groupby(table["rows"]).mean(),
        shares.mean().to_frame("all").T,
    ]
    print(pd.concat(parts).to_string(float_format="{:.3f}".format))
    return int(shares.mean()[:3].max() > MOST_WRONG or shares.mean()[3:].min() < 1 - MOST_WRONG)


if __name__ == "__main__":
    sys.exit(main())
