"""The commands, as a user runs them."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from tqdm import tqdm

import covary
import covary_training
from covary_cli.main import main
from tests import plants

QUICK = '[model]\nkind = "linear"\n[monitor]\nn_hidden = 0\n'


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plants.timed(plants.with_target(800, 0)).to_csv("history.csv")
    plants.timed(plants.with_target(400, 1), "2026-05-01").to_csv("later.csv")
    (tmp_path / "quick.toml").write_text(QUICK)
    return tmp_path


def train(*arguments, code=0):
    return run("train", "history.csv", "--target", "y", "--config", "quick.toml", "-o", "model", *arguments, code=code)


def test_score_writes_what_python_gives_and_prints_a_backtest(here):
    assert "Verdict: Fit to deploy" in train("--ignore", "T9")
    assert "inside the 90% interval" in run("score", "model", "later.csv", "--lab-delay", 5, "-o", "out.csv")
    expected = covary.load("model").score(pd.read_csv("later.csv"), lab_delay=5)
    written = pd.read_csv("out.csv", dtype={"suspect": str}).drop(columns="time").fillna({"reason": "", "suspect": ""})
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    assert "T9.corrected" not in written
    run("score", "model", "later.csv", "--lab-delay", 5, "--columns", "Y, status,*.CORRECTED,y", "-o", "few.csv")
    chosen = ["time", "y", "status", *expected.filter(like=".corrected")]
    pd.testing.assert_frame_equal(pd.read_csv("few.csv"), pd.read_csv("out.csv")[chosen])
    for wrong, message in (("statsu", "did you mean 'status'"), ("T[12].*", "no result column fits")):
        assert message in run("score", "model", "later.csv", "--columns", wrong, "-o", "none.csv", code=1)
    assert not (here / "none.csv").exists()


def test_the_verdict_and_the_next_command_come_first_and_the_members_on_request(here):
    words = ["train", "history.csv", "--target", "y", "--config", "quick.toml", "-o", "my model"]
    plain = CliRunner().invoke(main, words).stdout
    verdict, _, command = plain.splitlines()[:3]
    assert verdict == "Verdict: Fit to deploy." and "sigmoidal" not in plain and "WEIGHT" not in plain
    assert "Wrote later.html" in run(*shlex.split(command.replace("LATER", "later"))[1:])
    assert "MEMBER  ERROR" in (detailed := run(*words, "--verbose")) and "sigmoidal" in detailed


def test_json_is_all_that_comes_on_standard_output(here):
    def told(*words, code=0):
        result = CliRunner().invoke(main, [*words, "--json"], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout, parse_constant=pytest.fail)

    trained = told("train", "history.csv", "--target", "y", "--config", "quick.toml", "-o", "model")
    model = covary.load("model")
    assert (trained["verdict"], trained["version"], trained["rows"]) == ("pass", model.version, 800)
    assert trained["targets"]["y"]["expected_error"] == model.manifest.targets[0].error
    assert told("clean", "later.csv", "-o", "seen.csv")["tags"] == [*plants.TAGS, "y"]
    (unit,) = told("score", "model", "later.csv", "-o", "out.csv")["units"]
    assert unit["status"]["good"] == (pd.read_csv("out.csv")["status"] == "good").sum()
    assert told("compare", "model", "model")["findings"][0]["kind"] == "no_evidence"
    assert told("promote", "model", "live")["change"]["version"] == model.version
    assert [(v["version"], v["place"]) for v in told("versions", "live")["versions"]] == [(model.version, "in service")]
    shuffle_the_lab_values()
    failed = told("train", "history.csv", "--target", "y", "--config", "quick.toml", "-o", "model", code=1)
    assert (failed["verdict"], failed["bundle"]) == ("fail", None)


def test_a_long_file_scored_in_overlapping_chunks_gives_the_same_answers(here, monkeypatch):
    train()
    monkeypatch.setattr("covary_training.evaluation.files.CHUNK_VALUES", 15_000)
    plants.timed(plants.with_target(4000, 1), "2026-05-01").to_parquet("long.parquet")
    run("score", "model", "long.parquet", "-o", "out.parquet")
    expected = covary.load("model").score(pd.read_parquet("long.parquet")).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet").drop(columns="time"), expected, rtol=1e-9)


def test_only_a_terminal_gets_a_bar(here, monkeypatch):
    monkeypatch.setattr("covary_cli.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("tqdm.tqdm", partial(tqdm, mininterval=0))  # or a quick stage would not be drawn
    assert "% |" not in train()
    with CliRunner().isolation():
        streams = type(sys.stderr)
    monkeypatch.setattr(streams, "isatty", lambda _: True)
    assert "training  40% |" in train()
    assert "scoring   0% |" in run("score", "model", "later.csv", "-o", "out.csv")


def test_several_files_a_period_and_a_delay_in_time(here):
    assert "history.csv: 800 rows; layout wide; time from time" in train().split("Learned from")[0]
    later = pd.read_csv("later.csv")
    later[:150].to_csv("first.csv", index=False)
    later[150:].to_csv("second.csv", index=False)
    period = ["--from", "2026-05-01T01:00", "--to", "2026-05-01 04:59"]
    run("score", "model", "second.csv", "first.csv", *period, "--lab-delay", "0.5h", "-o", "out.csv")
    expected = covary.load("model").score(later[60:300], lab_delay=30)
    written = pd.read_csv("out.csv")
    assert written["time"].tolist() == later["time"][60:300].tolist()
    assert written["y"].tolist() == pytest.approx(expected["y"].tolist())
    assert "240 rows" in run("report", "model", "first.csv", "second.csv", *period, "-o", "out.html")
    local = ["--timezone", "Asia/Tokyo", "--from", "2026-05-01T06:00", "--to", "2026-05-01"]
    assert "40 rows:" in run("score", "model", "later.csv", *local, "-o", "out.csv")
    for option, message in (
        (["--from", "2027-01-01"], "no row lies between"),
        (["--from", "01/05/2026"], "write times like"),
        (["--to", "2026-13"], "cannot read --to '2026-13'; write times like 2026-03-14T08:00\n"),
        (["--lab-delay", "soon"], "not a length of time"),
    ):
        assert message in run("score", "model", "later.csv", *option, "-o", "out.csv", code=1)


def test_training_on_a_period_is_training_on_a_file_cut_to_it(here):
    train("--from", "2026-03-01T01:00", "--to", "2026-03-01T10:59")
    chosen, rows = covary.load("model").manifest, pd.read_csv("history.csv", dtype=str)
    assert "no row lies between 2027 and the end" in train("--from", "2027", code=1)
    said = run("retrain", "model", "history.csv", "--from", "2026-03-01T05:00", "--hold-out", 0.4)
    start, end = covary.load("model/candidate").manifest.trained_on
    assert (start, end) == (chosen.trained_on[0] + 240 * 60, chosen.trained_on[0] + 539 * 60) and "On 140 rows" in said
    rows[60:660].to_csv("history.csv", index=False)
    train()
    assert covary.load("model").manifest == chosen


def test_the_command_to_train_again_keeps_the_period(here):
    rows = pd.read_csv("history.csv")
    rows.assign(y=rows["y"].sample(frac=1, random_state=0).to_numpy()).to_csv("history.csv", index=False)
    said = train("--from", "2026-03-01 01:00", "--to", "2026-03-01T10:59", "--force")
    (command,) = (line for line in said.splitlines() if line.startswith("  covary train "))
    assert "Learned from 600 of 600 rows" in run(*shlex.split(command)[1:], "--force")


def test_no_output_overwrites_a_bundle(here):
    train()
    before = {path: path.read_bytes() for path in (here / "model").iterdir()}
    (here / "link.csv").symlink_to(here / "model" / "manifest.json")
    for path in (*before, "link.csv"):
        for command in (["clean"], ["score", "model"], ["report", "model"], ["replay", "--model", "model"]):
            assert "belongs to a model's bundle" in run(*command, "later.csv", "-o", path, code=1)
    assert "would overwrite" in run("rebaseline", "model", "later.csv", "-o", here / "model", code=1)
    assert {path: path.read_bytes() for path in (here / "model").iterdir()} == before
    run("score", "model", "later.csv", "-o", "model/scored.csv")


def test_no_bundle_is_written_at_the_top_of_a_folder_of_models(here):
    shutil.copytree(Path(__file__).parents[2] / "models" / "reactor", here / "models" / "reactor")
    assert "name the model's own, as in models/reactor" in run("train", "history.csv", "-o", "models", code=1)
    assert [path.name for path in (here / "models").iterdir()] == ["reactor"]


def test_a_tag_of_the_model_is_read_whatever_it_looks_like(here):
    for name in ("history.csv", "later.csv"):
        pd.read_csv(name).rename(columns={"T0": "Elapsed"}).to_csv(name, index=False)
    covary_training.train(
        "history.csv", output="model", config="quick.toml", reading={"keep": ["elapsed"]}, report=False
    )
    assert "no value at all" not in run("score", "model", "later.csv", "--keep", "T1", "-o", "out.csv")
    assert "Elapsed.corrected" in pd.read_csv("out.csv")


def test_the_proposed_config_trains_the_same_model_and_edits_are_kept(here):
    train()
    first, config = covary.load("model"), here / "model" / "config.toml"
    assert tomllib.loads(config.read_text())["tags"]["T0"] == {"role": "input"}
    run("train", "history.csv", "--config", config, "-o", "again")
    assert covary.load("again").manifest.files == first.manifest.files
    config.write_text(edited := "# mine\n" + config.read_text())
    train()
    assert config.read_text() == edited


@pytest.mark.parametrize(
    ("config", "arguments", "message"),
    [
        ("", ["--target", "yy"], "did you mean 'y'"),
        ("", ["--ignore", "T11"], "unknown tag 'T11'"),
        ("", ["--target", "y", "--ignore", "y"], "both a target and a tag"),
        ("[model]\nkinds = 1", [], "model.kinds: unknown key"),
        ("[reading]\nsheets = 1", [], "sheets"),
        ("[tags.T0]\nmax_age = '5'", [], "not a length of time"),
        ("running = 'T0 >'", [], "cannot read"),
        ("running = 'T0 < 0'", [], "usable rows"),
        ("exclude = [[1999-01-01, 1999-01-02]]", [], "holds no row"),
        ("[model", [], "not valid TOML"),
    ],
)
def test_bad_requests_name_their_cause(here, config, arguments, message):
    (here / "bad.toml").write_text(config)
    assert message in run("train", "history.csv", "--config", "bad.toml", "-o", "model", *arguments, code=1)
    assert not (here / "model").exists()


def shuffle_the_lab_values():
    frame = pd.read_csv("history.csv")
    frame.assign(y=frame["y"].sample(frac=1, random_state=0).to_numpy()).to_csv("history.csv", index=False)


def test_a_failed_model_leaves_the_folder_alone_unless_forced(here):
    train()
    before = {path: path.read_bytes() for path in (here / "model").iterdir()}
    manifest = covary.load("model").manifest
    assert (manifest.verdict, manifest.forced) == ("pass", False)
    shuffle_the_lab_values()
    output = train(code=1)
    assert "no better than its mean" in output and "model/failed-report.html" in output and "--force" in output
    assert {path: path.read_bytes() for path in before} == before
    assert "This model was not written" in (here / "model" / "failed-report.html").read_text()

    assert "written by force" in train("--force")
    run("rebaseline", "model", "later.csv", "-o", "new")
    for manifest in (covary.load("model").manifest, covary.load("new").manifest):
        assert (manifest.verdict, manifest.forced) == ("fail", True)


def test_a_failed_first_model_makes_no_folder(here):
    shuffle_the_lab_values()
    with pytest.raises(covary_training.NotFitToDeploy, match="no better than its mean") as refusal:
        covary_training.train("history.csv", ["y"], output="models/y", config="quick.toml")
    assert refusal.value.findings[0].kind == "weak"
    assert {path.name for path in (here / "models").iterdir()} == {"y.failed-report.html", "y.failed-config.toml"}


def test_an_empty_file_and_a_missing_bundle(here):
    (here / "empty.csv").touch()
    assert "empty.csv" in run("train", "empty.csv", "-o", "model", code=1)
    assert "not a bundle" in run("score", "nowhere", "later.csv", "-o", "out.csv", code=1)


def test_rebaseline_accepts_an_approved_shift_and_still_catches_faults(here):
    train()
    shifted = plants.timed(plants.with_target(1500, 2), "2026-06-01")
    shifted[plants.TAGS] += 0.3 * (-1) ** pd.RangeIndex(10).to_numpy()
    shifted.iloc[1200:, 3] += 1.5
    shifted.to_csv("shifted.csv")
    run("rebaseline", "model", "shifted.csv", "--to", "2026-06-01T15:00", "-o", "new")
    old, new = covary.load("model"), covary.load("new")
    assert new.bundle.graphs == old.bundle.graphs and old.score(shifted)["collinearity_alert"].mean() > 0.95
    out = new.score(shifted)
    assert plants.flagged(out)[900:1200].mean() < 0.05 and (out["suspect"][1205:] == "T3").mean() > 0.95
    table = run("compare", "model", "new", "shifted.csv")
    assert old.version in table and new.version in table and "y error" in table
    assert "On 599 rows" in table and "The candidate was trained on 901 of the 1,500 rows" in table


def test_rebaseline_will_not_trust_a_sensor_that_reads_wrong(here):
    train()
    plants.timed(plants.with_target(600, 2)).assign(T0=lambda f: f["T0"] + 4).to_csv("wrong.csv")
    assert "would trust T0" in run("rebaseline", "model", "wrong.csv", "-o", "new", code=1)


def test_an_unedited_config_keeps_the_doubts(here):
    plants.with_target(800, 0).assign(twin=lambda f: f["y"] * 2 + f["T0"] / 99).to_csv("history.csv", index=False)
    assert "nearly copies" in train()
    assert "nearly copies" in run("train", "history.csv", "--config", "model/config.toml", "-o", "again")


MANY = """
[defaults]
files = ["history.csv"]
model = {kind = "linear"}
monitor = {n_hidden = 0}
[models.good.targets.y]
[models.wrong.targets.nothing]
[models.watch]
"""


def test_many_models_survive_one_failure_and_a_rerun_skips(here):
    (here / "many.toml").write_text(MANY)
    first = run("train-many", "many.toml", "-o", "models", "--jobs", 1, code=1)
    assert "good: trained" in first and "watch: trained" in first and "wrong: failed. unknown target" in first
    (here / "many.toml").write_text(MANY.replace("nothing", "T0") + "files = ['later.csv']")
    second = run("train-many", "many.toml", "-o", "models", "--jobs", 1)
    assert "good: skipped" in second and "watch: trained" in second and "wrong: trained" in second


def test_many_models_refuse_a_failed_one_unless_forced(here):
    shuffle_the_lab_values()
    (here / "many.toml").write_text(MANY.partition("[models.wrong")[0])
    command = ("train-many", "many.toml", "-o", "models", "--jobs", 1)
    assert "good: trained. Not fit" in run(*command, "--force")
    assert "good: skipped. Not fit" in run(*command, "--force")
    assert "good: failed. Not fit" in run(*command, code=1)


@pytest.mark.servers
@pytest.mark.parametrize("backend", ["processes", "dask"])
def test_many_models_on_real_workers(here, backend):
    from distributed import LocalCluster

    (here / "many.toml").write_text(MANY)
    workers = 2 if backend == "dask" else 0
    with LocalCluster(
        host="127.0.0.1", n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0"
    ) as cluster:
        where = ["--dask", cluster.scheduler_address] if workers else ["--jobs", 2]
        assert "wrong: failed" in run("train-many", "many.toml", "-o", "models", *where, code=1)
        assert bool(cluster.scheduler.n_tasks) == bool(workers)
    assert covary.load("models/good").schema.targets == ("y",)


def test_a_reader_that_stops_early_is_no_error_to_report(here):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed:
        command = [sys.executable, "-m", "covary_cli", "clean", "later.csv", "-o", "out.csv"]
        assert subprocess.run(command, stdout=closed, stderr=subprocess.PIPE).stderr == b""


def test_help_imports_nothing_heavy():
    heavy = {"numpy", "pandas", "numba", "sklearn", "grpc", "matplotlib"}
    code = f"import sys, covary_cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_scoring_imports_no_estimators():
    heavy = {"scipy.stats", "sklearn", "matplotlib"}
    code = f"import sys, covary_training.evaluation.period; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


def test_the_demo_tells_its_story():
    output = run("demo", "--watch", "--rows", 30, "--rate", 1000)
    phases, drifting, moved = output.split("\n\n")[2:5]
    alerts = [line.split("  ")[-1].strip() for line in phases.splitlines()]
    assert alerts == ["ALERT", "none", "sensors disagree", "none", "outside the training range", "none"]
    assert 'covary_collinearity_alert{model="reactor",unit="demo"} 1' in drifting and "named and rebuilt" in drifting
    assert 'covary_extrapolation_alert{model="reactor",unit="demo"} 1' in moved and "Watch them at http://127" in output
    assert len(output.splitlines()) <= 25
