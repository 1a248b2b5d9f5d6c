"""Utterances from a stream of several channels: those of the first channel that holds clear speech."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.channels import check_channel, speech_channel
from voxsieve.audio.samples import MAX_CHANNELS, MAX_RATE, MIN_RATE, RATE, full_scale
from voxsieve.errors import AudioError, OptionError
from voxsieve.turns import DEFAULT_PAUSE_S
from voxsieve.turns.segmenter import MAX_PAUSE_S, MIN_PAUSE_S, ChangeFinder, Segment, Segmenter

_UNCLEAR_S = 1.0  # A shorter sound with no clear speech on any channel is static.


class MultichannelSegmenter:
    """Cuts each channel alone, so that hiss on one hides no speech on another. Chunk sizes change nothing.

    An utterance counts if, while it lasts, its channel is the first with clear speech.
    """

    def __init__(
        self,
        rate: float = RATE,
        channels: int = 1,
        *,
        pause_s: float = DEFAULT_PAUSE_S,
        channel: int | None = None,
        change: ChangeFinder | None = None,
    ) -> None:
        check_stream(rate, channels, pause_s)
        if channel is not None:
            check_channel("the stream", channel, channels)
        self.rate, self.channels = rate, channels
        candidates = range(channels) if channel is None else [channel]
        self._segmenters = {each: Segmenter(rate, pause_s=pause_s, change=change) for each in candidates}
        self._first = self._segmenters[candidates[0]]
        self._settled = candidates[0]  # Where the voice is taken to be, while no channel is clear.
        self._last: Segment | None = None
        # The newest samples, in a ring of int16 or else float32. Segmenters get them when they want them.
        self._ring: NDArray[Any] = np.full(
            (self._first.capacity if len(candidates) > 1 else 0, channels), 0, np.int16
        )
        self._written = self._passed = 0
        self._due = self._first.wanted

    @property
    def seconds(self) -> float:
        """The length of the stream so far."""
        return self._first.seconds + (self._written - self._passed) / self.rate

    @property
    def open_s(self) -> float:
        """The sound in the utterance that is under way, if any."""
        return max(segmenter.open_s for segmenter in self._segmenters.values())

    @property
    def wanted(self) -> int:
        """Samples that must come before an utterance can end. Reading so many at once delays no name."""
        return self._first.wanted if len(self._segmenters) == 1 else self._due - self._written

    def feed(self, chunk: NDArray[Any]) -> Iterator[Segment]:
        """The utterances that end in `chunk`, which is (time,) or (time, channels). Take them all."""
        chunk = self._checked(chunk)
        if len(self._segmenters) > 1 and not chunk.dtype == self._ring.dtype == np.int16:
            self._ring, chunk = full_scale(self._ring), full_scale(chunk)
        while len(chunk) and len(self._segmenters) > 1:
            part, chunk = chunk[: self.wanted], chunk[self.wanted :]
            at = self._written % len(self._ring)
            before_the_end = min(len(part), len(self._ring) - at)
            self._ring[at : at + before_the_end] = part[:before_the_end]
            if before_the_end < len(part):
                self._ring[: len(part) - before_the_end] = part[before_the_end:]
            self._written += len(part)
            if self._written == self._due:
                yield from self._pass_on(flush=False)
        while len(chunk):  # The caller sees each turn before the next is searched, whatever the chunks.
            part, chunk = chunk[: (wanted := self.wanted), self._settled], chunk[wanted:]
            for segment in self._first.feed(part):
                yield self._of(self._settled, segment)

    def flush(self) -> Iterator[Segment]:
        """End the utterance that is under way, as at the end of the stream."""
        if len(self._segmenters) > 1:
            return self._pass_on(flush=True)
        return (self._of(self._settled, each) for each in self._first.flush())

    def settle(self, channel: int) -> None:
        """Somebody has spoken on this channel, so later ones, such as an array's playback, never count."""
        self._segmenters = {each: own for each, own in self._segmenters.items() if each <= channel}
        self._settled = channel

    def _pass_on(self, flush: bool) -> Iterator[Segment]:
        fresh, self._passed = self._between(self._passed, self._written), self._written
        ended = [
            self._of(channel, segment)
            for channel, segmenter in self._segmenters.items()
            for segment in segmenter.feed(fresh[:, channel]) + (segmenter.flush() if flush else [])
        ]
        for segment in ended:
            if segment.channel in self._segmenters and self._counts(segment):
                self._last = segment
                yield segment
        self._due = self._written + min(segmenter.wanted for segmenter in self._segmenters.values())

    def _counts(self, segment: Segment) -> bool:
        if self._last and segment.channel > self._last.channel and segment.start_s < self._last.end_s:
            return False
        samples = self._between(round(segment.start_s * self.rate), round(segment.end_s * self.rate))
        found = speech_channel(samples[:, : len(self._segmenters)], self.rate)
        if found is None and segment.end_s - segment.start_s >= _UNCLEAR_S:
            found = self._settled
        return segment.channel == found

    def _between(self, start: int, end: int) -> NDArray[Any]:
        at = start % len(self._ring)
        part = self._ring[at : at + end - start]
        return (
            part
            if len(part) == end - start
            else np.concatenate([part, self._ring[: end - start - len(part)]])
        )

    @staticmethod
    def _of(channel: int, segment: Segment) -> Segment:
        return replace(segment, channel=channel)

    def _checked(self, chunk: NDArray[Any]) -> NDArray[Any]:
        if not isinstance(chunk, np.ndarray) or chunk.dtype.kind not in "iuf":
            raise AudioError("a chunk must be a NumPy array of numbers; np.frombuffer makes one from bytes")
        if chunk.ndim == 1 and self.channels == 1:
            chunk = chunk[:, None]
        if chunk.shape[1:] != (self.channels,):
            raise AudioError(f"a chunk's shape must be (time, {self.channels}), not {chunk.shape}")
        if chunk.dtype.kind == "f" and not np.isfinite(full_scale(chunk)).all():
            raise AudioError("the stream holds NaN or infinite samples")
        return chunk


def check_stream(rate: Any, channels: Any, pause_s: Any) -> None:
    for what, value, numeric, least, most in (
        ("the sample rate", rate, isinstance(rate, Real), MIN_RATE, MAX_RATE),
        ("the number of channels", channels, isinstance(channels, Integral), 1, MAX_CHANNELS),
        ("the pause in seconds", pause_s, isinstance(pause_s, Real), MIN_PAUSE_S, MAX_PAUSE_S),
    ):
        if not (numeric and least <= value <= most):
            raise OptionError(f"{what} must be from {least:g} to {most:g}, not {value!r}")
