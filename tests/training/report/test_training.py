import re
from dataclasses import replace

import matplotlib
import numpy as np
import pandas as pd
import pytest

from covary_training.evaluation.tag_trust import critical_tags
from covary_training.evaluation.wording import number
from covary_training.findings import Finding, verdict
from covary_training.report.response import new_probe, response
from covary_training.report.training import write_training_report
from tests import plants
from tests.training.report.pages import FOREIGN, MARKUP, MATHS, TARGET, UNIT, assert_inert, training_page


@pytest.fixture(scope="module")
def page(trained, tmp_path_factory):
    return training_page(trained, tmp_path_factory.mktemp("page"))


def test_the_verdict_leads_and_compares_with_a_linear_model(trained, page):
    (estimate,) = trained.target_models
    assert next(iter(page.sections)) == "verdict"
    assert page.sections["verdict"].startswith(verdict(trained.findings))
    for fact in (number(estimate.target.error), number(estimate.linear_error), *(f.text for f in trained.findings)):
        assert fact in page.sections["verdict"]
    assert trained.model.version in page.sections["sign-off"]


def test_a_failure_and_a_better_linear_model_are_said_plainly(trained, tmp_path):
    (estimate,) = trained.target_models
    worse = replace(estimate, linear_error=estimate.target.error / 2)
    failed = replace(trained, target_models=(worse,), findings=(Finding("fail", "weak", "Too weak."),))
    text = training_page(failed, tmp_path).sections["verdict"]
    assert text.startswith("Not fit to deploy.")
    assert "A linear model does better" in text and "FAIL Too weak." in text


def test_it_says_that_small_steps_are_let_go_only_where_the_plant_wanders(tmp_path):
    for allowance in (0.0, 0.1):
        fitted = plants.trained(plants.linear(600, 0), tmp_path, monitor={"n_hidden": 0, "drift_allowance": allowance})
        text = training_page(fitted, tmp_path).sections["sensors"]
        assert ("named only for a while" in text) == bool(allowance)


def test_every_section_is_there_and_names_stay_text(page):
    assert_inert(page)
    assert page.size < 500_000
    for name in (MARKUP, MATHS, FOREIGN, UNIT):
        assert name in page.sections["tags"]
    assert TARGET in page.sections["accuracy"]
    for heading in ("gains and lags", "Acts after", "expected +", "curves", "Surface", "PC-MARS model", "Loadings"):
        assert heading in page.sections["model"]
    for heading in ("VIF", "NLFA saliency", "Factor map"):
        assert heading in page.sections["relation"]


def test_a_tag_that_nothing_backs_up_is_critical(trained, page):
    assert MATHS in [tag.name for tag in critical_tags(trained.model.manifest.tags, trained.model.manifest.targets[0])]
    assert f"{MATHS} Critical" in page.sections["sensors"]
    assert "reactor_temp_b Harmless" in page.sections["sensors"]


def test_a_curve_recovers_the_function_behind_it(trained):
    (estimate,) = trained.target_models
    probe = new_probe(trained.inputs, estimate)
    own, other = probe.columns(MATHS), probe.columns(MARKUP)[0]

    class Known:
        def predict(self, table):
            return np.sin(table[:, own].mean(axis=1)) + table[:, other] ** 2

    known = replace(estimate, sensor=replace(estimate.sensor, estimator=Known()))
    x, y = replace(probe, fitted=known).curve(MATHS)
    np.testing.assert_allclose(y - y[0], np.sin(x) - np.sin(x[0]), atol=1e-6)


def test_a_pure_delay_reads_as_one_and_a_mistyped_result_is_named(tmp_path):
    frame = plants.timed(plants.linear(800, seed=0))
    frame["feed"] = plants.factors(800, seed=5)[:, 0]
    frame["y"] = 2 * frame["feed"].shift(10) + frame["T0"] + np.random.default_rng(0).normal(0, 0.1, 800)
    frame.loc["2026-03-01 05:00", "y"] = 1004.5
    page = training_page(plants.trained(frame, tmp_path, ["y"]), tmp_path)
    assert re.search(r"feed [\d.]+ \+(2\.0|1\.9)\d 10 min T0 [\d.]+ \S+ at once", page.sections["model"])
    assert "1004.5 at 2026-03-01 05:00" in page.sections["verdict"]
    assert "2026-03-01 05:00 1004.5" in page.sections["accuracy"]


def test_tags_whose_effects_cancel_get_no_curve_and_can_still_be_checked(tmp_path):
    rng = np.random.default_rng(0)
    level, band, water = rng.normal(size=(3, 300))
    frame = pd.DataFrame({f"x{j}": level + 0.01 * (-1) ** j * band + rng.normal(0, 1e-3, 300) for j in range(6)})
    frame = frame.assign(water=water, wet=water + rng.normal(0, 0.2, 300), fat=band + water + rng.normal(0, 0.02, 300))
    run = plants.trained(frame, tmp_path, ["fat"])
    drawn = response(run.model.manifest, new_probe(run.inputs, run.target_models[0]), {})
    assert [driver.name for driver, _ in drawn.curves] == ["water"]
    page = training_page(run, tmp_path)
    assert "x0 †" in page.sections["model"] and "small MARS" not in page.sections["model"]
    assert "8 of 8 tags can be checked" in page.sections["verdict"]
    assert "water, which the other tags can check" in page.sections["verdict"]
    assert "no other tag" not in page.sections["verdict"]


def test_fifty_rows_with_no_time_and_no_target(monitor_only, tmp_path):
    page = training_page(monitor_only, tmp_path)
    assert_inert(page)
    assert "no target" in page.sections["verdict"]
    assert not {"accuracy", "model"} & set(page.sections)
    assert "row 50" in page.sections["relation"]


def test_logs_modes_and_shutdowns(awkward, tmp_path):
    page = training_page(awkward, tmp_path)
    assert_inert(page)
    assert page.sections["verdict"].startswith("Not fit to deploy.")  # one target is pure noise
    assert "×/÷" in page.sections["accuracy"] and "by level" in page.sections["model"]
    assert "Rows not learned from" in page.sections["alerts"]
    assert "Rows learned from 380 of 400" in page.sections["data"]
    assert "far input 9,999,999." in page.sections["tags"]


def test_effective_intervals_are_given_in_time(trained, tmp_path):
    drawn = replace(trained, history=replace(trained.history, intervals={"feed_flow": 20.0}))
    assert "feed_flow 10 min" in training_page(drawn, tmp_path).sections["data"]


def test_the_page_is_reproducible_whatever_the_plot_settings(monitor_only, tmp_path):
    write_training_report(monitor_only, tmp_path / "a.html")
    with matplotlib.rc_context({"text.usetex": True, "lines.marker": "x"}):
        write_training_report(monitor_only, tmp_path / "b.html")
        assert matplotlib.rcParams["text.usetex"]
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
