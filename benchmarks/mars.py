"""MARS against R earth in one run: speed, scale and accuracy. Exits with 1 when a bar is short.

python -m benchmarks.mars [--data FOLDER] [--quick]
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.mars_problems import Problem, earth, friedman, functions, plants
from covary_training.mars import MARS

# Rows, inputs, least speed-up, and data sets drawn. One draw's error swings by tens of percent for either program.
SPEED_BARS = ((1_000, 10, 3, 20), (10_000, 25, 20, 3), (100_000, 25, 75, 1))
MAX_RMSE_RATIO = 1.05
MAX_GB = 3.0
# Seconds per row at a million rows, over the same at a quarter of them.
MAX_COST_GROWTH = 1.5


def ours(problem: Problem, n_jobs: int = -1, repeats: int = 1) -> tuple[float, float]:
    """The best seconds to fit, and the test RMSE."""
    model = MARS(problem.degree, max_terms=problem.nk, min_improvement=problem.thresh, n_jobs=n_jobs)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        model.fit(problem.x, problem.y)
        seconds.append(time.perf_counter() - start)
    return min(seconds), problem.rmse(model.predict(problem.test_x))


def verdict(met: bool, line: str) -> bool:
    print(f"{'ok   ' if met else 'SHORT'} {line}", flush=True)
    return met


def geometric_mean(values: "pd.Series[float]") -> float:
    return float(np.exp(np.log(values).mean()))


def speed(rows: int, inputs: int, bar: int, draws: int) -> bool:
    problems = [friedman(rows, inputs, seed, repeats=3 if rows <= 1_000 else 1) for seed in range(draws)]
    theirs, their_error = np.mean(earth(problems), axis=0)
    seconds, error = np.mean([ours(problem, repeats=3) for problem in problems], axis=0)
    alone, _ = np.mean([ours(problem, n_jobs=1, repeats=3) for problem in problems], axis=0)
    return verdict(
        theirs / seconds >= bar and error <= MAX_RMSE_RATIO * their_error,
        f"{problems[0].name}: earth {theirs:.3f} s, covary {seconds:.4f} s: {theirs / seconds:.1f}× (bar {bar}×); "
        f"one thread {alone:.4f} s: {theirs / alone:.1f}×; "
        f"RMSE {error:.3f} / {their_error:.3f} = {error / their_error:.2f} (bar {MAX_RMSE_RATIO})",
    )


def accuracy(title: str, problems: list[Problem]) -> bool:
    ratios = pd.Series(
        [ours(problem)[1] / error for problem, (_, error) in zip(problems, earth(problems), strict=True)],
        index=[problem.name for problem in problems],
    )
    by_name = ratios.groupby(level=0, sort=False).agg(geometric_mean)
    print(f"\nTest RMSE over earth's, {title}\n{by_name.round(2).to_string()}")
    overall = geometric_mean(by_name)
    return verdict(overall <= MAX_RMSE_RATIO, f"{title}: geometric mean {overall:.2f} (bar {MAX_RMSE_RATIO})")


def _first_fit() -> float:
    return ours(friedman(1_000, 10))[0]


def _large_fits() -> tuple[float, float, float]:
    _first_fit()
    quarter, whole = (ours(friedman(rows, 50))[0] for rows in (250_000, 1_000_000))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return quarter, whole, peak / 1e9


def fresh_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, mp_context=get_context("spawn"), max_tasks_per_child=1)


def first_call() -> None:
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache), fresh_process() as pool:
        cold, warm = (pool.submit(_first_fit).result() for _ in range(2))
    print(f"First fit in a process: {cold:.1f} s when it compiles, {warm:.2f} s from numba's cache", flush=True)


def scale() -> bool:
    with fresh_process() as pool:
        quarter, whole, peak = pool.submit(_large_fits).result()
    growth = whole / quarter / 4
    return verdict(
        peak <= MAX_GB and growth <= MAX_COST_GROWTH,
        f"1,000,000 × 50: {whole:.1f} s, peak {peak:.2f} GB with the data (bar {MAX_GB} GB); "
        f"{growth:.2f}× the time per row of 250,000 × 50 (bar {MAX_COST_GROWTH}×)",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="folder of the public plant data (see benchmarks/datasets.py)")
    parser.add_argument("--quick", action="store_true", help="leave out 100,000 rows and more, and use fewer draws")
    arguments = parser.parse_args()
    first_call()
    _first_fit()
    met = [speed(*bar) for bar in (SPEED_BARS[:2] if arguments.quick else SPEED_BARS)]
    if arguments.quick:
        print("Not run: 100,000 × 25 and 1,000,000 × 50")
    else:
        met.append(scale())
    draws = 2 if arguments.quick else 10
    met.append(accuracy("known functions", functions(200, draws) + functions(2_000, draws)))
    if arguments.data:
        met.append(accuracy("later rows of the plant data", plants(arguments.data)))
    else:
        print("Not run: the plant data (no --data)")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
