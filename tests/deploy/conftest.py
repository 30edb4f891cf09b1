import itertools

import pytest

from tests.deploy.cluster import Release, control_plane

_numbers = itertools.count()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("cluster")) as env:
        yield env


@pytest.fixture
def release(cluster):
    return Release(f"plant-{next(_numbers)}", cluster)
