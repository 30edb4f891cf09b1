import shutil

import pytest

from tests.training.maintenance.bundles import history, later, learned


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Two models of one plant, from different days, and a file of rows that neither has seen."""
    folder = tmp_path_factory.mktemp("maintenance")
    for name, seed in (("first", 0), ("second", 1)):
        learned(history(seed), folder / "runs" / name)
        shutil.move(folder / "runs" / name / "model", folder / name)
        shutil.move(folder / "runs" / name / "history.csv", folder / f"{name}.csv")
    later().to_csv(folder / "later.csv")
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    """With `first` in service as `live`."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    shutil.copytree(trained / "first", tmp_path / "live")
    monkeypatch.chdir(tmp_path)
    return tmp_path
