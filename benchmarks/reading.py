"""Time covary's reader and writer beside the libraries' own calls, on a simulated historian export.

python benchmarks/reading.py [--megabytes 500] [--tags 50] [--all]

Exits non-zero if the clean CSV takes over 1.5 times as long as pyarrow needs to give the same file as a pandas frame.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from covary_tables import ReadOptions, read, read_chunks, write

BAR = 1.5
Call = Callable[[], object]


def history(rows: int, tags: int) -> Iterator[pd.DataFrame]:
    random = np.random.default_rng(0)
    levels = random.uniform(10, 900, tags)
    for start in range(0, rows, 50_000):
        minutes = np.arange(start, min(start + 50_000, rows))
        index = pd.Timestamp("2020-01-01") + pd.to_timedelta(minutes, unit="min")
        values = (levels + random.normal(size=(len(index), tags))).round(4)
        yield pd.DataFrame(values, index, [f"TI-{i}.PV" for i in range(tags)])


def compare(name: str, ours: Call, theirs: Call, repeats: int) -> float:
    """Print the best wall and CPU seconds of each, taking turns, and return the ratio of wall times."""
    best = np.full((2, 2), np.inf)
    for _ in range(repeats):
        for i, call in enumerate((ours, theirs)):
            wall, cpu = time.perf_counter(), time.process_time()
            call()
            best[i] = np.minimum(best[i], (time.perf_counter() - wall, time.process_time() - cpu))
    ratios = best[0] / best[1]
    print(f"| {name} | {best[0, 0]:.2f} | {best[1, 0]:.2f} | {ratios[0]:.2f} | {ratios[1]:.2f} |", flush=True)
    return float(ratios[0])


def arrow(path: Path, delimiter: str = ",", decimal: str = ".") -> pd.DataFrame:
    parse, convert = pyarrow.csv.ParseOptions(delimiter=delimiter), pyarrow.csv.ConvertOptions(decimal_point=decimal)
    return pyarrow.csv.read_csv(path, parse_options=parse, convert_options=convert).to_pandas()


def other_forms(clean: Path, repeats: int) -> None:
    frame = read([clean]).frame
    out, parquet = clean.with_name("out.csv"), clean.with_name("history.parquet")
    scoring = ReadOptions(find_sentinels=False)
    compare("CSV in chunks", lambda: sum(1 for _ in read_chunks([clean], scoring)), lambda: arrow(clean), repeats)
    compare("Write CSV", lambda: write([frame], out), lambda: pyarrow.csv.write_csv(pa.table(frame), out), repeats)
    write([frame], parquet)
    compare("Parquet", lambda: read([parquet]), lambda: pyarrow.parquet.read_table(parquet).to_pandas(), repeats)
    out.write_bytes(clean.read_bytes() + b"2040-01-01 00:00:00" + b",I/O Timeout" * frame.shape[1] + b"\n")
    compare("Status text in every tag", lambda: read([out]), lambda: arrow(out), repeats)
    frame.to_csv(out, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    compare("Semicolons, decimal commas, local dates", lambda: read([out]), lambda: arrow(out, ";", ","), repeats)
    write([frame[: len(frame) // 4].melt(var_name="tag", ignore_index=False)], out)
    compare("Long", lambda: read([out]), lambda: arrow(out).pivot(index="time", columns="tag", values="value"), repeats)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--tags", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--all", action="store_true", help="also time other formats, streaming and writing")
    arguments = parser.parse_args()
    rows = int(arguments.megabytes * 1e6 / (20 + 8.8 * arguments.tags))
    with tempfile.TemporaryDirectory() as folder:
        clean = Path(folder) / "history.csv"
        write(history(rows, arguments.tags), clean)
        if not np.array_equal(read([clean]).frame.to_numpy(), arrow(clean).iloc[:, 1:].to_numpy()):
            sys.exit("The two readers disagree.")
        print(f"{clean.stat().st_size / 1e6:.0f} MB, {rows:,} rows, {arguments.tags} tags\n")
        print("| Task | covary, s | library, s | ratio | ratio of CPU time |\n| --- | --- | --- | --- | --- |")
        ratio = compare("Clean CSV", lambda: read([clean]), lambda: arrow(clean), arguments.repeats)
        if arguments.all:
            other_forms(clean, arguments.repeats)
    return int(ratio > BAR)


if __name__ == "__main__":
    sys.exit(main())
