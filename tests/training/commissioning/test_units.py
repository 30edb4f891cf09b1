"""Several like units on one clock."""

import numpy as np
import pandas as pd
import pytest

import covary
from covary_service import Client
from tests import plants
from tests.service.processes import Server
from tests.training.test_cli import QUICK, run

OFFSETS = {"A": -1.0, "B": 0.0, "C": 1.0}


def unit(name, rows, seed):
    frame = plants.timed(plants.with_target(rows, seed + ord(name)))
    return frame.assign(y=frame["y"] + OFFSETS.get(name, 0.0))


def interleaved(names, rows, seed):
    return pd.concat(unit(name, rows, seed).assign(line=name) for name in names).sort_index(kind="stable")


def train(folder, *arguments, code=0):
    options = ["--target", "y", "--config", folder / "quick.toml", "--model", "linear"]
    return run("train", *arguments, *options, code=code)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("units")
    (folder / "quick.toml").write_text(QUICK)
    interleaved("ABC", 500, 0).to_csv(folder / "history.csv")
    interleaved("ABCD", 200, 10).to_csv(folder / "later.csv")
    said = train(folder, folder / "history.csv", "--unit-column", "LINE", "-o", folder / "models" / "m")
    assert "validating on 3 blocks" in said and "On a new unit" in said
    return folder


def test_each_unit_keeps_its_lags_and_its_offset(folder):
    model, later = covary.load(folder / "models" / "m"), pd.read_csv(folder / "later.csv")
    (target,) = model.manifest.targets
    assert target.error < 0.3 and target.unit_offsets == pytest.approx(OFFSETS, abs=0.05)
    out = model.score(later)
    settled, new = later.index >= 200, later["line"] == "D"
    assert np.sqrt(((out["y"] - later["y"])[settled] ** 2).groupby(later["line"]).mean()).max() < 0.3
    assert (out["y.status"][settled & ~new] == "good").mean() > 0.9 and (out["y.status"][new] == "uncertain").all()
    width = out["y.high"] - out["y.low"]
    assert width[new].median() > 3 * width[~new].median()


def test_units_on_one_clock_do_not_lengthen_the_history_that_sets_the_ageing(folder):
    assert 450 < covary.load(folder / "models" / "m").manifest.targets[0].history_rows <= 500


def test_a_bias_limit_that_a_unit_would_start_beyond_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"max_bias of 'y' is 0\.5, but unit 'A' needs a bias of -"):
        plants.trained(interleaved("AC", 150, 0), tmp_path, ["y"], {"y": {"max_bias": 0.5}}, unit_column="line")


def test_a_unit_cannot_be_picked_without_a_unit_column(folder, tmp_path):
    file = tmp_path / "two.csv"
    pd.concat([unit("A", 600, 0)[:300].assign(line="A"), unit("B", 600, 0)[300:].assign(line="B")]).to_csv(file)
    train(folder, file, "--ignore", "line", "--force", "-o", tmp_path / "m")
    score = ["score", tmp_path / "m", file, "--unit", "B", "-o", tmp_path / "out.csv"]
    assert "needs --unit-column" in run(*score, code=1)
    assert "B: 300 rows" in run(*score, "--unit-column", "line")


def test_score_and_replay_go_by_unit(folder, tmp_path):
    model, later = folder / "models" / "m", folder / "later.csv"
    assert "C: y: error" in run("score", model, later, "-o", tmp_path / "scored.csv")
    scored, frame = pd.read_csv(tmp_path / "scored.csv"), pd.read_csv(later)
    assert scored["line"].equals(frame["line"])
    assert scored["y"].to_numpy() == pytest.approx(covary.load(model).score(frame)["y"].to_numpy())
    with Server(folder / "models", tmp_path) as server:
        run("replay", later, "--model", "m", "--address", server.address, "-o", tmp_path / "replayed.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "replayed.csv"), scored)
    assert "give --unit" in run("report", model, later, "-o", tmp_path / "r.html", code=1)
    assert "200 rows" in run("report", model, later, "--unit", "B", "-o", tmp_path / "r.html")


def test_lab_results_and_a_reset_go_by_unit(folder, tmp_path):
    later = pd.read_csv(folder / "later.csv")
    later[["time", "line", "y"]][-12:].to_csv(lims := tmp_path / "lims.csv", index=False)
    with Server(folder / "models", tmp_path) as server, Client(server.address) as client:
        address = ["--address", server.address]
        run("replay", folder / "later.csv", "--model", "m", "--unit-column", "line", *address, "-o", tmp_path / "o.csv")
        run("unit", "lab", "m", "C", lims, "--timezone", "UTC", *address)
        sent = [result.value for result in client.unit("m", "C").biases[0].results]
        assert sorted(sent) == pytest.approx(sorted(later["y"][later["line"] == "C"][-3:]))
        run("unit", "set-bias", "m", "C", "y", "0.2", *address)
        run("unit", "reset-bias", "m", "C", "y", *address)
        assert client.unit("m", "C").biases[0].bias == pytest.approx(OFFSETS["C"], abs=0.05)


def test_one_file_for_each_unit_gives_the_same_model(folder, tmp_path):
    files = [tmp_path / f"{name}.csv" for name in OFFSETS]
    for file in files:
        unit(file.stem, 500, 0).to_csv(file)
    assert "--unit-column" in train(folder, *files, "-o", tmp_path / "m", code=1)
    train(folder, *files, "--unit-column", "line", "-o", tmp_path / "m")
    assert covary.load(tmp_path / "m").manifest.files == covary.load(folder / "models" / "m").manifest.files


@pytest.mark.parametrize(("timed", "names"), [(True, "ABC"), (True, [1, 2, 3]), (False, "ABC")])
def test_interleaved_units_are_noticed(folder, tmp_path, timed, names):
    frame = interleaved("ABC", 100, 0)
    frame.assign(line=frame["line"].map(dict(zip("ABC", names, strict=True)))).to_csv(tmp_path / "h.csv", index=timed)
    assert "Are these several units? If so, add --unit-column" in train(
        folder, tmp_path / "h.csv", "-o", tmp_path / "m", code=1
    )
