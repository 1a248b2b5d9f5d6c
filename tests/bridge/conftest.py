from contextlib import ExitStack

import pytest

from bridge.home_rig import HOST, Loop, Satellite, SpeechToText
from bridge.rig import C_CLIENT, HERE, SANITIZERS, STRICT, CClient, Tape, serving, tool
from live.voices import gallery, voices  # noqa: F401
from voxsieve_bridge import Client
from voxsieve_bridge.home.discovery import Device
from voxsieve_bridge.home.mqtt import Login
from voxsieve_bridge.home.proxy import Address, Proxy
from voxsieve_bridge.home.services import household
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


@pytest.fixture
def asr():
    with Loop() as loop:
        stand_in = SpeechToText()
        stand_in.port = loop.serve(stand_in.serve)
        yield stand_in


@pytest.fixture
def home(gallery, asr):  # noqa: F811
    """Starts a Wyoming service, and returns a satellite for it that also has its `log` and `household`."""

    def start(*, asr_port=asr.port, broker_port=None, allow_changes=False, **settings):
        log, login = [], broker_port and Login.parse(f"mqtt://{HOST}:{broker_port}", None)
        home = stack.enter_context(
            household(gallery, login, Device("voxsieve", 10, allow_changes), {}, log.append)
        )
        proxy = Proxy(home, Address(HOST, asr_port), log.append, **settings)
        satellite = Satellite(stack.enter_context(Loop()).serve(proxy.serve))
        satellite.log, satellite.household = log, home
        return satellite

    with ExitStack() as stack:
        yield start
