import codecs
import csv
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from covary_tables import TableError, match, read, write


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_what_is_written_reads_back(tmp_path, suffix, zone):
    names = ["=1+1", "'=x" if suffix == ".csv" else "'x", "-dP", "@a", 'say "hi", ok', "a;=b", "time", "status", "°C"]
    index = pd.date_range("2026-03-14", periods=6, freq="1500ms", name="time", tz=zone, unit="ns")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 9)) * 10.0 ** np.arange(-8, 10, 2), index, names)
    frame.iloc[2, 1] = np.nan
    frame["mode"] = pd.Categorical(["=cmd()", "a,b", None] * 2)
    write([frame[:2], frame[2:2], frame[2:]], tmp_path / f"out{suffix}")
    pd.testing.assert_frame_equal(read([tmp_path / f"out{suffix}"]).frame, frame, check_exact=True, check_freq=False)


def test_every_number_reads_back_exactly_beside_any_other_column(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(2**64, size=(30_000, 7), dtype=np.uint64).view(np.float64)
    values[np.isnan(values) | (rng.random(values.shape) < 0.1)] = np.nan
    values[:3, 3], values[-1] = [np.inf, -np.inf, 5e-324], np.nan
    frame = pd.DataFrame(values, columns=list("abcdefg"))
    frame.insert(6, "text", rng.choice(["null", "a]", "x\ny"], len(frame)))
    write([frame[:5], frame[5:]], tmp_path / "out.csv")
    cells = pd.read_csv(tmp_path / "out.csv", dtype=object, keep_default_na=False, na_values=[""])
    found = cells.astype(frame.dtypes)  # Python's own parser, which rounds correctly
    pd.testing.assert_frame_equal(found, frame, check_exact=True)


@pytest.mark.parametrize("values", [[np.nan, 1.0, np.nan, 2.0], [None, "a", "", "b"]])
def test_an_empty_cell_of_a_lone_column_keeps_its_row(tmp_path, values):
    write([pd.DataFrame({"y": values})], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["y"].isna().tolist() == [True, False, True, False]


def test_pandas_and_spreadsheets_see_the_right_types(tmp_path):
    frame = pd.DataFrame({"+x": [-1.0, 2.0], "alert": [True, False], "suspect": ["=A1|b", ""]})
    write([frame], tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["alert"].dtype == bool
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert (rows[0][0], rows[1][2], float(rows[1][0])) == ("'+x", "'=A1|b", -1)


@pytest.mark.parametrize(
    ("name", "mode", "marked"), [("T °C", "Run", True), ("T", "Spülen", True), ("T", "Run", False)]
)
def test_excel_is_told_the_encoding_where_it_matters(tmp_path, name, mode, marked):
    write([pd.DataFrame({name: [1.5], "mode": [mode]})], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().startswith(codecs.BOM_UTF8) == marked
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == {name: [1.5], "mode": [mode]}


def test_a_failure_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.csv").write_text("before")
    with pytest.raises(TableError, match="different columns"):
        write([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], tmp_path / "out.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["before"]


def test_match():
    assert match(" ti-101 ", ["TI-101", "FI-2"]) == "TI-101"
    assert match("t", ["T", "t"]) == "t"
    with pytest.raises(TableError, match="exact name"):
        match("Ab", ["AB", "ab"])
    with pytest.raises(TableError, match="did you mean 'Y-Kappa'"):
        match("kapa", ["Y-Kappa", "ChipRate"])


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_write_to_a_stalled_reader_can_be_interrupted(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    frame, ended = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 8))), threading.Event()

    def stall():
        with pipe.open("rb") as reader:
            reader.read(10_000)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            return ended.wait(10)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with ThreadPoolExecutor(1) as thread:
        in_time = thread.submit(stall)
        with pytest.raises(KeyboardInterrupt):
            write([frame[:1], frame], pipe)
        ended.set()
    signal.signal(signal.SIGUSR1, before)
    assert in_time.result()
