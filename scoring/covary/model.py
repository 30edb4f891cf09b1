"""A loaded bundle."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from covary.arrays import Floats
from covary.bundle import self_test, storage
from covary.bundle.graphs import GraphSession
from covary.bundle.manifest import SelfTest
from covary.bundle.storage import Bundle, BundleError
from covary.engine import Engine
from covary.rows import Rows

if TYPE_CHECKING:
    import pandas as pd


class Model(Engine):
    def __init__(self, stored: Bundle) -> None:
        self.bundle = stored
        self._graph = GraphSession(stored.graphs["predict"]) if stored.manifest.targets else None
        super().__init__(stored.manifest, stored.learned, self._graph, stored.version)

    def score(
        self, frame: "pd.DataFrame", lab_delay: int | None = None, accept_after: int | None = None
    ) -> "pd.DataFrame":
        """One row of results for each row of `frame`, from a fresh state; one for each unit, if it names them.

        Target columns are ignored, unless `lab_delay` is given: then the value on row i is a lab result for that
        row, which becomes known at row i + lab_delay. With `accept_after`, an alert or suspect that has stood for
        so many rows is accepted as the new normal, as an engineer would do.
        """
        from covary.frames import score_units  # the service runs without pandas

        return score_units(self if accept_after is None else self.accepting_after(accept_after), frame, lab_delay)

    def self_test(self, values: Floats) -> SelfTest:
        return self_test.record(self.bundle, self._graph, values)

    def passes(self, test: SelfTest) -> bool:
        return self_test.passes(self.bundle, self._graph, test)


def load(path: str | Path) -> Model:
    """Open a bundle, and check that its graphs and arrays give the answers that they gave when it was written."""
    stored = storage.read(Path(path))
    test = stored.manifest.self_test
    if test is None:
        raise BundleError(f"{path} has no self-test rows")
    try:
        model = Model(stored)
        same = model.passes(test)
        # So that no call waits for numba.
        model.step(model.fresh_state(), Rows(np.array(test.values, dtype=np.float64)))
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BundleError(f"{path} cannot be run: {error}") from error
    if not same:
        raise BundleError(f"{path} fails its self-test: it no longer gives the answers that it gave in training")
    return model
