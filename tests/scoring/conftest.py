from pathlib import Path

import pytest

import covary
from tests import plants


@pytest.fixture(scope="session")
def monitor(tmp_path_factory):
    return plants.trained(plants.linear(3000, 0), tmp_path_factory.mktemp("monitor")).model


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    return plants.trained(plants.timed(plants.with_target(3000, 0)), tmp_path_factory.mktemp("sensor"), ["y"])


@pytest.fixture(scope="session")
def sensor(training):
    return training.model


@pytest.fixture(scope="session")
def reactor():
    """The committed model, whose relation is curved."""
    return covary.load(Path(__file__).parents[2] / "models" / "reactor")


@pytest.fixture
def later():
    return plants.timed(plants.with_target(300, 1), "2026-04-01")
