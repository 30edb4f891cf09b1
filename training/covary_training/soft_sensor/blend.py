"""The estimator: a ridge base, corrected by nonlinear members."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import RidgeCV

from covary.arrays import Floats
from covary.manifest import Member
from covary_training.mars import MARS


def _fit(z: Floats, y: Floats) -> tuple[RidgeCV, MARS]:
    ridge = RidgeCV(np.logspace(-3, 3, 7)).fit(z, y)
    return ridge, MARS(2, max_terms=21, clamp=True).fit(z, y - ridge.predict(z))


class Blend(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, X: Floats, y: Floats) -> Self:
        self.mean_, self.scale_ = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
        z = (X - self.mean_) / self.scale_
        self.low_, self.high_ = z.min(axis=0) - 3, z.max(axis=0) + 3
        base, bend = np.empty((2, len(y)))
        for block in np.array_split(np.arange(len(y)), 5):
            ridge, spline = _fit(np.delete(z, block, axis=0), np.delete(y, block))
            base[block], bend[block] = ridge.predict(z[block]), spline.predict(z[block])
        self.weight_ = float(np.clip(bend @ (y - base) / (bend @ bend + 1e-300), 0, 1))
        self.held_out_ = base + self.weight_ * bend
        self.members_ = (
            Member(name="linear", error=np.sqrt(np.mean((y - base) ** 2)), weight=1 - self.weight_),
            Member(name="mars", error=np.sqrt(np.mean((y - base - bend) ** 2)), weight=self.weight_),
        )
        self.ridge_, self.spline_ = _fit(z, y)
        return self

    def predict(self, X: Floats) -> Floats:
        z = np.clip((X - self.mean_) / self.scale_, self.low_, self.high_)
        return np.asarray(self.ridge_.predict(z) + self.weight_ * self.spline_.predict(z))
