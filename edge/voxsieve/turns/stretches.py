"""A recording as stretches of one voice each. It is taken two minutes at a time, whatever its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxsieve.arrays import Indices
from voxsieve.audio.long_recordings import Voice
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.model.model import Model
from voxsieve.turns import Progress, changes
from voxsieve.turns.clusters import Voices
from voxsieve.turns.frames import Frames
from voxsieve.turns.roster import Roster, Speaker
from voxsieve.turns.segmenter import Segment, Segmenter
from voxsieve.turns.track import Track

_BLOCK_S = 120.0
_LEAST_S = 0.25  # Of speech in a stretch.
_TALKER = 0.42  # The least talker share in a stretch. Parts of music, barks and cries pass the other tests.
_EDGE_S = 0.1  # Around the audio of a stretch.
# Rounds for `cluster`. A few seconds that are fairly like a voice are seldom somebody new, so they join it.
_SAME_LABEL = [(0.7, 0.65), (0.2, 0.8)]

Span = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Block:
    """Some stretches of speech, in order."""

    spans: list[Span]
    voices: Voices
    speakers: list[Speaker]
    segments: Sequence[Segment]
    frames: Frames

    @cached_property
    def clips(self) -> list[Audio]:
        """The audio of each stretch, with its probe if it has speech enough."""
        spans = [(start - _EDGE_S, end + _EDGE_S) for start, end in self.spans]
        return [self.frames.between(*span).probed(self._audio(*span)) for span in spans]

    def _audio(self, start: float, end: float) -> Audio:
        """Without the pauses between segments."""
        parts = [
            each.audio.samples[
                max(0, round((start - each.start_s) * RATE)) : round((end - each.start_s) * RATE)
            ]
            for each in self.segments
            if start < each.end_s and each.start_s < end
        ]
        return Audio(np.concatenate(parts), RATE)


class Cutter:
    """Cuts one recording and tells its speakers apart. It knows nothing of any gallery."""

    def __init__(self, model: Model, voice: Voice, progress: Progress | None = None) -> None:
        self._model, self._voice, self._progress = model, voice, progress
        self._segmenter = Segmenter(voice.rate)
        self._roster = Roster(model.embedding_size, _SAME_LABEL)

    @property
    def seconds(self) -> float:
        """How much of the recording has been read."""
        return self._segmenter.seconds

    def blocks(self) -> Iterator[Block]:
        segments: list[Segment] = []
        for segment in self._segments():
            segments.append(replace(segment, audio=Audio(to_mono(segment.audio), RATE)))
            if sum(each.end_s - each.start_s for each in segments) >= _BLOCK_S:
                yield from self._cut(segments)
                segments = []
        yield from self._cut(segments)

    def _segments(self) -> Iterator[Segment]:
        for samples in self._voice.blocks:
            yield from self._segmenter.feed(samples)
            if self._progress:
                self._progress(self.seconds, self._voice.seconds)
        yield from self._segmenter.flush()

    def _cut(self, segments: Sequence[Segment]) -> Iterator[Block]:
        """One block, or none if there is no speech."""
        parts = [Frames.of(self._model, each.audio, each.start_s) for each in segments]
        if not (parts := [part for part in parts if len(part.outputs)]):
            return
        frames = Frames.joined(parts)
        if not len(track := changes.whitened(Track.of(frames))):
            return
        ends = self._roster.ends(track)
        voices, starts = Voices.of(track, ends), ends - np.diff(ends, prepend=0)
        noisiness = voices.means @ frames.embedder.not_speech / np.linalg.norm(voices.means, axis=1)
        speech = noisiness < self._model.calibration.settings.not_speech_cosine
        speech &= np.add.reduceat(track.speech_s, starts) >= _LEAST_S
        speech &= [frames.between(*span).talker_share >= _TALKER for span in _spans(track, starts, ends)]
        if speech.any():
            groups = self._roster.assign(voices[speech])
            speakers = [self._roster.speakers[group] for group in groups]
            yield Block(
                _spans(track, starts[speech], ends[speech]), voices[speech], speakers, segments, frames
            )


def _spans(track: Track, starts: Indices, ends: Indices) -> list[Span]:
    return list(zip(track.times[starts, 0].tolist(), track.times[ends - 1, 1].tolist(), strict=True))
