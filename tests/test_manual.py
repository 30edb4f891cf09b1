"""The manual's examples, run in the order in which a reader meets them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.service.processes import Server

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


def shell(script, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script], env=os.environ | {"PATH": path} | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_tutorial_and_what_builds_on_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulate, inspect = blocks("tutorial.md", "python")
    train, score, serve, replay, take_out = blocks("tutorial.md", "sh")
    exec(simulate, {})
    assert "Fit to deploy" in shell(train) and "suspect: reactor_temp_a" in shell(score)
    exec(inspect, {})
    assert serve == "covary serve models &\n"
    with Server(tmp_path / "models", tmp_path) as server:  # the same, on free ports
        assert "reactor_temp_a" in shell(replay + take_out, COVARY_ADDRESS=server.address)
        exec(blocks("api.md", "python")[0].replace("127.0.0.1:50051", server.address), {})
    pd.testing.assert_frame_equal(pd.read_csv("replayed.csv"), pd.read_csv("scored.csv"))

    for name, text in zip(("one.toml", "plant.toml"), blocks("commissioning.md", "toml"), strict=True):
        Path(name).write_text(text)
    assert "PI-310.PV" in shell("covary train history.csv --config one.toml -o one")
    assert shell("covary train-many plant.toml -o many --jobs 1").count("trained") == 2
    change, rebaseline = blocks("promotion.md", "sh")
    assert "promoted by" in shell(change.replace("later.csv", "later.csv --force"))  # whichever model is the better
    assert "smallest detectable fault" in shell(rebaseline)


@pytest.mark.parametrize("page", ["mars.md", "nlfa.md"])
def test_the_estimators_pages(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("".join(blocks(page, "python")), {})
    assert capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
