import pytest

from bridge.rig import C_CLIENT, HERE, SANITIZERS, STRICT, CClient, Tape, serving, tool
from live.voices import gallery, voices  # noqa: F401
from voxsieve_bridge import Client
from voxsieve_bridge.simulation import SimulatedLine


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "driver"
    tool("gcc", *STRICT, *SANITIZERS, "-I", C_CLIENT, HERE / "driver.c", C_CLIENT / "voxsieve.c", "-o", path)
    return path


@pytest.fixture
def line():
    with SimulatedLine() as line:
        yield line


@pytest.fixture
def tape():
    return Tape()


@pytest.fixture
def board(gallery, line, tape):  # noqa: F811
    """A service that allows changes."""
    with serving(gallery, line.board_port, tape, allow_changes=True) as log:
        yield log


@pytest.fixture
def client(line):
    with Client(line.host_port) as client:
        yield client


@pytest.fixture
def c_client(driver, line, tmp_path):
    with CClient(driver, line.host_port, tmp_path) as client:
        yield client
