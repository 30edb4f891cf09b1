"""The scikit-learn estimator for the four models of KE's Table 1."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from operator import attrgetter
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from covary.arrays import Floats
from covary.monitor.decoder import Decoder
from covary_training.nlfa import converter, implicit
from covary_training.nlfa.network import Network
from covary_training.nlfa.principal_curve import principal_curve
from covary_training.nlfa.scaled import ScaledNetwork, standard_rows
from covary_training.nlfa.target_weighting import train_balanced
from covary_training.nlfa.training import FitSettings, NetworkFit, train
from covary_training.numerics.blas import single_blas_thread
from covary_training.numerics.weights import checked_weights

MAX_VARIABLES = 10_000  # the principal axes take memory in its square
MAX_NODES = 1024
SUMMARY_ROWS = 8192  # for saliency and the implicit model's manifold


def harmonic_factors(inputs: int, nodes: int) -> int:
    """KE's first bottleneck to try: half the harmonic mean of m and r, beyond which it saves no weights."""
    return max(inputs * nodes // (inputs + nodes), 1)


@dataclass(eq=False, repr=False)
class NLFA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """A network whose first layer is a linear bottleneck (Karrila and Euliano 2002). See docs/methods/nlfa.md.

    Parameters
    ----------
    n_factors : width of the bottleneck, at most the number of inputs. None takes the harmonic-mean rule.
    n_hidden : sigmoidal nodes. 0 gives the linear model, in closed form.
    association : "plain" (x → y'), "bottleneck" (x → Ax → y'), "mixed" (x → Ax → x', y') or "implicit"
        (x, y → A(x, y) → x', y'). Without `y`, each is autoassociative (x → Ax → x').
    bypass : whether the factors also feed the outputs directly.
    alpha : weight decay, beside the sum of squared standardised errors. "auto" follows MacKay's evidence.
    target_weight : what a target's squared error counts against a tag's in mixed association. "balanced"
        lets neither drown the other; 1 is the paper's loss, which gives total least squares.
    n_encoder_hidden : sigmoidal nodes before the bottleneck. More than 0 gives Kramer's nonlinear PCA.
    solver : "lm" (Levenberg-Marquardt), "lbfgs", or "auto" to choose by size.
    max_iter : most iterations; one is a step of "lm" or three of "lbfgs".
    tol : training stops when an iteration gains, on average, less than this share of the loss.
    warm_start : whether `fit` continues from the last fit, if that has the same shape.
    random_state : seeds the nodes' first weights.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_factors": [Interval(Integral, 1, None, closed="left"), None],
        "n_hidden": [Interval(Integral, 0, MAX_NODES, closed="both")],
        "association": [StrOptions({"plain", "bottleneck", "mixed", "implicit"})],
        "bypass": ["boolean"],
        "alpha": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
        "target_weight": [Interval(Real, 0, None, closed="neither"), StrOptions({"balanced"})],
        "n_encoder_hidden": [Interval(Integral, 0, MAX_NODES, closed="both")],
        "solver": [StrOptions({"auto", "lm", "lbfgs"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
    }

    n_factors: int | None = None
    n_hidden: int = 8
    _: KW_ONLY
    association: str = "mixed"
    bypass: bool = True
    alpha: float | str = "auto"
    target_weight: float | str = "balanced"
    n_encoder_hidden: int = 0
    solver: str = "auto"
    max_iter: int = FitSettings.iterations
    tol: float = FitSettings.tolerance
    warm_start: bool = False
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from the rows of X. In mixed association y may hold NaN, which is left out of the loss."""
        self._validate_params()
        x = validate_data(self, X, dtype=np.float64)
        weights = checked_weights(sample_weight, x)
        table, tags = np.column_stack([x, self._targets(x, y, weights)]), x.shape[1]
        targets = table.shape[1] - tags
        inputs = tags + targets if self.association == "implicit" else tags
        plan = self._plan(inputs, table.shape[1] - inputs)
        with single_blas_thread():
            z, weights, mean, scale = standard_rows(table, weights)
            warm = self._warm(plan, targets, mean[:inputs], scale[:inputs])
            balance = isinstance(self.target_weight, str) and plan.reconstructs and table.shape[1] > inputs
            trainer = train_balanced if balance else train
            fit = trainer(z[:, :inputs], z[:, inputs:], weights, plan, check_random_state(self.random_state), warm)
            self._fit, self._flat_target = fit, np.ndim(np.asarray(y)) == 1
            self.mean_, self.scale_ = mean[:inputs], scale[:inputs]
            self.target_mean_, self.target_scale_ = mean[tags:], scale[tags:]
            self.scaled_ = ScaledNetwork(fit.network, self.mean_, self.scale_, mean[inputs:], scale[inputs:])
            self.network_, self.n_targets_, self.n_iter_ = fit.network, targets, fit.iterations
            self.solver_, self.stop_reason_, self.alpha_ = fit.solver, fit.stop_reason, fit.decay.inner
            self.n_factors_ = self._n_features_out = fit.network.encoder.shape[1]
            names = self._names(y, targets)
            self.variables_, self.outputs_ = names[:inputs], (names[inputs:] + names[:inputs])[: len(fit.network.bias)]
            self._summarise(z[:SUMMARY_ROWS, :inputs], weights[:SUMMARY_ROWS])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """y'. The implicit model iterates, and gives the best-fitting solution; `solve` gives all."""
        check_is_fitted(self)
        if not self.n_targets_:
            raise ValueError("This NLFA was fitted without y, so it predicts nothing. Call reconstruct for x'.")
        if self._is_implicit:
            z = self._outputs(X, None)[:, self.n_features_in_ :]
        else:
            z = self.network_.columns(slice(self.n_targets_)).apply(self._standardised(X, None))
        y: Floats = z * self.target_scale_ + self.target_mean_
        return y[:, 0] if self._flat_target else y

    def reconstruct(self, X: ArrayLike, y: ArrayLike | None = None) -> Floats:
        """x', in engineering units. An implicit model that is also given `y` returns x' and y' side by side."""
        rebuilt: Floats = self._outputs(X, y) * self.scale_ + self.mean_
        return rebuilt[:, : self.n_features_in_] if y is None else rebuilt

    def transform(self, X: ArrayLike, y: ArrayLike | None = None) -> Floats:
        """The factors: uncorrelated over the training rows, and largest first. Only an implicit model reads `y`."""
        z = self._standardised(X, y)
        return self.network_.encode(implicit.best_solution(self._manifold, z) if self._is_implicit and y is None else z)

    def decode(self, factors: ArrayLike) -> Floats:
        """KE's g(v): all of `outputs_` at the given factors, in engineering units."""
        check_is_fitted(self)
        z, targets = self.network_.decode(check_array(factors, dtype=np.float64)), self._predicted
        mean, scale = np.r_[self.target_mean_[:targets], self.mean_], np.r_[self.target_scale_[:targets], self.scale_]
        values: Floats = z * scale[: z.shape[1]] + mean[: z.shape[1]]
        return values

    def inverse_transform(self, X: ArrayLike) -> Floats:
        """x' at the given factors."""
        self._require_reconstruction()
        return self.decode(X)[:, self._predicted :][:, : self.n_features_in_]

    def solve(self, given: Mapping[str, float], tolerance: float | None = None) -> implicit.Solutions:
        """Every distinct set of values that the other `variables_` can take, within the region of the data.

        A solution misses `given` by at most `tolerance` standard deviations; by default, four times the noise.
        """
        self._require_reconstruction()
        if unknown := set(given) - set(self.variables_):
            raise ValueError(f"{sorted(map(str, unknown))} are not among this model's variables {self.variables_}.")
        if not np.isfinite(list(given.values())).all():
            raise ValueError("The given values must be finite. Leave out the variables that are not known.")
        z = (np.array([given.get(name, np.nan) for name in self.variables_]) - self.mean_) / self.scale_
        points, misfits, least, tolerance = implicit.all_solutions(self._manifold, z, tolerance)
        return implicit.Solutions(self.variables_, points * self.scale_ + self.mean_, misfits, least, tolerance)

    def score(self, X: ArrayLike, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None) -> float:
        """R² over the known values of `y`; without `y`, the share of standardised variance that x' explains."""
        if y is None:
            z = self._standardised(X, None)[:, : self.n_features_in_]
            rebuilt = self._outputs(X, None)[:, : self.n_features_in_]
            return float(r2_score(z, rebuilt, sample_weight=sample_weight, multioutput="variance_weighted"))
        predicted = self.predict(X).reshape(-1, self.n_targets_)
        weights = _check_sample_weight(sample_weight, predicted, dtype=np.float64)
        columns = zip(self._targets(predicted, y, weights).T, predicted.T, strict=True)
        scores = [r2_score(a[k], b[k], sample_weight=weights[k]) for a, b in columns for k in [~np.isnan(a)]]
        return float(np.mean(scores))

    @property
    def decoder_(self) -> Decoder:
        """The weights of x' in standardised units (of all variables, for the implicit model)."""
        check_is_fitted(self)
        if not self._fit.plan.reconstructs or self._fit.plan.front:
            raise AttributeError("Only a model that reconstructs its inputs from a linear encoder has a decoder_.")
        return self._reconstruction.decoder

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "saliency_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        tags.target_tags.multi_output = True
        return tags

    @property
    def _is_implicit(self) -> bool:
        return bool(len(self.mean_) > self.n_features_in_)

    @property
    def _predicted(self) -> int:
        """How many of the network's outputs come before x'."""
        return 0 if self._is_implicit else self.n_targets_

    @property
    def _reconstruction(self) -> Network:
        self._require_reconstruction()
        return self.scaled_.reconstruction

    def _require_reconstruction(self) -> None:
        check_is_fitted(self)
        if not self._fit.plan.reconstructs:
            raise ValueError('This NLFA only predicts y. For x\', fit it with association="mixed" or without y.')

    def _names(self, y: ArrayLike | None, targets: int) -> tuple[str, ...]:
        """A frame's own names where they tell the variables apart, else x0, x1, ... and y, or y0, y1, ..."""
        tags = [f"x{i}" for i in range(self.n_features_in_)]
        numbered = ["y"] if targets == 1 else [f"y{i}" for i in range(targets)]
        own = getattr(y, "columns", [getattr(y, "name", None)])
        named = list(own) if all(isinstance(name, str) for name in own) else numbered
        names = (*getattr(self, "feature_names_in_", tags), *named)
        return names if len(set(names)) == len(names) else (*tags, *numbered)

    def _targets(self, x: Floats, y: ArrayLike | None, weights: Floats) -> Floats:
        if y is None:
            return np.empty((len(x), 0))
        finite = "allow-nan" if self.association == "mixed" else True
        targets: Floats = check_array(y, dtype=np.float64, ensure_2d=False, ensure_all_finite=finite, input_name="y")
        check_consistent_length(x, targets)
        targets = targets.reshape(len(x), -1)
        if (empty := np.isnan(targets[weights > 0]).all(axis=0)).any():
            raise ValueError(f"Column {empty.argmax()} of y holds only NaN. Leave that target out.")
        return targets

    def _plan(self, inputs: int, targets: int) -> FitSettings:
        plain = self.association == "plain" and targets > 0
        if inputs + targets > MAX_VARIABLES:
            raise ValueError(f"{inputs + targets} columns are more than the {MAX_VARIABLES} that NLFA takes.")
        if not self.n_hidden and (self.n_encoder_hidden or not self.bypass):
            raise ValueError("n_hidden=0 is the linear model: it needs bypass=True and n_encoder_hidden=0.")
        if self.n_encoder_hidden and (plain or self.solver == "lm"):
            raise ValueError('n_encoder_hidden needs a bottleneck (not "plain") and solver="auto" or "lbfgs".')
        reconstructs = not targets or self.association == "mixed"
        usual = min(harmonic_factors(inputs, self.n_hidden or inputs), self.n_features_in_)
        factors = min(self.n_factors or usual, inputs)
        weight = 1.0 if isinstance(self.target_weight, str) or not targets else self.target_weight
        return FitSettings(
            factors=None if plain else factors,
            nodes=self.n_hidden,
            front=self.n_encoder_hidden,
            reconstructs=reconstructs,
            bypass=self.bypass,
            target_weight=weight if reconstructs else 1.0,
            alpha=None if isinstance(self.alpha, str) else float(self.alpha),
            solver=self.solver,
            iterations=self.max_iter,
            tolerance=self.tol,
        )

    def _warm(self, plan: FitSettings, targets: int, mean: Floats, scale: Floats) -> NetworkFit | None:
        """The last fit, restated over the new standardisation."""
        if not self.warm_start or not hasattr(self, "_fit"):
            return None
        network, sizes = self.network_, attrgetter("factors", "nodes", "front", "reconstructs")
        if (sizes(self._fit.plan), len(self.mean_), self.n_targets_) != (sizes(plan), len(mean), targets):
            return None
        shift, stretch = (mean - self.mean_) / self.scale_, (scale / self.scale_)[:, None]
        restated = replace(
            network,
            encoder=network.encoder * stretch,
            hidden_bias=network.hidden_bias + shift @ network.encoder @ network.hidden,
            front=network.front * stretch,
            front_bias=network.front_bias + shift @ network.front,
        )
        return replace(self._fit, network=restated)

    def _summarise(self, z: Floats, weights: Floats) -> None:
        self.saliency_ = self.network_.columns(slice(self._predicted or None)).saliency(z, weights)
        if self._fit.plan.reconstructs:
            self._manifold = implicit.Manifold.of(self._reconstruction, self.network_.encode(z), z, weights)
        if self.association == "implicit" and self.n_factors_ == 1 and self.n_hidden:
            rng = check_random_state(self.random_state)
            self._manifold = principal_curve(self._manifold, z, weights, self._fit.plan, rng)

    def _standardised(self, X: ArrayLike, y: ArrayLike | None) -> Floats:
        """The network's inputs; an implicit model's targets are NaN unless given."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        if self._is_implicit:
            unknown = np.full((len(x), self.n_targets_), np.nan)
            x = np.column_stack([x, unknown if y is None else self._targets(x, y, np.ones(len(x)))])
        return self.scaled_.standardised(x)

    def _outputs(self, X: ArrayLike, y: ArrayLike | None) -> Floats:
        network, z = self._reconstruction, self._standardised(X, y)
        if self._is_implicit and y is None:
            return implicit.best_solution(self._manifold, z)
        return network.apply(z)


converter.register(NLFA)
