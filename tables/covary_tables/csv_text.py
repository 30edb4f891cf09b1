"""Tables as CSV text. Numbers get the fewest digits that read back exactly."""

import itertools
import re
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from covary.arrays import Floats
from covary.text import escape
from covary_tables.time.timestamps import EPOCH_TICKS

NamedColumns = dict[str, Floats | pa.Array]  # numbers stay where they lie, which for results is row by row
BATCH_CELLS = 1 << 17  # so that a batch's text stays in cache
_NEEDS_QUOTES = re.compile(r'[,;"\t\r\n]')  # a spreadsheet splits at semicolons and tabs in some locales


def heading(first: NamedColumns) -> bytes:
    line = ",".join(map(_cell, first))
    texts = [column for column in first.values() if isinstance(column, pa.StringArray)]
    plain = all(pc.all(pc.string_is_ascii(column), min_count=0).as_py() for column in texts)
    # Excel takes a file for UTF-8 only by its byte-order mark. ASCII goes without, as some programs stumble on it.
    return f"{line}\n".encode("utf-8" if plain and line.isascii() else "utf-8-sig")


def lines(tables: Iterable[NamedColumns]) -> Iterator[Iterator[pa.Buffer]]:
    """Each table's rows, in pieces that are made as they are asked for."""
    units = list(EPOCH_TICKS)
    for table in tables:
        parts: list[pa.Array | list[Floats]] = []  # a column as text, or adjacent columns of numbers
        for numeric, group in itertools.groupby(table.values(), lambda column: isinstance(column, np.ndarray)):
            columns = list(group)
            parts += [columns] if numeric else [_text(column, units) for column in columns]
        count, size = max(map(len, table.values()), default=0), max(BATCH_CELLS // max(len(table), 1), 256)
        yield map(partial(_joined, parts), [slice(start, start + size) for start in range(0, count, size)])


def _cell(text: str) -> str:
    text = escape(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _text(column: pa.Array, units: list[str]) -> pa.Array:
    """`units` are those of time that have lost nothing so far, the coarsest first; any that would now are removed."""
    if pa.types.is_timestamp(column.type):
        ticks = column.drop_null().cast(pa.int64()).to_numpy()
        while (ticks % EPOCH_TICKS[units[0]]).any():
            del units[0]
        column = column.cast(pa.timestamp(units[0], column.type.tz))
    elif pa.types.is_string(column.type):
        distinct = column.unique().drop_null()
        column = pa.array(map(_cell, distinct.to_pylist()), pa.string()).take(pc.index_in(column, distinct))
    return column.cast(pa.string()).fill_null("")


def _joined(parts: list[pa.Array | list[Floats]], rows: slice) -> pa.Buffer:
    cells = [_numbers([c[rows] for c in part]) if isinstance(part, list) else part[rows] for part in parts]
    if len(cells) == 1:  # readers skip a blank line, which would move every later row up
        cells = [pc.if_else(pc.equal(cells[0], ""), '""', cells[0])]
    separated = [piece for cell in cells for piece in (cell, ",")]
    text = pc.binary_join_element_wise(*separated[:-1], "\n", "")
    return text.buffers()[2][: pc.sum(pc.binary_length(text)).as_py()]


def _numbers(columns: list[Floats]) -> pa.Array:
    """Each row's numbers with commas between. orjson writes them four times as fast as Arrow, as [[1.0,null],[...]]."""
    block = np.ascontiguousarray(np.array(columns).T)
    if np.isinf(block).any():  # for which JSON has no word
        cells = (pa.array(column, from_pandas=True).cast(pa.string()).fill_null("") for column in columns)
        return pc.binary_join_element_wise(*cells, ",")
    text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)
    text = text.translate(None, b"nul") if np.isnan(block).any() else text
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("]"))[:-1]
    edges = np.column_stack([np.append(2, ends[:-1] + len("],[")), ends]).astype(np.int32)
    rows_and_gaps = pa.StringArray.from_buffers(edges.size - 1, pa.py_buffer(edges), pa.py_buffer(text))
    return rows_and_gaps.take(np.arange(0, edges.size, 2))
