import json
import shutil
from pathlib import Path

from click.testing import CliRunner

from covary.bundle.storage import version_in
from covary_cli.main import main
from tests import plants

QUICK = {"kind": "linear", "max_lag": 0, "folds": 2, "lags": dict.fromkeys(plants.TAGS, (0, 3))}


def learned(frame, folder, **config):
    """With the lags given, since the search for them would take most of the time. `retrain` inherits that."""
    return plants.trained(frame, folder, ["y"], model=QUICK, **config)


def history(seed, rows=1000):
    return plants.timed(plants.with_target(rows, seed), f"2026-03-{seed + 1:02}")


def later(rows=400):
    return plants.timed(plants.with_target(rows, 9), "2026-05-01")


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def version(folder):
    return version_in(Path(folder))


def edited(source, folder, edit):
    """A copy of a bundle, whose manifest `edit` changes in place."""
    shutil.copytree(source, folder)
    manifest = json.loads(Path(source, "manifest.json").read_text())
    edit(manifest)
    Path(folder, "manifest.json").write_text(json.dumps(manifest))
    return Path(folder)


def edition(source, name):
    """Another version that gives the same answers."""
    return edited(source, name, lambda manifest: manifest.update(fingerprint=name))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
