import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from covary.events import events
from covary.frames import FrameScorer, to_rows
from covary.worklist import urgency
from covary_cli.main import main
from covary_training.evaluation.files import DataFiles
from covary_training.evaluation.offset_log import OffsetLog
from covary_training.evaluation.period import Period, score_period
from tests import plants
from tests.training.report.pages import FOREIGN, MARKUP, MATHS, TARGET, assert_inert, period_page, plant


@pytest.fixture
def later():
    return plant(800, seed=1)


def judged(trained, frame, folder, lab_delay=None):
    frame.to_csv(folder / "later.csv")
    period = score_period(trained.model, DataFiles([folder / "later.csv"]), lab_delay)
    return period, {finding.kind: finding for finding in period.findings}


def held(model, frame):
    period = Period(model, None)
    period.add(frame, FrameScorer(model).results(frame))
    period.close()
    return period


def points(period):
    return {finding.kind: finding for finding in period.findings if finding.level != "note"}


def test_score_and_report_give_one_verdict_and_the_same_figures(trained, later, tmp_path):
    period, page = period_page(trained, later, tmp_path)
    assert_inert(page)
    assert page.sections["verdict"].startswith("The model held")
    misses = (trained.model.score(later)[TARGET] - later[TARGET])[3:].dropna()  # it reads three rows back
    assert period.outcomes[0].pairs.error == pytest.approx(np.sqrt(np.mean(misses**2)))
    later.loc[later.index[600:], FOREIGN] += 5
    later.to_csv(tmp_path / "later.csv")
    score, report = (
        CliRunner().invoke(
            main, [command, str(trained.folder), str(tmp_path / "later.csv"), "-o", str(tmp_path / name)]
        )
        for command, name in (("score", "out.csv"), ("report", "out.html"))
    )
    assert "Verdict: This period has points to check.\n  CHECK" in score.output
    assert score.output.splitlines()[:-1] == report.output.splitlines()[:-1]
    assert set(pd.read_csv(tmp_path / "out.csv", dtype=str).model_version) == {trained.model.version}


def test_at_most_one_healthy_period_in_twenty_gets_a_check(trained, tmp_path):
    lagged = plants.trained(plants.with_target(1000, seed=0), tmp_path, ["y"]).model
    periods = [held(trained.model, plant(rows, seed)) for seed in range(10, 25) for rows in (200, 600)]
    periods += [held(lagged, plants.with_target(rows, seed)) for seed in range(10, 25) for rows in (60, 600)]
    assert sum(period.log.raised.any() for period in periods) > 5  # or this would prove little
    assert sum(bool(points(period)) for period in periods) <= len(periods) / 20


def test_a_mistyped_result_is_named_and_left_out(trained, later, tmp_path):
    later.loc["2026-01-05 02:00:00", TARGET] = 9.41
    later.loc["2026-01-05 04:00:00", TARGET] = 0.49
    period, page = period_page(trained, later, tmp_path)
    assert_inert(page)
    assert not points(period)
    assert "9.41 at 2026-01-05 02:00" in page.sections["verdict"] and "0.49 at" in page.sections["verdict"]
    assert "2026-01-05 04:00:00 0.49" in page.sections["accuracy"] and "warming up" in page.sections["accuracy"]


@pytest.mark.parametrize(
    ("rows", "kind"),
    [([-4], "implausible"), ([-8, -4], "error"), ([400, 404, 408], "error"), (list(range(8, 800, 16)), "error")],
)
def test_results_that_may_be_real_are_not_passed_over(trained, later, rows, kind):
    later.loc[later.index[rows], TARGET] += 0.2
    assert kind in points(held(trained.model, later))


def test_a_code_for_no_result_is_not_blamed_on_the_model(trained, later):
    later.loc[later.index[200:400:4], TARGET] = 0.0
    assert set(points(held(trained.model, later))) == {"implausible"}


def test_a_short_grave_fault_leads_longer_mild_ones_and_each_suspect_has_its_own_line(trained, tmp_path):
    later = plant(4000, seed=1)
    later.loc[later.index[3600:3646], FOREIGN] += 10
    later.loc[later.index[3620:3640], "feed_flow"] -= 8
    for start in range(100, 3400, 220):
        later.loc[later.index[start : start + 80], "coolant_in_temp"] += 1.2
    period, page = period_page(trained, later, tmp_path)
    first, *others = period.log.episodes()
    assert period.log.raised.sum() > 12 and first.worst.tags[0].tag == FOREIGN
    assert first.episode.rows < max(told.episode.rows for told in others)
    faults = {s.tag.name: s.faults[0] for s in period.suspect_log.suspects()}
    for name, row, size in ((FOREIGN, 3600, 10), ("feed_flow", 3620, -8)):
        fault = faults[name]
        assert (fault.start, fault.worst.cause) == (later.index[row].timestamp(), "offset")
        assert fault.mean_error == pytest.approx(size, rel=0.15)
        assert fault.reading.measured - fault.reading.expected == pytest.approx(size, rel=0.2)
        assert f"{name} {later.index[row]}" in page.sections["sensors"]
        assert f"CHECK {name} had an offset" in page.sections["verdict"]


def test_the_worklist_has_the_offsets_that_stand_at_the_end(trained, later, tmp_path):
    later.loc[later.index[200:260], "feed_flow"] -= 8
    later.loc[later.index[600:], FOREIGN] += 5
    period, page = period_page(trained, later, tmp_path)
    (only,) = period.offset_log.instruments()
    assert (only.tag, only.since, only.trend) == (FOREIGN, later.index[600].timestamp(), 0)
    assert only.offset == pytest.approx(5, rel=0.1)
    assert f"{FOREIGN} suspect: offset +" in page.sections["worklist"]


def test_the_worklist_sizes_a_frozen_tag_by_its_readings_and_a_missing_one_not_at_all(trained, later):
    later.loc[later.index[-60:], FOREIGN] = later[FOREIGN].iloc[-61] + 5
    later.loc[later.index[-60:], MARKUP] = np.nan
    results, log = trained.model.score(later), OffsetLog(trained.model.manifest)
    rows = to_rows(trained.model.schema, later)
    log.add(rows.values, trained.model.step(trained.model.fresh_state(), rows)[0], rows.times)
    found = {each.tag: each for each in log.instruments()}
    assert (found[FOREIGN].fault, found[MARKUP].fault, found[MARKUP].offset) == ("frozen", "missing", 0)
    assert found[FOREIGN].offset == pytest.approx((later[FOREIGN] - results[f"{FOREIGN}.corrected"]).iloc[-1])

    seasonal = replace(found[FOREIGN], fault="", cost=100.0)
    assert sorted([seasonal, found[MARKUP]], key=urgency)[-1] is seasonal


def test_alerts_and_faults_are_the_engines_events(trained, later):
    later.loc[later.index[100:200], FOREIGN] += 5
    later.loc[later.index[400:420], MARKUP] = np.nan
    period, results = held(trained.model, later), FrameScorer(trained.model).results(later)
    raised = [e for e in events(trained.model, to_rows(trained.model.schema, later), results) if e.raised]
    assert sorted((told.raised.time, told.raised.cause) for told in period.log.episodes()) == [
        (e.time, e.cause) for e in raised if e.kind in ("collinearity", "extrapolation")
    ]
    faults = {(s.tag.name, fault.start) for s in period.suspect_log.suspects() for fault in s.faults}
    assert len(faults) >= 2 and faults <= {(e.tags[0].tag, e.onset) for e in raised if e.kind == "suspect"}


@pytest.mark.parametrize("error", [np.linspace(0, 3, 400), np.linspace(0, 12, 400), 6.0])
def test_nothing_vouches_for_a_tag_that_cannot_be_checked(trained, later, tmp_path, error):
    later.loc[later.index[400:], MATHS] += error
    period, page = period_page(trained, later, tmp_path)
    assert not re.search(re.escape(MATHS) + r" read [\d,.]+, expected", " ".join(page.sections.values()))
    advice = [finding.text for finding in points(period).values() if "train again" in finding.text]
    assert advice and all(MATHS in text and "inspect" in text.split("train again")[0] for text in advice)


def test_a_dead_feed_does_not_pass(trained, later):
    later.iloc[600:, :12] = later.iloc[599, :12]
    assert "dead_feed" in points(held(trained.model, later))


def test_a_failed_sensor_is_named_in_the_verdict_and_the_events(trained, later, tmp_path):
    later.loc[later.index[600:], FOREIGN] += 5
    period, page = period_page(trained, later, tmp_path)
    assert_inert(page)
    assert {"suspect", "standing"} <= {finding.kind for finding in period.findings}
    assert f"CHECK {FOREIGN} had an offset of +" in page.sections["verdict"]
    assert "2026-01-05 05:0" in page.sections["alerts"]
    assert f"Sensor fault {FOREIGN} read" in page.sections["alerts"]
    assert re.search(r"sensors disagree [\d,.]+ Sensor fault", page.sections["alerts"])


def test_a_suspect_without_a_corrected_value_is_still_reported(trained, later, tmp_path, monkeypatch):
    step = trained.model.step

    def withholding(*arguments):
        results, state = step(*arguments)
        results.corrected[results.suspects > 0] = np.nan
        return results, state

    monkeypatch.setattr(trained.model, "step", withholding)
    later.loc[later.index[600:], FOREIGN] += 5
    _, page = period_page(trained, later, tmp_path)
    assert_inert(page)
    assert f"Sensor fault {FOREIGN} read" in page.sections["alerts"] and "measured" in page.sections["sensors"]
    assert "no expected value could be found" in page.sections["alerts"]


def test_a_steady_offset_fails_until_lab_results_are_fed_back(trained, later, tmp_path):
    later[TARGET] += 4 * trained.model.manifest.targets[0].error
    period, found = judged(trained, later, tmp_path)
    assert period.verdict == "The model did not hold over this period."
    assert "steady offset" in found["error"].text and "coverage" in found
    assert judged(trained, later, tmp_path, lab_delay=2)[0].outcomes[0].pairs.error < period.outcomes[0].pairs.error / 2


def test_running_elsewhere_is_reported(trained, tmp_path):
    _, found = judged(trained, plant(800, seed=1, excursion=np.ones(800)), tmp_path)
    assert found["extrapolation"].level == "fail"


def test_a_file_at_another_rate_is_pointed_out(trained, later, tmp_path):
    assert "a row every 30 s" in judged(trained, later[::4], tmp_path)[1]["untimely"].text


@pytest.mark.parametrize("rows", [1, 800])
def test_accuracy_that_was_not_checked_does_not_pass(trained, later, tmp_path, rows):
    period, page = period_page(trained, later.drop(columns=[TARGET, MARKUP])[:rows], tmp_path)
    assert_inert(page)
    assert "could not be checked" in period.verdict
    assert f"no value at all for {MARKUP}" in page.sections["verdict"]


def test_a_period_with_no_answers_fails(trained, later, tmp_path):
    later.iloc[:, :10] = np.nan
    period, page = period_page(trained, later, tmp_path)
    assert_inert(page)
    assert (period.findings[0].level, period.findings[0].kind) == ("fail", "too_few_tags")


def test_an_outage_of_all_tags_is_one_point_and_hides_no_fault(trained, later, tmp_path):
    later.iloc[100:200, :11] = np.nan
    later.loc[later.index[500:600], "feed_flow"] = np.nan
    period, found = judged(trained, later, tmp_path)
    assert found["too_few_tags"].level == "check"
    assert [finding.tags for finding in period.findings if finding.kind == "suspect"] == [("feed_flow",)]


def test_a_unit_that_never_ran_is_not_judged(awkward, tmp_path):
    period, page = period_page(awkward, awkward.history.table.frame.assign(flow=0.0), tmp_path)
    assert_inert(page)
    assert "not running on any row" in page.sections["verdict"]
    assert "held" not in period.verdict


def test_rows_with_no_time_are_counted(monitor_only, tmp_path):
    frame = pd.concat([monitor_only.history.table.frame] * 2, ignore_index=True)
    frame.loc[70:, "pressure"] += 60
    _, page = period_page(monitor_only, frame, tmp_path)
    assert_inert(page)
    assert "accuracy" not in page.sections
    assert any(f"row {row} " in page.sections["alerts"] for row in (71, 72))


def test_the_log_does_not_depend_on_how_rows_are_cut(trained, later):
    later.loc[later.index[100:300], FOREIGN] += 5
    later.loc[later.index[700:], MARKUP] -= 40
    later.loc[later.index[200:210], FOREIGN] = np.nan
    later.iloc[240:250, :12] = np.nan
    results = FrameScorer(trained.model).results(later)

    def told(size):
        period = Period(trained.model, None)
        for start in range(0, len(later), size):
            period.add(later[start : start + size], results.part(start, start + size))
        period.close()
        episodes = [(e.start, e.rows, e.peak, e.standing, *rest) for e, *rest in period.log.episodes()]
        suspects = period.suspect_log.suspects()
        faults = [(f.start, f.rows, f.standing, f.worst.time, s.times) for s in suspects for f in s.faults]
        return episodes, faults, period.findings, period.log.reasons, period.log.alerts_on.values.tolist()

    episodes, faults, *_ = whole = told(len(later))
    assert sum(episode[1] for episode in episodes) == results.alerts.sum() > 250
    assert sum(fault[1] for fault in faults) == np.count_nonzero(results.suspects[results.status < 2])
    assert told(4) == told(37) == whole


def test_the_command(trained, later, tmp_path):
    later.to_csv(file := tmp_path / "later.csv")
    before = file.read_bytes()

    def run(*options):
        return CliRunner().invoke(main, ["report", str(trained.folder), str(file), *map(str, options)])

    done = run("--lab-delay", 3, "-o", tmp_path / "new" / "out.html")
    assert done.exit_code == 0 and "Verdict: The model held" in done.output
    assert "fed back 3 rows after" in (tmp_path / "new" / "out.html").read_text("utf-8")
    (tmp_path / "link.html").hardlink_to(file)
    for output, message in ((file, "name it later.html"), (tmp_path / "link.html", "would be overwritten")):
        refused = run("-o", output)
        assert refused.exit_code == 1 and message in refused.output
    assert file.read_bytes() == before
