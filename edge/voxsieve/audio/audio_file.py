"""A file's samples, block by block in constant memory. Importing this module loads PyAV."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, Self, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio import container as containers
from voxsieve.audio import wav
from voxsieve.audio.samples import RATE, check_size, full_scale, resampled
from voxsieve.errors import AudioError

MAX_PIPED_BYTES = 512 << 20

_BLOCK = 1 << 18  # Samples, over all channels.
_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_RUN_UP_S = 1.0  # Decoded and dropped after a seek, for the codec to settle.
_SLACK_S = 0.25  # Encoders' padding, and headers that are a little wrong, account for less than this.

Block = tuple[NDArray[Any], int]  # (time, channels) as decoded, and their rate in Hz.


class AudioFile:
    """An open recording of any length. The path `-` is standard input.

    `rate` and `channels` are those of its start. Joined files may change them, and are converted.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.label = "standard input" if path == "-" else os.fspath(path)
        with ExitStack() as stack, self._reading():
            self._file = self._seekable(
                sys.stdin.buffer if path == "-" else _opened(path, stack), path == "-"
            )
            self._file.seek(0)
            start = self._file.read(12)
            self._wav = wav.read_header(start, self._file) if wav.is_wav(start) else None
            header_bytes, size = self._file.tell(), self._file.seek(0, os.SEEK_END)
            self._wav_bytes = size - header_bytes
            self._start()
            stack.callback(lambda: self._container.close())
            codec = self._stream.codec_context
            if codec is None:
                raise AudioError(f"{self.label} is in a codec that FFmpeg cannot decode")
            if not (codec.sample_rate and codec.channels):
                raise containers.damaged(self.label)
            self.rate, self.channels = codec.sample_rate, codec.channels
            if codec.name == "opus" and 0 < int.from_bytes((codec.extradata or b"")[12:16], "little") <= RATE:
                self.rate = RATE  # Opus always decodes at 48 kHz. Its header has the rate that was recorded.
            check_size(self.label, 1, self.channels, self.rate)
            self.stated_s = containers.stated_seconds(self._container, self._stream, size)
            if self._wav and self._wav.padded and self.stated_s:
                self.stated_s *= 3 / 4  # FFmpeg counts three bytes a sample.
            self._close = stack.pop_all().close
        self._is_ogg = self._container.format.name == "ogg"

    def _start(self) -> None:
        self._container = containers.open_container(self._file, self.label)
        best = self._container.streams.best("audio")
        self._stream = best if isinstance(best, av.AudioStream) else self._container.streams.audio[0]
        self._position_s = 0.0  # Of the next sample to be decoded.
        self._faults = 0
        self._cut = False  # Whether audio is known to follow that could not be read.

    def rewind(self) -> None:
        """Let `blocks` be called once more."""
        with self._reading():
            self._container.close()
            self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    def blocks(self, start_s: float = 0.0, end_s: float | None = None) -> Iterator[Floats]:
        """(time, channels) at `rate`, some seconds at a time. A file that ends early gives a warning."""
        with self._reading():
            blocks = resampled(self._decoded(start_s), self.rate)
            first, last = (
                round(start_s * self.rate),
                sys.maxsize if end_s is None else round(end_s * self.rate),
            )
            at = None
            for block in blocks:
                at = round(self._landed_s * self.rate) if at is None else at
                part, at = block[max(0, first - at) : max(0, last - at)], at + len(block)
                if len(part):
                    yield part
                if at >= last:
                    return
            if at is not None or not start_s:  # Or a seek went past the end.
                self._report_the_end()

    def is_longer_than(self, seconds: float) -> bool:
        """Without decoding, and at any time. Where the file states no length, its packets are counted."""
        if self.stated_s is not None:
            return self.stated_s > seconds + _SLACK_S
        with self._reading():
            resume, ticks = self._file.tell(), 0
            with containers.open_container(self._file, self.label) as again, suppress(av.FFmpegError):
                stream = again.streams[self._stream.index]
                most = int((seconds + _SLACK_S) / (stream.time_base or 1))
                for packet in again.demux(stream):
                    if (ticks := ticks + (packet.duration or 0)) > most:
                        break
            self._file.seek(resume)
        return ticks > most

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise AudioError(
                f"cannot read {self.label}: {getattr(error, 'strerror', '') or error}"
            ) from error

    def _seekable(self, file: BinaryIO, piped: bool) -> BinaryIO:
        if file.seekable() and not piped:
            return file
        held = io.BytesIO()
        while data := file.read(1 << 16):
            if held.tell() + held.write(data) > MAX_PIPED_BYTES:
                raise AudioError(f"{self.label} is past the limit of {MAX_PIPED_BYTES >> 20} MiB for a pipe")
        return held

    def _packets(self, stream: av.AudioStream) -> Iterator[av.Packet | None]:
        try:
            yield from cast(InputContainer, stream.container).demux(stream)
        except (av.FFmpegError, IndexError):  # PyAV raises the second for a stream that appears late.
            self._faults += 1
            yield None  # Drains the decoder.

    def _frames(self) -> Iterator[av.AudioFrame]:
        stream, reached = self._stream, 0  # The last packet's place in the file.
        with ExitStack() as link:
            while True:
                for packet in self._packets(stream):
                    try:
                        yield from stream.codec_context.decode(packet)
                        reached = (packet and packet.pos) or reached
                    except (
                        av.FFmpegError
                    ):  # As a player does: a tag between two joined MP3s is such a packet.
                        self._faults += 1
                if not self._is_ogg or not (offset := containers.next_link(self._file, reached + 1)):
                    return
                link.close()
                self.stated_s, reached = None, offset
                with suppress(AudioError):
                    following = containers.open_container(self._file, self.label, offset)
                    stream = link.enter_context(following).streams.audio[0]
                    continue
                self._cut = True
                return

    def _decoded(self, start_s: float) -> Iterator[Block]:
        """Blocks from `start_s` or before it. `_landed_s` is where the first one begins."""
        self._landed_s = 0.0
        if self._wav and self._wav.is_linear and (self._wav.padded or self._wav.order == ">"):
            # FFmpeg takes the first for floats, and the second for little-endian.
            for packet in filter(None, self._packets(self._stream)):
                yield self._counted(self._wav.samples(bytes(packet)), self.rate)
            return
        stream, sought = self._stream, False
        origin, tick_s = stream.start_time or 0, stream.time_base
        # In a compressed WAV, FFmpeg seeks by a rate of bytes that writers get wrong.
        if (
            start_s > 2 * _RUN_UP_S
            and tick_s
            and (not self._wav or stream.codec_context.name.startswith("pcm"))
        ):
            with suppress(av.FFmpegError):
                self._container.seek(origin + int((start_s - _RUN_UP_S) / tick_s), stream=stream)
                sought = True
        queue, most = av.AudioFifo(), _BLOCK // self.channels
        for frame in self._frames():
            if sought and tick_s:
                self._position_s = self._landed_s = float(((frame.pts or origin) - origin) * tick_s)
                sought = False
            frame.pts = None
            try:
                queue.write(frame)
            except ValueError:  # The rate, the channels or the sample type changed.
                yield from self._emptied(queue)
                queue = av.AudioFifo()
                queue.write(frame)
            if queue.samples >= most:
                yield from self._emptied(queue)
        yield from self._emptied(queue)

    def _emptied(self, queue: av.AudioFifo) -> Iterator[Block]:
        if (frame := queue.read()) is None:
            return
        kind, count = _TYPES[frame.format.packed.name], frame.layout.nb_channels
        # Not `to_ndarray`: it reads past the planes of eight channels or more.
        planes: list[Any] = [AudioPlane(frame, i) for i in range(count if frame.format.is_planar else 1)]
        arrays = [np.frombuffer(plane, kind, frame.samples * count // len(planes)) for plane in planes]
        samples = np.stack(arrays, axis=1) if len(arrays) > 1 else arrays[0].reshape(-1, count)
        if count != self.channels:
            samples = samples[:, np.arange(self.channels) % count]
        yield self._counted(samples, frame.sample_rate)

    def _counted(self, samples: NDArray[Any], rate: int) -> Block:
        check_size(self.label, 1, self.channels, rate)
        self._position_s += len(samples) / rate
        return full_scale(samples), rate

    def _report_the_end(self) -> None:
        promised_s, read_s = self.stated_s, self._position_s
        if self._wav:  # FFmpeg goes by the size of the file.
            promised_s = read_s * (self._wav.data_bytes or 0) / max(self._wav_bytes, 1)
        if promised_s and promised_s - read_s > max(_SLACK_S, promised_s / 1000):
            extent = f"{read_s:.1f} s of {promised_s:.1f} s"
        elif (
            self._cut
            or (self._is_ogg and containers.ends_inside_a_page(self._file))
            or (self._faults and not read_s)
        ):
            extent = f"{read_s:.1f} s"
        else:
            return
        if not read_s:
            raise containers.damaged(self.label)
        warnings.warn(f"{self.label} is truncated or damaged: {extent} could be read", stacklevel=1)


def _opened(path: str | os.PathLike[str], stack: ExitStack) -> BinaryIO:
    """By its descriptor, so that FFmpeg sees no name: it would take a format from the name's ending."""
    named = stack.enter_context(io.FileIO(path))
    return io.FileIO(named.fileno(), closefd=False)
