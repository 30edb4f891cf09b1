"""The nonlinear members. Each is fitted the same way whether it is blended or served alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.fft import dct

from covary.arrays import Floats
from covary_training.mars.fitting import fit_spline
from covary_training.mars.forward import SplineSettings
from covary_training.mars.projected import fit_projected
from covary_training.mars.sample import canonical_sample
from covary_training.nlfa.scaled import ScaledNetwork, fit_network
from covary_training.nlfa.training import FitSettings
from covary_training.soft_sensor.basis import BasisModel, Hinges, Line, Sigmoids
from covary_training.soft_sensor.members.kernel_ridge import fit_kernel
from covary_training.soft_sensor.members.training_set import TrainingSet
from covary_training.soft_sensor.settings import ModelSettings

MOST_SPLINE_TAGS, SPLINE_COMPONENTS, MIXED_COMPONENTS = 16, 8, 10
FACTORS = 4
LEAST_STEP = 0.001  # of the variance that the base leaves: what a spline's next term must explain
ORDER_TOLERANCE = 0.2  # of the squared error: on rows that repeat each other, GCV flatters interactions
MARGIN = 0.1  # of its range: new rows often lie a little past an input's extremes
MANY_ROWS = 3000  # from here on, members may be larger

Recipe = Callable[[TrainingSet, ModelSettings, int], BasisModel]  # the last argument is a seed


def _network(model: ScaledNetwork, matrix: Floats) -> tuple[Sigmoids, Line]:
    """The prediction of an NLFA that was fitted to `z @ matrix`, with its bottleneck multiplied out."""
    network, scale = model.network, float(model.target_scale[0])
    encoder, shift = (matrix / model.scale) @ network.encoder, -(model.mean / model.scale) @ network.encoder
    bypass, coefficients = network.bypass[:, 0] * scale, network.output[:, 0] * scale
    bias = float(shift @ bypass + network.bias[0] * scale + model.target_mean[0])
    nodes = Sigmoids(encoder @ network.hidden, shift @ network.hidden + network.hidden_bias, coefficients)
    return nodes, Line(encoder @ bypass, bias)


def _spread(matrix: Floats) -> Floats:
    """NLFA gives each input unit variance. Mixing the components evenly first keeps their relative sizes."""
    return np.asarray(dct(matrix, type=4, norm="ortho", axis=1))


def _nodes(training: TrainingSet, settings: ModelSettings) -> int:
    return settings.n_hidden or (12 if len(training.rows) >= MANY_ROWS else 8)


def _plain(training: TrainingSet, settings: ModelSettings, seed: int) -> BasisModel:
    matrix = _spread(training.components(0.0, settings.n_factors, weighted=True))
    plan = FitSettings(None, _nodes(training, settings), reconstructs=False, iterations=40, tolerance=1e-3)
    return BasisModel(_network(fit_network(training.inputs(matrix), training.y[:, None], plan, seed), matrix))


def _factors(training: TrainingSet, settings: ModelSettings, seed: int, *, mixed: bool) -> BasisModel:
    """The base serves as the network's bypass, so the factors need carry only what is curved."""
    factors = settings.n_factors or FACTORS
    matrix = _spread(training.components(0.0, max(MIXED_COMPONENTS, factors), weighted=True))
    steps = 10 if settings.kind == "auto" else 24  # in a blend, other members supply the detail
    plan = FitSettings(
        min(factors, matrix.shape[1]), _nodes(training, settings), mixed, iterations=steps, tolerance=1e-3
    )
    model = fit_network(training.inputs(matrix), training.residual[:, None], plan, seed, balanced=mixed)
    return BasisModel((training.base, *_network(model, matrix)))


def _spline(
    training: TrainingSet,
    settings: ModelSettings,
    matrix: Floats,
    y: Floats,
    tolerance: float | None = None,
    *,
    pls: bool = False,
) -> Hinges:
    terms = settings.max_terms or (31 if len(training.rows) >= MANY_ROWS else 21)
    least = LEAST_STEP * min(training.residual.var() / (y.var() + 1e-300), 1.0)
    plan = SplineSettings(settings.max_degree or 2, terms, least, max_knots=64, order_tolerance=tolerance)
    sample = canonical_sample(training.inputs(matrix), y[:, None])
    if not pls:
        return Hinges.of(fit_spline(sample, plan), None, matrix, MARGIN)
    projection, fit, _ = fit_projected(sample, plan, "iterated_pls", settings.n_factors)
    return Hinges.of(fit, projection, matrix, MARGIN)


def _mars(training: TrainingSet, settings: ModelSettings, _: int) -> BasisModel:
    """The base's own prediction is one of the inputs, so that a single hinge can bend the whole linear model."""
    matrix = np.column_stack([training.leading(MOST_SPLINE_TAGS), training.base.slopes])
    if settings.kind == "auto":  # other members supply the interactions
        settings = settings.model_copy(update={"max_degree": settings.max_degree or 1})
    tolerance = None if settings.max_degree else ORDER_TOLERANCE
    spline = _spline(training, settings, matrix, training.residual, tolerance)
    return BasisModel((training.base, spline))


def _pcmars(training: TrainingSet, settings: ModelSettings, _: int) -> BasisModel:
    matrix = training.components(0.0, settings.n_factors or SPLINE_COMPONENTS, weighted=True)
    return BasisModel((_spline(training, settings, matrix, training.y),))


def _plsmars(training: TrainingSet, settings: ModelSettings, _: int) -> BasisModel:
    return BasisModel((_spline(training, settings, np.eye(len(training.relevance)), training.y, pls=True),))


def _kernel(training: TrainingSet, settings: ModelSettings, seed: int) -> BasisModel:
    return fit_kernel(training, training.components(0.5, settings.n_factors), seed)


RECIPES: dict[str, Recipe] = {
    "mars": _mars,
    "pcmars": _pcmars,
    "plsmars": _plsmars,
    "plain": _plain,
    "bottleneck": partial(_factors, mixed=False),
    "mixed": partial(_factors, mixed=True),
    "kernel": _kernel,
}
BLENDED = ("mars", "pcmars", "mixed", "kernel")
LAST_RESORT = "plain"  # the slowest to fit, and it earns its time only on a strongly curved plant
UNAVERAGED = ("kernel",)  # the dearest to serve, and so steady that its fit to all rows does as well as an average


def member_names(settings: ModelSettings) -> tuple[str, ...]:
    return {"auto": BLENDED, "linear": ()}.get(settings.kind, (settings.kind,))
