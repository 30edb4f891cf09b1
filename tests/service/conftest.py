import pytest

from tests.service import plant
from tests.service.processes import Server


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return plant.install(tmp_path_factory.mktemp("models") / "reactor")


@pytest.fixture(scope="session")
def server(models, tmp_path_factory):
    """One server with default settings, for all the tests that leave it running."""
    plant.model()  # compiles the kernels once, for this process and the server's
    with Server(models, tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def unit(request):
    return request.node.name
