"""The image has only the `serve` and `opcua` extras. Here every other library is installed, but cannot be imported."""

import subprocess
import tomllib
from importlib.metadata import packages_distributions, requires

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.service import plant
from tests.service.processes import COVARY, Server

EXTRAS = tomllib.loads((plant.BUNDLE.parents[1] / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def installed_by(requirements):
    for wanted in map(Requirement, requirements):
        if wanted.marker is None or wanted.marker.evaluate({"extra": ""}):
            yield canonicalize_name(wanted.name)
            yield from installed_by(requires(wanted.name) or ())


@pytest.fixture
def only(tmp_path, monkeypatch):
    def restrict(*extras):
        kept = {"covary", *(name for extra in extras for name in installed_by(EXTRAS[extra]))}
        owners = packages_distributions().items()
        hidden = [module for module, names in owners if kept.isdisjoint(map(canonicalize_name, names))]
        (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({hidden}))")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")

    return restrict


def complaint(*words):
    done = subprocess.run([*COVARY, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_the_serve_extra_is_enough_to_serve(only, models, tmp_path):
    rows = plant.faulty(60)
    wanted = plant.expected(rows)
    only("serve")
    with Server(models, tmp_path) as server, server.client() as client:
        plant.assert_same([client.score("reactor", plant.table(rows), unit="R1")], wanted)
        assert server.metric("covary_rows_total", unit="R1") == 60


def test_a_command_that_lacks_a_library_says_how_to_install_it(only, tmp_path):
    (file := tmp_path / "empty").touch()
    only("serve")
    assert "covary bridge needs asyncua, which is not installed: pip install 'covary[opcua]'" in complaint(
        "bridge", file
    )
    history = ["unit", "history", "reactor", "R1", "-o", tmp_path / "all.json"]
    assert "not installed" not in complaint(*history, "--address", f"unix:{tmp_path}/absent.sock")
    only("serve", "opcua")
    assert "opcua: Field required" in complaint("bridge", file)
    assert "which is not installed: pip install 'covary'" in complaint("clean", file, "-o", tmp_path / "out.csv")
