"""The parts from which the link's tests are built: a running board, a stand-in microphone, the C client."""

import shutil
import subprocess
import threading
from collections import namedtuple
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from voxsieve.audio.samples import RATE
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge.framing import Deframer, frame
from voxsieve_bridge.handlers import Handlers
from voxsieve_bridge.port import Port
from voxsieve_bridge.protocol import Reply, Request, Source
from voxsieve_bridge.server import run
from voxsieve_bridge.service import Service

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
C_CLIENT = ROOT / "firmware_bridge" / "c"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
SANITIZERS = ["-g", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
MATCH, NO_MATCH, PROGRESS, ENROLLED, NAME, INFO, DONE, ERROR = range(1, 9)
Event = namedtuple(
    "Event", "type status confidence flags speech_ms start_ms end_ms speakers model_id digest reason text"
)


def tool(name, *arguments):
    """The output of a compiler or the like. The test is skipped where it is missing."""
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Tape:
    """Stands in for the board's microphone. Each read gives a second of `samples`, and then silence."""

    rate, channels = RATE, 1

    def __init__(self, samples=None):
        self.samples, self.recording, self._at = samples, False, 0

    def present(self):
        return self.samples is not None

    def open(self):
        self.recording, self._at = True, 0
        self.read(0)
        return self

    def read(self, length=RATE):
        if self.samples is None:
            raise MicrophoneError("there is no microphone")
        chunk = self.samples[self._at : self._at + length]
        self._at += length
        return np.pad(chunk, (0, length - len(chunk)))

    def close(self):
        self.recording = False


class Board:
    """The real service with no transport: `ask` gives a request's reply, on a clock that the test sets."""

    def __init__(self, gallery, tape=None, **settings):
        self.log, self.now_s, self._sequence = [], 0.0, 0
        self.service = Service(Handlers(gallery, tape or Tape(), **settings), self.log.append)

    def step(self, data=b""):
        return [Reply.unpack(packet) for packet in Deframer().feed(self.service.step(data, self.now_s))]

    def request(self, command, payload=b""):
        self._sequence = (self._sequence + 1) % 2**16
        return frame(Request(command, self._sequence, payload).pack())

    def ask(self, command, payload=b""):
        (reply,) = self.step(self.request(command, payload))
        return reply


@contextmanager
def serving(gallery, port_name, tape=None, **settings):
    """The real service on a thread. Yields its log."""
    stop, log = threading.Event(), []
    handlers = Handlers(gallery, tape or Tape(), **settings)
    with closing(handlers), closing(Port(str(port_name), 115200, tick_s=0.005)) as port:
        thread = threading.Thread(target=run, args=(handlers, port, stop, log.append))
        thread.start()
        try:
            yield log
        finally:
            stop.set()
            thread.join()


class CClient:
    """The compiled C client, in driver.c's process."""

    def __init__(self, driver, port_name, folder, retry_ms=0):
        self._samples = folder / "samples.raw"
        self._process = subprocess.Popen(
            [driver, port_name, str(retry_ms)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.communicate(timeout=30)
        assert self._process.returncode == 0

    def ask(self, command, name="", samples=None, source=Source.ADPCM, number=0):
        """The request's events, without those of progress. `samples` are floats, or bytes in the codec."""
        if samples is not None:
            self._samples.write_bytes(samples if isinstance(samples, bytes) else pcm(samples))
        how = "0\t" if samples is None else f"{source.value}\t{self._samples}"
        print(command, name, how, number, sep="\t", file=self._process.stdin, flush=True)
        events = []
        while line := self._process.stdout.readline().rstrip("\n"):
            *numbers, reason, text = line.split("\t")
            events.append(Event(*map(int, numbers), reason, text))
        return [event for event in events if event.type != PROGRESS]


def pcm(samples):
    return np.rint(np.clip(samples * 32768, -32768, 32767)).astype("<i2").tobytes()
