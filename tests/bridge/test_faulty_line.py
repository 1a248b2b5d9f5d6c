"""1,000 requests from each client, with one frame in 20 damaged, dropped or doubled in each direction."""

import random

import pytest

from bridge import rig
from voxsieve import Audio
from voxsieve.audio.decode import read
from voxsieve.audio.samples import to_mono
from voxsieve_bridge import Client
from voxsieve_bridge.port import Port

REQUESTS = {"identify": 30, "enroll": 8, "remove": 8, "list": 300, "info": 654}
RETRY_MS = 5  # Far shorter than the default, which keeps the test quick and adds needless repeats.


class PythonHost:
    def __init__(self, client):
        self.client = client

    def identify(self, samples):
        result = self.client.identify(Audio(samples, 16000))
        return result.status, result.name, result.speech_s, result.candidates

    def enroll(self, name, samples):
        return self.client.enroll(name, Audio(samples, 16000)).speech_s

    def remove(self, name):
        self.client.remove(name)

    def names(self):
        return self.client.names()

    def count(self):
        return self.client.info().speakers


class CHost:
    def __init__(self, client):
        self.client = client

    def identify(self, samples):
        return self.client.ask("identify", "", samples)

    def enroll(self, name, samples):
        (event,) = self.client.ask("enroll", name, samples)
        assert event.type == rig.ENROLLED
        return event.speech_ms / 1000

    def remove(self, name):
        assert [event.type for event in self.client.ask("remove", name)] == [rig.DONE]

    def names(self):
        *names, end = self.client.ask("list")
        assert end.type == rig.DONE
        return [event.text for event in names]

    def count(self):
        return self.client.ask("info")[0].speakers


def exercise(host, line, voices):
    """Every answer must be the one that the line gave while it was sound."""
    probes = [samples[:32000] for samples in voices.probe.values()]
    enrolment = to_mono(read(voices.enrolment[voices.names[0]][0]))[:96000]
    once_s = host.enroll("new", enrolment)
    with_new = [host.identify(samples) for samples in probes]
    host.remove("new")
    answers = {True: with_new, False: [host.identify(samples) for samples in probes]}
    line.fault_rate, line.frames = 0.05, 0
    chance, times_enrolled = random.Random(0), 0
    for request in chance.sample(list(REQUESTS), 1000, counts=REQUESTS.values()):
        if request == "remove" and times_enrolled:
            host.remove("new")
            times_enrolled = 0
        elif request in ("enroll", "remove"):
            times_enrolled += 1
            assert host.enroll("new", enrolment) == pytest.approx(times_enrolled * once_s, abs=0.02)
        elif request == "identify" and times_enrolled < 2:
            which = chance.randrange(len(probes))
            assert host.identify(probes[which]) == answers[times_enrolled == 1][which]
        elif request == "list":
            assert host.names() == sorted(voices.names + ["new"] * (times_enrolled > 0))
        else:
            assert host.count() == len(voices.names) + (times_enrolled > 0)
    print(f"{line.faults} faults in {line.frames} frames")
    assert 0.04 < line.faults / line.frames < 0.06


def test_python_client(board, line, voices):
    with Client(Port(line.host_port, 115200, tick_s=0.002), codec="adpcm") as client:
        client.link.retry_s = RETRY_MS / 1000
        exercise(PythonHost(client), line, voices)


def test_c_client(board, line, voices, driver, tmp_path):
    with rig.CClient(driver, line.host_port, tmp_path, RETRY_MS) as client:
        exercise(CHost(client), line, voices)
