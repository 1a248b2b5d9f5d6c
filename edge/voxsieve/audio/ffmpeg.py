"""Decodes every format but linear WAV. Importing this module loads PyAV."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, Self, cast

import av
import numpy as np
from av.audio.plane import AudioPlane
from av.container import InputContainer
from numpy.typing import NDArray

from voxsieve.audio import container as containers
from voxsieve.audio.samples import RATE, check_size, damaged
from voxsieve.errors import AudioError

_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_RUN_UP_S = 1.0  # Decoded and dropped after a seek, for the codec to settle.

Block = tuple[NDArray[Any], int]  # (time, channels) as decoded, and their rate in Hz.


class Decoder:
    """Use it in a `with`, which opens the container."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._file, self._label = file, label
        self.landed_s = 0.0  # Where the first of `blocks` begins.

    def __enter__(self) -> Self:
        size = self._file.seek(0, os.SEEK_END)
        self._open()
        with ExitStack() as unless_it_works:
            unless_it_works.push(self)
            if (codec := self._stream.codec_context) is None:
                raise AudioError(f"{self._label} is in a codec that FFmpeg cannot decode")
            if not (codec.sample_rate and codec.channels):
                raise damaged(self._label)
            self.rate, self.channels = codec.sample_rate, codec.channels
            if codec.name == "opus" and 0 < int.from_bytes((codec.extradata or b"")[12:16], "little") <= RATE:
                self.rate = RATE  # Opus always decodes at 48 kHz. Its header has the rate that was recorded.
            self.stated_s = containers.stated_seconds(self._container, self._stream, size)
            unless_it_works.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def _open(self) -> None:
        self._container = containers.open_container(self._file, self._label)
        best = self._container.streams.best("audio")
        self._stream = best if isinstance(best, av.AudioStream) else self._container.streams.audio[0]
        self._is_ogg = self._container.format.name == "ogg"
        self._faults, self._used = 0, False
        self._cut = False  # Whether audio is known to follow that could not be read.

    def is_longer_than(self, seconds: float) -> bool:
        """Where the file states no length, its packets are counted."""
        if self.stated_s is not None:
            return self.stated_s > seconds
        resume, ticks = self._file.tell(), 0
        with containers.open_container(self._file, self._label) as again:
            stream = again.streams[self._stream.index]
            most = int(seconds / (stream.time_base or 1))
            with suppress(av.FFmpegError):
                for packet in again.demux(stream):
                    if (ticks := ticks + (packet.duration or 0)) > most:
                        break
        self._file.seek(resume)
        return ticks > most

    def was_cut(self, read_s: float) -> bool:
        """After the last block: whether the file shows, other than by a stated length, that more was lost."""
        return (
            self._cut
            or (self._is_ogg and containers.ends_inside_a_page(self._file))
            or (self._faults > 0 and not read_s)
        )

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
                    except av.FFmpegError:  # Skipped as by a player. A tag between joined MP3s is one.
                        self._faults += 1
                if not self._is_ogg or not (offset := containers.next_link(self._file, reached + 1)):
                    return
                link.close()
                self.stated_s, reached = None, offset
                with suppress(AudioError):
                    following = containers.open_container(self._file, self._label, offset)
                    stream = link.enter_context(following).streams.audio[0]
                    continue
                self._cut = True
                return

    def blocks(self, start_s: float, length: int) -> Iterator[Block]:
        """Of about that length, from `start_s` or before it."""
        if self._used:
            self._container.close()
            self._open()
        self.landed_s, self._used = 0.0, True
        stream, sought = self._stream, False
        origin, tick_s = stream.start_time or 0, stream.time_base
        # In a compressed WAV, FFmpeg seeks by a rate of bytes that writers get wrong.
        can_seek = self._container.format.name != "wav" or stream.codec_context.name.startswith("pcm")
        if start_s > 2 * _RUN_UP_S and tick_s and can_seek:
            with suppress(av.FFmpegError):
                self._container.seek(origin + int((start_s - _RUN_UP_S) / tick_s), stream=stream)
                sought = True
        queue = av.AudioFifo()
        for frame in self._frames():
            if sought and tick_s:
                self.landed_s = float(((frame.pts or origin) - origin) * tick_s)
                sought = False
            frame.pts = None
            try:
                queue.write(frame)
            except ValueError:  # The rate, the channels or the sample type changed.
                yield from self._emptied(queue)
                queue = av.AudioFifo()
                queue.write(frame)
            if queue.samples >= length:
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
        check_size(self._label, 1, self.channels, frame.sample_rate)
        yield samples, frame.sample_rate
