"""Linear WAV, from a file or a live pipe. It is the commonest input, and so loads no FFmpeg."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {  # By encoding and bytes a sample.
    (_PCM, 1): "u1",
    (_PCM, 2): "i2",
    (_PCM, 3): "i4",
    (_PCM, 4): "i4",
    (_FLOAT, 4): "f4",
    (_FLOAT, 8): "f8",
}
_ORDERS = {b"RIFF": "<", b"RIFX": ">"}
_GUESSED_BYTES = 0x7FFF0000  # A header that claims this much, or nothing, was written before the audio.
_MAX_HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class WavFormat:
    """The defaults describe raw signed 16-bit PCM."""

    rate: float
    channels: int
    width: int = 2  # Bytes a sample.
    encoding: int = _PCM
    padded: bool = False  # 24 bits in the low three of four bytes, as `arecord -f S24_LE` writes them.
    data_bytes: int | None = None  # None where the header does not know.
    order: str = "<"  # Of the bytes.

    @property
    def is_linear(self) -> bool:
        """Whether it is integer or float PCM, which `samples` reads."""
        return (self.encoding, self.width) in _TYPES

    def samples(self, data: bytes) -> NDArray:
        """The whole frames in `data`, as (time, channels) with integers at full scale."""
        raw = np.frombuffer(data, np.uint8, len(data) - len(data) % (self.channels * self.width))
        if self.width == 3:
            raw = np.pad(raw.reshape(-1, 3), ((0, 0), (1, 0) if self.order == "<" else (0, 1)))
        samples = raw.view(self.order + _TYPES[self.encoding, self.width]).reshape(-1, self.channels)
        return samples << 8 if self.padded else samples


class Reader:
    """A file's samples, as `ffmpeg.Decoder` gives those of other formats."""

    def __init__(self, file: BinaryIO, header: WavFormat, samples_at: int) -> None:
        self._file, self._header, self._samples_at = file, header, samples_at
        self.rate, self.channels, self.landed_s = int(header.rate), header.channels, 0.0
        held = max(0, file.seek(0, os.SEEK_END) - samples_at)
        self._length = min(held, header.data_bytes or held) // (header.channels * header.width)
        self.stated_s = self._length / self.rate

    def blocks(self, start_s: float, length: int) -> Iterator[tuple[NDArray, int]]:
        first, frame_bytes = round(start_s * self.rate), self.channels * self._header.width
        self.landed_s = first / self.rate
        for at in range(first, self._length, length):
            self._file.seek(self._samples_at + at * frame_bytes)
            yield (
                self._header.samples(self._file.read(min(length, self._length - at) * frame_bytes)),
                self.rate,
            )

    def is_longer_than(self, seconds: float) -> bool:
        return self.stated_s > seconds

    def was_cut(self, read_s: float) -> bool:
        return bool(self._header.data_bytes) and not read_s


def is_wav(start: bytes) -> bool:
    return start[:4] in _ORDERS and start[8:] == b"WAVE"


def read_header(start: bytes, file: BinaryIO) -> WavFormat | None:
    """Read from after `start`, the first 12 bytes, up to the samples. None if the header is damaged."""
    budget, described, order = _MAX_HEADER_BYTES, b"", _ORDERS[start[:4]]
    while len(head := file.read(8)) == 8:
        kind, size = struct.unpack(f"{order}4sI", head)
        if kind == b"data" and len(described) >= 16:
            return _format(described, order, size if 0 < size < _GUESSED_BYTES else None)
        budget -= len(head) + size
        if budget < 0:
            break
        body = file.read(size + size % 2)
        if kind == b"fmt ":
            described = body
    return None


def _format(body: bytes, order: str, data_bytes: int | None) -> WavFormat:
    encoding, channels, rate, _, frame_bytes, bits = struct.unpack_from(f"{order}HHIIHH", body)
    padded = (encoding, bits, frame_bytes) == (_PCM, 24, 4 * channels)
    if encoding == _EXTENSIBLE and len(body) >= 28:
        (encoding,) = struct.unpack_from(f"{order}I", body, 24)
    width = 4 if (bits, frame_bytes) == (24, 4 * channels) else -(-bits // 8)
    return WavFormat(rate, channels, width, encoding, padded, data_bytes, order)
