"""Files in, one table out."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from covary_tables.options import ReadOptions
from covary_tables.table import Table

_DEFAULTS = ReadOptions()


def read(paths: Sequence[str | Path], options: ReadOptions = _DEFAULTS, *, sparse: Sequence[str] = ()) -> Table:
    frame = pd.concat([pd.read_csv(path, float_precision="round_trip") for path in paths], ignore_index=True)
    frame = frame.rename(columns=str.strip)
    first = frame.columns[0]
    time = options.time or (None if pd.api.types.is_numeric_dtype(frame[first]) else first)
    if time:
        frame.index = pd.DatetimeIndex(pd.to_datetime(frame.pop(time)), name="time").as_unit("ns")
    return Table(frame.apply(pd.to_numeric, errors="coerce").astype(float), time, {}, {}, ())


def read_chunks(
    paths: Sequence[str | Path], options: ReadOptions = _DEFAULTS, *, sparse: Sequence[str] = (), rows: int = 50_000
) -> Iterator[Table]:
    yield read(paths, options, sparse=sparse)
