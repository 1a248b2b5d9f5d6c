import io
import random
import zlib
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from voxsieve.errors import AudioError
from voxsieve_bridge.codec import Decoder, encode
from voxsieve_bridge.framing import MAX_FRAME_BYTES, MAX_PACKET_BYTES, Deframer, frame
from voxsieve_bridge.protocol import Source

seeded = settings(max_examples=150)
packets = st.binary(min_size=1, max_size=MAX_PACKET_BYTES)


@seeded
@given(st.lists(st.tuples(st.binary(max_size=600), packets), max_size=4), st.integers(1, 300))
def test_packets_are_found_between_noise_however_the_bytes_are_cut(parts, size):
    data = b"".join(noise + frame(packet) for noise, packet in parts)
    deframer = Deframer()
    found = [packet for at in range(0, len(data), size) for packet in deframer.feed(data[at : at + size])]
    assert found == [packet for _, packet in parts]


def test_no_change_of_one_byte_passes():
    data = frame(bytes(range(20)) * 2)
    for at in range(1, len(data) - 1):
        for value in set(range(256)) - {data[at]}:
            assert Deframer().feed(data[:at] + bytes([value]) + data[at + 1 :]) == []


def test_the_longest_packet_fills_a_frame():
    assert len(frame(b"\x01" * MAX_PACKET_BYTES)) == MAX_FRAME_BYTES
    with pytest.raises(ValueError, match="does not fit"):
        frame(b"\x01" * (MAX_PACKET_BYTES + 1))


def test_the_check_value_on_the_page():
    assert frame(b"123456789")[-5:-1] == zlib.crc32(b"123456789").to_bytes(4, "little") == b"\x26\x39\xf4\xcb"


def test_a_line_without_zeros_fills_no_buffer():
    deframer = Deframer()
    for _ in range(100):
        assert deframer.feed(b"login: " * 1000) == []
    assert len(deframer._partial) < MAX_FRAME_BYTES
    assert deframer.feed(frame(b"next")) == [b"next"]


@pytest.mark.parametrize(
    ("source", "least_db"), [(Source.PCM, 55), (Source.ULAW, 33), (Source.ADPCM, 17), (Source.OPUS, 10)]
)
@pytest.mark.parametrize(("level", "click"), [(1, 0), (0.003, 0), (0.003, 1), (50, 0)])
def test_codecs_keep_speech_at_any_level(voices, source, least_db, level, click):
    samples = voices.probe[voices.names[0]] * np.float32(level)
    samples[0] = click
    data, decoder = b"".join(encode(samples, source)), Decoder(source, 16000)
    heard = np.frombuffer(
        b"".join(decoder.decode(data[at : at + 77]) for at in range(0, len(data), 77)), "<i2"
    )
    heard, samples = heard[200:].astype(float), samples[200 : len(heard)]
    error = heard - samples * (heard @ samples / (samples @ samples))
    assert 10 * np.log10(heard @ heard / (error @ error)) > least_db


@pytest.mark.parametrize("length", [2, 80000, 80002, 170000])
@pytest.mark.parametrize("source", [Source.ADPCM, Source.OPUS])
def test_the_parts_of_a_long_recording_join_up(source, length):
    tone = 0.9 * np.sin(np.arange(length, dtype=np.float32) / 10)
    heard = np.frombuffer(Decoder(source, 16000).decode(b"".join(encode(tone, source))), "<i2") / 32768
    assert len(heard) == length
    assert length < 1000 or np.std(heard - tone) < 0.05


@pytest.mark.parametrize(
    ("shape", "rate", "kind", "subtype"),
    [
        (100, 16000, "WAV", "PCM_16"),
        (100, 16000, "OGG", "VORBIS"),
        ((100, 2), 16000, "OGG", "OPUS"),
        (100, 8000, "OGG", "OPUS"),
        (81000, 16000, "OGG", "OPUS"),
    ],
)
def test_a_part_must_be_short_mono_opus_at_the_jobs_rate(shape, rate, kind, subtype):
    file = io.BytesIO()
    soundfile.write(file, np.zeros(shape), rate, subtype, format=kind)
    with pytest.raises(AudioError, match="Ogg"):
        Decoder(Source.OPUS, 16000).decode(file.getbuffer().nbytes.to_bytes(2, "little") + file.getvalue())


def test_damaged_opus_gives_no_more_samples_or_an_error_of_ours():
    (part,), chance = encode(np.sin(np.arange(2000, dtype=np.float32)), Source.OPUS), random.Random(0)
    for _ in range(300):
        damaged = bytearray(part)
        damaged[chance.randrange(chance.choice([2, 100, len(part)]))] = chance.randrange(256)
        with suppress(AudioError):
            assert len(Decoder(Source.OPUS, 16000).decode(bytes(damaged))) <= 4000
