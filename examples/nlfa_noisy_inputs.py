"""Total least squares from an implicit model, when the inputs are noisy too (Karrila and Euliano 2002).

    python -m examples.nlfa_noisy_inputs [DATA_FOLDER] [--seeds N]

The paper makes this argument without data. Here noise is added to both sides of a known relation, and each model is
asked for y at noise-free x. In polymer.dat and pulpfiber.csv no true relation is known, so the line through the two
best correlated variables stands in for it.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary_training.nlfa import NLFA
from examples.nlfa_factors import real_tables

NOISE = 0.4  # standard deviations of each variable
ASSOCIATIONS = ("plain", "mixed", "implicit")
Draw = Callable[[np.random.Generator], tuple[Floats, Floats, Floats]]  # x and y before noise, and the true y


def simulated(relation: Callable[[Floats], Floats], rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    x = rng.standard_normal(1000)
    return x, relation(x), relation(x)


def closest_pair(table: pd.DataFrame, _: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    strength = np.triu(table.corr().abs().fillna(0.0).to_numpy(), 1)
    x, y = table.to_numpy().T[list(np.unravel_index(strength.argmax(), strength.shape))]
    return x, y, np.polyval(np.polyfit(x, y, 1), x)


def compare(title: str, draw: Draw, seeds: int) -> None:
    gains, errors = (np.empty((seeds, len(ASSOCIATIONS))) for _ in range(2))
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x, y, truth = draw(rng)
        noisy_x, noisy_y = (values + NOISE * values.std() * rng.standard_normal(len(x)) for values in (x, y))
        for i, association in enumerate(ASSOCIATIONS):
            model = NLFA(1, association=association, target_weight=1.0, random_state=seed)
            predicted = model.fit(noisy_x[:, None], noisy_y).predict(x[:, None])
            gains[seed, i] = np.polyfit(truth, predicted, 1)[0]
            errors[seed, i] = np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()
    click.echo(f"\n{title}: median of {seeds} seeds")
    summary = {"gain / true gain": np.median(gains, axis=0), "error / spread of y": np.median(errors, axis=0)}
    click.echo(pd.DataFrame(summary, index=ASSOCIATIONS).round(3).to_string())


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=30, type=click.IntRange(1))
def main(folder: Path | None, seeds: int) -> None:
    compare("Simulated, y = 2x", partial(simulated, lambda x: 2 * x), seeds)
    compare("Simulated, y = exp(x / 2)", partial(simulated, lambda x: np.exp(x / 2)), seeds)
    for name, table in real_tables(folder).items() if folder else ():
        compare(name, partial(closest_pair, table), seeds)


if __name__ == "__main__":
    main()
