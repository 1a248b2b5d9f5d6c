"""The byte examples of docs/protocol.md, played to the service and to both clients."""

import re
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from bridge import rig
from bridge.rig import Event
from voxsieve.audio.samples import RATE, Audio
from voxsieve.errors import UnknownSpeakerError
from voxsieve.live.utterance import Utterance
from voxsieve.results import Candidate, Enrolment, Result
from voxsieve_bridge import BoardInfo, Client, handlers
from voxsieve_bridge.framing import Deframer, frame
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import Command, Source, Status

PAGE = (rig.ROOT / "docs" / "protocol.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^### (\w+).*?```text\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))
RELEASED = dict(re.findall(r"^\[(\w+)]([^[]*)", (rig.HERE / "released_frames.txt").read_text(), re.MULTILINE))
SAMPLES = np.array([0, 1000, -1000, 29491], np.float32) / 32768
MATCH = Result("match", "ann", (Candidate("ann", 6.0, 0.96875), Candidate("bob", -4.0, 0.0)), 3.5)
UNKNOWN = Result("unknown", None, (Candidate("bob", -4.0, 0.0),), 3.5, reason="no_match")
UTTERANCE = Utterance(1.0, 5.0, MATCH)
ENROLMENT = Enrolment("cy", 12.0, 12.0, True)


def first_utterance(client):
    with closing(client.listen()) as utterances:
        return next(utterances)


def refusal(client):
    with pytest.raises(UnknownSpeakerError) as caught:
        client.remove("dee")
    return str(caught.value)


def event(kind, status=0, confidence=0, flags=0, times=(0, 0, 0), speakers=0, ids=(0, 0), reason="", text=""):
    return Event(kind, status, confidence, flags, *times, speakers, *ids, reason, text)


AUDIO = Audio(SAMPLES, RATE)
PYTHON = {  # The codec, the call, and what it returns.
    "Info": ("adpcm", Client.info, BoardInfo(2, True, True, "0.1.0", "0a1b2c3d", "44556677")),
    "List": ("adpcm", Client.names, ["ann", "bob"]),
    "Identify": ("adpcm", lambda client: client.identify(AUDIO), MATCH),
    "Verify": ("ulaw", lambda client: client.verify("bob", AUDIO), UNKNOWN),
    "Enrol": ("pcm", lambda client: client.enroll("cy", AUDIO, replace=True), ENROLMENT),
    "Remove": ("adpcm", lambda client: client.remove("bob"), None),
    "Undo": ("adpcm", lambda client: client.undo("bob"), None),
    "Rename": ("adpcm", lambda client: client.rename("bob", "rob"), None),
    "Error": ("adpcm", refusal, "nobody is enrolled as dee"),
    "Subscribe": ("adpcm", first_utterance, UTTERANCE),
}
C = {  # The request, and its events.
    "Info": (["info"], [event(rig.INFO, flags=7, speakers=2, ids=(0x0A1B2C3D, 0x44556677), text="0.1.0")]),
    "List": (["list"], [event(rig.NAME, text="ann"), event(rig.NAME, text="bob"), event(rig.DONE)]),
    "Identify": (["identify", "", SAMPLES], [event(rig.MATCH, 0, 97, times=(3500, 0, 0), text="ann")]),
    "Verify": (
        ["verify", "bob", bytes.fromhex("ff ce 4e 83"), Source.ULAW],
        [event(rig.NO_MATCH, Status.UNKNOWN, times=(3500, 0, 0), reason="no_match")],
    ),
    "Enrol": (
        ["enroll", "cy", SAMPLES, Source.PCM, 1],
        [event(rig.ENROLLED, flags=1, times=(12000, 0, 0), text="cy")],
    ),
    "Remove": (["remove", "bob"], [event(rig.DONE)]),
    "Undo": (["undo", "bob"], [event(rig.DONE)]),
    "Rename": (["rename", "bob/rob"], [event(rig.DONE)]),
    "Error": (
        ["remove", "dee"],
        [event(rig.ERROR, Status.NO_SUCH_SPEAKER, text="nobody is enrolled as dee")],
    ),
    "Subscribe": (
        ["subscribe", "", None, Source.MICROPHONE, 1],
        [event(rig.MATCH, 0, 97, times=(3500, 1000, 5000), text="ann"), event(rig.DONE)],
    ),
}


class ScriptedGallery(set):
    """Gives the page's made-up answers."""

    path = Path("missing.vox")

    def info(self):
        return {"model_id": "0a1b2c3d", "digest": "44556677"}

    def undo(self, name):
        assert name == "bob"

    def rename(self, old, new):
        assert (old, new) == ("bob", "rob")

    def names(self):
        return list(self)

    def identify(self, audio):
        return MATCH

    def verify(self, name, audio):
        return UNKNOWN

    def enroll(self, name, recordings, replace, force=False):
        assert replace and not force and recordings[0].samples.tobytes() == rig.pcm(SAMPLES)
        return ENROLMENT


def scripted_service(monkeypatch):
    feeds = iter([[], [UTTERANCE]])
    listener = SimpleNamespace(feed=lambda chunk: next(feeds, []), segmenter=SimpleNamespace(open_s=0.5))
    monkeypatch.setattr(handlers, "Listener", lambda *arguments, **options: listener)
    monkeypatch.setattr(handlers, "__version__", "0.1.0")
    return rig.Board(ScriptedGallery({"bob", "ann"}), rig.Tape(SAMPLES), allow_changes=True).service


def exchanges(title, sections=SECTIONS):
    """The (request, reply) frames of the greeting and of one example."""
    lines = re.findall(r"^[<>] (.*)", sections["Greeting"] + sections[title], re.MULTILINE)
    frames = [bytes.fromhex(line) for line in lines]
    return list(zip(frames[::2], frames[1::2], strict=True))


@contextmanager
def played(line, script):
    """Answer with the script's replies, and check that exactly its requests were sent."""
    heard, port = [], Port(line.board_port, 115200, tick_s=0.005)

    def play():
        deframer, deadline = Deframer(), time.monotonic() + 10
        while len(heard) < len(script) and time.monotonic() < deadline:
            for request in map(frame, deframer.feed(port.read())):  # A packet has only one frame.
                if request not in heard:
                    heard.append(request)
                port.write(dict(script).get(request, b""))

    thread = threading.Thread(target=play)
    thread.start()
    try:
        yield
    finally:
        thread.join()
        port.close()
    assert heard == [request for request, _ in script]


def test_every_example_is_played():
    assert set(SECTIONS) - {"Greeting"} == set(PYTHON) == set(C)


def test_each_frame_holds_the_packet_above_it():
    pairs = re.findall(r"^  ((?:[0-9A-F]{2} )+).*\n[<>] (.*)", PAGE, re.MULTILINE)
    assert len(pairs) == len(re.findall(r"^[<>] ", PAGE, re.MULTILINE))
    for packet, framed in pairs:
        assert frame(bytes.fromhex(packet)) == bytes.fromhex(framed)


def test_the_page_and_the_header_have_the_numbers_of_the_code():
    documented = {name: int(code, 16) for code, name in re.findall(r"^\| `(\w\w)` \| `(\w+)`", PAGE, re.M)}
    assert documented == {each.name: each.value for each in [*Command, *Status]}
    header = (rig.C_CLIENT / "voxsieve.h").read_text()
    declared = {name: int(code, 16) for name, code in re.findall(r"VS_(\w+) = 0x([01]\w)", header)}
    assert declared == {each.name: each.value for each in Status}


@pytest.mark.parametrize("title", PYTHON)
def test_service(title, monkeypatch):
    service = scripted_service(monkeypatch)
    for request, reply in exchanges(title):
        assert service.step(request, 0.0) == reply


@pytest.mark.parametrize("title", list(RELEASED)[1:])
def test_hosts_of_the_first_release_get_the_same_bytes(title, monkeypatch):
    service = scripted_service(monkeypatch)
    for request, reply in exchanges(title, RELEASED):
        assert service.step(request, 0.0) == reply


@pytest.mark.parametrize("title", PYTHON)
def test_python_client(title, line):
    codec, call, expected = PYTHON[title]
    with Client(line.host_port, codec=codec) as client, played(line, exchanges(title)):
        client.link.sequence = 0
        assert call(client) == expected


@pytest.mark.parametrize("title", C)
def test_c_client(title, line, c_client):
    request, expected = C[title]
    script = exchanges(title, RELEASED if title == "List" else SECTIONS)  # It asks for no long pages.
    with played(line, [pair for pair in script if pair[0][3] != Command.DETAILS]):
        assert c_client.ask(*request) == expected
