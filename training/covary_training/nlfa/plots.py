"""The sweep's curve, and KE's Figures 2 and 3. Each draws on `ax`, or on a new figure, and returns the axes."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from covary.arrays import Floats
from covary_training.nlfa.estimator import NLFA
from covary_training.nlfa.selection import Sweep

GRID = 80


def plot_sweep(result: Sweep, ax: Axes | None = None) -> Axes:
    """Held-out error against bottleneck size: every restart, the best of each size, and the linear model."""
    ax = ax or Figure().subplots()
    linear = "linear" if result.model.n_targets_ and result.model.association != "implicit" else "PCA"
    ax.plot(result.sizes, result.linear_errors, "s--", color="C1", label=linear)
    ax.plot(result.sizes, result.errors.min(axis=1), "o-", color="C0", label="NLFA")
    ax.plot(result.sizes, result.errors, ".", color="C0", alpha=0.4)
    ax.axvline(result.n_factors, color="grey", linestyle=":", label="chosen")
    ax.set(xlabel="factors", ylabel="held-out squared error / variance", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def plot_factors(
    model: NLFA,
    X: ArrayLike,
    y: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    contours: str | None = None,
    factors: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The rows over two factors, each of `groups` joined in row order, above the `contours` of one output.

    Other factors are held at their means. `y` matters only to an implicit model, whose factors depend on it.
    """
    scores = model.transform(X, y)
    if len(set(factors) & set(range(scores.shape[1]))) != 2:
        raise ValueError(f"factors={factors} must name two of this model's {scores.shape[1]} factors, from 0.")
    ax, shown = ax or Figure().subplots(), scores[:, factors]
    if contours is not None:
        margin = 0.05 * np.ptp(shown, axis=0)
        first, second = np.meshgrid(*np.linspace(shown.min(axis=0) - margin, shown.max(axis=0) + margin, GRID).T)
        grid = np.tile(scores.mean(axis=0), (GRID * GRID, 1))
        grid[:, factors] = np.column_stack([first.ravel(), second.ravel()])
        values = _output(model, contours, grid).reshape(GRID, GRID)
        ax.clabel(ax.contour(first, second, values, levels=10, colors="grey", linewidths=0.8), fontsize="small")
        ax.set_title(contours, parse_math=False)
    if groups is None:
        ax.plot(*shown.T, ".")
    else:
        labels = np.asarray(groups)
        names = list(dict.fromkeys(labels.tolist()))
        lines = [ax.plot(*shown[labels == name].T, "o-", markersize=4)[0] for name in names]
        for text in ax.legend(lines, map(str, names), fontsize="small").get_texts():
            text.set_parse_math(False)
    ax.set(xlabel=f"factor {factors[0]}", ylabel=f"factor {factors[1]}")
    return ax


def _output(model: NLFA, name: str, factors: Floats) -> Floats:
    if name not in model.outputs_:
        raise ValueError(f"{name!r} is not among this model's outputs {model.outputs_}.")
    return model.decode(factors)[:, model.outputs_.index(name)]
