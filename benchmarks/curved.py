"""The default monitor against the best linear one on a simulated curved plant: `python -m benchmarks.curved`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from covary_training import train

RATE = 0.01


def plant(rows: int, seed: int, noise: float = 0.03) -> pd.DataFrame:
    """Eight tags that are smooth functions of two independent operating variables."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, rows))
    exact = [
        a,
        b,
        a + 0.8 * b**2,
        b - 0.7 * a**2,
        a * b + 0.5 * a,
        np.exp(a - b / 2),
        np.sin(2 * a + b),
        np.tanh(2 * b) + a**3,
    ]
    return pd.DataFrame({f"x{j}": v + noise * rng.normal(size=rows) for j, v in enumerate(exact)})


def measure(seed: int, folder: Path, rows: int = 2000) -> dict[str, float]:
    """Missed rows at equal false alerts, and the error of a rebuilt tag, for covary and for the best linear monitor."""
    history, healthy = plant(rows, seed), plant(rows, seed + 100)
    history.to_csv(folder / "history.csv", index=False)
    model = train(folder / "history.csv", output=folder / "model", report=False).model
    mean, sd = history.mean(), history.std()
    rng, broken = np.random.default_rng(seed), healthy.copy()
    broken += np.eye(8)[rng.integers(8, size=rows)] * rng.choice([-0.5, 0.5], (rows, 1)) * sd.to_numpy()
    z, z_healthy, z_broken = (((frame - mean) / sd).to_numpy() for frame in (history, healthy, broken))

    def missed(normal: np.ndarray, faulty: np.ndarray) -> float:
        return float(np.mean(faulty <= np.quantile(normal, 1 - RATE)))

    variances, axes = np.linalg.eigh(np.cov(z.T))
    linear = [  # Q and whitened residuals, for every number of discarded components
        missed(*(((rows_ @ axes[:, :k]) ** 2 / weights).sum(axis=1) for rows_ in (z_healthy, z_broken)))
        for k in range(1, 9)
        for weights in (1.0, variances[:k])
    ]
    precision = np.linalg.inv(np.cov(z.T))
    rebuilt = [(model.score(healthy.assign(**{t: np.nan}))[f"{t}.corrected"] - healthy[t]) / sd[t] for t in history]
    return {
        "missed": missed(*(model.score(frame)["collinearity"].to_numpy() for frame in (healthy, broken))),
        "missed, linear": min(linear),
        "repair": float(np.sqrt(np.mean(np.square(rebuilt)))),
        "repair, linear": float(np.sqrt(np.mean((z_healthy @ precision / np.diag(precision)) ** 2))),
    }


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        table = pd.DataFrame([measure(seed, Path(scratch)) for seed in range(5)])
    mean = table.mean()
    ratios = {name: mean[name] / mean[f"{name}, linear"] for name in ("missed", "repair")}
    print(
        table.round(3),
        *(f"{name}: {ratio:.2f} of the linear monitor's (at most 0.5)" for name, ratio in ratios.items()),
        sep="\n",
    )
    return int(max(ratios.values()) > 0.5)


if __name__ == "__main__":
    sys.exit(main())
