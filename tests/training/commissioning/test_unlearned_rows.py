"""What is not learned must leave no trace in the model or its report."""

import numpy as np
import pytest

from covary_training.evaluation.files import DataFiles
from covary_training.maintenance.baseline import rebaseline
from tests import plants
from tests.training.report.pages import training_page

DOWN = slice(500, 600)
CALCULATED = {"calculated": {"product": "T0 * T3"}}


def history(fill=None):
    frame = plants.timed(plants.with_target(1500, 0))
    if fill is not None:
        frame.iloc[DOWN] = fill + np.random.default_rng(0).normal(0, 0.1, (100, 11))
    return frame


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return plants.trained(history(), tmp_path_factory.mktemp("unbroken"), ["y"], **CALCULATED)


def width_without(tag, trained):
    later = plants.with_target(200, 1)
    later.loc[100:, tag] = np.nan
    out = trained.model.score(later)[100:]
    return (out["y.high"] - out["y.low"]).mean()


@pytest.mark.parametrize("config", [{}, {"running": "T0 > 50"}, {"exclude": [[500, 599]]}], ids=str)
def test_a_shutdown_changes_neither_gains_nor_influence_nor_the_interval(unbroken, tmp_path, config):
    broken = plants.trained(history(0.0), tmp_path, ["y"], **CALCULATED, **config)
    (ours,), (theirs,) = broken.target_models, unbroken.target_models
    for figures in (lambda e: e.sensor.gains, lambda e: e.sensor.sensitivity, lambda e: e.target.sensitivity):
        assert figures(ours) == pytest.approx(figures(theirs), abs=0.2 * max(figures(theirs).values()))
    assert width_without("T0", broken) == pytest.approx(width_without("T0", unbroken), rel=0.1)


def test_what_excluded_rows_hold_makes_no_difference(tmp_path):
    found = []
    for fill in (None, 0.0, 103.0, np.nan):
        trained = plants.trained(history(fill), tmp_path, ["y"], **CALCULATED, exclude=[[500, 599]])
        sections = training_page(trained, tmp_path).sections
        shown = [sections[name] for name in ("verdict", "accuracy", "model", "sensors", "alerts", "relation", "tags")]
        found.append((trained.model.manifest.model_dump(exclude={"fingerprint"}), shown))
    assert all(each == found[0] for each in found)


@pytest.mark.parametrize("removed", ["stopped", "absent"])
def test_no_move_is_measured_across_a_removed_period(tmp_path, removed):
    frame = plants.timed(plants.linear(4000, 0, noise=0.01, memory=0.99))
    whole = plants.trained(frame, tmp_path).model.manifest
    off = np.arange(4000) % 60 >= 15
    frame[off] = 0.0
    broken = plants.trained(frame[~off] if removed == "absent" else frame, tmp_path, running="T0 > 50").model.manifest
    assert [tag.step for tag in broken.tags] == pytest.approx([tag.step for tag in whole.tags], rel=0.15)


def test_a_held_result_that_shows_again_after_a_shutdown_is_no_new_sample(tmp_path):
    frame = history()
    frame["y"] = frame["y"].where((np.arange(1500) % 25 == 10) & ~np.isin(np.arange(1500), range(500, 600))).ffill()
    frame.iloc[DOWN] = 0.0
    assert np.isnan(plants.trained(frame, tmp_path, ["y"]).history.results[500:610]).all()


def test_gross_outliers_do_not_hide_a_useless_model(tmp_path):
    frame = history().assign(y=np.random.default_rng(0).normal(50, 1, 1500))
    frame.iloc[::300, -1] = 5000.0
    assert plants.trained(frame, tmp_path, ["y"]).model.manifest.verdict == "fail"


def test_new_limits_leave_out_a_shutdown(unbroken, tmp_path):
    history(0.0).to_csv(tmp_path / "approved.csv")
    model = rebaseline(unbroken.model, DataFiles([tmp_path / "approved.csv"]), tmp_path / "new").candidate
    assert min(tag.low for tag in model.manifest.tags) > 90


def test_a_log_targets_errors_are_measured_in_engineering_units(tmp_path):
    frame = plants.linear(600, 0)
    x = frame["T0"] - 100
    frame["y"] = 1000 * np.exp(x - 0.4 * np.abs(x) + np.random.default_rng(0).normal(0, 0.05, 600))
    linear, spline = (
        plants.trained(frame, tmp_path, given={"y": {"log": True}}, model={"kind": kind, "max_lag": 0}).target_models[0]
        for kind in ("linear", "mars")
    )
    assert spline.linear_error == pytest.approx(linear.target.error)
    base, own = (member.error for member in spline.target.members)
    assert own == pytest.approx(spline.target.error) and own < base < linear.target.error  # the base takes a root
