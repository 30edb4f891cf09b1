"""Regression problems for the MARS benchmark, and R earth's answers to them."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1, make_friedman2, make_friedman3

from benchmarks.datasets import soft_sensors
from covary.arrays import Floats

TEST_ROWS = 5000


@dataclass(frozen=True)
class Problem:
    name: str
    x: Floats
    y: Floats
    test_x: Floats
    test_y: Floats  # free of noise where the function is known, so that noise cannot hide a worse fit
    degree: int = 2
    nk: int = 41
    thresh: float = 0.001
    repeats: int = 1  # the best time counts

    def rmse(self, predictions: Floats) -> float:
        return float(np.sqrt(np.mean((predictions - self.test_y) ** 2)))


def friedman(rows: int, inputs: int, seed: int = 0, repeats: int = 1) -> Problem:
    """Friedman's first function with unit noise, and no early stop."""
    x, y = make_friedman1(rows, inputs, noise=1.0, random_state=2 * seed)
    test_x, test_y = make_friedman1(TEST_ROWS, inputs, random_state=2 * seed + 1)
    return Problem(f"{rows:,} × {inputs}", x, y, test_x, test_y, thresh=0.0, repeats=repeats)


def _on(inputs: Callable[[np.random.Generator, int], Floats], f: Callable[[Floats], Floats]) -> "Source":
    def draw(rows: int, seed: int) -> tuple[Floats, Floats]:
        x = inputs(np.random.default_rng(seed), rows)
        return x, f(x.T)

    return draw


def _uniform(rng: np.random.Generator, rows: int) -> Floats:
    return rng.random((rows, 8))


def _skewed(rng: np.random.Generator, rows: int) -> Floats:
    return rng.lognormal(size=(rows, 8))


def _collinear(rng: np.random.Generator, rows: int) -> Floats:
    return rng.normal(size=(rows, 2)).repeat(4, axis=1) + 0.3 * rng.normal(size=(rows, 8))


Source = Callable[[int, int], tuple[Floats, Floats]]
FUNCTIONS: dict[str, tuple[Source, int]] = {  # with the degree to fit
    "Friedman 1": (lambda rows, seed: make_friedman1(rows, random_state=seed), 2),
    "Friedman 2": (lambda rows, seed: make_friedman2(rows, random_state=seed), 2),
    "Friedman 3": (lambda rows, seed: make_friedman3(rows, random_state=seed), 2),
    "additive": (_on(_uniform, lambda x: 0.1 * np.exp(4 * x[0]) + 4 / (1 + np.exp(10 - 20 * x[1])) + 3 * x[2]), 1),
    "three-way": (_on(_uniform, lambda x: 8 * x[0] * x[1] * x[2] + np.sin(6 * x[3])), 3),
    "step": (_on(_uniform, lambda x: (x[0] > 0.4) + x[1] * (x[2] > 0.7)), 2),
    "skewed": (_on(_skewed, lambda x: np.log(x[0]) + np.sqrt(x[1] * x[2])), 2),
    "collinear": (_on(_collinear, lambda x: np.tanh(x[:4].mean(axis=0)) * x[4:].mean(axis=0)), 2),
}


def functions(rows: int, seeds: int) -> list[Problem]:
    """Every function, with noise a fifth of its standard deviation."""
    problems = []
    for name, (source, degree) in FUNCTIONS.items():
        test_x, test_y = source(TEST_ROWS, 0)
        for seed in range(1, seeds + 1):
            x, y = source(rows, seed)
            noise = 0.2 * test_y.std() * np.random.default_rng([seed, 1]).normal(size=rows)
            problems.append(Problem(f"{name}, {rows:,} rows", x, y + noise, test_x, test_y, degree))
    return problems


def plants(folder: Path) -> list[Problem]:
    """Every target of the public sets, additive and with pairs."""
    return [
        Problem(
            f"{case.name} {target}, degree {degree}",
            case.train[case.tags].to_numpy(),
            case.train[target].to_numpy(),
            case.test[case.tags].to_numpy(),
            case.test[target].to_numpy(),
            degree,
        )
        for case in soft_sensors(folder)
        for target in case.targets
        for degree in (1, 2)
    ]


def earth(problems: list[Problem]) -> list[tuple[float, float]]:
    """Earth's seconds to fit, timed inside R, and its test RMSE."""
    if shutil.which("Rscript") is None:
        raise SystemExit("Rscript is not on PATH. Install R with its earth package (conda-forge: r-earth).")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        listing = [(*p.x.shape, len(p.test_x), p.degree, p.nk, p.thresh, p.repeats) for p in problems]
        columns = ["rows", "inputs", "test_rows", "degree", "nk", "thresh", "repeats"]
        pd.DataFrame(listing, columns=columns).to_csv(folder / "problems.csv", index=False)
        for i, problem in enumerate(problems, 1):
            for part, values in {"x": problem.x, "y": problem.y, "test": problem.test_x}.items():
                values.tofile(folder / f"{i}.{part}")
        subprocess.run(["Rscript", Path(__file__).with_name("earth.R"), folder], check=True)
        answers = [np.fromfile(folder / f"{i}.answer") for i in range(1, len(problems) + 1)]
    return [(float(answer[0]), problem.rmse(answer[1:])) for problem, answer in zip(problems, answers, strict=True)]
