"""The engine's one pass over the training table, which serves both the soft sensors and the report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from covary.arrays import Floats
from covary.engine import Engine
from covary.judge import Judged
from covary.rows import Reason, Results, Rows
from covary_training.commissioning import PlantHistory
from covary_training.evaluation.alert_log import AlertLog
from covary_training.evaluation.files import CHUNK_VALUES
from covary_training.numerics.series import thinned

SAMPLE_ROWS, SAMPLE_RESULTS = 10_000, 1500
NO_VALUE = int(Reason.MISSING | Reason.INSTRUMENT_RANGE)


class Replay:
    """What is kept of the usable rows as the monitor judges them, in bounded memory."""

    def __init__(self, engine: Engine, history: PlantHistory) -> None:
        usable, tags = np.flatnonzero(history.usable), len(history.tags)
        # Rows with a result are added, so that a map can be coloured by a target that is seldom sampled.
        sampled = np.flatnonzero(np.isfinite(history.results[:, :1]))
        self.rows = np.union1d(
            usable[thinned(len(usable), SAMPLE_ROWS)], sampled[thinned(len(sampled), SAMPLE_RESULTS)]
        )
        self.repaired: Floats = np.empty((len(self.rows), tags))  # on `rows`
        self.missing = np.zeros(tags)  # counts of usable rows
        self.log, self._history = AlertLog(engine), history

    def run(self, rows: Rows) -> Iterator[tuple[Results, Judged]]:
        """Each chunk as it is judged. `rows` are NaN where not usable."""
        units = self._history.units.slices(len(rows.values))
        # Units share their times, so several are charted by row, one after the other.
        timed = isinstance(self._history.table.frame.index, pd.DatetimeIndex) and len(units) == 1
        parts = (Rows._make(None if field is None else field[unit] for field in rows) for unit in units)
        size = CHUNK_VALUES // len(self.missing)
        for results, judged in (chunk for part in parts for chunk in self.log.model.inspect(part, chunk=size)):
            chunk = slice(self.log.rows, self.log.rows + len(judged.steps))
            usable, kept = self._history.usable[chunk], (self.rows >= chunk.start) & (self.rows < chunk.stop)
            self.log.add(rows.values[chunk], results, timed, usable)
            self.missing += np.count_nonzero(results.suspects[usable] & NO_VALUE, axis=0)
            self.repaired[kept] = judged.repaired[self.rows[kept] - chunk.start]
            yield results, judged
