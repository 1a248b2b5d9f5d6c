"""Audio that is still being written: WAV or raw PCM from a pipe.

libsndfile cannot serve here. It stops at the length in the header, which a recorder can only guess, and it
cannot be handed the bytes that were read to tell WAV from raw PCM.
"""

import re
import struct
import sys
import time
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {
    (_PCM, 8): "u1",
    (_PCM, 16): "<i2",
    (_PCM, 24): "<i4",
    (_PCM, 32): "<i4",
    (_FLOAT, 32): "<f4",
    (_FLOAT, 64): "<f8",
}
_OTHER_FORMATS = re.compile(
    rb"fLaC|OggS|ID3|NIST|FORM|RIFX|RF64|caff|\.snd|....ftyp|\x1a\x45\xdf\xa3",
    re.DOTALL,
)
_GUESSED_BYTES = 0x7FFF0000  # A header that claims this much, or nothing, was written before the audio.
_MAX_HEADER_BYTES = 1 << 20
_NAP_BYTES = 24000  # The most that may gather during a nap: well under what a pipe holds.
_CONVERT = "pipe it through: ffmpeg -i - -f wav -"


class Pipe:
    """Reads a WAV header if there is one. Otherwise the samples are signed 16-bit little-endian."""

    name = "standard input"

    def __init__(self, file: BinaryIO, rate: float | None = None, channels: int | None = None) -> None:
        self.rate = RATE if rate is None else rate
        self.channels = 1 if channels is None else channels
        self.bits = 16
        self._file = file
        self._type = _TYPES[_PCM, 16]
        self._left = sys.maxsize  # Bytes of audio still to be read from the file.
        self._live = False  # Whether the last samples took as long to come as to play.
        self._unread = file.read(12)
        if not self._unread:
            raise AudioError(f"{self.name} is empty")
        if _OTHER_FORMATS.match(self._unread):
            raise AudioError(f"{self.name} is neither WAV nor raw PCM; {_CONVERT}")
        if self._unread.startswith(b"RIFF"):
            self._unread = b""
            self._read_header()
        else:
            self.name = f"raw PCM on {self.name}"

    def read(self, length: int) -> NDArray[Any]:
        """Wait for `length` samples, as (time, channels). Fewer come at the end, and then none."""
        size = self.channels * self.bits // 8
        fresh = self._take(min(max(0, length * size - len(self._unread)), self._left), size * self.rate)
        self._left -= len(fresh)
        data = self._unread + fresh
        whole = len(data) - len(data) % size
        self._unread = data[whole:]
        raw = np.frombuffer(data, np.uint8, whole)
        if self.bits == 24:
            raw = np.pad(raw.reshape(-1, 3), ((0, 0), (1, 0)))
        return raw.view(self._type).reshape(-1, self.channels)

    def _take(self, count: int, bytes_per_s: float) -> bytes:
        """In a quiet room, waking for each of a recorder's writes would be most of the work."""
        began = time.monotonic()
        if self._live:
            time.sleep(min(0.8 * count, _NAP_BYTES) / bytes_per_s)
        data = self._file.read(count)
        self._live = time.monotonic() - began > 0.9 * count / bytes_per_s
        return data

    def _read_header(self) -> None:
        budget, described = _MAX_HEADER_BYTES, False
        while len(head := self._file.read(8)) == 8:
            kind, size = struct.unpack("<4sI", head)
            if kind == b"data" and described:
                if 0 < size < _GUESSED_BYTES:
                    self._left = size
                return
            budget -= len(head) + size
            if budget < 0:
                break
            body = self._file.read(size + size % 2)
            if kind == b"fmt " and len(body) >= 16:
                self._describe(body)
                described = True
        raise AudioError(f"{self.name} has a truncated or damaged WAV header")

    def _describe(self, body: bytes) -> None:
        encoding, self.channels, self.rate, _, _, self.bits = struct.unpack_from("<HHIIHH", body)
        if encoding == _EXTENSIBLE:
            encoding = int.from_bytes(body[24:26], "little")
        if (encoding, self.bits) not in _TYPES:
            raise AudioError(f"{self.name} is WAV, but not integer or float PCM; {_CONVERT}")
        self._type = _TYPES[encoding, self.bits]
