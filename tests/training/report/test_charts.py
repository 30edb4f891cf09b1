import re

import numpy as np
import pytest

from covary_training.evaluation.buckets import MOST, Envelope, run_length
from covary_training.evaluation.pairs import Pairs
from covary_training.evaluation.wording import number, percent, signed, span
from covary_training.report.accuracy import over_time, parity
from covary_training.report.canvas import Timeline, chart_style
from covary_training.report.charts import index_chart, surface_chart


@pytest.mark.parametrize("rows", [1, MOST, MOST + 1, 2 * MOST, 20_011])
def test_an_envelope_is_the_same_however_rows_arrive(rows):
    rng = np.random.default_rng(rows)
    values = np.where(rng.random((rows, 2)) < 0.3, np.nan, rng.normal(size=(rows, 2)))
    envelope, width = Envelope(), run_length(rows)
    for piece in np.split(values.copy(), np.sort(rng.integers(0, rows, 12))):
        envelope.add(piece)
    runs = [values[start : start + width, 1] for start in range(0, rows, width)]
    assert len(runs) <= MOST
    np.testing.assert_array_equal(envelope.trace(1).low, [np.fmin.reduce(run) for run in runs])
    np.testing.assert_array_equal(envelope.trace(1).high, [np.fmax.reduce(run) for run in runs])


@pytest.mark.parametrize("noise", [0.01, 0.8])
def test_one_spike_in_a_million_rows_is_drawn_in_its_place(noise):
    index = noise * np.random.default_rng(0).random(1_000_000)
    index[750_000] = 3.0
    runs = Envelope(np.column_stack([np.arange(len(index)), index]))
    with chart_style():
        chart = index_chart(Timeline(runs.trace(0).low, runs.trace(0).high, False), runs.trace(1))
    path = max(re.findall(r' d="([^"]*)"', chart), key=len)
    x, y = np.array(re.findall(r"[ML](-?[\d.]+) (-?[\d.]+)", path), float).T
    assert (x[y.argmin()] - x.min()) / np.ptp(x) == pytest.approx(0.75, abs=0.005)
    assert np.median(y) - y.min() > 70  # of 118 pixels
    assert len(chart) < 30_000


def test_a_million_lab_results_stay_small():
    lab, estimate = np.random.default_rng(0).normal(size=(2, 1_000_000))
    pairs = Pairs(np.arange(len(lab)) * 30.0, lab, estimate, estimate - 1, estimate + 1, True)
    with chart_style():
        assert len(over_time(pairs, None)) + len(parity(pairs)) < 150_000


def test_nothing_is_drawn_across_a_gap():
    places = np.r_[0:100, 900:1000].astype(float)
    line = Timeline(places, places, False)
    assert np.flatnonzero(np.isnan(line.broken(places)[1])).tolist() == [100]
    np.testing.assert_allclose(line.stretches(np.ones(200, bool)), [(5, 99), (896, 99)], atol=1)


@pytest.mark.parametrize("level", [0.0, 0.3, np.nan])
def test_a_surface_that_is_flat_but_for_rounding_is_drawn(level):
    grid, z = np.arange(4.0), np.full((4, 4), level)
    z[0, 0] *= 1 + 4e-16
    with chart_style():
        chart, edges = surface_chart(grid, grid, z)
    assert chart.startswith("<svg") and (np.diff(edges) > 0).all()


def test_wording():
    assert [number(value) for value in (0, 0.0012345, -99.96, 1234567.8, np.nan)] == [
        *("0", "0.00123", "−100", "1,234,568", "–")
    ]
    assert number(1e7 + 0.123, scale=0.1) == "10,000,000.123"
    assert [signed(value, 1) for value in (0.5, 0.001, -0.001)] == ["+0.50", "0.00", "0.00"]
    assert " ".join(map(percent, (0, 1e-6, 0.012, 0.5, 0.9999, 1))) == "0% <0.1% 1.2% 50% >99.9% 100%"
    assert [span(1, None), span(3, 30), span(300, 30), span(30, 86400)] == ["1 row", "90 s", "2.5 h", "30 days"]
