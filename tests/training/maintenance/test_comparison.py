"""What `compare`, `promote` and `rebaseline` make of a candidate."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import covary
from covary.bundle import provenance
from covary.evidence import Translation
from covary.frames import to_rows
from covary.rows import Rows
from covary.schema import Schema
from covary_training.maintenance.sensitivity import smallest_faults
from tests import plants
from tests.training.maintenance.bundles import contents, edited, history, later, learned, run, version


def refused(candidate, *arguments):
    before = contents("live")
    output = run("promote", candidate, "live", *arguments, code=1)
    assert "Keep the live model" in output and contents("live") == before
    return output


def figure(output, name):
    return [float(text) for text in re.search(rf"^ +{name} +([\d.]+)%? +([\d.]+)", output, re.MULTILINE).groups()]


def test_the_figures_are_those_of_scoring_the_file(here):
    output, frame = run("compare", "live", "second", "later.csv", "-o", "pages/both.html"), later()
    for k, name in enumerate(("live", "second")):
        out = covary.load(name).score(frame)
        assert figure(output, "y error")[k] == pytest.approx(np.sqrt(((out["y"] - frame["y"]) ** 2).mean()), rel=1e-3)
        assert figure(output, "good rows")[k] == pytest.approx(100 * (out["status"] == "good").mean(), abs=0.06)
    assert "Promote the candidate" in output and version("live") == version("first")
    assert version("second") in Path("pages/both.html").read_text()


def test_the_smallest_fault_lies_between_one_that_is_missed_and_one_that_is_caught(trained):
    model, frame = covary.load(trained / "first"), later()
    size = smallest_faults(model, [to_rows(model.schema, frame)], {"T3": 1.0})["T3"].size
    for factor, caught in ((0.5, False), (2.0, True)):
        out = model.score(frame.assign(T3=frame["T3"] + factor * size * (np.arange(len(frame)) >= 200)))
        assert (plants.flagged(out)[200:230].mean() > 0.5) == caught


@pytest.mark.parametrize("times", [True, False])
def test_rows_that_either_has_learned_are_left_out(here, times):
    pd.concat([history(0), history(1), later()]).to_csv("all.csv", index=times)
    output = run("compare", "live", "second", "all.csv")
    assert "On 400 rows" in output and "The candidate was trained on 1,000 of the 2,400 rows" in output
    history(1).to_csv("own.csv", index=times)
    output = refused("second", "own.csv")
    assert "There are 0 running rows that neither" in output and "good rows" not in output


def test_rows_of_the_training_days_count_only_if_the_user_vouches_for_them(here):
    history(1).round(2).to_csv("rounded.csv")
    assert "On 0 rows" in refused("second", "rounded.csv")
    assert "On 0 rows" in refused("second", "second.csv", "--unseen")
    plants.timed(later(), "2026-03-02").to_csv("sister.csv")
    assert "add --unseen" in refused("second", "sister.csv")
    assert "On 400 rows" in run("promote", "second", "live", "sister.csv", "--unseen")


def test_a_long_history_is_known_again_from_any_part_and_in_any_pieces(trained):
    manifest, values = covary.load(trained / "first").manifest, plants.linear(21_000, 5).to_numpy()
    usable = np.arange(20_000) % 1000 > 12
    record = provenance.record("training", manifest, Rows(values[:20_000]), usable)
    manifest = manifest.model_copy(update={"learned_from": (record,)})
    assert record.stride > 1
    seen = provenance.Recogniser(manifest)(Rows(values[7003:].round(12)))
    assert seen[:12_997][usable[7003:]].all() and not seen[12_997 + record.stride :].any()
    recognise = provenance.Recogniser(manifest)
    assert all(recognise(Rows(row[None])).item() for row in values[13:200])


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda m: m["targets"][0].update(minimum=49.5), "error of y"),
        (lambda m: m["limits"].update(instant=3.0, smoothed=3.0), "is in alert on"),
        (lambda m: m.update(verdict="fail", forced=True), "failed in training"),
        (lambda m: m.update(running="T0 > 100"), "gives no answer on"),
        (lambda m: m.update(pace_limit=1.001), "the pace of the rows or its lab bias on"),
    ],
)
def test_a_candidate_that_is_worse_in_one_way_is_refused(here, edit, complaint):
    assert complaint in refused(edited("first", "worse", edit), "later.csv")


def test_an_interval_that_is_too_narrow_is_refused(here):
    quiet = history(1)
    quiet["y"] = covary.load("first").score(quiet)["y"] + 0.02 * np.random.default_rng(0).normal(size=len(quiet))
    learned(quiet, here / "narrow")
    assert "90% interval holds" in refused("narrow/model", "later.csv")


def test_a_candidate_that_is_blind_on_one_tag_is_refused(here):
    noisy = history(1)
    noisy["T3"] += 0.4 * np.random.default_rng(0).normal(size=len(noisy))
    learned(noisy, here / "blind")
    assert re.search(r"larger fault before it notices one on T3 \([^)]*\)\.", refused("blind/model", "later.csv"))


def test_one_mistyped_lab_value_does_not_hide_a_worse_error(here):
    later().assign(y=lambda f: f["y"].where(np.arange(len(f)) != 100, 5000.0)).to_csv("typo.csv")
    output = refused(edited("first", "worse", lambda m: m["targets"][0].update(minimum=49.5)), "typo.csv")
    assert "error of y" in output and "left out: 1." in output


@pytest.mark.parametrize(
    ("frame", "complaint"),
    [
        (later().drop(columns="y"), "y has 0 lab results"),
        (later().assign(y=lambda f: f["y"].iloc[::40]), "y has 10 lab results"),
        (later(60), "There are 60 running rows"),
        (later().drop(columns="T4"), "too few values to try a fault on T4"),
        (later().assign(T4=lambda f: f["T4"] + 3), "Both models suspect T4"),
    ],
)
def test_a_comparison_that_could_not_run_is_not_passed(here, frame, complaint):
    frame.to_csv("poor.csv")
    assert complaint in refused("second", "poor.csv")


def test_no_evidence_and_other_tags_or_targets_are_not_passed(here):
    assert "nothing to compare the two on" in refused("second")
    plants.trained(history(1).drop(columns=["T9", "y"]), here / "other")
    output = refused("other/model", "later.csv")
    assert "would refuse calls that name: T9" in output and "does not estimate: y" in output
    assert "also needs T9" in run("shadow", "start", "live", "other/model", code=1)


def test_every_unit_counts(here):
    pd.concat([later().assign(line="A"), later(300).assign(line="B")]).to_csv("two.csv")
    assert "On 700 rows" in run("compare", "live", "second", "two.csv", "--unit-column", "line")


def test_a_bundle_that_does_not_record_its_rows(here):
    def forget(manifest):
        del manifest["learned_from"], manifest["trained_on"]

    edited("second", "old", forget)
    assert "add --unseen" in refused("old", "later.csv")
    pd.concat([history(1), later()]).to_csv("both.csv")
    assert "On 400 rows" in (output := run("compare", "live", "old", "both.csv")) and "--unseen" not in output
    assert "vouches" in run("promote", "old", "live", "later.csv", "--unseen")


def test_levels_are_matched_by_name(trained):
    manifest = covary.load(trained / "first").manifest

    def schema(levels, order):
        tags = [manifest.tags[0].model_copy(update={"levels": levels}), manifest.tags[1]]
        return Schema(manifest.model_copy(update={"tags": tuple(tags[::order])}))

    rows = Rows(np.array([[0, 5], [1, 6], [2, 7], [-1, 8], [np.nan, 9.0]]))
    values = Translation(schema(("a", "b", "c"), 1), schema(("c", "a"), -1))(rows).values
    np.testing.assert_array_equal(values, [[5, 1], [6, -1], [7, 0], [8, -1], [9, np.nan]])


def test_new_limits_show_their_cost_and_get_their_own_report(here):
    noisy = later(700)
    noisy.iloc[:400, 3] += 0.4 * np.random.default_rng(0).normal(size=400)
    noisy.to_csv("noisy.csv")
    output = run("rebaseline", "live", "noisy.csv", "--to", "2026-05-01T06:39", "-o", "new")
    approved, others = output.split("On 300 rows")
    assert "On the 400 approved rows" in approved and figure(others, "T3")[1] > 2 * figure(others, "T3")[0]
    assert "notices one on T3" in output and "Keep the live model" in output
    new, report = covary.load("new"), Path("new/report.html").read_text()
    assert new.manifest.parent == version("live") and new.version in report and "notices one on T3" in report
    assert Path("new/config.toml").read_text() == Path("live/config.toml").read_text()
    assert "limits set on 400 rows from 2026-05-01 00:00 to 2026-05-01 06:39" in run("versions", "new")


def test_new_limits_are_not_recommended_on_their_own_rows(here):
    output = run("rebaseline", "live", "later.csv", "-o", "new")
    assert "No other rows were given" in output and "Promote" not in output
    assert "There are 0 running rows" in refused("new", "later.csv")
    assert "On 1,000 rows of second.csv" in run("rebaseline", "live", "later.csv", "--check", "second.csv", "-o", "new")
