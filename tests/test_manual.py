"""The manual's examples, run in the order in which a reader meets them; and its reference, against the code."""

import re
import shlex
import shutil
import subprocess
import tomllib
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import covary
from covary.rows import Reason
from covary_cli.main import main
from covary_training import config
from covary_training.reactor import simulate
from docs import build
from tests import plants
from tests.service.processes import Server, until

ROOT = Path(__file__).parent.parent
PAGES = {path.stem: path for path in (ROOT / "docs").rglob("*.md")}
AFTER_THE_TUTORIAL = ["reports", "history", "calling", "live-page", "data-files", "predictions", "export"]
AFTER_THE_TUTORIAL += ["commissioning", "promotion", "operations"]
ALONE = ["mars", "nlfa"]
ELSEWHERE = ["deploy", "opcua"]  # they need a cluster or an OPC UA server; tests/deploy and tests/service/bridge


def blocks(page, languages="sh|python", needs=""):
    """A block that follows `<!-- needs: X -->` comes only if X is asked for."""
    pattern = rf"^(?:<!-- needs: (.*?) -->\n)?```({languages})\n((?s:.*?))^```"
    found = re.findall(pattern, PAGES[page].read_text("utf-8"), re.MULTILINE)
    return [(language, text) for wanted, language, text in found if wanted == needs]


class Reader(ExitStack):
    """Types the examples into one folder. Servers get free ports, and `covary` runs in this process."""

    def __init__(self):
        super().__init__()
        self.servers, self.address = {}, ""

    def follow(self, page, needs=""):
        said, names = [], {}
        for language, text in blocks(page, needs=needs):
            text = text.replace("127.0.0.1:50051", self.address)
            if language == "python":
                exec(text, names)
            elif "covary " in text:
                said += map(self.line, text.replace("\\\n", " ").splitlines())
            else:
                said.append(self.line(text))
        return "".join(said)

    def line(self, line):
        if not line.startswith("covary "):
            return subprocess.run(["sh", "-ec", line], check=True, stdout=subprocess.PIPE, text=True).stdout
        words = shlex.split(line, comments=True)[1:]
        if words[0] == "serve":
            options = tuple(
                word if word.startswith("--") else Path(word).absolute() for word in words[2:] if word != "&"
            )
            if options not in self.servers:
                folder = Path.cwd() / "second" if self.servers else Path.cwd()
                self.servers[options] = self.enter_context(Server(Path(words[1]).absolute(), folder, *options))
            self.address = self.servers[options].address
            return ""
        run = partial(CliRunner().invoke, main, words, env={"COVARY_ADDRESS": self.address}, catch_exceptions=False)
        if "# days later" in line:
            until(lambda: run().exit_code == 0)
        result = run()
        assert result.exit_code == 0 or "Keep the live model" in result.output, f"{line}\n{result.output}"
        if result.exit_code:  # which of two models is the better is not the manual's to promise
            return self.line(f"{line} --force")
        return result.output


def supply_the_readers_own_files():
    units = {f"R{k}": simulate(600, k) for k in (1, 2, 3)}
    for name, frame in units.items():
        frame.to_csv(f"{name}.csv")
    pd.concat(frame.assign(reactor=name) for name, frame in units.items()).to_csv("reactors.csv")
    simulate(1200, 4).shift(freq="14D").to_csv("export.csv")
    for name, (_, text) in zip(("plant.toml", "site.toml"), blocks("commissioning", "toml"), strict=True):
        Path(name).write_text(text)
    Path("tests").symlink_to(ROOT / "tests")
    Path("backups").mkdir()
    shutil.copy(ROOT / "tests/stored/17b60b5/state.db", "backups/covary-state.db-backup")


def test_the_tutorial_and_what_builds_on_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    supply_the_readers_own_files()
    with Reader() as reader:
        said = {page: reader.follow(page) for page in ["tutorial", *AFTER_THE_TUTORIAL]}
    pd.testing.assert_frame_equal(pd.read_csv("replayed.csv"), pd.read_csv("scored.csv"))
    assert "Fit to deploy" in said["tutorial"] and "suspect: reactor_temp_a" in said["tutorial"]
    assert "filter changed" in said["history"] and "accepted" in said["calling"]
    assert "PI-310.PV" in said["commissioning"] and said["commissioning"].count(": trained") == 2
    assert "promoted by" in said["promotion"] and "smallest detectable fault" in said["promotion"]
    assert "FUNCTION_BLOCK" in Path("concentration.st").read_text("utf-8")


@pytest.mark.parametrize("page", ALONE)
def test_the_estimators_pages(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Reader().follow(page)
    assert capsys.readouterr().out


@pytest.mark.servers
def test_other_clients(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "models", "models")
    with Reader() as reader:
        reader.line("covary serve models &")
        assert '"concentration"' in reader.follow("calling", "grpcurl")
        reader.follow("calling", "tritonclient")
    assert "uncertain" in capsys.readouterr().out


@pytest.mark.servers  # it needs none, but trains on two years of rows
def test_the_second_year_on_a_plant_of_the_same_shape(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("gas_turbine").mkdir()
    for year in range(2011, 2016):
        frame = plants.with_target({2011: 2000, 2012: 7200, 2013: 2000}.get(year, 100), year)
        frame["T3"] -= 1.5 * (np.arange(len(frame)) >= 6660)
        frame.to_csv(f"gas_turbine/gt_{year}.csv", header=False, index=False)
    with Reader() as reader:
        said = reader.follow("second-year")
    assert "AFDP: suspect, offset of -1." in said and "AFDP: its accepted offset changes by -1." in said
    assert pd.read_csv("after.csv")["collinearity_alert"].mean() < 0.1


def test_no_page_has_examples_that_nothing_runs():
    tried = {"tutorial", "second-year", *AFTER_THE_TUTORIAL, *ALONE, *ELSEWHERE}
    assert {page for page in PAGES if blocks(page)} == tried


def test_the_generated_reference_is_up_to_date():
    for page in PAGES.values():
        assert build.rebuilt(page) == page.read_text("utf-8"), f"run python -m docs.build for {page.name}"


def test_the_reference_lists_every_column_reason_and_key():
    model = covary.load(ROOT / "models" / "reactor")
    columns = "|".join(model.score(simulate(1)))
    for names, placeholder in ((model.schema.tags, "TAG"), (model.schema.targets, "TARGET")):
        columns = re.sub(rf"\b({'|'.join(names)})\b", placeholder, columns)
    tables = config.Config, config.TagConfig, config.TargetConfig, config.ModelSettings, config.MonitorSettings
    keys = {key for table in (*tables, config.Alerting) for key in table.model_fields}
    for page, names in (("results", {*columns.split("|"), *(r.name.lower() for r in Reason)}), ("config", keys)):
        text = PAGES[page].read_text("utf-8")
        assert not {name for name in names if f"`{name}`" not in text and f"`[{name}" not in text}


def test_every_config_example_is_toml():
    assert all(tomllib.loads(text) for page in PAGES for _, text in blocks(page, "toml"))


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES.values()]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name} links to {path}#{anchor}")
    assert not broken
