"""One whole MARS fit: bin, grow, prune, choose the interaction order, smooth."""

import math
from dataclasses import dataclass, replace

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.mars.binning import bin_inputs
from covary_training.mars.forward import GROSS, ForwardPass, ForwardResult, SplineSettings
from covary_training.mars.least_squares import Criterion, IncrementalQR, ReducedProblem
from covary_training.mars.pruning import prune
from covary_training.mars.sample import Sample
from covary_training.mars.smoothing import smooth_terms
from covary_training.mars.spline import Spline, Term
from covary_training.mars.threads import input_threads

MAX_WORKING_BYTES = 32e9
SHORTFALL = 2.0  # a spline may miss a true extreme by so many times its own distance from the mean


@dataclass(frozen=True)
class Pruned:
    forward: ForwardResult
    criterion: Criterion
    kept: list[int]
    path: Floats  # GCV by number of terms


@dataclass(frozen=True)
class SplineFit:
    """The spline, and what is needed to explain it without the training rows. Errors are in standardised targets."""

    spline: Spline
    low: Floats  # (inputs,) the training range
    high: Floats
    degree: int
    orders: dict[int, Pruned]  # every interaction order tried
    problem: ReducedProblem  # of the spline's own terms
    variance: float  # the targets' mean variance, which turns standardised errors into engineering units
    target_scale: Floats  # (targets,)
    outliers: int = 0  # distinct rows that were left out

    @property
    def chosen(self) -> Pruned:
        return self.orders[self.degree]

    @property
    def r2(self) -> float:
        total = self.chosen.forward.steps[0].rss
        return 1 - self.problem.rss / total if total else 1.0

    @property
    def final_gcv(self) -> float:
        return self.gcv(self.problem.rss, len(self.spline.terms))

    def gcv(self, rss: float, terms: int) -> float:
        """In squared engineering units."""
        return self.chosen.criterion.gcv(rss, terms) * self.variance / len(self.target_scale)


def fit_spline(sample: Sample, settings: SplineSettings) -> SplineFit:
    """Least squares, without the few rows that would dominate it and that a fit to the others shows to be wrong."""
    _check_size(sample, settings)
    whole = _least_squares(sample, settings)
    left_out = whole.chosen.forward.dominant
    while left_out.any():
        fit = _least_squares(sample.without(left_out), settings)
        if (gross := _gross(fit, sample, left_out)).all():
            return replace(fit, outliers=len(gross))
        left_out = left_out.copy()
        left_out[left_out] = gross
    return whole


def _gross(fit: SplineFit, sample: Sample, left_out: Bools) -> Bools:
    """For each row left out: whether `fit` misses it by far more than noise, or a curve's steep end, accounts for."""
    expected, others = fit.spline.predict(np.ascontiguousarray(sample.x[:, left_out].T)), sample.without(left_out)
    centre = np.average(others.y, axis=1, weights=others.weights)
    allowed = np.hypot(GROSS * np.sqrt(fit.final_gcv), SHORTFALL * (expected - centre))
    return np.asarray((np.abs(sample.y[:, left_out].T - expected) > allowed).any(axis=1))


def _least_squares(sample: Sample, settings: SplineSettings) -> SplineFit:
    y, mean, scale = sample.standardise(sample.y)
    y *= np.sqrt(sample.weights)
    top = settings.max_degree
    orders = {}
    with input_threads(settings.n_jobs, *sample.x.shape) as parallel_for:
        bins = bin_inputs(sample.x, settings.max_knots, parallel_for)
        for degree in [top] if settings.order_tolerance is None else range(1, min(top, len(sample.x)) + 1):
            default_penalty = 2.0 if degree == 1 else 3.0  # F91 section 3.6
            criterion = Criterion(sample.size, default_penalty if settings.penalty is None else settings.penalty)
            forward = ForwardPass(sample, y, bins, replace(settings, max_degree=degree), criterion).run(parallel_for)
            orders[degree] = Pruned(forward, criterion, *prune(forward.problem, criterion))
    adequate = min(pruned.path.min() for pruned in orders.values()) * (1 + (settings.order_tolerance or 0.0))
    degree = min(degree for degree, pruned in orders.items() if pruned.path.min() <= adequate)

    low, high = bins.knots[:, 0].copy(), bins.knots[:, -1].copy()
    terms, problem, kept = orders[degree].forward.terms, orders[degree].forward.problem, orders[degree].kept
    terms = [terms[j] for j in kept]
    if settings.smooth:
        terms, problem = _refit(smooth_terms(terms, low, high), sample, y, bins.ranges)
        kept = list(range(len(terms)))
    problem, coefficients = problem.subset(kept)
    coefficients = np.ascontiguousarray(coefficients * scale / [[_unit(term, bins.ranges)] for term in terms])
    coefficients[0] += mean
    spline, variance = Spline(tuple(terms), coefficients), float(np.mean(scale**2))
    return SplineFit(spline, low, high, degree, orders, problem, variance, scale)


def _unit(term: Term, ranges: Floats) -> float:
    return math.prod(float(ranges[factor.input]) for factor in term)


def _refit(terms: list[Term], sample: Sample, y: Floats, ranges: Floats) -> tuple[list[Term], ReducedProblem]:
    """Least squares on new terms, without those that the others span."""
    fit, rows, root = IncrementalQR(y, len(terms)), sample.x.T.copy(), np.sqrt(sample.weights)
    columns = (Spline((term,), np.array([[1 / _unit(term, ranges)]])).predict(rows)[:, 0] for term in terms)
    return [term for term, column in zip(terms, columns, strict=True) if fit.add(column * root)], fit.reduced()


def _check_size(sample: Sample, settings: SplineSettings) -> None:
    (inputs, rows), targets = sample.x.shape, len(sample.y)
    terms = min(settings.max_terms, rows + 1)
    parents = terms if settings.max_degree > 1 else 1
    tables = parents * inputs * min(settings.max_knots, rows) * (2 + targets)
    needed = 8 * (tables + rows * (terms + parents + targets) + terms**2) + 6 * inputs * rows
    if needed > MAX_WORKING_BYTES:
        raise ValueError(
            f"{rows} rows, {inputs} inputs and max_terms={settings.max_terms} could need {needed / 1e9:.0f} GB "
            f"of working memory, and the limit is {MAX_WORKING_BYTES / 1e9:.0f} GB. "
            "Lower max_terms, max_knots or max_degree, or use fewer rows or inputs."
        )
