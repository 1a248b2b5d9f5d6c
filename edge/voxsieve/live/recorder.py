"""Gathers speech from a stream until there is enough to enrol."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import Audio
from voxsieve.errors import TooLittleSpeechError
from voxsieve.gallery.enrolment_checks import ENOUGH_SPEECH_S
from voxsieve.live.utterance import PATIENCE_S
from voxsieve.turns.multichannel import MultichannelSegmenter
from voxsieve.turns.segmenter import Segment

if TYPE_CHECKING:
    from voxsieve.gallery.gallery import Gallery

MAX_RECORDING_S = 120.0
_SURE_S = 1.0  # So much speech shows which channel the microphone is on.


class Recorder:
    """Keeps the utterances of a stream, and drops the pauses between them."""

    def __init__(self, gallery: "Gallery", rate: float, channels: int, channel: int | None = None) -> None:
        self._gallery = gallery
        self._segmenter = MultichannelSegmenter(rate, channels, channel=channel)
        self._kept: list[NDArray[Any]] = []
        self._kept_s = 0.0  # The speech in them, as the gallery counts it.
        self._last_speech_s = 0.0
        self._channel: int | None = None  # That of the kept speech.

    @property
    def speech_s(self) -> float:
        """The speech so far, with an estimate for the utterance that is under way."""
        return self._kept_s + self._segmenter.open_s

    @property
    def done(self) -> bool:
        """Whether there is enough speech, or the speaker has stopped, or time is up."""
        now_s = self._segmenter.seconds
        stopped = now_s - self._last_speech_s >= PATIENCE_S and not self._segmenter.open_s
        return self._kept_s >= ENOUGH_SPEECH_S or stopped or now_s >= MAX_RECORDING_S

    def feed(self, chunk: NDArray[Any]) -> None:
        self._keep(self._segmenter.feed(chunk))
        if self.speech_s >= ENOUGH_SPEECH_S and self._segmenter.open_s >= 1:  # No need to wait for a pause.
            self._keep(self._segmenter.flush())

    def audio(self) -> Audio:
        self._keep(self._segmenter.flush())
        if not self._kept:
            raise TooLittleSpeechError(
                "the microphone heard no speech; check that it is the right device, and not muted"
            )
        return self._joined()

    def _joined(self) -> Audio:
        return Audio(np.concatenate(self._kept), self._segmenter.rate, label="the recording")

    def _keep(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            speech_s = self._gallery.speech_seconds(segment.audio)
            if speech_s >= _SURE_S and segment.channel != self._channel:
                if self._channel is not None:  # What a later channel gave was a loudspeaker's, then.
                    self._kept, self._kept_s = [], 0.0
                self._channel = segment.channel
                self._segmenter.settle(segment.channel)
            if speech_s:
                self._kept.append(segment.audio.samples)
                self._kept_s += speech_s
                self._last_speech_s = segment.end_s
                if self._kept_s >= ENOUGH_SPEECH_S:  # The whole may count for less than its parts.
                    self._kept_s = self._gallery.speech_seconds(self._joined())
