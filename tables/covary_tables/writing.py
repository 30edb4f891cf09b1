"""Frames out to CSV or Parquet, streamed, and all or nothing."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from covary.arrays import Floats
from covary.files import replacing
from covary_tables.account import TableError
from covary_tables.csv_text import NamedColumns, heading, lines
from covary_tables.names import TIME, TIME_TAG
from covary_tables.overlap import ahead
from covary_tables.values.numbers import contiguous


def write(frames: Iterable[pd.DataFrame], path: str | Path, *, inputs: Iterable[str | Path] = ()) -> None:
    """Write frames with the same columns as one file. A failure leaves an earlier file at `path` as it was.

    `inputs` are files that must not be overwritten.
    """
    path = Path(path)
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise TableError(f"{path} is also an input and would be overwritten; choose another output file.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".gz", ".zip", ".bz2", ".zst"):
        raise TableError(f"Cannot write {path.suffix} files; name the output .csv or .parquet.")
    with _replacing(path) as file:
        tables = _tables(frames)
        if (first := next(tables, None)) is None:
            raise TableError(f"There is nothing to write to {path}.")
        alike = itertools.chain([first], tables)
        if path.suffix.lower() == ".parquet":
            schema = _arrow(first).schema
            with pyarrow.parquet.ParquetWriter(file, schema) as writer:
                for table in alike:
                    writer.write_table(_arrow(table).cast(schema))
        else:
            file.write(heading(first))
            writes = map(file.writelines, map(ahead, lines(ahead(alike))))
            if _is_stream(path):  # its reader may stall, and only this thread can be interrupted
                deque(writes, maxlen=0)
            else:
                for _ in ahead(writes):  # to the disk while the next rows are made, and not all at the end
                    os.fsync(file.fileno())


def _is_stream(path: Path) -> bool:
    """A pipe or a device, which cannot be replaced."""
    return path.exists() and not path.is_file()


def _replacing(path: Path) -> AbstractContextManager[BinaryIO]:
    if _is_stream(path):
        return path.open("wb")
    (path := path.resolve()).parent.mkdir(parents=True, exist_ok=True)
    return replacing(path)


def _tables(frames: Iterable[pd.DataFrame]) -> Iterator[NamedColumns]:
    headings = None
    for frame in frames:
        names, columns = list(map(str, frame.columns)), [_plain(column) for _, column in frame.items()]
        if isinstance(frame.index, pd.DatetimeIndex):
            names, columns = [TIME, *(TIME_TAG if n == TIME else n for n in names)], [_plain(frame.index), *columns]
        if len(set(names)) < len(names):
            raise TableError(f"Two columns would be named {max(names, key=names.count)!r}; rename that tag.")
        if names != (headings := headings or names):
            raise TableError("The frames to be written have different columns.")
        yield dict(zip(names, columns, strict=True))


def _arrow(table: NamedColumns) -> pa.Table:
    return pa.table({name: pa.array(column, from_pandas=True) for name, column in table.items()})


def _plain(given: pd.Series | pd.Index) -> Floats | pa.Array:
    if given.dtype == np.float64:
        return given.to_numpy()
    column = contiguous(pa.array(given))
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        return column.cast(pa.timestamp("ns", column.type.tz))
    return column.cast(pa.string()) if column.type in (pa.null(), pa.large_string()) else column
