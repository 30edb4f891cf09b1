"""Several like units as one table: each unit's rows in time order, and one unit after the other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from covary.names import listing
from covary_tables import Table
from covary_tables.combine.stacking import stack_frames


@dataclass(frozen=True)
class Units:
    column: str | None = None
    names: tuple[str, ...] = ("",)
    starts: tuple[int, ...] = (0,)  # rows of the table

    def slices(self, rows: int) -> list[slice]:
        return [slice(*ends) for ends in pairwise([*self.starts, rows])]


def stacked(column: str, tables: Mapping[str, Table]) -> tuple[Table, Units]:
    first, *others = tables.values()
    for name, table in tables.items():
        if odd := sorted(set(table.frame.columns) ^ set(first.frame.columns)):
            raise ValueError(
                f"units {name!r} and {next(iter(tables))!r} need the same tags, and differ in {listing(odd)}"
            )
    frame = stack_frames([table.frame for table in tables.values()])
    times = first.frame.index.append([table.frame.index for table in others])
    frame = frame.set_axis(times if first.time_column else pd.RangeIndex(len(frame)))
    starts = np.cumsum([0, *(len(table.frame) for table in tables.values())])[:-1]
    sizes = listing(f"{name} ({len(table.frame):,} rows)" for name, table in tables.items())
    codes = {tag: tuple(dict.fromkeys(c for t in tables.values() for c in t.sentinels.get(tag, ()))) for tag in frame}
    summary, sentinels = (*first.summary[:-1], f"Read as units: {sizes}."), {tag: c for tag, c in codes.items() if c}
    account = list(tables.values())[-1].account  # each table's includes those before it
    whole = replace(first, frame=frame, sentinels=sentinels, account=account, summary=summary)
    return whole, Units(column, tuple(tables), tuple(starts.tolist()))
