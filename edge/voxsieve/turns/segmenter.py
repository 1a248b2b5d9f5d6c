"""Cuts one channel into utterances: sustained sound above the room's noise, up to the next pause."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import RATE, Audio, full_scale
from voxsieve.turns import DEFAULT_PAUSE_S
from voxsieve.turns.noise_floor import FRAME_S, NoiseFloor

MIN_PAUSE_S, MAX_PAUSE_S = 0.1, 5.0
MAX_UTTERANCE_S = 10.0  # Longer speech is cut, so that results keep coming.

_OVER_NOISE_DB = 6.5
_UNDER_VOICE_DB = 15.0  # Sound this far under an utterance's mean level does not prolong it.
_RUN_FRAMES = 3  # A shorter sound is a click.
_LEAST_FRAMES = 10  # A burst with less sustained sound is a knock or a tick.
_JOIN_FRAMES = 20  # Sounds closer than this are one burst.
_MARGIN_FRAMES = 5  # Kept at each end, for soft onsets and endings.
_BRIEF_FRAMES = 140  # A shorter utterance would score badly, so it waits longer and takes shorter bursts.
_LONGEST_FRAMES = round(MAX_UTTERANCE_S / FRAME_S) - _MARGIN_FRAMES


@dataclass(frozen=True)
class Segment:
    """One utterance's samples, at the stream's own rate and from one channel."""

    start_s: float
    end_s: float
    audio: Audio
    channel: int = 0


@dataclass
class _Stretch:
    """Sustained sounds that belong together. Places are frames from the start of the stream."""

    start: int
    end: int
    frames: int  # Of sound.
    sum_db: float  # Of their levels.

    @property
    def brief(self) -> bool:
        return self.end - self.start < _BRIEF_FRAMES

    def __add__(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(self.start, later.end, self.frames + later.frames, self.sum_db + later.sum_db)


class Segmenter:
    """Takes chunks of any size. How the stream is cut into chunks changes nothing, and memory is fixed."""

    def __init__(self, rate: float = RATE, *, pause_s: float = DEFAULT_PAUSE_S) -> None:
        self.rate = rate
        self._floor = NoiseFloor(rate)
        self._length = self._floor.frame_length
        self._pause = round(pause_s / FRAME_S)
        capacity = _LONGEST_FRAMES + 2 * (self._pause + _MARGIN_FRAMES + _RUN_FRAMES) + _LEAST_FRAMES
        self.capacity = capacity * self._length  # Samples. No utterance starts further back when it is given.
        self._buffer = np.empty(self.capacity, np.float32)
        self._first = 0  # The frame at which the buffer starts.
        self._filled = 0  # Samples in the buffer.
        self._judged = 0  # Frames that have been looked at.
        self._run = 0  # Loud frames in a row, up to there.
        self._cut = 0  # Where the last utterance ended.
        self._open: _Stretch | None = None  # The utterance under way.
        self._burst: _Stretch | None = None  # Sound that may yet prove long enough to start or prolong it.
        self._floor.measure(self._buffer[:0])  # Loads the kernels now, not in the first word.

    @property
    def seconds(self) -> float:
        """The length of the stream so far."""
        return (self._first * self._length + self._filled) / self.rate

    @property
    def open_s(self) -> float:
        """The sound in the utterance that is under way, if any."""
        return self._open.frames * FRAME_S if self._open else 0.0

    @property
    def wanted(self) -> int:
        """Samples that must come before an utterance can end. Reading so many at once delays nothing."""
        if self._open:
            due = self._open.end + self._pause
            if due <= self._judged:
                due = self._ends_at(self._open)
            due = min(due, self._open.start + _LONGEST_FRAMES)
        else:
            due = self._judged + self._pause + (0 if self._burst else _LEAST_FRAMES - _RUN_FRAMES)
        return (max(due, self._judged + 1) - self._first) * self._length - self._filled

    def feed(self, chunk: NDArray[Any]) -> list[Segment]:
        """The utterances that end in `chunk`, which is (time,) and finite."""
        segments = []
        while len(chunk):
            wanted = self.wanted
            part, chunk = chunk[:wanted], chunk[wanted:]
            self._buffer[self._filled : self._filled + len(part)] = full_scale(part)
            self._filled += len(part)
            if len(part) == wanted:
                segments += self._judge()
        return segments

    def flush(self) -> list[Segment]:
        """End the utterance that is under way, as at the end of the stream."""
        return self._judge() + self._close(self._judged)

    def _judge(self) -> list[Segment]:
        """Look at the whole frames that have not been looked at, and drop what is no longer needed."""
        fresh = self._buffer[(self._judged - self._first) * self._length : self._filled]
        segments = []
        for over_db, level_db in zip(*self._floor.measure(fresh).tolist(), strict=True):
            self._judged += 1
            if over_db > _OVER_NOISE_DB or self._open or self._burst:
                segments += self._advance(over_db, level_db)
            else:
                self._run = 0
        oldest = self._open or self._burst
        needed = (oldest.start if oldest else self._judged - _RUN_FRAMES) - _MARGIN_FRAMES
        if needed > self._first:
            spent = (needed - self._first) * self._length
            self._buffer[: self._filled - spent] = self._buffer[spent : self._filled]
            self._first, self._filled = needed, self._filled - spent
        return segments

    def _advance(self, over_db: float, level_db: float) -> list[Segment]:
        now, utterance = self._judged, self._open
        faint = utterance and level_db < utterance.sum_db / utterance.frames - _UNDER_VOICE_DB
        self._run = self._run + 1 if over_db > _OVER_NOISE_DB and not faint else 0
        if self._run >= _RUN_FRAMES:
            frames = _RUN_FRAMES if self._run == _RUN_FRAMES else 1
            self._add(_Stretch(now - frames, now, frames, frames * level_db))
        elif self._burst and now - self._burst.end > _JOIN_FRAMES:
            self._burst = None
        if utterance := self._open:
            paused = now >= self._ends_at(utterance) and not self._burst
            if paused or now - utterance.start >= _LONGEST_FRAMES:
                return self._close(now)
        return []

    def _ends_at(self, utterance: _Stretch) -> int:
        return utterance.end + (self._pause * 3 // 2 if utterance.brief else self._pause)

    def _add(self, sound: _Stretch) -> None:
        burst = self._burst + sound if self._burst else sound
        least = _LEAST_FRAMES // 2 if self._open and self._open.brief else _LEAST_FRAMES
        if burst.frames >= least or (self._open and burst.start - self._open.end <= _JOIN_FRAMES):
            self._open, self._burst = self._open + burst if self._open else burst, None
        else:
            self._burst = burst

    def _close(self, now: int) -> list[Segment]:
        utterance, self._open = self._open, None
        if utterance is None:
            return []
        first = max(self._cut, utterance.start - _MARGIN_FRAMES)
        self._cut = min(now, utterance.end + _MARGIN_FRAMES)
        start, end = first * self._length, self._cut * self._length
        offset = self._first * self._length
        audio = Audio(self._buffer[start - offset : end - offset].copy(), self.rate, label="the stream")
        return [Segment(start / self.rate, end / self.rate, audio)]
