"""A real PortAudio device: the monitor of a null sink, in a PulseAudio server of the test's own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import soundfile

from live.voices import COMMANDS, conversation
from voxsieve import microphone
from voxsieve.live.utterance import MicrophoneError
from voxsieve_bridge import Client
from voxsieve_bridge.simulation import SimulatedLine

ENROL = """import sys, voxsieve.gallery.enrolment_checks
voxsieve.gallery.enrolment_checks.ENOUGH_SPEECH_S = 3.5  # The sink plays in real time.
from voxsieve.cli import main
sys.exit(main(sys.argv[1:]))"""
IMPATIENT = """import signal, sys, voxsieve.microphone
voxsieve.microphone._STALLED_S = 2.5  # A null sink may take 2 s to start.
signal.alarm(120)  # A hang fails the test.
from voxsieve.cli import main
sys.exit(main(sys.argv[1:]))"""


@contextmanager
def running(command, environment, **options):
    def heed_ctrl_c():  # A shell's background job ignores it, and so would its children.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, env=environment, text=True, preexec_fn=heed_ctrl_c, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def room(voices):
    """The environment of a process whose device `pulse` hears the first speaker, again and again."""
    if not (
        shutil.which("pulseaudio")
        and shutil.which("paplay")
        and any(Path("/usr/lib").glob("*/alsa-lib/*pcm_pulse.so"))
    ):
        pytest.skip("pulseaudio, pulseaudio-utils or libasound2-plugins is not installed")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        environment = os.environ | {"PULSE_SERVER": f"unix:{folder}/s"}
        server = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        server += [
            "-L",
            f"module-native-protocol-unix socket={folder}/s auth-anonymous=1",
            "-L",
            "module-null-sink",
        ]
        private = dict.fromkeys(["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"], folder)
        with running(server, environment | private, stderr=subprocess.DEVNULL) as pulse:
            while not Path(folder, "s").exists():
                assert pulse.poll() is None
                time.sleep(0.02)
            soundfile.write(
                f"{folder}/talk.wav", conversation([voices.probe[voices.names[0]]] * 60, gap_s=1.3)[0], 16000
            )
            with running(["paplay", f"{folder}/talk.wav"], environment):
                yield environment


def test_devices_are_listed_and_a_wrong_one_is_reported(room, enrolled_file):
    def listen(*arguments):
        command = [COMMANDS / "voxsieve", "listen", "--gallery", enrolled_file, *arguments]
        return subprocess.run(command, env=room, capture_output=True, text=True)

    assert "pulse" in [
        json.loads(line)["name"] for line in listen("--list-devices", "--json").stdout.splitlines()
    ]
    wrong = listen("--device", "no such microphone")
    assert wrong.returncode == 2 and "--list-devices" in wrong.stderr


def test_listen_enroll_and_the_service_hear_the_speaker(room, gallery, enrolled_file, voices):
    name, device = voices.names[0], ["--device", "pulse", "--gallery"]
    listen = [COMMANDS / "voxsieve", "listen", "--json", *device, enrolled_file]
    enroll = [sys.executable, "-c", ENROL, "enroll", "new", "--mic", *device, gallery.path]
    with (
        SimulatedLine() as line,
        running(
            [COMMANDS / "voxsieve-bridge", "serve", "--port", line.board_port, *device, enrolled_file], room
        ),
        running(listen, room, stdout=subprocess.PIPE) as listening,
        running(enroll, room) as enrolling,
        Client(line.host_port, timeout_s=120) as client,
    ):
        assert client.info().microphone
        assert any(client.identify().name == name for _ in range(3))  # The first may begin in mid-sentence.
        assert any(json.loads(listening.stdout.readline())["name"] == name for _ in range(3))
        listening.send_signal(signal.SIGINT)
        assert (listening.wait(30), enrolling.wait(60)) == (130, 0)
    gallery.remove(name)
    assert gallery.identify(voices.probe_file[name]).name == "new"


def test_listen_outlasts_a_stalled_microphone_and_heeds_ctrl_c(room, enrolled_file, voices):
    def suspend(state):
        subprocess.run(["pactl", "suspend-sink", "0", state], env=room, check=True)

    def wait_for(words):
        assert any(words in line for line in listening.stdout)

    listen = [sys.executable, "-c", IMPATIENT, "listen", "--device", "pulse", "--gallery", enrolled_file]
    with running(listen, room, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as listening:
        try:
            wait_for(" s: ")
            suspend("1")
            wait_for("has stopped")
            suspend("0")
            wait_for("is back")
            wait_for(voices.names[0])
            suspend("1")
            time.sleep(0.5)
            listening.send_signal(signal.SIGINT)
            assert listening.wait(30) == 130
        finally:
            suspend("0")


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    with pytest.raises(MicrophoneError, match=r"\[mic\]"):
        microphone.devices()
