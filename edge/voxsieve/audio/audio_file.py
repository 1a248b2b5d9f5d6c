"""A file's samples, block by block in constant memory."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO, Self

from voxsieve.arrays import Floats
from voxsieve.audio import wav
from voxsieve.audio.samples import check_size, damaged, full_scale, resampled
from voxsieve.errors import AudioError

if TYPE_CHECKING:
    from voxsieve.audio.ffmpeg import Decoder

MAX_PIPED_BYTES = 512 << 20

_BLOCK = 1 << 18  # Samples, over all channels.
_SLACK_S = 0.25  # Encoders' padding, and headers that are a little wrong, account for less than this.


class AudioFile:
    """An open recording of any length. The path `-` is standard input.

    `rate` and `channels` are those of its start. Joined files may change them, and are converted.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.label = "standard input" if path == "-" else os.fspath(path)
        with ExitStack() as stack, self._reading():
            file = self._seekable(sys.stdin.buffer if path == "-" else _opened(path, stack), path == "-")
            file.seek(0)
            start = file.read(12)
            header = wav.read_header(start, file) if wav.is_wav(start) else None
            samples_at = file.tell()
            held = max(1, file.seek(0, os.SEEK_END) - samples_at)
            # Both decoders go by a WAV's real size. Its header may have promised more.
            self._promised_share = (header.data_bytes or 0) / held if header else None
            self._decoder: wav.Reader | Decoder
            if header and header.is_linear and header.rate and header.channels:
                self._decoder = wav.Reader(file, header, samples_at)
            else:
                from voxsieve.audio import ffmpeg

                self._decoder = stack.enter_context(ffmpeg.Decoder(file, self.label))
            self.rate, self.channels = self._decoder.rate, self._decoder.channels
            self.stated_s = self._decoder.stated_s
            check_size(self.label, 1, self.channels, self.rate)
            self._close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def blocks(self, start_s: float = 0.0, end_s: float | None = None) -> Iterator[Floats]:
        """(time, channels) at `rate`, some seconds at a time. A file that ends early gives a warning."""
        first, last = round(start_s * self.rate), sys.maxsize if end_s is None else round(end_s * self.rate)
        with self._reading():
            decoded = self._decoder.blocks(start_s, _BLOCK // self.channels)
            at = None
            for block in resampled(((full_scale(samples), rate) for samples, rate in decoded), self.rate):
                at = round(self._decoder.landed_s * self.rate) if at is None else at
                part, at = block[max(0, first - at) : max(0, last - at)], at + len(block)
                if len(part):
                    yield part
                if at >= last:
                    return
            if at is not None or not start_s:  # Or a seek went past the end.
                self._report_the_end((at or 0) / self.rate)

    def is_longer_than(self, seconds: float) -> bool:
        """Without decoding, and at any time."""
        with self._reading():
            return self._decoder.is_longer_than(seconds + _SLACK_S)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", "") or error
            raise AudioError(f"cannot read {self.label}: {cause}") from error

    def _seekable(self, file: BinaryIO, piped: bool) -> BinaryIO:
        if file.seekable() and not piped:
            return file
        held = io.BytesIO()
        while data := file.read(1 << 16):
            if held.tell() + held.write(data) > MAX_PIPED_BYTES:
                raise AudioError(f"{self.label} is past the limit of {MAX_PIPED_BYTES >> 20} MiB for a pipe")
        return held

    def _report_the_end(self, read_s: float) -> None:
        promised_s = self._decoder.stated_s if self._promised_share is None else read_s * self._promised_share
        if promised_s and promised_s - read_s > max(_SLACK_S, promised_s / 1000):
            extent = f"{read_s:.1f} s of {promised_s:.1f} s"
        elif self._decoder.was_cut(read_s):
            extent = f"{read_s:.1f} s"
        else:
            return
        if not read_s:
            raise damaged(self.label)
        warnings.warn(f"{self.label} is truncated or damaged: {extent} could be read", stacklevel=1)


def _opened(path: str | os.PathLike[str], stack: ExitStack) -> BinaryIO:
    """By its descriptor, so that FFmpeg sees no name: it would take a format from the name's ending."""
    named = stack.enter_context(io.FileIO(path))
    return io.FileIO(named.fileno(), closefd=False)
