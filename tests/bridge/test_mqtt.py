"""Results, discovery and commands through a real Mosquitto, and the two services as commands."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest

from bridge.home_rig import HOST, MOSQUITTO, WAIT_S, Mosquitto, Satellite, Watcher, eventually
from bridge.rig import Tape, tool
from live.voices import COMMANDS, conversation
from voxsieve.audio.decode import read
from voxsieve.audio.samples import to_mono
from voxsieve_bridge.cli import main
from voxsieve_bridge.home import learner, mqtt, services

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")
NOBODY = {"name": None, "status": "idle", "reason": None, "confidence": None}


@pytest.fixture
def broker(tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "_RECONNECT_S", (0.05, 0.05))
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def watcher(broker):
    with Watcher(broker.port) as watcher:
        yield watcher


@pytest.fixture
def connected(home, broker, watcher):
    def start(**settings):
        service = home(broker_port=broker.port, tag=True, **settings)
        assert (watcher.next("speaker"), watcher.next("availability")) == (NOBODY, "online")
        eventually(lambda: service.household.broker._state == "is connected")
        if settings.get("allow_changes"):
            assert watcher.next("enrolment")["status"] == "idle"
        return service

    return start


def test_discovery_offers_a_sensor_that_expires_and_no_name_is_retained(connected, broker, watcher, voices):
    service = connected()
    sensor = watcher.next("homeassistant/sensor/voxsieve/speaker/config")
    assert (sensor["expire_after"], sensor["availability_topic"]) == (10, "voxsieve/voxsieve/availability")
    service.say(voices.stranger)
    assert watcher.next(sensor["state_topic"]).items() >= {("name", None), ("status", "unknown")}
    service.say(voices.probe["john"])
    assert watcher.next(sensor["state_topic"]).items() >= {("name", "john"), ("status", "match")}
    assert {message.qos for message in watcher.messages} == {0}  # So no broker queues one for later.
    with Watcher(broker.port) as late:
        late.command("end")
        late.next("end")
        assert {message.topic.split("/")[-1] for message in late.messages} == {
            "availability",
            "config",
            "end",
        }
        assert not any(b"john" in message.payload for message in late.messages)


def test_the_transcript_waits_until_the_broker_has_the_result(
    connected, broker, watcher, voices, monkeypatch
):
    monkeypatch.setattr(mqtt, "_RECEIPT_S", WAIT_S)
    service, order = connected(), []
    broker.process.send_signal(signal.SIGSTOP)
    speaking = threading.Thread(target=lambda: order.append(service.say(voices.probe["john"])))
    speaking.start()
    time.sleep(0.3)
    order.append("the broker wakes")
    broker.process.send_signal(signal.SIGCONT)
    speaking.join()
    assert order == ["the broker wakes", "[john] lights on"]
    assert watcher.next("speaker")["name"] == "john"


def test_a_frozen_broker_does_not_stop_transcripts(connected, broker, voices):
    service = connected()
    broker.process.send_signal(signal.SIGSTOP)
    assert [service.say(voices.probe["john"]) for _ in range(3)] == ["[john] lights on"] * 3


def test_a_failed_identification_takes_the_last_name_away(connected, watcher, gallery, voices):
    service = connected()
    service.say(voices.probe["john"])
    gallery.close()
    assert service.say(voices.probe["john"]) == "lights on"
    assert [watcher.next("speaker")["status"] for _ in "12"] == ["match", "failed"]


def test_a_broker_that_restarts_gets_the_sensor_again_and_no_old_name(connected, broker, voices):
    service = connected()
    broker.__exit__()
    eventually(lambda: "gone away" in "".join(service.log))
    assert service.say(voices.probe["john"]) == "[john] lights on"
    with broker, Watcher(broker.port) as watcher:
        assert watcher.next("homeassistant/sensor/voxsieve/speaker/config")["name"] == "Last speaker"
        assert watcher.next("availability") == "online"
        service.say(voices.probe["ljspeech"])
        while (name := watcher.next("speaker")["name"]) is None:
            pass
        assert name == "ljspeech"


def test_changes_are_off_by_default_and_retained_commands_never_run(connected, watcher, gallery, voices):
    watcher.command("undo", "john", retain=True)
    connected()
    assert watcher.next("homeassistant/text/voxsieve/enroll/config") == ""
    watcher.command("undo", "ljspeech")
    connected(allow_changes=True)
    watcher.command("cancel")
    assert watcher.next("enrolment")["status"] == "cancelled"
    assert gallery.names() == voices.names


def test_enrolling_through_the_satellite(connected, watcher, gallery, voices):
    name = 'a/#+"{{ x }}] [語'
    for each in voices.names:
        gallery.remove(each)
    service = connected(allow_changes=True)

    def enrol(voice, name, interruption=None):
        watcher.command("enroll", name)
        shown = [watcher.next("enrolment")]
        if interruption is not None:
            service.say(interruption)
            assert "left out" in watcher.next("enrolment")["message"]
        for path in voices.enrolment[voice] * 3:
            if shown[-1]["status"] == "listening":
                assert name not in gallery
                service.say(to_mono(read(path)))
                shown.append(watcher.next("enrolment"))
        return [progress["percent"] for progress in shown]

    percents = enrol("john", name)
    assert percents == sorted(set(percents)) and (percents[0], percents[-1]) == (0, 100)
    enrol("ljspeech", "lj", interruption=voices.probe["john"])
    assert service.say(voices.probe["ljspeech"]) == "[lj] lights on"
    assert service.say(voices.probe["john"]) == '[a/#+"{{ x }}) (語] lights on'
    eventually(lambda: rb"\u8a9e" in [m for m in watcher.messages if m.topic.endswith("speaker")][-1].payload)
    assert not any("語" in message.topic for message in watcher.messages)
    watcher.command("undo", "lj")
    assert (watcher.next("enrolment")["status"], gallery.names()) == ("undone", [name])


@pytest.mark.parametrize(("ending", "stored"), [("finish", True), ("cancel", False), (None, False)])
def test_an_enrolment_that_ends_early(connected, watcher, gallery, voices, monkeypatch, ending, stored):
    gallery.remove("john")
    service = connected(allow_changes=True)
    watcher.command("enroll", "new")
    watcher.next("enrolment")
    if not ending:
        monkeypatch.setattr(learner, "PATIENCE_S", 0.05)
    service.say(to_mono(read(voices.enrolment["john"][0])))
    assert 0 < watcher.next("enrolment")["percent"] < 100
    if ending:
        watcher.command(ending)
    assert watcher.next("enrolment")["status"] == ("enrolled" if stored else "cancelled")
    assert ("new" in gallery) == stored


def test_confirming_the_last_utterance_once_and_taking_it_back(connected, watcher, gallery, voices):
    service, before = connected(allow_changes=True), gallery.speakers()
    service.say(voices.probe["john"])
    for command, status, learnt in [
        ("confirm", "confirmed", True),
        ("confirm", "failed", True),
        ("undo", "undone", False),
    ]:
        watcher.command(command, "john")
        assert watcher.next("enrolment")["status"] == status
        assert (gallery.speakers() != before) == learnt


@pytest.mark.parametrize(
    ("command", "payload", "cause"),
    [
        ("enroll", "", "empty"),
        ("enroll", b"\xff", "UTF-8"),
        ("enroll", "a\x1b[2J", "control character"),
        ("enroll", "\x1b" * 99, "the name"),
        ("enroll", "Unknown", "status"),
        ("finish", "", "no enrolment"),
        ("confirm", "john", "no recent utterance"),
        ("undo", "nobody", "nobody"),
    ],
)
def test_a_bad_command_is_explained(connected, watcher, gallery, command, payload, cause):
    connected(allow_changes=True)
    watcher.command(command, payload)
    progress = watcher.next("enrolment")
    assert progress["status"] == "failed" and cause in progress["message"]
    assert len(progress["message"]) <= 255 and str(gallery.path) not in progress["message"]


def test_the_boards_own_microphone_and_its_return(connected, watcher, voices, monkeypatch):
    monkeypatch.setattr(services, "_TICK_S", 0.002)
    monkeypatch.setattr(services, "_REOPEN_S", 0.01)
    samples = conversation([voices.probe["john"], voices.stranger])[0]
    tape, stop = Tape(), threading.Event()
    thread = threading.Thread(target=services.serve_microphone, args=(connected().household, tape, stop))
    thread.start()
    try:
        assert watcher.next("availability") == "offline"
        tape.samples = samples
        assert watcher.next("availability") == "online"
        assert [watcher.next("speaker")["name"] for _ in "12"] == ["john", None]
    finally:
        stop.set()
        thread.join()
    assert not tape.recording


@contextmanager
def process(*arguments, **variables):
    command = [COMMANDS / "voxsieve-bridge", *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as service:
        try:
            yield service
        finally:
            service.kill()


def test_the_service_processes_with_a_password(asr, gallery, voices, tmp_path):
    secret, passwords = "s3cret:/ x", tmp_path / "passwords"
    tool("mosquitto_passwd", "-c", "-b", passwords, "ha", secret)
    (tmp_path / "secret").write_text(f"{secret}\r\n")
    with (
        Mosquitto(tmp_path, f"password_file {passwords}") as broker,
        Watcher(broker.port, ("ha", secret)) as watcher,
    ):
        shared = ["--gallery", gallery.path, "--mqtt", f"mqtt://ha@{HOST}:{broker.port}"]
        wyoming = [
            "wyoming",
            "--uri",
            f"tcp://{HOST}:0",
            "--asr",
            f"tcp://{HOST}:{asr.port}",
            "--tag",
            *shared,
        ]
        with process(*wyoming, "--password-file", tmp_path / "secret") as service:
            ready = next(line for line in service.stderr if line.startswith("ready"))
            assert watcher.next("availability") == "online"
            port = int(ready.partition(",")[0].rpartition(":")[2])
            assert Satellite(port).say(voices.probe["john"]) == "[john] lights on"
            service.terminate()
            log = service.stderr.read()
            assert (service.wait(), watcher.next("availability")) == (0, "offline")
            assert log.endswith("stopped\n") and "s3cret" not in log and "john" not in log
        microphone = ["microphone", "--device", "no such device", *shared]
        with process(*microphone, VOXSIEVE_MQTT_PASSWORD=secret, PULSE_SERVER=f"unix:{tmp_path}/none"):
            assert (
                watcher.next("homeassistant/sensor/voxsieve_microphone/speaker/config")["expire_after"] == 10
            )
        with process(*wyoming, VOXSIEVE_MQTT_PASSWORD="wrong") as service:
            assert "check the user and the password" in next(
                line for line in service.stderr if "MQTT" in line
            )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--mqtt", "mqtt://ha:s3cret@127.0.0.1"], "takes no password"),
        (["--mqtt", "mqtt://ha:s3cret/x@127.0.0.1"], "--mqtt takes"),
        (["--mqtt", "127.0.0.1"], "--mqtt takes"),
        (["--mqtt", "mqtt://ha@127.0.0.1", "--password", "s3cret"], "cannot read"),
        (["--allow-changes"], "needs --mqtt"),
        (["--name", "a/b"], "--name"),
        (["--expire", "0"], "--expire"),
        (["--uri", "127.0.0.1:1"], "tcp://"),
        (["--asr", "tcp://127.0.0.1:10350"], "not this one"),
        (["--refuse-strangers", "--members-only"], "cannot go with"),
    ],
)
def test_a_mistake_gets_one_line_without_the_password(arguments, cause, capsys):
    assert main(["wyoming", *arguments]) == 2
    error = capsys.readouterr().err
    assert cause in error and error.count("\n") == 1 and "s3cret" not in error
