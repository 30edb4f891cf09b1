"""What a fitted `MARS` or `PCMARS` tells about itself. An *input* is a tag, or a component after a projection."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from covary.arrays import Floats
from covary_training.mars import anova, plots
from covary_training.mars.fitting import SplineFit
from covary_training.mars.projection import Projection
from covary_training.mars.spline import Effect, Factor, Shape, inputs_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_GRID = 1_000_000
DIGITS = 6  # significant, of coefficients and of a knot's place within its input's range


class InspectionMixin:
    fit_: SplineFit
    projection_: Projection | None
    tag_names_: list[str]
    input_names_: list[str]
    target_names_: list[str]
    clamp: bool

    def trace(self) -> pd.DataFrame:
        """The forward pass, a row per step: term numbers, gcv, r2, input, knot (empty for a line), parent, kept."""
        fit, names = self._fitted(), self.input_names_
        forward, kept = fit.chosen.forward, set(fit.chosen.kept)
        total, lines = forward.steps[0].rss, []
        for step in forward.steps:
            factor = forward.terms[step.terms[0]][-1] if step.terms[0] else None
            lines.append(
                {
                    "terms": " ".join(map(str, reversed(step.terms))),
                    "gcv": fit.gcv(step.rss, step.terms[-1] + 1),
                    "r2": 1 - step.rss / total if total else 1.0,
                    "input": names[factor.input] if factor else "",
                    "knot": factor.knot if factor and factor.shape is not Shape.LINE else np.nan,
                    "parent": step.parent,
                    "kept": " ".join(str(number) for number in reversed(step.terms) if number in kept),
                }
            )
        return pd.DataFrame(lines).rename_axis("step")

    def equation(self) -> str:
        """The model in its inputs, one term to a line."""
        fit, names, targets = self._fitted(), self.input_names_, self.target_names_

        def formula(factor: Factor) -> str:
            name, span = names[factor.input], fit.high[factor.input] - fit.low[factor.input]
            # A tag at 1e7 that moves by 0.1 needs more digits than one near zero.
            digits = DIGITS + int(np.log10(max(abs(factor.knot) / span, 1.0)))
            if factor.shape is Shape.BELOW:
                difference = f"{factor.knot:.{digits}g} - {name}"
            else:
                difference = f"{name} {'+' if factor.knot < 0 else '-'} {abs(factor.knot):.{digits}g}"
            if factor.sides is not None:
                return f"cubic({difference}; {factor.sides[0]:.{digits}g}, {factor.sides[1]:.{digits}g})"
            return f"({difference})" if factor.shape is Shape.LINE else f"max(0, {difference})"

        lines = []
        for target, scale, (constant, *slopes) in zip(
            targets, fit.target_scale, fit.spline.coefficients.T, strict=True
        ):
            lines.append(f"{target} = {constant:.{DIGITS + int(np.log10(max(abs(constant) / scale, 1.0)))}g}")
            for term, slope in zip(fit.spline.terms[1:], slopes, strict=True):
                lines.append(
                    f"  {'-' if slope < 0 else '+'} {abs(slope):.{DIGITS}g} * {' * '.join(map(formula, term))}"
                )
        return "\n".join(lines)

    def anova(self) -> pd.DataFrame:
        """F91 section 3.5. A row per set of inputs that act together: order, terms, std, and gcv_without it."""
        fit, names = self._fitted(), self.input_names_
        lines = [
            (" × ".join(names[i] for i in inputs), len(inputs), len(numbers), spread, _without(fit, numbers)[1])
            for inputs, numbers, spread in anova.functions(fit)
        ]
        return pd.DataFrame(lines, columns=["function", "order", "terms", "std", "gcv_without"]).set_index("function")

    def effects(self, points: int = 50, max_order: int = 2) -> list[Effect]:
        """The curves and surfaces, in the order of `anova`. With the constant, all orders add up to the prediction."""
        fit, names = self._fitted(), self.input_names_
        if points < 2 or points ** min(max_order, fit.degree) > MAX_GRID:
            raise ValueError(f"points={points} must be at least 2, and give at most {MAX_GRID} points per effect.")
        return anova.effects(fit, names, points, max_order)

    def importance(self) -> pd.Series:
        """Per input, the root of the rise in squared error on refitting without its terms. The largest is 100."""
        fit, names = self._fitted(), self.input_names_
        rises = np.zeros(len(names))
        for i in fit.spline.used_inputs:
            numbers = [j for j, term in enumerate(fit.spline.terms) if i in inputs_of(term)]
            rises[i] = np.sqrt(max(_without(fit, numbers)[0] - fit.problem.rss, 0.0))
        scaled = 100 * rises / (rises.max() or 1.0)
        return pd.Series(scaled, index=names, name="importance").sort_values(ascending=False, kind="stable")

    def loadings(self, chosen_only: bool = True) -> pd.DataFrame:
        """Weights of the standardised tags (rows) in each input (columns); DU Table 2."""
        fit = self._fitted()
        weights = np.eye(len(self.tag_names_)) if self.projection_ is None else self.projection_.loadings
        table = pd.DataFrame(weights, index=self.tag_names_, columns=self.input_names_)
        return table.iloc[:, fit.spline.used_inputs] if chosen_only else table

    def gradient(self, X: ArrayLike) -> Floats:
        """Each row's slopes, (rows, tags, targets), in engineering units of the target per unit of the tag."""
        inputs = self._inputs(X)
        held = self._clamped(inputs)
        slopes: Floats = self.fit_.spline.gradient(held) * (held == inputs)[:, :, None]
        return slopes if self.projection_ is None else self.projection_.matrix @ slopes

    def gains(self, X: ArrayLike) -> pd.DataFrame:
        """The mean slope of each target (columns) on each original tag (rows), over the rows of `X`."""
        return pd.DataFrame(self.gradient(X).mean(axis=0), index=self.tag_names_, columns=self.target_names_)

    def plot_effects(self, target: str | None = None) -> "Figure":
        """The curves and surfaces of one target, by default the first."""
        effects = self.effects()
        name = self.target_names_[0] if target is None else target
        if name not in self.target_names_:
            raise ValueError(f"target={target!r} is not one of {self.target_names_}.")
        return plots.plot_effects(effects, self.target_names_.index(name), name)

    def plot_importance(self) -> "Figure":
        return plots.plot_importance(self.importance())

    def _fitted(self) -> SplineFit:
        check_is_fitted(self, "fit_")
        return self.fit_

    def _inputs(self, X: ArrayLike) -> Floats:
        self._fitted()
        x: Floats = validate_data(self, X, dtype=np.float64, reset=False)
        return x if self.projection_ is None else self.projection_.apply(x)

    def _clamped(self, inputs: Floats) -> Floats:
        return np.clip(inputs, self.fit_.low, self.fit_.high) if self.clamp else inputs


def _without(fit: SplineFit, numbers: list[int]) -> tuple[float, float]:
    """Squared error and GCV after refitting the other terms."""
    others = [j for j in range(len(fit.spline.terms)) if j not in numbers]
    rss = fit.problem.subset(others)[0].rss
    return rss, fit.gcv(rss, len(others))
