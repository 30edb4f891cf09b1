"""A model's folder through promotions, rollbacks and faults."""

import itertools
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import covary
from covary.bundle import history as histories
from covary.bundle import storage, versions
from covary_cli.main import main
from covary_training import train
from covary_training.config import Config
from tests import plants
from tests.training.maintenance.bundles import QUICK, contents, edition, history, later, learned, run, version

RELEASED = Path(__file__).parents[2] / "stored" / "17b60b5" / "models" / "reactor"
CONFIG = Config.model_validate({"model": QUICK, "monitor": {"n_hidden": 0}})


def force(candidate, *options, folder="live"):
    run("promote", candidate, folder, "--force", *options)
    return version(candidate)


def kept(folder="live"):
    return {storage.read(path).version for path in Path(folder, "versions").iterdir() if version(path)}


def test_a_promotion_is_on_record_and_can_be_undone(here):
    first, second = version("first"), version("second")
    Path("second/report.html").write_text(f"of {second}")
    Path("live/config.toml").write_text("# edited by hand")
    run("promote", "second", "live", "later.csv", "--operator", "shift B", "--note", "spring feed")
    assert covary.load("live").version == second and "already" in run("promote", "second", "live")
    listed = run("versions", "live")
    assert listed.startswith(f"{second}  in service") and f"{first}  kept" in listed
    assert f"from 2026-03-02 00:00 to 2026-03-02 16:39; verdict pass; parent {first}" in listed
    assert f"UTC  promoted by shift B in place of {first}: spring feed" in listed

    run("rollback", "live")
    assert contents("live")[Path("live/config.toml")] == b"# edited by hand" and not Path("live/report.html").exists()
    assert covary.load("live").version == first and "no version came before" in run("rollback", "live", code=1)
    shutil.rmtree("second")
    record = run("versions", "live", second[:6])
    paths = dict(re.findall(r"(bundle|report|comparison): (.*)", record))
    assert covary.load(paths["bundle"]).version == second and Path(paths["report"]).read_text() == f"of {second}"
    assert "y error" in record and "y error" in Path(paths["comparison"]).read_text()
    run("rollback", "live", "--to", second[:6])
    assert version("live") == second


def test_rollbacks_go_further_back_and_only_so_many_are_kept(here):
    a, b, c = (
        force(edition("first", "a"), "--keep-versions", 2),
        force(edition("first", "b")),
        force(edition("first", "c")),
    )
    assert kept() == {a, b, c} and "with --force" in run("versions", "live")
    assert f"{version('first')}  no longer kept\n  trained on 1,000 rows" in run("versions", "live")
    for expected in (b, a):
        run("rollback", "live")
        assert version("live") == expected
    assert "no longer kept" in run("rollback", "live", code=1) and kept() == {a, b, c}
    assert "exactly one version" in run("rollback", "live", "--to", "../first", code=1)


def test_the_first_model_needs_only_to_be_fit(here):
    assert "no live model" in run("promote", "first", "models/new")
    assert covary.load("models/new").version == version("first")
    assert "comparison:" not in run("versions", "models/new", version("first"))
    assert "keeps no earlier version" in run("rollback", "second", code=1)
    assert "not a model's folder" in run("versions", "nowhere", code=1) and not Path("nowhere").exists()
    assert "one line" in run("promote", "second", "live", "--force", "--note", "a\nb", code=1)


def test_a_slip_in_the_folders_name_changes_nothing(here):
    force("first", folder="models/reactor")
    before = contents("models")
    assert "holds no model to compare with" in run("promote", "second", "models/reacter", "later.csv", code=1)
    assert "is a folder of models (reactor)" in run("promote", "second", "models", "--force", code=1)
    own = f"models/reactor/versions/{version('first')}"
    assert "is a kept version" in run("promote", "second", own, "--force", code=1)
    assert contents("models") == before and os.listdir("models") == ["reactor"]
    run("promote", shutil.copytree("second", "new/candidate"), "new")


def test_bundles_of_the_first_release_keep_their_version(here):
    before = contents(RELEASED)
    old = force(RELEASED)
    assert covary.load("live").version == old and "verdict unknown" in run("versions", "live")
    force("second")
    run("rollback", "live")
    assert all(Path("live", path.name).read_bytes() == data for path, data in before.items())


@pytest.mark.parametrize("damaged", ["manifest.json", "arrays-*"])
def test_a_damaged_bundle_is_never_put_into_service_and_can_be_left(here, damaged):
    broken = edition("second", "broken")
    next(broken.glob(damaged)).write_bytes(b"half")
    run("promote", "broken", "live", "--force", code=1)
    assert covary.load("live").version == version("first")
    second = force("second")
    next(Path("live").glob(damaged)).write_bytes(b"half")
    assert "does not load" in run("promote", "first", "live", "later.csv", code=1)
    run("rollback", "live")
    assert covary.load("live").version == (second if damaged == "manifest.json" else version("first"))
    assert covary.load(f"live/versions/{second}").version == second


def test_training_or_copying_over_a_promoted_folder_loses_nothing(here):
    second = force("second")
    history(2, 300).to_csv("third.csv")
    third = train("third.csv", ["y"], output="live", config=CONFIG).model.version
    shutil.copytree(edition("first", "copied"), "live", dirs_exist_ok=True)
    listed = run("versions", "live")
    assert f"found in the folder in place of {third}" in listed and f"in place of {second}: covary train" in listed
    run("rollback", "live")
    assert version("live") == third and third in Path("live/report.html").read_text()
    assert kept() == {version("first"), second, third, version("copied")}
    assert not Path("live/versions", version("copied"), "report.html").exists()  # it was the third's
    with pytest.raises(ValueError, match="is a kept version"):
        train("third.csv", ["y"], output=f"live/versions/{second}", config=CONFIG)


def test_a_history_that_cannot_be_read_is_left_alone(here):
    force("second")
    for text, complaint in (("<<<<<<< HEAD", "is damaged"), ('{"format": 2}', "upgrade covary")):
        Path("live/history.json").write_text(text)
        before = contents("live")
        assert complaint in run("rollback", "live", code=1) and contents("live") == before
    Path("live/history.json").unlink()
    run("rollback", "live", "--to", version("first"))
    assert kept() == {version("first"), version("second")}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("action", ["promote", "rollback"])
def test_a_kill_at_any_step_leaves_a_whole_model_and_every_version(here, monkeypatch, action):
    first, second = version("first"), version("second")
    if action == "rollback":
        force("second")
    before, after = (first, second) if action == "promote" else (second, first)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    outcomes = set()
    for last_step in itertools.count():
        folder, steps = Path(shutil.copytree("live", f"killed-{last_step}")), itertools.count()

        def mortal(function, steps=steps, last_step=last_step):
            def call(path, *arguments, **options):
                if os.path.exists(path) and next(steps) >= last_step:  # nor does any clean-up run after it
                    raise Killed
                return function(path, *arguments, **options)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", mortal(os.replace))
            patch.setattr(os, "unlink", mortal(os.unlink))
            try:
                if action == "promote":
                    versions.promote(Path("second"), folder, version=second, replaces=first, who="me")
                else:
                    versions.rollback(folder, who="me")
                break
            except Killed:
                pass
        served, last = storage.read(folder).version, versions.settled(folder).changes[-1]
        outcomes.add(served)
        assert last.version == served and (last.who == "me") == (served == after)
        assert served == before or kept(folder) == {first, second}
        with versions.overwriting(folder, ""):  # the next command
            assert served in kept(folder) or not (folder / "history.json").exists()
    assert outcomes == {before, after}


def test_of_several_promotions_at_once_one_wins(here):
    candidates, first = [edition("second", f"rival-{k}") for k in range(4)], version("first")

    def promote(candidate):
        try:
            return versions.promote(candidate, Path("live"), version=version(candidate), replaces=first).version
        except storage.BundleError as error:
            assert "compare again" in str(error)

    with ThreadPoolExecutor(4) as threads:
        (winner,) = filter(None, threads.map(promote, candidates))
    assert covary.load("live").version == winner and kept() == {first, winner}
    assert histories.read(Path("live")).line() == [first, winner]


def test_shadows_are_kept_without_pushing_out_what_has_served(here):
    second = force("second", "--keep-versions", 1)
    for name in "ab":
        run("shadow", "start", edition("first", name), "live")
    assert kept() == {version("first"), second, version("b")} and covary.load("live/shadow").version == version("b")
    assert f"{version('b')}  in shadow" in run("versions", "live")
    assert "never been in service" in run("rollback", "live", "--to", version("b"), code=1)
    run("shadow", "stop", "live")
    assert "has no shadow" in run("shadow", "stop", "live", code=1) and version("b") in kept()


def test_a_scheduled_retrain(here):
    """The gain has changed, the export has a new column, and it no longer reaches back to the excluded period."""
    learned(history(0), here / "site", exclude=[["2026-03-01T01:00", "2026-03-01T02:00"]])
    folder, first = "site/model", version("site/model")
    recent = later(1500).assign(y=lambda f: 50 + 1.5 * (f["y"] - 50), added=lambda f: f["T0"] ** 2)
    recent.to_csv("recent.csv")
    assert "On 300 rows" in run("retrain", folder, "recent.csv")
    manifest = covary.load(folder).manifest
    assert manifest.parent == first and manifest.unused == {"added": "ignored"}
    assert manifest.trained_on[1] == recent.index[1199].timestamp()
    second = version(folder)
    assert "these very rows" in run("retrain", folder, "recent.csv") and version(folder) == second

    noisy = plants.timed(recent.copy(), "2026-06-01") + 1e-3
    noisy.iloc[:1200, 3] += 0.4 * pd.Series(range(1200)).mod(2).to_numpy()
    noisy.to_csv("noisy.csv")
    assert "keeps its model" in run("retrain", folder, "noisy.csv") and version(folder) == second
    assert "need a person" in run("retrain", folder, "noisy.csv", "--hold-out", 0.02, code=1)
    assert "before any comparison" in run("retrain", folder, "recent.csv", "-o", folder, code=1)


def test_a_scheduled_retrain_does_not_learn_a_failed_sensor_as_normal(here):
    later(1500).assign(T3=lambda f: f["T3"] + 2).to_csv("wrong.csv")
    refused = CliRunner().invoke(main, ["retrain", "live", "wrong.csv", "--json"])
    told = json.loads(refused.stdout)
    assert refused.exit_code == 1 and told["change"] is None and not told["review"]["promote"]
    assert any(f["level"] == "check" and "The live model suspects T3" in f["text"] for f in told["review"]["findings"])
    assert "NOTE   The live model suspects T3" in run("promote", "live/candidate", "live", "wrong.csv")


def test_a_retrain_can_end_in_shadow_and_does_not_undo_a_rollback(here):
    later(1500).to_csv("recent.csv")
    run("retrain", "live", "recent.csv", "--shadow")
    assert version("live") == version("first") and version("live/shadow") == version("live/candidate")
    force("live/candidate")
    run("rollback", "live")
    assert "was rolled back" in run("retrain", "live", "recent.csv") and version("live") == version("first")
