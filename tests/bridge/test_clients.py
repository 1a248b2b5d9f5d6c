"""Both clients against the real service, over pseudo-terminals."""

import random
import termios
import threading
import time
from contextlib import closing, suppress
from itertools import islice

import numpy as np
import pytest

from bridge import rig
from bridge.rig import CClient, serving
from live.voices import conversation, monologue
from voxsieve import Audio, Result, VoxsieveError
from voxsieve.errors import AudioError, EmptyGalleryError, TooLittleSpeechError, UnknownSpeakerError
from voxsieve_bridge import BoardError, BoardTimeoutError, Client, LinkError
from voxsieve_bridge.codec import Decoder, encode
from voxsieve_bridge.framing import Deframer, frame
from voxsieve_bridge.payloads import MEMBERS_ONLY
from voxsieve_bridge.protocol import Command, Reply, Request, Source, Status
from voxsieve_bridge.simulation import SimulatedLine


@pytest.mark.parametrize("codec", ["pcm", "ulaw", "adpcm", "shaped_adpcm", "opus"])
def test_python_client_names_the_speaker_in_each_codec(board, line, gallery, voices, codec):
    with Client(line.host_port, codec=codec) as client:
        for name, path in voices.probe_file.items():
            assert client.identify(path).name == name
        assert client.verify(name, path)
        assert not client.verify(voices.names[0], path)


def test_pcm_gives_what_the_gallery_gives(board, line, gallery, voices):
    audio = Audio(voices.stranger, 16000)
    with Client(line.host_port, codec="pcm") as client:
        remote, local = client.identify(audio), gallery.identify(audio)
    assert (remote.status, remote.name) == (local.status, local.name) == ("unknown", None)
    assert [c.name for c in remote.candidates] == [c.name for c in local.candidates]
    assert [c.score for c in remote.candidates] == pytest.approx([c.score for c in local.candidates], abs=0.2)


def test_long_names_in_any_script_cross_in_pages(board, client, c_client, gallery, voices):
    names = [letter * (128 // len(letter.encode())) for letter in "aéж語"]
    for name in names:
        assert client.enroll(name, voices.enrolment[voices.names[0]]).name == name
    assert client.names() == sorted(names + voices.names)
    assert set(names) < {each.name for each in client.identify(voices.probe_file[voices.names[0]]).candidates}
    client.close()
    assert [event.text for event in c_client.ask("list")] == [*sorted(names + voices.names), ""]
    assert c_client.ask("remove", "a" * 129) == []


def test_errors_are_those_of_a_local_gallery(board, client, voices):
    silence = Audio(np.zeros(16000, np.int16), 16000)
    assert client.identify(silence).status == "no_speech"
    with pytest.raises(TooLittleSpeechError):
        client.enroll("new", silence)
    with pytest.raises(UnknownSpeakerError):
        client.verify("new", silence)
    for name in client.names():
        client.remove(name)
    with pytest.raises(EmptyGalleryError):
        client.identify(silence)


def test_the_host_stops_a_long_query_early_and_refuses_an_overlong_enrolment(board, line, voices):
    long, shown = Audio(np.resize(monologue(voices, voices.names[0]), 400 * 16000), 16000), []
    with Client(line.host_port, progress=shown.append) as client:
        assert client.identify(long).name == voices.names[0]
        assert 100 < len(shown) < 400  # Of the 6,800 pieces.
        with pytest.raises(AudioError, match="300 s"):
            client.enroll("new", long)


def test_python_client_uses_the_boards_microphone(board, client, tape, voices):
    first, second = voices.names[:2]
    tape.samples, spans = conversation([voices.probe[first], voices.probe[second]])
    assert client.identify().name == first
    assert not client.verify(second)
    with closing(client.listen()) as utterances:
        heard = list(islice(utterances, 2))
    assert [each.result.name for each in heard] == [first, second]
    assert heard[1].start_s == pytest.approx(spans[1][0], abs=0.5)
    assert client.info().microphone and not tape.recording
    tape.samples = monologue(voices, first)
    assert 20 <= client.enroll("new").speech_s < 25


def test_c_client_does_every_command(board, c_client, tape, gallery, voices):
    first, second = voices.names[:2]
    for source, samples in [
        (Source.ADPCM, voices.probe[first]),
        (Source.SHAPED_ADPCM, voices.probe[first]),
        (Source.ULAW, b"".join(encode(voices.probe[first], Source.ULAW))),
    ]:
        (event,) = c_client.ask("identify", "", samples, source)
        assert (event.type, event.text) == (rig.MATCH, first)
    (event,) = c_client.ask("verify", second, monologue(voices, first))  # The board cuts this one short.
    assert (event.type, event.text, event.confidence) == (rig.NO_MATCH, "", 0)
    tape.samples = conversation([voices.probe[first], voices.probe[second]])[0]
    assert [event.text for event in c_client.ask("subscribe", number=2)] == [first, second, ""]
    tape.samples = monologue(voices, first)
    assert c_client.ask("enroll", "new")[0].speech_ms >= 20000
    assert c_client.ask("info")[0].speakers == len(gallery) == len(voices.names) + 1
    assert [c_client.ask("remove", "new")[0].status for _ in "12"] == [Status.OK, Status.NO_SUCH_SPEAKER]


def test_the_c_encoder_is_the_python_encoder(board, c_client, gallery, monkeypatch):
    import audioop

    loudness = np.repeat([0, 1e-4, 0.01, 5, 0.3, 0], 2000)
    samples = np.random.default_rng(0).standard_normal(len(loudness)) * loudness
    heard, identify = [], gallery.identify
    monkeypatch.setattr(gallery, "identify", lambda audio: heard.append(audio) or identify(audio))
    c_client.ask("identify", "", samples)
    expected = audioop.adpcm2lin(audioop.lin2adpcm(rig.pcm(samples), 2, None)[0], 2, None)[0]
    assert heard[0].samples.tobytes() == expected


def test_shaped_adpcm_spares_the_high_bands_in_both_clients(board, c_client, gallery, voices, monkeypatch):
    samples = voices.probe["john"][:32000]
    samples = 0.9 * samples / np.abs(samples).max()  # The level that the Python client sends.

    def high_noise(pcm):
        return (np.abs(np.fft.rfft(pcm / 32768 - samples)[len(samples) // 4 :]) ** 2).sum()

    def through(source):
        coded, decoder = b"".join(encode(samples, source)), Decoder(source, 16000)
        return np.frombuffer(b"".join(decoder.decode(coded[at : at + 7]) for at in range(0, 16000, 7)), "<i2")

    heard, identify = [], gallery.identify
    monkeypatch.setattr(gallery, "identify", lambda audio: heard.append(audio) or identify(audio))
    c_client.ask("identify", "", samples, Source.SHAPED_ADPCM)
    shaped = high_noise(through(Source.SHAPED_ADPCM))
    assert shaped < 0.7 * high_noise(through(Source.ADPCM))
    assert high_noise(heard[0].samples) == pytest.approx(shaped, rel=0.3)


class Restarting:
    """A transport to a service that restarts, with boot noise, at the first request of one kind."""

    name = "a mock"

    def __init__(self, gallery, command, tape=None, *, acts=False):
        self._start = lambda: rig.Board(gallery, tape, allow_changes=True).service
        self._service, self._command, self._acts, self._output = self._start(), command, acts, b""

    def write(self, data):
        if Request.unpack(Deframer().feed(data)[0]).command == self._command:
            while (
                self._acts
                and Reply.unpack(Deframer().feed(self._service.step(data, 0))[0]).status == Status.PENDING
            ):
                data = frame(Request(Command.RESULT, random.randrange(2**16), b"\0\0").pack())
            self._service, self._command, self._output = self._start(), None, b"\xff\0\xfeLinux\r\n"
        else:
            self._output += self._service.step(data, 0)

    def read(self):
        output, self._output = self._output + self._service.step(b"", 0), b""
        return output

    def close(self):
        self._service = None


@pytest.mark.parametrize("command", [Command.IDENTIFY, Command.AUDIO, Command.RESULT, Command.DETAILS])
def test_a_query_outlives_a_restart_of_the_board(gallery, voices, command):
    name = voices.names[0]
    assert Client(Restarting(gallery, command)).identify(voices.probe_file[name]).name == name


def test_a_subscription_outlives_a_restart_of_the_board(gallery, voices):
    tape = rig.Tape(conversation([voices.probe[voices.names[0]]])[0])
    assert next(Client(Restarting(gallery, Command.RESULT, tape)).listen()).result.name == voices.names[0]


def test_an_enrolment_whose_reply_a_restart_lost_is_not_repeated(gallery, voices):
    client, clips = Client(Restarting(gallery, Command.RESULT, acts=True)), voices.enrolment[voices.names[0]]
    with pytest.raises(BoardError, match="may or may not have been enrolled"):
        client.enroll("new", clips)
    again = client.enroll("new", clips)
    assert again.speech_s == pytest.approx(2 * again.added_s, abs=0.01)


def test_a_silent_board_times_out_with_advice(line, driver, tmp_path):
    with (
        Client(line.host_port, timeout_s=0.2) as client,
        pytest.raises(BoardTimeoutError, match="TX goes to RX"),
    ):
        client.info()
    with CClient(driver, line.host_port, tmp_path, retry_ms=1) as c_client:
        assert [(event.type, event.status) for event in c_client.ask("info")] == [(rig.ERROR, 0xFF)]


class Answering:
    name = "a mock"

    def __init__(self, answer):
        self._answer, self._output = answer, b""

    def write(self, data):
        self._output += self._answer(data)

    def read(self):
        output, self._output = self._output, b""
        return output


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (lambda data: b"\x98\xe0\x00\x78", "both ends use 115200 baud"),
        (lambda data: data, "echoes"),
        (lambda data: frame(Reply(Command.CANCEL, 0, Status.BAD_VERSION, version=2).pack()), "version 2"),
    ],
)
def test_a_wrong_line_is_diagnosed(answer, advice):
    with pytest.raises(VoxsieveError, match=advice):
        Client(Answering(answer), timeout_s=0.1).info()


def test_fuzzed_replies_give_a_value_or_an_error_of_ours():
    chance, audio = random.Random(0), Audio(np.ones(1000, np.int16), 16000)

    def answer(data):
        request = Request.unpack(Deframer().feed(data)[0])
        payload = bytes(chance.choice([0, 1, 9, 65, 255]) for _ in range(chance.choice([0, 3, 10, 14, 20])))
        status = chance.choice([0, 0, 0, chance.randrange(32)])
        return frame(Reply(request.command, request.sequence, status, payload).pack())

    client, values = Client(Answering(answer), codec="pcm"), 0
    client.link.retry_s = 0.001
    for call in [
        client.info,
        client.names,
        lambda: client.identify(audio),
        lambda: client.enroll("a", audio),
    ] * 400:
        with suppress(VoxsieveError):
            values += call() is not None
    assert 50 < values < 1400


def test_a_port_that_is_absent_or_taken_is_reported(line, tmp_path):
    port = tmp_path / "ttyUSB0"
    with pytest.raises(LinkError, match="check the cable"):
        Client(port)
    port.symlink_to(line.host_port)
    with Client(port, timeout_s=0.3) as client:
        with pytest.raises(LinkError, match="another program"):
            Client(port)
        port.unlink()
        line.close()
        with pytest.raises(LinkError, match="gone away"):
            client.info()


def test_a_terminal_that_fails_as_it_is_set_up_is_reported(line, monkeypatch):
    def fail(*arguments):
        raise termios.error(5, "Input/output error")

    monkeypatch.setattr(termios, "tcflush", fail)
    with pytest.raises(LinkError, match="Input/output error"):
        Client(line.host_port)


def test_a_listening_host_outlasts_an_unplugged_cable(gallery, voices, line, tmp_path):
    host, board, name = tmp_path / "host", tmp_path / "board", voices.names[0]

    def plug(cable):
        host.symlink_to(cable.host_port)
        board.symlink_to(cable.board_port)

    plug(line)
    tape = rig.Tape(conversation([voices.probe[name]])[0])
    with serving(gallery, board, tape), Client(host) as client, SimulatedLine() as replugged:
        utterances = client.listen()
        assert next(utterances).result.name == name
        host.unlink()
        board.unlink()
        line.close()
        threading.Timer(0.3, plug, [replugged]).start()
        assert next(utterances).result.name == name
        utterances.close()


def test_the_reason_and_members_only_cross_the_link(
    board, client, c_client, gallery, tape, voices, monkeypatch
):
    def identify(audio, members_only=False, **options):
        return Result("unknown", speech_s=1.0, reason="too_close" if members_only else "no_match")

    monkeypatch.setattr(gallery, "identify", identify)
    audio, tape.samples = Audio(voices.stranger[:16000], 16000), conversation([voices.stranger])[0]
    assert client.identify(audio).reason == "no_match"
    assert client.identify(audio, members_only=True).reason == "too_close"
    with closing(client.listen(members_only=True)) as utterances:
        assert next(utterances).result.reason == "too_close"
    client.close()
    assert c_client.ask("identify", "", audio.samples)[0][-2:] == ("no_match", "")
    c_client.ask("options", number=MEMBERS_ONLY)
    assert c_client.ask("identify", "", audio.samples)[0][-2:] == ("too_close", "")
    assert c_client.ask("subscribe", number=1)[0][-2:] == ("too_close", "")


def test_the_service_reopens_an_unplugged_port(gallery, voices, line, tmp_path):
    port = tmp_path / "ttyUSB0"
    port.symlink_to(line.board_port)
    with serving(gallery, port) as log, SimulatedLine() as replugged:
        port.unlink()
        line.close()
        while not log:
            time.sleep(0.01)
        port.symlink_to(replugged.board_port)
        with Client(replugged.host_port) as client:
            assert client.names() == voices.names
    assert "gone away" in log[0] and "is back" in log[1]
