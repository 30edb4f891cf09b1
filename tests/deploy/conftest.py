import itertools

import pytest

from tests.deploy.cluster import Release, control_plane

_numbers = itertools.count()


def pytest_ignore_collect(config):
    # The default run selects none of these tests, and need not have the packages that they import.
    return "not deploy and not image" in config.option.markexpr or None


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as env:
        yield env


@pytest.fixture
def release(cluster):
    return Release(f"plant-{next(_numbers)}", cluster)
