"""Audio that is still being written: WAV or raw PCM from a pipe.

FFmpeg cannot serve here. It holds samples back to fill its packets, and would stay in memory.
"""

import sys
import time
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio import wav
from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError

_GLANCE_BYTES, _PROBE_BYTES = 1 << 10, 1 << 14
_JUMP = 1 << 12  # Any header or compressed data, read as 16-bit samples, jumps by more than this.
_NAP_BYTES = 24000  # The most that may gather during a nap: well under what a pipe holds.
_CONVERT = "pipe it through: ffmpeg -i - -f wav -"


class Pipe:
    """Reads a WAV header if there is one. Otherwise the samples are signed 16-bit little-endian."""

    name = "standard input"

    def __init__(self, file: BinaryIO, rate: float | None = None, channels: int | None = None) -> None:
        self._file = file
        self._live = False  # Whether the last samples took as long to come as to play.
        self._unread = file.read(12)
        if not self._unread:
            raise AudioError(f"{self.name} is empty")
        if wav.is_wav(self._unread):
            self._format, self._unread = self._wav_format(), b""
        else:
            self._format = wav.WavFormat(RATE if rate is None else rate, 1 if channels is None else channels)
            if self._is_encoded():
                raise AudioError(f"{self.name} is neither WAV nor raw PCM; {_CONVERT}")
            self.name = f"raw PCM on {self.name}"
        self.rate, self.channels = self._format.rate, self._format.channels
        self._left = self._format.data_bytes or sys.maxsize  # Bytes of audio still to be read from the file.

    def read(self, length: int) -> NDArray[Any]:
        """Wait for `length` samples, as (time, channels). Fewer come at the end, and then none."""
        size = self.channels * self._format.width
        fresh = self._take(min(max(0, length * size - len(self._unread)), self._left), size * self.rate)
        self._left -= len(fresh)
        data = self._unread + fresh
        self._unread = data[len(data) - len(data) % size :]
        return self._format.samples(data)

    def _take(self, count: int, bytes_per_s: float) -> bytes:
        """In a quiet room, waking for each of a recorder's writes would be most of the work."""
        began = time.monotonic()
        if self._live:
            time.sleep(min(0.8 * count, _NAP_BYTES) / bytes_per_s)
        data = self._file.read(count)
        self._live = time.monotonic() - began > 0.9 * count / bytes_per_s
        return data

    def _wav_format(self) -> wav.WavFormat:
        if (found := wav.read_header(self._unread, self._file)) is None:
            raise AudioError(f"{self.name} has a truncated or damaged WAV header")
        if not found.is_linear:
            raise AudioError(f"{self.name} is WAV, but not integer or float PCM; {_CONVERT}")
        return found

    def _is_encoded(self) -> bool:
        """FFmpeg is asked, and so loaded, only if the first bytes do not look like quiet samples."""
        self._unread += self._file.read(_GLANCE_BYTES)
        samples = np.frombuffer(self._unread, "<i2", len(self._unread) // 2).astype(np.int32)
        apart = self._format.channels
        if np.abs(samples[apart:] - samples[:-apart]).max(initial=0) < _JUMP:
            return False
        from voxsieve.audio.container import is_encoded

        self._unread += self._file.read(_PROBE_BYTES)
        return is_encoded(self._unread)
