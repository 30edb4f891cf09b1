"""History as the stores would hold it, with no server."""

from itertools import pairwise

import numpy as np
import pytest

from covary.events import events
from covary.frames import to_rows
from covary.rows import Results
from covary_service.history import reading
from covary_service.history.journal import KEPT, TAIL_ROWS, Journal, file_items, results_of
from covary_service.history.records import Columns
from covary_service.registry import ServedModel
from covary_training.reactor import simulate
from tests.service import plant


def recorded(rows, edges):
    model, served, journal, items = plant.model(), ServedModel("reactor", plant.model()), None, {}
    before, state = None, model.fresh_state()
    for start, stop in pairwise(edges):
        part = rows.part(start, stop)
        results, state = model.step(state, part)
        journal, added = served.recorder.after_rows(
            journal, (before, state), part.values, results, events(model, part, results)
        )
        before, journal = state, Journal.from_bytes(journal.to_bytes())
        file_items(items, added)
    history = reading.unstored(served, journal)
    for stream, own in items.items():
        history.items[stream][:0] = [item.data for item in own]
    return history


def long_run(count):
    rows, j = to_rows(plant.model().schema, simulate(count, 3)), plant.model().schema.position(plant.failing_tag().name)
    rows.values[100:104, j] += 8.0
    rows.values[250:330, j] -= 8.0
    return rows


def test_history_is_the_same_however_the_rows_are_cut_into_calls():
    rows = long_run(701)
    whole = recorded(rows, [0, 701])
    for edges in range(702), [0, 1, 4, 100, 101, 102, 255, 256, 600, 699, 701]:
        cut = recorded(rows, edges)
        for name in whole.trend().dtype.names:
            np.testing.assert_allclose(cut.trend()[name] * 1.0, whole.trend()[name] * 1.0, 1e-3, 1e-6, err_msg=name)
        summary = [
            [(e.id, e.time, e.event.kind, e.event.row, e.event.episode) for e in h.entries] for h in (cut, whole)
        ]
        assert summary[0] == summary[1] and len(summary[0]) > 8
        assert cut.episodes.rows.tolist() == whole.episodes.rows.tolist()
        np.testing.assert_allclose(
            cut.episodes.sums, whole.episodes.sums, rtol=0.05, atol=1e-3 * whole.episodes.sums.max()
        )
        for entry in (entry for entry in cut.entries if entry.event.raised):
            row = entry.event.row - 1
            np.testing.assert_array_equal(
                cut.around(entry.event).measured, rows.values[row - TAIL_ROWS : row + TAIL_ROWS + 1]
            )
        last = results_of(cut.journal.last_row)
        for name, wanted in zip(Results._fields, plant.expected(rows), strict=True):
            np.testing.assert_allclose(getattr(last, name) * 1.0, wanted[-1:] * 1.0, 1e-6, 1e-9, err_msg=name)


def test_the_trend_is_bounded_and_thinning_loses_no_alert():
    rows = long_run(5000)
    history, results = recorded(rows, range(0, 5001, 500)), plant.expected(rows)
    trend, kept = history.trend(), KEPT["trend-1"] - TAIL_ROWS
    np.testing.assert_array_equal(trend.times[-kept:], rows.times[-kept:])
    np.testing.assert_allclose(trend.estimates, results.estimates[trend.number - 1])
    assert len(trend) < 3 * kept and trend.number[0] == 128 and not results.alerts[127, 0]
    assert trend.alerts[0, 0] and trend.indices[0, 0] == pytest.approx(results.indices[:128, 0].max())
    assert len(history.items["trend-1"]) <= 2


def test_the_points_answer_for_every_row_also_where_two_levels_meet():
    rows = plant.healthy(2101)
    rows.values[140:150, plant.model().schema.position(plant.failing_tag().name)] += 8.0  # after the point of row 128
    trend, results = recorded(rows, [0, 2101]).trend(), plant.expected(rows)
    starts = np.append(0, trend.number[:-1])
    np.testing.assert_array_equal(trend.indices, np.fmax.reduceat(results.indices, starts))
    np.testing.assert_array_equal(trend.alerts, np.logical_or.reduceat(results.alerts, starts))


def test_a_replay_from_the_start_replaces_those_times_and_a_late_row_is_left_out():
    rows = plant.healthy(100)
    rows.times[50:] = rows.times[20:70].copy()
    rows.times[90] = rows.times[0]
    times = recorded(rows, [0, 100]).trend().times
    assert (np.diff(times) >= 0).all() and times[0] == rows.times[0] and len(times) >= 68


def test_another_model_reads_history_by_name():
    history, tags = recorded(plant.healthy(20), [0, 20]), plant.model().schema.tags
    other = Columns("other", ("new", tags[3], tags[0]), ("viscosity", "concentration"))
    points, old = other.opened("point", history.items["trend-1"]), history.trend()
    np.testing.assert_array_equal(points.measured, np.c_[np.full(20, np.nan), old.measured[:, [3, 0]]])
    np.testing.assert_array_equal(points.estimates[:, 1], old.estimates[:, 0])
    assert history.journal.in_columns(other).last_row.measured[0, 2] == old.measured[-1, 0]
