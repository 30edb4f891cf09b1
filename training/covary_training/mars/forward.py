"""The forward pass, F91 algorithm 2: grow a model that is too large, one knot at a time."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.mars import search
from covary_training.mars.binning import Bins
from covary_training.mars.least_squares import Criterion, IncrementalQR, ReducedProblem, effective_rows
from covary_training.mars.sample import Sample
from covary_training.mars.spline import Factor, Shape, Term
from covary_training.mars.threads import ParallelFor

# The accepted chance that a run of noise attracts a knot, F91 equations 43 and 45.
SPAN_RISK = 0.05
# Products are nonzero in corners, where rows are few and have much leverage, so their ends are guarded further in.
INTERACTION_ENDSPAN = 2
# An error below this share of the targets' variance is rounding.
EXACT = 1e-20
# Candidates closer than this share of the error are tied, and the earliest parent and input wins.
TIE = 1e-10
# A term whose leverage lies in fewer rows than this many endspans must owe its gain to at least SUPPORTERS rows.
NARROW_ENDSPANS = 6
SUPPORTERS = 4
# A row dominates when its squared error is over this share of the total, and its error so many times the others'.
DOMINANT_SHARE, GROSS = 1 / 8, 6.0
# Growth stops when GCV is this many times that of the mean alone.
HOPELESS_GCV = 11


class Stop(StrEnum):
    """Why the forward pass ended."""

    MAX_TERMS = "reached max_terms"
    SMALL_IMPROVEMENT = "the best new term raised R² by less than min_improvement"
    EXPLAINED = "R² is within min_improvement of 1"
    NO_CANDIDATE = "no new term lowers the error"
    TOO_FEW_ROWS = "too few rows to support more terms"
    CONSTANT_TARGET = "the target is constant"


@dataclass(frozen=True)
class SplineSettings:
    """The parameters of `MARS` that a fit reads."""

    max_degree: int
    max_terms: int
    min_improvement: float = 0.001
    minspan: int | None = None
    endspan: int | None = None
    new_tag_penalty: float = 0.0
    prefer_linear: bool = True
    penalty: float | None = None
    max_knots: int = 256
    order_tolerance: float | None = None
    smooth: bool = False
    n_jobs: int | None = 1


@dataclass(frozen=True)
class ForwardStep:
    """One line of the knot-placement trace."""

    terms: tuple[int, ...]  # numbers of the terms added; the constant is 0
    parent: int
    rss: float


@dataclass(frozen=True)
class ForwardResult:
    terms: list[Term]
    steps: list[ForwardStep]
    stop: Stop
    problem: ReducedProblem  # with each factor divided by its input's range
    dominant: Bools  # the rows that dominated the error before any step


class ForwardPass:
    def __init__(self, sample: Sample, y: Floats, bins: Bins, settings: SplineSettings, criterion: Criterion) -> None:
        """`y` holds the standardised targets times the root of the weights."""
        self.sample, self.bins, self.settings, self.criterion = sample, bins, settings, criterion
        capacity = min(settings.max_terms, y.shape[1] + 1)
        self.fit = IncrementalQR(y, capacity)
        self.terms: list[Term] = []
        self.parents: dict[int, search.Candidates] = {}  # by term number
        self.searched_terms = 0
        self.gains = np.zeros((capacity, len(sample.x), 2))
        self.unused = np.ones(len(sample.x), np.bool_)
        self.varying = max(int((bins.counts > 1).sum()), 1)
        self.endspan = int(settings.endspan or 3 - math.log2(SPAN_RISK / self.varying))
        constant = np.sqrt(sample.weights)
        self.fit.add(constant)
        self._enter((), constant)
        self.steps = [ForwardStep((0,), 0, self.fit.rss)]
        self.dominant = np.zeros(len(constant), np.bool_)

    def run(self, parallel_for: ParallelFor) -> ForwardResult:
        stop = self._grow(parallel_for)
        # A last step that did not earn its place is dropped; the leading block of a QR decomposition stands alone.
        size, full = self.steps[-1].terms[-1] + 1, self.fit.reduced()
        problem = ReducedProblem(full.factor[:size, :size], full.fits[:size], self.steps[-1].rss)
        return ForwardResult(self.terms[:size], self.steps, stop, problem, self.dominant)

    def _grow(self, parallel_for: ParallelFor) -> Stop:
        total, least = self.fit.rss, self.settings.min_improvement
        if total == 0:
            return Stop.CONSTANT_TARGET
        hopeless = HOPELESS_GCV * self.criterion.gcv(total, 1) if least > 0 else np.inf
        # As with earth's nk, a step uses up two terms even when it adds one.
        for _ in range((self.settings.max_terms - 1) // 2):
            before, size = self.fit.rss, len(self.terms)
            if self.criterion.parameters(size + 1) >= self.criterion.rows:
                return Stop.TOO_FEW_ROWS
            self._note_dominant()
            self._search(parallel_for)
            parent = self._extend()
            if len(self.terms) == size:
                return Stop.NO_CANDIDATE
            if before - self.fit.rss < least * total:
                return Stop.SMALL_IMPROVEMENT
            self.steps.append(ForwardStep(tuple(range(size, len(self.terms))), parent, self.fit.rss))
            if self.fit.rss <= max(least, EXACT) * total:
                return Stop.EXPLAINED
            if self.criterion.gcv(self.fit.rss, len(self.terms)) > hopeless:
                return Stop.TOO_FEW_ROWS
        return Stop.MAX_TERMS

    def _note_dominant(self) -> None:
        squares, weights = np.einsum("tn,tn->n", self.fit.residuals, self.fit.residuals), self.sample.weights
        rows = np.flatnonzero(squares > DOMINANT_SHARE * self.fit.rss * weights)
        others = (self.fit.rss - squares[rows].sum()) / self.criterion.rows
        rows = rows[squares[rows] > GROSS**2 * others * weights[rows]]
        self.dominant[rows] |= weights[rows].sum() < min(self.endspan, self.criterion.rows / self.endspan)

    def _search(self, parallel_for: ParallelFor) -> None:
        known, columns, fits = self.searched_terms, self.fit.columns, self.fit.fits
        spans = {number: self._spans(number) for number in self.parents if number >= known}

        def work(first: int, end: int) -> None:
            for number, parent in self.parents.items():
                if number in spans:
                    search.open_candidates(parent, self.bins, self.sample.weights, spans[number], first, end)
                since = 0 if number in spans else self.fit.targets + known
                search.update_candidates(parent, self.bins, columns, fits, since, first, end)

        parallel_for(work)
        self.searched_terms = len(self.terms)

    def _spans(self, number: int) -> search.Spans:
        rows = float(np.einsum("i,i", self.sample.weights, self.parents[number].column != 0))
        minspan = int(self.settings.minspan or -math.log2(-math.log1p(-SPAN_RISK) / (self.varying * rows)) / 2.5)
        if number == 0:
            return search.Spans(max(minspan, 1), self.endspan, 0)
        return search.Spans(max(minspan, 1), INTERACTION_ENDSPAN * self.endspan, self.endspan)

    def _extend(self) -> int:
        """Add the best sound candidate's terms, and return its parent's number."""
        while (best := self._best()) is not None:
            if self._try(*best):
                return best[0]
        return 0

    def _try(self, number: int, i: int) -> bool:
        """Add a candidate, or withdraw it for resting on too few rows.

        Spans count rows, which is not enough: nearly all of a hinge's weight can lie on two outliers in a corner.
        """
        parent, weights, size = self.parents[number], self.sample.weights, len(self.terms)
        straight = parent.knots[i] == parent.lines[i] or not self._knot_pays(*self.gains[number, i])
        knot = float(self.bins.knots[i, parent.lines[i] if straight else parent.knots[i]])
        rising = parent.column * ((self.sample.x[i] - knot) / self.bins.ranges[i])
        if straight:
            columns = {Shape.LINE: rising}
        else:
            columns = {Shape.ABOVE: np.maximum(rising, 0), Shape.BELOW: np.maximum(-rising, 0)}
        if number and not straight:
            for shape, column in columns.items():
                if effective_rows(column, weights) < self.endspan:
                    self._withdraw(number, i, shape)
                    return False
        added = {shape: column for shape, column in columns.items() if self.fit.add(column)}
        if added and (number or not straight) and self._chases_outliers():
            self.fit.truncate(size)
            upper = 2 * parent.knots[i] > parent.lines[i] + self.bins.counts[i]
            self._withdraw(number, i, Shape.LINE if straight else Shape.ABOVE if upper else Shape.BELOW)
            return False
        for shape, column in added.items():
            self._enter((*self.terms[number], Factor(i, knot, shape)), column)
        self.unused[i] = False
        return True

    def _chases_outliers(self) -> bool:
        """Whether the newest column has its leverage in a few rows, and owes its gain to fewer still."""
        column, weights = self.fit.columns[-1], self.sample.weights
        if effective_rows(column, weights) >= NARROW_ENDSPANS * self.endspan:
            return False
        fits = self.fit.fits[len(self.fit.columns) - 1]
        shares = column * (fits @ self.fit.residuals + (fits @ fits) * column)  # of the gain, by row
        supporters = shares.sum() ** 2 / (shares**2 / weights).sum()
        # Any weak term has few supporters. It is the outliers' doing when the usual F statistic is much larger.
        f_statistic = shares.sum() * self.criterion.rows / (self.fit.rss + shares.sum())
        return bool(supporters < min(SUPPORTERS, self.endspan / 2, f_statistic / 2))

    def _best(self) -> tuple[int, int] | None:
        """The parent's number and the input."""
        rss, gains = self.fit.rss, self.gains[: len(self.terms), :, search.PAIR_GAIN]
        lack_of_fit = np.maximum(rss - gains, 0) * (1 + self.settings.new_tag_penalty * self.unused)  # F91 section 5.3
        lack_of_fit[gains <= TIE * rss] = np.inf
        best = lack_of_fit.min()
        return None if best == np.inf else divmod(int((lack_of_fit <= best + TIE * rss).argmax()), gains.shape[1])

    def _withdraw(self, number: int, i: int, side: Shape) -> None:
        """Withdraw the best knot and all beyond it on one side, or for a line the whole input."""
        parent = self.parents[number]
        if side is Shape.LINE:
            parent.lines[i], parent.gains[i] = search.CLOSED, 0.0
            return
        knot = parent.knots[i]
        beyond = slice(knot, None) if side is Shape.ABOVE else slice(parent.lines[i] + 1, knot + 1)
        parent.tables[i, search.NORM, beyond] = np.inf
        search.update_candidates(parent, self.bins, self.fit.columns, self.fit.fits, len(self.fit.columns), i, i + 1)

    def _knot_pays(self, line_gain: float, pair_gain: float) -> bool:
        """Whether GCV prefers the hinge pair to the plain line."""
        rss, size = self.fit.rss, len(self.terms)
        if pair_gain - line_gain <= 10 * TIE * rss:
            return False
        # With little gain the line is, or might as well be, in the model already, and only the knot is news.
        if not self.settings.prefer_linear or line_gain < pair_gain / 2:
            return True
        return self.criterion.gcv(rss - pair_gain, size + 2) < self.criterion.gcv(rss - line_gain, size + 1)

    def _enter(self, term: Term, column: Floats) -> None:
        number = len(self.terms)
        self.terms.append(term)
        if len(term) < self.settings.max_degree:
            inputs, n_bins = self.bins.knots.shape
            lines = np.where(self.bins.counts > 1, 0, search.CLOSED)
            lines[[factor.input for factor in term]] = search.CLOSED
            tables = np.empty((inputs, search.FIT + self.fit.targets, n_bins))
            self.parents[number] = search.Candidates(
                column, tables, lines, self.gains[number], np.zeros(inputs, np.int64)
            )
