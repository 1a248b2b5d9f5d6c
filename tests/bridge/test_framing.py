import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxsieve_bridge.codec import Decoder, encode
from voxsieve_bridge.framing import MAX_FRAME_BYTES, MAX_PACKET_BYTES, Deframer, frame
from voxsieve_bridge.protocol import Source

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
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


@pytest.mark.parametrize(("source", "least_db"), [(Source.PCM, 55), (Source.ULAW, 33), (Source.ADPCM, 17)])
@pytest.mark.parametrize(("level", "click"), [(1, 0), (0.003, 0), (0.003, 1), (50, 0)])
def test_codecs_keep_speech_at_any_level(voices, source, least_db, level, click):
    samples = voices.probe[voices.names[0]] * np.float32(level)
    samples[0] = click
    data, decoder = encode(samples, source), Decoder(source)
    heard = np.frombuffer(
        b"".join(decoder.decode(data[at : at + 77]) for at in range(0, len(data), 77)), "<i2"
    )
    heard, samples = heard[200:].astype(float), samples[200 : len(heard)]
    error = heard - samples * (heard @ samples / (samples @ samples))
    assert 10 * np.log10(heard @ heard / (error @ error)) > least_db
