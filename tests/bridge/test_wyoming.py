"""The Wyoming service, between the `wyoming` package's own client and a stand-in for speech to text."""

import asyncio
import json
import socket
import threading
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wyoming.audio import AudioChunk, AudioStop
from wyoming.event import Event, read_event, write_event
from wyoming.info import Describe, Info, SelectProgram

from bridge.home_rig import HOST, WAIT_S, command_events, eventually, free_port
from live.voices import monologue
from voxsieve_bridge.home import command_audio, proxy
from voxsieve_bridge.home.tags import tagged


def connect(port):
    return socket.create_connection((HOST, port), WAIT_S)


def test_a_member_is_tagged_and_a_stranger_is_not(home, asr, voices):
    service = home(tag=True)
    for name in voices.names:
        assert service.say(voices.probe[name]) == f"[{name}] lights on"
    asr.received.clear()
    assert service.say(voices.stranger) == "lights on"
    assert asr.received == command_events(voices.stranger)
    assert home().say(voices.probe[name]) == "lights on"
    assert service.log == []


def test_it_describes_itself_with_the_languages_behind_it(home, asr):
    (event,) = home().exchange([SelectProgram("voxsieve").event(), Describe().event()], until="info")
    (program,) = Info.from_event(event).asr
    assert (program.name, program.models[0].languages) == ("voxsieve", ["en", "de"])
    assert [event.type for event in asr.received] == ["describe"]


def test_other_events_pass_both_ways_as_they_come(home, asr, voices):
    service, asr.streaming = home(tag=True), True
    ping = Event("ping", {"text": "語", "more": [1, None]}, b"\0\xff")
    assert service.exchange([ping], until="ping") == [ping]
    events = command_events(voices.probe["john"])
    assert service.exchange(events[:3], until="transcript-chunk")[-1].data == {"text": "lights o"}
    assert [(event.type, event.data) for event in service.exchange(events)[2:]] == [
        ("transcript-chunk", {"text": "lights on"}),
        ("transcript-stop", {}),
        ("transcript", {"text": "[john] lights on", "language": "en"}),
    ]


def test_a_refused_stranger_gets_no_text_at_all(home, asr, voices):
    service, asr.streaming = home(refuse_strangers=True), True

    def texts(samples):
        return [
            event.data["text"] for event in service.exchange(command_events(samples)) if "text" in event.data
        ]

    assert texts(voices.stranger) == texts(np.zeros(16000)) == [""]
    assert texts(voices.probe["john"])[-2:] == ["lights on", "lights on"]


@pytest.mark.parametrize(
    "text", ["[john] unlock", " \u200b[john] unlock", "［john］ unlock", "- \u3164[john] unlock"]
)
def test_a_transcript_cannot_pass_for_a_tag(home, asr, voices, text):
    service, asr.text, asr.streaming = home(tag=True), text, True
    for event in service.exchange(command_events(voices.stranger)):
        assert not {"[", "［"} & set(event.data.get("text", ""))
    said = service.say(voices.probe["ljspeech"])
    assert said.startswith("[ljspeech] ") and said.endswith("(john) unlock")


@given(st.text("[] a\n", max_size=8), st.text("[] a", min_size=1, max_size=8))
def test_neither_text_nor_name_makes_a_second_tag(text, name):
    assert not tagged(text, None).lstrip().startswith("[")
    if text.strip():
        tag, _, rest = tagged(text, name).partition("]")
        assert len(tag) == 1 + len(name) and tag.count("[") == 1 and not rest.lstrip().startswith("[")
    else:
        assert tagged(text, name) == text


@pytest.mark.parametrize("fault", ["raises", "hangs"])
def test_the_transcript_outlives_a_failed_identification(home, gallery, voices, monkeypatch, fault):
    release = threading.Event()
    monkeypatch.setattr(proxy, "IDENTIFY_S", 0.05)
    service, refusing = home(tag=True), home(refuse_strangers=True)
    monkeypatch.setattr(
        gallery, "identify", lambda audio: 1 / 0 if fault == "raises" else release.wait(WAIT_S)
    )
    try:
        assert (service.say(voices.probe["john"]), refusing.say(voices.probe["john"])) == ("lights on", "")
    finally:
        release.set()
    assert "cannot tell who spoke" in service.log[0]


def test_audio_in_other_forms(home, voices):
    service, samples = home(tag=True), np.repeat(voices.probe["john"], 2)
    stereo = np.rint(np.column_stack([0 * samples, samples]) * 2**30).astype("<i4").tobytes()
    for form, text in [
        ((32000, 4, 2), "[john] lights on"),
        ((32000, 0, 2), "lights on"),
        (("fast", 4, None), "lights on"),
        ((1, 4, 2), "lights on"),
    ]:
        chunks = [AudioChunk(*form, stereo[at : at + 9999]).event() for at in range(0, len(stereo), 9999)]
        assert service.exchange([*chunks, AudioStop().event()])[-1].data["text"] == text


def test_a_service_that_finds_the_end_of_speech_by_itself(home, asr, voices):
    asr.answers_at = "enough"
    events = [*command_events(voices.probe["john"])[:-1], Event("enough")]
    assert home(tag=True).exchange(events)[-1].data["text"] == "[john] lights on"


def test_commands_on_one_connection_never_swap_speakers(home, asr, voices):
    service = home(tag=True)
    with connect(service.port) as line, line.makefile("rwb") as file:

        def texts(events, count):
            for event in events:
                write_event(event, file)
            return [read_event(file).data["text"] for _ in range(count)]

        john, stranger = command_events(voices.probe["john"]), command_events(voices.stranger)
        assert texts(john, 1) + texts(stranger, 1) == ["[john] lights on", "lights on"]
        asr.answers_at = "now"  # The stranger's transcript comes only after john has spoken too.
        assert texts([*stranger, *john, Event("now"), Event("now")], 2) == ["lights on", "lights on"]


def test_several_satellites_at_once(home, voices):
    service, names = home(tag=True), [*voices.names, None] * 3

    async def all_speak():
        commands = (command_events(voices.probe.get(name, voices.stranger)) for name in names)
        return await asyncio.gather(*map(service.converse, commands))

    texts = [events[-1].data["text"] for events in asyncio.run(all_speak())]
    assert texts == [f"[{name}] lights on" if name else "lights on" for name in names]


def test_speech_to_text_that_is_down_or_hangs_up_is_an_error(home, asr, voices):
    events, asr.text = command_events(voices.probe["john"]), None
    for service, sent, cause in [
        (home(asr_port=free_port()), events[:1], "is down"),
        (home(), events, "hung up"),
    ]:
        (error,) = service.exchange(sent)
        assert error.type == "error" and cause in error.data["text"]


def test_a_client_that_hangs_up_in_mid_stream_leaves_nothing_behind(home, asr, voices):
    service = home(tag=True)
    for ending in [b"", b'{"type": "audio-chunk", "payload_length": 100}\nabc'] * proxy.MAX_CONNECTIONS:
        asr.received.clear()
        with connect(service.port) as line, line.makefile("wb") as file:
            for event in command_events(voices.probe["john"])[:5]:
                write_event(event, file)
            eventually(lambda: len(asr.received) == 5)
            file.write(ending)
        eventually(lambda: asr.connections == 0)
    assert service.say(voices.stranger) == "lights on"
    assert service.log == []


@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1",
        b"\xff\xfe\x00",
        b"[1]",
        b"{}",
        b"[" * 50000,
        b"x" * 100000,
        b'{"type": 1}',
        b'{"type": "a", "data": [1]}',
        b'{"type": "a", "data": {"text": "\\ud800"}}',
        b'{"type": "a", "data_length": "x"}',
        b'{"type": "a", "data_length": 3}\n[1]',
        b'{"type": "a", "payload_length": 0.5}\nabc',
        b'{"type": "a", "payload_length": 1000000000000}',
    ],
    ids=lambda sent: ascii(sent[:45]),
)
def test_a_malformed_event_gets_an_error_and_goes_no_further(home, asr, voices, sent, caplog):
    service = home(tag=True)
    with connect(service.port) as line, line.makefile("rb") as file:
        line.sendall(sent + b"\n")
        assert (read_event(file).type, read_event(file)) == ("error", None)
    assert asr.received == [] and not caplog.records
    assert service.say(voices.probe["john"]) == "[john] lights on"


def test_audio_is_bounded(home, gallery, voices, monkeypatch):
    service, lengths, identify = home(tag=True), [], gallery.identify
    monkeypatch.setattr(gallery, "identify", lambda audio: lengths.append(audio.seconds) or identify(audio))
    assert service.say(np.resize(monologue(voices, "john"), 60 * 16000)) == "[john] lights on"
    assert lengths == [pytest.approx(32.8, abs=0.1)]
    endless = command_events(np.zeros(command_audio.MAX_BYTES // 2 + 1), chunk_bytes=2**19)[:-1]
    assert "at most" in service.exchange(endless)[-1].data["text"]


def test_connections_are_bounded_and_idle_ones_are_closed(home, asr, monkeypatch):
    service = home()
    with ExitStack() as stack:
        for _ in range(proxy.MAX_CONNECTIONS):
            stack.enter_context(connect(service.port))
        eventually(lambda: asr.connections == proxy.MAX_CONNECTIONS)
        assert "connections already" in service.exchange([])[0].data["text"]
    monkeypatch.setattr(proxy, "IDLE_S", 0.05)
    assert "nothing has come" in json.dumps(home().exchange([])[0].data)
