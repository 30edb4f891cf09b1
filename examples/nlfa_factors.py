"""Two NLFA factors against three principal components (Karrila and Euliano 2002, the refining example).

    python -m examples.nlfa_factors [DATA_FOLDER] [--seeds N] [--figures FILE.png]

The paper's data (Cottral et al. 1954) were not found in public. These are simulated in the same shape: seven beating
curves, 40 rows, ten properties, a fifth of the rows held out. DATA_FOLDER adds polymer.dat and pulpfiber.csv.
"""

from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from covary_training.nlfa import NLFA, sweep
from covary_training.nlfa.plots import plot_factors, plot_sweep

MODELS = {
    "PCA 2": NLFA(2, 0),
    "PCA 3": NLFA(3, 0),
    "NLFA 2": NLFA(2, 8),
    "no bypass 2": NLFA(2, 8, bypass=False),
    "Kramer 2": NLFA(2, 8, n_encoder_hidden=8),
}
BEATER = np.repeat(np.arange(7), [6, 6, 6, 6, 6, 5, 5])


def beating_curves(seed: int, noise: float = 0.05) -> pd.DataFrame:
    """Beating bonds the fibres and cuts them, in a proportion that is the beater's own."""
    rng = np.random.default_rng(seed)
    time = np.concatenate([np.linspace(0.05, 1, count) for count in np.bincount(BEATER)])
    harshness = np.linspace(0, 1, 7)[BEATER]
    bonding, length = 1 - np.exp(-3 * time), 1 - 0.6 * harshness * (0.3 + time)
    properties = pd.DataFrame(
        {
            "freeness": 1 / (1 + np.exp(5 * (time * (1 + harshness / 2) - 0.6))),
            "breaking length": bonding * np.sqrt(length),
            "burst": bonding**1.5 * length,
            "tear": length**1.5 * (0.3 + bonding) * np.exp(-1.5 * bonding**2),
            "log porosity": time**2 * (1.5 - length),
            "log fold": np.log(0.1 + bonding**2 * length**2),
            "stretch": bonding * (1 - 0.5 * harshness),
            "scattering": np.exp(-1.5 * bonding) + 0.2 * (1 - length),
            "contrast ratio": 1 - 0.3 * time - 0.1 * bonding * length,
            "density": bonding + 0.4 * time * (1 - length),
        }
    )
    return properties + noise * properties.std().to_numpy() * rng.standard_normal(properties.shape)


def real_tables(folder: Path) -> dict[str, pd.DataFrame]:
    polymer = pd.DataFrame(np.loadtxt(folder / "polymer.dat"), columns=[f"v{i}" for i in range(1, 15)])
    return {"polymer.dat": polymer, "pulpfiber.csv": pd.read_csv(folder / "pulpfiber.csv")}


def compare(title: str, draw: Callable[[int], pd.DataFrame], seeds: int) -> None:
    """Each seed holds out other rows, and starts the networks elsewhere."""
    fitted, held_out = (np.empty((seeds, len(MODELS))) for _ in range(2))
    for seed in range(seeds):
        table = draw(seed).sample(frac=1, random_state=seed)
        cut = len(table) * 4 // 5
        for i, model in enumerate(MODELS.values()):
            model.set_params(random_state=seed).fit(table[:cut])
            squares = (((model.reconstruct(table) - table) / table.std(ddof=0)) ** 2).to_numpy()
            fitted[seed, i], held_out[seed, i] = squares[:cut].mean(), squares[cut:].mean()
    wins = (held_out < held_out[:, [list(MODELS).index("PCA 3")]]).sum(axis=0)
    click.echo(f"\n{title}: % of variance unexplained, median of {seeds} seeds")
    summary = {"fitted": 100 * np.median(fitted, axis=0), "held out": 100 * np.median(held_out, axis=0)}
    click.echo(pd.DataFrame(summary | {"beats PCA 3": wins}, index=list(MODELS)).round(2).to_string())


def draw_figures(path: Path) -> None:
    table, figure = beating_curves(0), Figure(figsize=(15, 4.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    model, beaters = NLFA(2).fit(table), [f"beater {number + 1}" for number in BEATER]
    plot_sweep(sweep(NLFA(), table, shuffle=True), left)
    plot_factors(model, table, groups=beaters, ax=middle)
    plot_factors(model, table, groups=beaters, contours="tear", ax=right)
    figure.savefig(path)


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=30, type=click.IntRange(1))
@click.option("--figures", type=click.Path(path_type=Path), help="Draw the sweep and the paper's Figures 2 and 3.")
def main(folder: Path | None, seeds: int, figures: Path | None) -> None:
    compare("Simulated beating curves", beating_curves, seeds)
    for name, table in real_tables(folder).items() if folder else ():
        compare(name, lambda _, table=table: table, seeds)  # type: ignore[misc]
    if figures:
        draw_figures(figures)


if __name__ == "__main__":
    main()
