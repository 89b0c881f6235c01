import tempfile
from pathlib import Path

import pytest

from support.agent import ERAS
from support.counting_host import CountingHost
from support.postgres import Postgres
from support.replica import Replica
from support.workspace import FIXTURES, Workspace


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=ERAS)
def era(request):
    return request.param


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(Path(folder))
        yield server
        if server.is_running():
            server.crash()


@pytest.fixture
def postgres(postgres_server, workspace):
    """Makes a new PostgreSQL database the workspace's store."""
    if not postgres_server.is_running():
        postgres_server.start()
    workspace.store = postgres_server.new_database()
    return postgres_server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """Runs the test on each durable store."""
    if request.param == "postgres":
        request.getfixturevalue("postgres")
    return request.param


@pytest.fixture
def host(workspace):
    with CountingHost() as host:
        workspace.environment["TILL_HOST"] = host.url
        yield host
        host.shutdown()


@pytest.fixture
def serve(workspace, host):
    """Starts a server, by default of the till, that ends with the test."""
    replicas = []

    def start(*flags, machine=FIXTURES / "till.vsm"):
        replicas.append(replica := Replica(workspace, machine, *flags))
        return replica

    yield start
    for replica in replicas:
        replica.kill()
    if replicas:
        log = (workspace.folder / "serve.log").read_text()
        assert "panicked" not in log
        print(log[-4000:])
