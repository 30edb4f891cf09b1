"""Every member fitted without each block in turn, and the mixture that their held-out errors justify."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from covary.arrays import Bools, Floats
from covary_training.numerics.parallel import in_chunks, in_threads
from covary_training.numerics.series import rms, thinned
from covary_training.soft_sensor.basis import BasisModel, Line, weighted_sum
from covary_training.soft_sensor.folds import EVERYTHING, Fold, improvement_bound
from covary_training.soft_sensor.members.miscalibration import affordable_drift
from covary_training.soft_sensor.members.recipes import LAST_RESORT, RECIPES, UNAVERAGED, member_names
from covary_training.soft_sensor.members.region import TrustedRegion, trust
from covary_training.soft_sensor.members.training_set import TrainingSet
from covary_training.soft_sensor.monotone import fit_monotone
from covary_training.soft_sensor.settings import ModelSettings
from covary_training.soft_sensor.stacking import stacking_weights

INPUT_MARGIN = 3.0  # standard deviations past its training range at which a feature is held
OUTPUT_MARGIN = 0.75  # of the target's range
CORRECTION_MARGIN = 2.0  # times the base's largest miss in training
WHOLE_ROWS = 3  # times `selection_rows`: the most that members learn from when no block is left out
EXACT = 1e-5  # of the target's spread: below any instrument's resolution
LEAST_WEIGHT = 0.04
JUDGED_ROWS, FAR_WORSE = 4000, 3.0
CURVED = 0.75  # a plant is strongly curved if a member leaves less than this of the base's error
CLEAR_GAIN = 0.01  # the share of the error by which the blend must beat the base


@dataclass(frozen=True)
class Bounds:
    """In standardised units."""

    low: Floats
    high: Floats
    least: float
    most: float
    max_correction: float  # to the base

    @classmethod
    def of(cls, z: Floats, y: Floats, base: BasisModel) -> "Bounds":
        margin, correction = OUTPUT_MARGIN * np.ptp(y), CORRECTION_MARGIN * np.abs(y - base(z)).max()
        return cls(
            z.min(axis=0) - INPUT_MARGIN, z.max(axis=0) + INPUT_MARGIN, y.min() - margin, y.max() + margin, correction
        )


@dataclass(frozen=True)
class Predictor:
    """A base, and a correction to it that is bounded and fades outside the region."""

    base: BasisModel
    correction: BasisModel
    free: Bools  # (f,) the features that the correction may read
    region: TrustedRegion | None
    bounds: Bounds

    def __call__(self, z: Floats) -> Floats:
        z, bounds = np.clip(z, self.bounds.low, self.bounds.high), self.bounds
        y = self.base(z)
        if self.region and self.correction.expansions:
            correction = np.clip(self.correction(z * self.free), -bounds.max_correction, bounds.max_correction)
            y += correction * trust(self.region.novelty(z * self.free))
        return np.clip(y, bounds.least, bounds.most)


class FeatureFacts(NamedTuple):
    """What is known of the features beforehand."""

    offsets: Floats  # (draws, f) calibration errors of one standard deviation
    present: Bools  # (f,) those with no lag
    signs: Floats  # (f,) the way that the target must move with each, or 0


@dataclass(frozen=True)
class CrossValidation:
    predictor: Predictor
    weights: dict[str, float]  # "linear" first
    sensor_drift: float
    held_out: Floats
    members_held_out: Floats  # (n, members) each on its own
    others_held_out: Floats  # (n, members) the blend without each; NaN unless members compete


def validate(
    z: Floats, y: Floats, lines: list[Line], folds: Sequence[Fold], columns: FeatureFacts, settings: ModelSettings
) -> CrossValidation:
    """`lines` are the free base's, as `fit_base` gives them."""
    free, names, splits = columns.signs == 0, member_names(settings), [*folds, EVERYTHING]
    if free.all():
        table, curves = z, [BasisModel(())] * len(splits)
    else:
        table, (lines, curves) = z * free, fit_monotone(z, y, folds, columns.signs)

    def prepare(k: int) -> tuple[TrainingSet, Predictor]:
        rows, base = splits[k].learned(len(y)), BasisModel((lines[k], *curves[k].expansions))
        bounds = Bounds.of(z[rows], y[rows], base)
        rows = rows[thinned(len(rows), settings.selection_rows * (1 if k < len(folds) else WHOLE_ROWS), seed=k)]
        return TrainingSet.of(table, y - curves[k](z), rows, lines[k]), Predictor(
            base, BasisModel(()), free, None, bounds
        )

    prepared = in_threads(prepare, range(len(splits)))
    training_sets, bases = [training for training, _ in prepared], [base for _, base in prepared]
    drift, offsets = settings.sensor_drift or 0.0, columns.offsets * free
    if settings.sensor_drift is None and names:
        drift = affordable_drift(training_sets, folds, offsets)
    training_sets = [training.miscalibrated(offsets, drift) for training in training_sets]
    regions = [TrustedRegion.of(training) if names else None for training in training_sets]

    def member(job: tuple[str, int]) -> Predictor:
        (name, k), bags = job, settings.bags
        fits = [
            RECIPES[name](training_sets[k].bag(b, bags), settings, settings.seed + k * bags + b) for b in range(bags)
        ]
        correction = weighted_sum([*((1 / bags, fit) for fit in fits), (-1.0, BasisModel((lines[k],)))])
        return replace(bases[k], correction=correction, region=regions[k])

    def fitted(jobs: list[tuple[str, int]]) -> dict[tuple[str, int], Predictor]:
        return dict(zip(jobs, in_threads(member, jobs), strict=True))

    def held_out(name: str) -> Floats:
        return np.hstack([in_chunks(fits[name, k], z[fold.held]) for k, fold in enumerate(folds)])

    fits = {("linear", k): base for k, base in enumerate(bases)} | fitted(list(product(names, range(len(folds)))))
    names = ("linear", *names)
    alone = np.column_stack([held_out(name) for name in names])
    if settings.kind == "auto" and min(map(rms, y - alone.T)) < CURVED * rms(y - alone[:, 0]):
        # It is nearly always used, so its fit to all rows, the longest, starts at once.
        fits |= fitted([(LAST_RESORT, k) for k in reversed(range(len(splits)))])
        names, alone = (*names, LAST_RESORT), np.column_stack([alone, held_out(LAST_RESORT)])
    mixture, others = np.eye(len(names))[-1], np.full(alone.shape, np.nan)
    if settings.kind == "auto":
        mixture = _mixture(y[:, None] - alone)
        for j in range(len(names)):
            rest = np.delete(alone, j, axis=1)
            others[:, j] = rest @ (_weights(y[:, None] - rest) if mixture[j] else np.delete(mixture, j))
    weights = dict(zip(names, mixture.tolist(), strict=True))
    used = [name for name in names[1:] if weights[name]]
    fits |= fitted([(name, len(folds)) for name in used if (name, len(folds)) not in fits])

    def served(name: str, k: int) -> BasisModel:
        if name not in UNAVERAGED:
            return fits[name, k].correction
        return BasisModel((*fits[name, len(folds)].correction.expansions, lines[-1], lines[k].times(-1.0)))

    blends = [
        replace(base, correction=weighted_sum((weights[name], served(name, k)) for name in used))
        for k, base in enumerate(bases)
    ]
    predictor = _committee([replace(blend, region=regions[-1]) for blend in blends], z, y)
    return CrossValidation(predictor, weights, drift, alone @ mixture, alone, others)


def _committee(blends: list[Predictor], z: Floats, y: Floats) -> Predictor:
    """The folds' models and, last, that of all rows, averaged, so that no one period decides a slope or a bend.

    One that misses all rows by far more than the last does lacks a whole operating mode, and is left out.
    """
    rows = thinned(len(y), JUDGED_ROWS)
    whole = blends[-1]
    errors = np.array([rms(y[rows] - replace(blend, bounds=whole.bounds)(z[rows])) for blend in blends])
    blends = [blend for blend, error in zip(blends, errors, strict=True) if error <= FAR_WORSE * errors[-1]]
    return replace(
        whole,
        base=weighted_sum((1 / len(blends), blend.base) for blend in blends),
        correction=weighted_sum((1 / len(blends), blend.correction) for blend in blends),
    )


def _weights(errors: Floats) -> Floats:
    weights = stacking_weights(errors)
    weights[weights < LEAST_WEIGHT] = 0.0  # not worth its time online
    return weights / float(weights.sum())


def _mixture(errors: Floats) -> Floats:
    """The base alone, which comes first, unless the blend beats it."""
    weights = _weights(errors)
    if rms(errors[:, 0]) < EXACT or improvement_bound(errors[:, 0], errors @ weights, caution=0.0) < CLEAR_GAIN:
        return np.eye(1, len(weights)).ravel()
    return weights
