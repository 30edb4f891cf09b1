"""Noticing a table that holds several units, when none was named."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from covary.names import find, listing
from covary_tables.reading import MOST_UNITS

INTERLEAVED = 0.8  # of the rows


def refuse_interleaved(frame: pd.DataFrame, settled: set[str], wanted: Iterable[str]) -> None:
    """Rows of several units that are taken for one lose their lags. Columns with a `settled` role are passed over."""
    for name in wanted:  # the reader gives each unit of a timed file columns of its own
        own = [column for column in frame.columns if column.casefold().startswith(f"{name.casefold()} ")]
        if len(own) > 1 and not find(name, frame.columns):
            raise ValueError(
                f"there is no {name!r}, but there are {listing(own)}. Are these several units? "
                "If so, add --unit-column with the column that names them."
            )
    timed = isinstance(frame.index, pd.DatetimeIndex)
    shared = timed and frame.index.duplicated(keep=False).mean() > INTERLEAVED
    for name in (name for name in frame.columns if not find(name, settled)):
        text = isinstance(frame[name].dtype, pd.CategoricalDtype)
        if not (shared or text):
            continue
        codes, levels = pd.factorize(frame[name])
        if not 1 < len(levels) <= min(MOST_UNITS, len(frame) // 10):
            continue
        if shared:
            found = (~pd.MultiIndex.from_arrays([frame.index, codes]).duplicated(keep=False)).mean() > INTERLEAVED
        else:  # with no shared times, units show only by taking turns
            found = (
                np.mean(codes[len(levels) :] == codes[: -len(levels)]) > INTERLEAVED < np.mean(codes[1:] != codes[:-1])
            )
        if found:
            raise ValueError(
                f"the rows of {listing(map(str, levels))} in column {name!r} are interleaved. Are these several units? "
                f"If so, add --unit-column {name!r}; if not, give that column a role in a config, or --ignore it."
            )
