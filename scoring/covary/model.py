"""A loaded bundle."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from covary import bundle
from covary.arrays import Floats
from covary.bundle import Bundle, BundleError
from covary.engine import Engine
from covary.graphs import Graph
from covary.manifest import SelfTest
from covary.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


class Model(Engine):
    def __init__(self, stored: Bundle) -> None:
        self.bundle = stored
        predict = Graph(stored.graphs["predict"]) if stored.manifest.targets else None
        super().__init__(stored.manifest, stored.learned, predict, stored.version)

    def score(self, frame: "pd.DataFrame", lab_delay: int | None = None) -> "pd.DataFrame":
        """One row of results for each row of `frame`, from a fresh state.

        Target columns are ignored, unless `lab_delay` is given: then the value on row i is a lab result for that
        row, which becomes known at row i + lab_delay.
        """
        from covary.frames import FrameScorer  # the service runs without pandas

        return FrameScorer(self, lab_delay).score(frame)

    def self_test(self, values: Floats) -> SelfTest:
        """The answers of the engine and of the `monitor` graph to some rows, each on the scale of its own spread."""
        results = self.step(self.fresh_state(), Rows(values))[0]
        tags = self.manifest.tags
        mean, scale = np.array([tag.mean for tag in tags]), np.array([tag.scale for tag in tags])
        related = [tag.related for tag in tags]
        decoded = Graph(self.bundle.graphs["monitor"])(np.where(np.isfinite(values), values, mean)[:, related])
        errors = np.array([target.error or 1.0 for target in self.manifest.targets])
        corrected = [(results.corrected - mean) / scale, (decoded - mean[related]) / scale[related]]
        answers = np.hstack([results.indices, results.estimates[:, :, 0] / errors, *corrected])
        return SelfTest(values=_listed(values), answers=_listed(answers))


def load(path: str | Path) -> Model:
    """Open a bundle, and check that it gives the answers that it gave when it was written."""
    stored = bundle.read(Path(path))
    expected = stored.manifest.self_test
    if expected is None:
        raise BundleError(f"{path} has no self-test rows")
    try:
        model = Model(stored)
        answers = np.array(model.self_test(np.array(expected.values, dtype=np.float64)).answers, dtype=np.float64)
        same = np.allclose(answers, np.array(expected.answers, dtype=np.float64), 1e-5, 1e-3, equal_nan=True)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BundleError(f"{path} cannot be run: {error}") from error
    if not same:
        raise BundleError(f"{path} fails its self-test: it no longer gives the answers that it gave in training")
    return model


def _listed(table: Floats) -> tuple[tuple[float | None, ...], ...]:
    return tuple(tuple(float(value) if np.isfinite(value) else None for value in row) for row in table)
