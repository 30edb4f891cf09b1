"""De Veaux and Ungar's argument: added collinear inputs unsettle MARS, and projecting first steadies it.

    python examples/mars_collinearity.py [--data FOLDER] [--seeds N]

The paper's polymer run was not found in public. This simulates a plant of its shape: few rows, 18 control tags and
5 material tags, all noisy views of a few causes. FOLDER holds polymer.dat and pulpfiber.csv, its nearest relatives.
The loess refit needs scikit-misc==0.5.3.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skmisc.loess import loess

from covary.arrays import Floats
from covary_training.mars import MARS, PCMARS
from covary_training.vif import vif

CONTROL = [f"control{i}" for i in range(1, 19)]
MATERIAL = [f"material{i}" for i in range(1, 6)]
TRAINING_ROWS = 100
BACKFITTING_ROUNDS = 8


def plant(seed: int, rows: int = TRAINING_ROWS + 1000) -> tuple[pd.DataFrame, pd.Series]:
    """Each tag follows one of three causes, with a little of the others and its own noise."""
    rng = np.random.default_rng(seed)
    causes = rng.uniform(-1.7, 1.7, (rows, 3))
    mixing = np.eye(3)[:, [0] * 12 + [1] * 4 + [2] * 2 + [0, 0, 0, 1, 1]] + rng.normal(0, 0.1, (3, 23))
    tags = causes @ mixing + rng.normal(0, 0.25, (rows, 23))
    a, b, c = causes.T
    viscosity = 2 * np.abs(a) + a * b + c + rng.normal(0, 0.3, rows)
    return pd.DataFrame(tags, columns=CONTROL + MATERIAL), pd.Series(viscosity, name="viscosity")


def by_columns(x: Floats) -> Floats:
    """scikit-misc 0.5.3 stores a matrix row by row and then reads it column by column, which scrambles a surface."""
    return x.T.copy().reshape(x.shape)


def loess_refit(model: PCMARS, x: pd.DataFrame, y: pd.Series, later: pd.DataFrame) -> Floats:
    """Keep the curves and surfaces that PC-MARS chose, and fit each by loess, backfitting them in turn."""
    assert model.projection_ is not None
    seen = model.projection_.apply(x.to_numpy())
    unseen = np.clip(model.projection_.apply(later.to_numpy()), seen.min(axis=0), seen.max(axis=0))
    groups = [[model.input_names_.index(name) for name in effect.inputs] for effect in model.effects()]
    parts, forecasts = np.zeros((len(groups), len(x))), np.zeros((len(groups), len(later)))
    for last in [False] * BACKFITTING_ROUNDS + [True]:
        for j, group in enumerate(groups):
            left = y.to_numpy() - y.mean() - parts.sum(axis=0) + parts[j]
            smoother = loess(by_columns(seen[:, group]), left, span=0.75, surface="direct")
            smoother.fit()
            parts[j] = smoother.outputs.fitted_values
            if last:
                forecasts[j] = smoother.predict(by_columns(unseen[:, group])).values
    return np.asarray(y.mean() + forecasts.sum(axis=0))


def rivals(x: pd.DataFrame, y: pd.Series, later: pd.DataFrame) -> dict[str, Floats]:
    sizes = {"pca__n_components": [k for k in (1, 2, 3, 4, 6, 10) if k <= x.shape[1]]}
    pcr = GridSearchCV(make_pipeline(StandardScaler(), PCA(), LinearRegression()), sizes, cv=KFold(3))
    layer = MLPRegressor(hidden_layer_sizes=(8,), activation="tanh", solver="lbfgs", alpha=0.3, random_state=0)
    network = TransformedTargetRegressor(make_pipeline(StandardScaler(), layer), transformer=StandardScaler())
    pc_mars = PCMARS(2)
    models = {
        "MARS": MARS(2),
        "MARS, new-tag penalty": MARS(2, new_tag_penalty=0.1),
        "MARS, lowest order": MARS(2, order_tolerance=0.05),
        "PC-MARS": pc_mars,
        "PLS-MARS": PCMARS(2, projection="pls"),
        "iterated PLS-MARS": PCMARS(2, projection="iterated_pls"),
        "PCR": pcr,
        "network": network,
    }
    predictions = {name: model.fit(x, y).predict(later) for name, model in models.items()}
    return {**predictions, "PC-MARS, loess refit": loess_refit(pc_mars, x, y, later)}


def r2(predictions: dict[str, Floats], y: pd.Series) -> dict[str, float]:
    return {name: 1 - np.mean((values - y) ** 2) / y.var(ddof=0) for name, values in predictions.items()}


def summarise(title: str, scores: list[dict[str, float]]) -> None:
    table = pd.DataFrame(scores).quantile([0.1, 0.5, 0.9]).T.set_axis(["10%", "median", "90%"], axis=1)
    print(f"\n{title}: held-out R² over {len(scores)} fits\n{table.round(2).to_string()}")


def one_run() -> None:
    x, y = (part[:TRAINING_ROWS] for part in plant(0))
    print("VIF (the paper's Table 1):", vif(x).round().astype(int).to_dict())
    pc_mars = PCMARS(2).fit(x, y)
    models = {"MARS, control tags": MARS(2).fit(x[CONTROL], y), "MARS, all tags": MARS(2).fit(x, y), "PC-MARS": pc_mars}
    for title, model in models.items():
        print(f"\n{title}: R² {model.r2_:.3f}\n{model.trace().round(3).to_string(index=False)}")
    print(f"\nLoadings (Table 2), and gains\n{pc_mars.loadings().join(pc_mars.gains(x)).round(2).to_string()}")


def simulated(seeds: int) -> None:
    scores, shifts = [], []
    for seed in range(seeds):
        x, later, y, truth = train_test_split(*plant(seed), train_size=TRAINING_ROWS, shuffle=False)
        predictions = rivals(x, y, later)
        fewer = {"MARS": MARS(2), "PC-MARS": PCMARS(2)}
        before = {name: model.fit(x[CONTROL], y).predict(later[CONTROL]) for name, model in fewer.items()}
        scores.append(r2({f"{name}, control tags only": p for name, p in before.items()} | predictions, truth))
        shifts.append({name: np.std(predictions[name] - p) / truth.std() for name, p in before.items()})
    summarise("Simulated plants", scores)
    table = pd.DataFrame(scores)
    for name, shift in pd.DataFrame(shifts).median().items():
        worse = (table[name] < table[f"{name}, control tags only"] - 0.02).sum()
        print(
            f"{name}: adding the material tags costs over 0.02 of R² on {worse} of {seeds} plants, "
            f"and moves predictions by a median {shift:.2f} standard deviations"
        )


def real(title: str, table: pd.DataFrame, seeds: int) -> None:
    """The last four columns are targets. Each seed holds out a random 30% of the rows."""
    scores = []
    for seed in range(seeds):
        train, test = train_test_split(table, test_size=0.3, random_state=seed)
        for target in table.columns[-4:]:
            scores.append(r2(rivals(train.iloc[:, :-4], train[target], test.iloc[:, :-4]), test[target]))
    summarise(title, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=40)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)  # the network's iteration limit is its early stop
    one_run()
    simulated(arguments.seeds)
    if arguments.data:
        splits = max(arguments.seeds // 4, 1)
        real("Polymer test plant (L. Ungar)", pd.DataFrame(np.loadtxt(arguments.data / "polymer.dat")), splits)
        real("Pulp fibre (J. Lee)", pd.read_csv(arguments.data / "pulpfiber.csv"), splits)


if __name__ == "__main__":
    main()
