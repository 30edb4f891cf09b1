"""The estimator: a ridge base, and nonlinear corrections that fade as a row leaves the training data."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

import numpy as np

from covary.arrays import Floats
from covary.bundle.manifest import Feature, Member
from covary_training.numerics.blas import single_blas_thread
from covary_training.numerics.onnx_builder import GraphBuilder
from covary_training.numerics.parallel import in_chunks
from covary_training.numerics.rows import standardise
from covary_training.numerics.series import rms
from covary_training.soft_sensor.folds import Fold, contiguous_folds
from covary_training.soft_sensor.inputs import is_present
from covary_training.soft_sensor.link import Identity, Link, choose_link
from covary_training.soft_sensor.members.miscalibration import unit_offsets
from covary_training.soft_sensor.ridge import fit_base
from covary_training.soft_sensor.settings import ModelSettings
from covary_training.soft_sensor.validation import FeatureFacts, validate


class Blend:
    """Validates each member on contiguous blocks of rows, which must be in time order. See docs/methods/predictions.md.

    Attributes
    ----------
    members_ : each member's own held-out error and its weight, "linear" first.
    held_out_ : the blend's prediction of each training row, by members that had not seen that row's block.
    members_held_out_ : (rows, members) the same for each member on its own.
    others_held_out_ : (rows, members) the same for the blend without each member.
    line_held_out_ : the same for a straight line with no link, which is what the kind "linear" serves.
    """

    def __init__(self, settings: ModelSettings | None = None) -> None:
        self.settings = settings

    def fit(
        self,
        x: Floats,
        y: Floats,
        folds: Sequence[Fold] = (),
        features: Sequence[Feature] = (),
        signs: Mapping[str, float] | None = None,
    ) -> Self:
        """`features` describe the columns; by default each is a tag of its own. `signs` hold tags' gains to ±1."""
        settings = self.settings or ModelSettings()
        z, self.mean_, self.scale_ = standardise(x)
        target, mean, scale = standardise(y)
        self.target_mean_, self.target_scale_ = float(mean), float(scale)
        folds = folds or contiguous_folds(np.arange(len(z)), settings.folds, settings.gap or 0)
        features = features or [Feature(tag=str(j)) for j in range(x.shape[1])]
        columns = FeatureFacts(
            unit_offsets([f.tag if f.level is None else None for f in features], self.scale_, settings.seed),
            is_present(features),
            np.array([(signs or {}).get(f.tag, 0.0) for f in features]),
        )
        with single_blas_thread():
            lines, line_errors = fit_base(z, target, folds, columns.present)
            self.link_: Link = Identity()
            if settings.kind != "linear":
                self.link_, lines = choose_link(z, target, folds, columns.present, (lines, line_errors))
            validation = validate(z, self.link_(target), lines, folds, columns, settings)
        self.predictor_, self.weights_, self.sensor_drift_ = (
            validation.predictor,
            validation.weights,
            validation.sensor_drift,
        )
        self.held_out_ = self._natural(validation.held_out)
        self.members_held_out_ = self._natural(validation.members_held_out)
        self.others_held_out_ = self._natural(validation.others_held_out)
        self.line_held_out_ = (target - line_errors) * scale + mean
        self.members_ = self.members(lambda held_out: rms(held_out - y))
        return self

    def members(self, error: Callable[[Floats], float]) -> tuple[Member, ...]:
        """With `error` as the measure of held-out predictions."""
        columns = zip(self.weights_.items(), self.members_held_out_.T, self.others_held_out_.T, strict=True)
        return tuple(
            Member(name=name, error=error(own), weight=weight, error_without=None if np.isnan(rest[0]) else error(rest))
            for (name, weight), own, rest in columns
        )

    def predict(self, x: Floats) -> Floats:
        return self._natural(in_chunks(lambda part: self.predictor_((part - self.mean_) / self.scale_), x))

    def _natural(self, u: Floats) -> Floats:
        return self.link_.inverse(u) * self.target_scale_ + self.target_mean_

    def add_to(self, graph: GraphBuilder, rows: str) -> str:
        predictor, bounds = self.predictor_, self.predictor_.bounds
        z = graph.clip(graph.node("Div", graph.node("Sub", rows, self.mean_), self.scale_), bounds.low, bounds.high)
        y = predictor.base.add_to(graph, z)
        if predictor.region and predictor.correction.expansions:
            z = z if predictor.free.all() else graph.node("Mul", z, predictor.free.astype(np.float64))
            limit = bounds.max_correction
            correction = graph.node("Clip", predictor.correction.add_to(graph, z), -limit, limit)
            y = graph.node("Add", y, graph.node("Mul", correction, predictor.region.add_trust(graph, z)))
        y = self.link_.add_inverse(graph, graph.node("Clip", y, bounds.least, bounds.most))
        return graph.node("Gemm", y, [[self.target_scale_]], [self.target_mean_])
