"""The scikit-learn estimators."""

from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from covary.arrays import Floats
from covary_training.mars.export import add_spline
from covary_training.mars.fitting import SplineFit, fit_spline
from covary_training.mars.forward import SplineSettings
from covary_training.mars.inspection import InspectionMixin
from covary_training.mars.projected import MOST_ROUNDS, fit_projected
from covary_training.mars.projection import Projection
from covary_training.mars.sample import Sample, canonical_sample
from covary_training.numerics.blas import single_blas_thread
from covary_training.numerics.converters import register
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.numerics.weights import checked_weights

_COUNT = Interval(Integral, 1, None, closed="left")
_AMOUNT = Interval(Real, 0, None, closed="left")
# Squares of products of larger values overflow.
MAX_MAGNITUDE = 1e50


@dataclass(eq=False, repr=False)
class MARS(InspectionMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Multivariate adaptive regression splines (Friedman 1991).

    Parameters
    ----------
    max_degree : most inputs in one term; 1 gives an additive model. R earth's `degree`.
    max_terms : most terms before pruning, with the constant. None: twice the inputs, within 20 to 200, plus one. `nk`.
    min_improvement : growth stops when a step raises R² by less, or R² comes this close to 1. `thresh`.
    penalty : parameters that GCV charges per knot. None: 2 for an additive model, otherwise 3.
    minspan, endspan : fewest rows between knots, and beyond the outer knots. None: Friedman's formulas.
    max_knots : candidate knots per input. An input with no more distinct values than this offers them all.
    prefer_linear : enter an input as a plain line when GCV does not favour its best knot.
    new_tag_penalty : a candidate on an input not yet in the model has its error multiplied by 1 + this.
    order_tolerance : fit every order up to `max_degree`, and keep the lowest with GCV within this share of the best.
    smooth : replace hinges by cubics with a continuous slope, and refit.
    clamp : hold inputs to their training range when predicting, so that predictions are bounded.
    n_jobs : threads for large fits; -1 uses every core. The model does not depend on it.

    Attributes
    ----------
    terms_, coef_ : the terms kept, constant first, and their coefficients: (terms,) or (targets, terms).
    tag_names_, input_names_, target_names_ : inputs are what the terms refer to: tags, or components.
    stop_reason_ : why the forward pass ended.
    n_outliers_ : rows left out as gross errors: each would have dominated the fit.
    gcv_, r2_ : on the training rows. Several targets are standardised and share their terms.
    degree_, gcv_by_degree_ : the interaction order kept, and the GCV of each order tried.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "max_degree": [_COUNT],
        "max_terms": [_COUNT, None],
        "min_improvement": [Interval(Real, 0, 1, closed="left")],
        "penalty": [_AMOUNT, None],
        "minspan": [_COUNT, None],
        "endspan": [_COUNT, None],
        "max_knots": [Interval(Integral, 2, 2**16, closed="both")],
        "prefer_linear": ["boolean"],
        "new_tag_penalty": [_AMOUNT],
        "order_tolerance": [_AMOUNT, None],
        "smooth": ["boolean"],
        "clamp": ["boolean"],
        "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
    }

    max_degree: int = 1
    _: KW_ONLY
    max_terms: int | None = None
    min_improvement: float = SplineSettings.min_improvement
    penalty: float | None = None
    minspan: int | None = None
    endspan: int | None = None
    max_knots: int = SplineSettings.max_knots
    prefer_linear: bool = True
    new_tag_penalty: float = 0.0
    order_tolerance: float | None = None
    smooth: bool = False
    clamp: bool = False
    n_jobs: int | None = -1

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Whole-number weights count as repeated rows. Of other weights only the ratios matter."""
        self._validate_params()
        names = getattr(y, "columns", [getattr(y, "name", None)])
        x, targets = validate_data(self, X, y, dtype=np.float64, multi_output=True, y_numeric=True)
        self._flat = targets.ndim == 1
        targets = np.asarray(targets, np.float64).reshape(len(x), -1)
        if max(x.max(), -x.min(), np.abs(targets).max()) > MAX_MAGNITUDE:
            raise ValueError(f"X or y holds values beyond ±{MAX_MAGNITUDE:g}. Remove bad-value codes, or rescale.")
        weights = None if sample_weight is None else checked_weights(sample_weight, x)
        sample = canonical_sample(x, targets, weights)
        with single_blas_thread():
            self.projection_, self.fit_ = self._fit(sample)

        if not all(isinstance(name, str) for name in names):
            names = ["y"] if self._flat else [f"y{i}" for i in range(targets.shape[1])]
        self.target_names_ = list(names)
        self.tag_names_ = list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(x.shape[1])]))
        self.input_names_ = self._input_names()
        fit = self.fit_
        self.terms_ = fit.spline.terms
        self.coef_ = fit.spline.coefficients[:, 0] if self._flat else fit.spline.coefficients.T
        self.stop_reason_, self.n_outliers_ = fit.chosen.forward.stop, fit.outliers
        self.gcv_, self.r2_, self.degree_ = fit.final_gcv, fit.r2, fit.degree
        unit = fit.variance / targets.shape[1]
        self.gcv_by_degree_ = {degree: float(pruned.path.min()) * unit for degree, pruned in fit.orders.items()}
        return self

    def predict(self, X: ArrayLike) -> Floats:
        inputs = self._clamped(self._inputs(X))
        predictions = self.fit_.spline.predict(inputs)
        return predictions[:, 0] if self._flat else predictions

    def _input_names(self) -> list[str]:
        return self.tag_names_

    def _fit(self, sample: Sample) -> tuple[Projection | None, SplineFit]:
        return None, fit_spline(sample, self._settings())

    def _settings(self) -> SplineSettings:
        given = {field.name: getattr(self, field.name) for field in fields(SplineSettings)}
        given["max_terms"] = self.max_terms or min(200, max(20, 2 * self.n_features_in_)) + 1
        return SplineSettings(**given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


@dataclass(eq=False, repr=False)
class PCMARS(MARS):
    """MARS on linear combinations of the standardised tags (De Veaux and Ungar).

    Parameters
    ----------
    projection : "pca"; "pls"; "iterated_pls", which turns the PLS directions to suit the fitted spline until GCV
        stops falling; or "none" (also None) for plain MARS.
    n_components : how many leading components MARS may choose from. None: all for PCA, 10 for PLS, 3 for iterated PLS.
    max_iter : most rounds of iterated PLS.
    clamp : hold components to their training range. On by default: a minor component leaves its range as soon as
        the tags' relations shift a little, and its hinges then run away.

    The others are those of `MARS`, with components as the inputs.

    Attributes
    ----------
    projection_ : the means, scales and loadings of all components on offer.
    n_iter_ : rounds of projecting and fitting.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **MARS._parameter_constraints,
        "projection": [StrOptions({"pca", "pls", "iterated_pls", "none"}), None],
        "n_components": [_COUNT, None],
        "max_iter": [_COUNT],
    }

    _: KW_ONLY
    projection: str | None = "pca"
    n_components: int | None = None
    max_iter: int = MOST_ROUNDS
    clamp: bool = True

    def _fit(self, sample: Sample) -> tuple[Projection | None, SplineFit]:
        self.n_iter_ = 1
        if self.projection is None or self.projection == "none":
            return super()._fit(sample)
        projection, fit, self.n_iter_ = fit_projected(
            sample, self._settings(), self.projection, self.n_components, self.max_iter
        )
        return projection, fit

    def _input_names(self) -> list[str]:
        if self.projection_ is None:
            return self.tag_names_
        stem = "PC" if self.projection == "pca" else "PLS"
        return [f"{stem}{i + 1}" for i in range(self.projection_.loadings.shape[1])]


def _add_prediction(model: MARS, graph: GraphBuilder, rows: str) -> str:
    fit, projection = model.fit_, model.projection_
    limits = (fit.low, fit.high) if model.clamp else None
    if projection is None:
        return add_spline(graph, fit.spline, rows, None, limits)
    return add_spline(graph, fit.spline, graph.node("Sub", rows, projection.mean), projection.matrix, limits)


for _estimator in (MARS, PCMARS):
    register(_estimator, _add_prediction, lambda fitted: len(fitted.target_names_))
