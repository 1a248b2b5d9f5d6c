"""`voxsieve listen -`."""

import io
import json
import struct
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import encoding
from live.voices import COMMANDS, conversation
from voxsieve import VoxsieveError
from voxsieve.audio.samples import full_scale
from voxsieve.cli import main
from voxsieve.live.pipe import Pipe
from voxsieve.turns.multichannel import check_stream

SAMPLES = np.random.default_rng(0).uniform(-1, 1, (1001, 2))


def encoded(samples, rate=16000, subtype="PCM_16", kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind)
    return file.getvalue()


def claiming(wav, size):
    at = wav.index(b"data") + 4
    return wav[:at] + struct.pack("<I", size) + wav[at + 4 :]


def drained(pipe, length=100):
    chunks = []
    while len(chunk := pipe.read(length)):
        chunks.append(full_scale(chunk))
    return np.concatenate(chunks or [chunk])


@pytest.fixture
def listen(enrolled_file, monkeypatch, capsys):
    def run(data, *arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        status = main(["listen", *map(str, arguments), "--gallery", str(enrolled_file), "--json"])
        output, error = capsys.readouterr()
        return status, [json.loads(line) for line in output.splitlines()], error

    return run


@pytest.mark.parametrize("kind", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_wav_reads_as_libsndfile_reads_it(kind, subtype):
    wav = encoded(SAMPLES, 44100, subtype, kind)
    pipe = Pipe(io.BytesIO(wav + b"LIST\4\0\0\0INFO"))
    assert (pipe.rate, pipe.channels) == (44100, 2)
    assert drained(pipe) == pytest.approx(soundfile.read(io.BytesIO(wav))[0], abs=1e-6)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_length_that_the_recorder_guessed_is_ignored(size):
    assert len(drained(Pipe(io.BytesIO(claiming(encoded(SAMPLES), size) + b"\1")))) == len(SAMPLES)


@pytest.mark.parametrize("channels", [1, 5])
def test_raw_pcm_keeps_its_first_bytes(channels):
    samples = np.arange(1000, dtype="<i2")
    pipe = Pipe(io.BytesIO(samples.tobytes()), channels=channels)
    assert np.array_equal(drained(pipe, 3).ravel(), full_scale(samples))


def test_24_bits_in_four_bytes_as_arecord_writes_them():
    wav = encoded(SAMPLES, subtype="PCM_32")
    shifted = np.frombuffer(wav, "<i4", offset=44) >> 8
    pipe = Pipe(io.BytesIO(wav[:34] + b"\x18\0" + wav[36:44] + shifted.tobytes()))
    assert drained(pipe) == pytest.approx(SAMPLES, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "codec", "skipped"),
    [
        *[(kind, codec, 0) for kind, codec in (("ogg", "libopus"), ("webm", "libopus"), ("ipod", "aac"))],
        *[(kind, codec, 0) for kind, codec in (("asf", "wmav2"), ("au", "pcm_s16be"), ("mpegts", "aac"))],
        *[
            (kind, codec, n)
            for kind, codec in (("mp3", "libmp3lame"), ("adts", "aac"))
            for n in (0, 45, 1001)
        ],
    ],
)
def test_compressed_input_is_refused_even_from_the_middle_of_a_frame(voices, kind, codec, skipped):
    with pytest.raises(VoxsieveError, match="neither WAV nor raw PCM"):
        Pipe(io.BytesIO(encoding.encoded(voices.stranger, kind, codec)[skipped:]))


@pytest.mark.parametrize("start", [b"", b"\xff\xff", b"\xff\xfb\x90\x00", b"\xff\xf1\x50\x80"])
def test_loud_raw_pcm_is_not_taken_for_compressed(voices, start):
    for at in range(0, 40000, 4000):
        data = start + encoded((8 * voices.stranger[at:]).clip(-1, 1), kind="RAW")
        assert len(drained(Pipe(io.BytesIO(data)), 9999)) == len(data) // 2


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 255)), max_size=4), st.integers(0, 200))
def test_a_damaged_header_gives_samples_or_an_error_of_ours(changes, length):
    wav = bytearray(encoded(SAMPLES[:50]))
    for at, value in changes:
        wav[at] = value
    with suppress(VoxsieveError):
        pipe = Pipe(io.BytesIO(wav[:length]))
        check_stream(pipe.rate, pipe.channels, 1)
        assert drained(pipe).size <= length


def test_raw_pcm_wav_and_a_file_give_the_same_utterances(listen, voices, tmp_path):
    samples, spans = conversation(list(voices.probe.values()))
    (tmp_path / "talk.wav").write_bytes(wav := encoded(samples))
    status, heard, _ = listen(wav, "-")
    assert status == 0
    assert [each["name"] for each in heard] == voices.names
    assert [each["end_s"] for each in heard] == pytest.approx([end for _, end in spans], abs=0.5)
    assert listen(encoded(samples, kind="RAW"), "-")[1] == heard
    assert listen(b"", tmp_path / "talk.wav")[1] == heard


@pytest.mark.parametrize(
    ("data", "arguments", "cause"),
    [
        (b"", [], "empty"),
        (encoded(SAMPLES, kind="FLAC"), [], "ffmpeg"),
        (encoded(SAMPLES, subtype="ULAW"), [], "ffmpeg"),
        (encoded(SAMPLES)[:30], [], "truncated"),
        (encoded(SAMPLES, 1000), [], "sample rate"),
        (bytes(100), ["--channels", 0], "channels"),
        (bytes(100), ["--pause", 0], "pause"),
        (bytes(100), ["--device", 1], "--device"),
        (bytes(100), ["--decimate", "often"], "often"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line(listen, data, arguments, cause):
    status, heard, error = listen(data, "-", *arguments)
    assert (status, heard, error.count("\n")) == (2, [], 1)
    assert cause in error


def test_the_channel_is_found_or_given(listen, voices):
    samples, _ = conversation([voices.probe[voices.names[0]]])
    wav = encoded(np.column_stack([np.random.default_rng(0).uniform(-0.3, 0.3, len(samples)), samples]))
    assert [each["name"] for each in listen(wav, "-")[1]] == voices.names[:1]
    assert listen(wav, "-", "--channel", 0)[:2] == (0, [])


def test_results_come_while_the_pipe_is_open_and_follow_the_gallery(gallery, voices):
    name = voices.names[0]
    wav = claiming(encoded(conversation([voices.probe[name]])[0]), 0x80000000)
    command = [COMMANDS / "voxsieve", "listen", "-", "--json", "--gallery", gallery.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(wav)
        assert json.loads(process.stdout.readline())["name"] == name
        gallery.remove(name)
        gallery.enroll("renamed", voices.enrolment[name])
        process.stdin.write(wav[44:])
        assert json.loads(process.stdout.readline())["name"] == "renamed"
    assert process.returncode == 0
