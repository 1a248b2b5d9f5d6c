"""Cuts one channel into utterances: sustained sound above the room's noise, up to the next pause.

A near voice that rises over other talk starts an utterance of its own, which that talk does not prolong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import RATE, Audio, full_scale
from voxsieve.turns import DEFAULT_PAUSE_S
from voxsieve.turns.background import Background
from voxsieve.turns.noise_floor import FRAME_S, NoiseFloor

if TYPE_CHECKING:
    from voxsieve.turns.frames import Frames

MIN_PAUSE_S, MAX_PAUSE_S = 0.1, 5.0
MAX_UTTERANCE_S = 10.0  # Longer speech is cut, so that results keep coming.

_OVER_NOISE_DB = 6.5
_UNDER_VOICE_DB = 15.0  # Sound this far under an utterance's mean level does not prolong it.
_RUN_FRAMES = 3  # A shorter sound is a click.
_LEAST_FRAMES = 10  # A burst with less sustained sound is a knock or a tick.
_SCORED_FRAMES = 25  # A shorter utterance is too short for a name, so it may be given a little late.
_JOIN_FRAMES = 20  # Sounds closer than this are one burst.
_MARGIN_FRAMES = 5  # Kept at each end, for soft onsets and endings.
_OVER_BACKGROUND_DB = 3.0  # Only such sound prolongs a near voice,
_UNDER_PEAK_DB = 13.0  # or sound this near to the voice's loudest frame.
_SPENT_FRAMES = 100  # The buffer is moved up only when it starts with so many that are no longer needed.
_LOOK_FRAMES = 40  # From one look for a change of voice to the next.
_TWO_VOICES_FRAMES = 90  # A shorter utterance is not looked at.
_LONGEST_FRAMES = round(MAX_UTTERANCE_S / FRAME_S) - _MARGIN_FRAMES


@dataclass(frozen=True)
class Segment:
    """One utterance's samples, at the stream's own rate and from one channel."""

    start_s: float
    end_s: float
    audio: Audio
    channel: int = 0
    near: bool = False  # Whether it rose over other talk.
    frames: "Frames | None" = None  # What has been analysed of it.


# Given an utterance so far and whether it is over: when its first voice ends, if it does; and its frames.
ChangeFinder: TypeAlias = Callable[[Segment, bool], tuple[float | None, "Frames | None"]]


@dataclass
class _Stretch:
    """Sustained sounds that belong together. Places are frames from the start of the stream."""

    start: int
    end: int
    frames: int  # Of sound.
    sum_db: float  # Of their levels.
    peak_db: float

    def __add__(self, later: "_Stretch") -> "_Stretch":
        frames, sum_db = self.frames + later.frames, self.sum_db + later.sum_db
        return _Stretch(self.start, later.end, frames, sum_db, max(self.peak_db, later.peak_db))

    def since(self, start: int) -> "_Stretch":
        """Its later part, whose sound is taken to be like that of the whole."""
        frames = max(1, self.frames * (self.end - start) // (self.end - self.start))
        return _Stretch(start, self.end, frames, frames * self.sum_db / self.frames, self.peak_db)


class Segmenter:
    """Takes chunks of any size. How the stream is cut into chunks changes nothing, and memory is fixed."""

    def __init__(
        self, rate: float = RATE, *, pause_s: float = DEFAULT_PAUSE_S, change: ChangeFinder | None = None
    ) -> None:
        self.rate, self._change = rate, change
        self._background = Background()
        self._floor = NoiseFloor(rate)
        self._length = self._floor.frame_length
        self._pause = round(pause_s / FRAME_S)
        capacity = _LONGEST_FRAMES + 3 * (self._pause + _JOIN_FRAMES + _LEAST_FRAMES) + _SPENT_FRAMES
        self.capacity = capacity * self._length  # Samples. No utterance starts further back when it is given.
        self._buffer = np.full(self.capacity, 0, np.float32)
        self._first = 0  # The frame at which the buffer starts.
        self._filled = 0  # Samples in the buffer.
        self._judged = 0  # Frames that have been looked at.
        self._run = 0  # Loud frames in a row, up to there.
        self._cut = 0  # Where the last utterance ended.
        self._open: _Stretch | None = None  # The utterance under way.
        self._burst: _Stretch | None = None  # Sound that may yet prove long enough to start or prolong it.
        self._near = False  # Whether the utterance under way rose over the background.
        self._look = 0  # Where it is next searched for a change of voice.
        self._frames: Frames | None = None  # From the last such search.
        self._faint_until = 0  # The last frame that was too faint for an utterance, but over the noise.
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
        """Samples that must come before an utterance can end. Reading so many at once delays no name."""
        if self._open:
            due = min(self._open.end + self._pause, self._open.start + _LONGEST_FRAMES)
            due = min(due, self._look) if self._change else due
        else:
            due = self._judged + self._pause + (0 if self._burst else _SCORED_FRAMES)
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
        (over, levels), segments = self._floor.measure(fresh).tolist(), []
        if not (self._open or self._burst) and max(over, default=0) <= _OVER_NOISE_DB:  # An empty room.
            self._judged, self._run = self._judged + len(over), 0 if over else self._run
        else:
            for over_db, level_db in zip(over, levels, strict=True):
                self._judged += 1
                segments += self._advance(over_db, level_db)
        oldest = self._open or self._burst
        needed = (oldest.start if oldest else self._judged - _RUN_FRAMES) - self._pause - _JOIN_FRAMES
        if needed > self._first + _SPENT_FRAMES:
            spent = (needed - self._first) * self._length
            self._buffer[: self._filled - spent] = self._buffer[spent : self._filled]
            self._first, self._filled = needed, self._filled - spent
        return segments

    def _advance(self, over_db: float, level_db: float) -> list[Segment]:
        now, segments, sound = self._judged, [], over_db > _OVER_NOISE_DB
        if sound and not self._near and (began := self._background.rise(now - 1, level_db)) is not None:
            segments = self._rise(max(began, self._cut, self._first), level_db)
        if sound and level_db < self._faint_db():
            sound, self._faint_until = False, now
        self._run = self._run + 1 if sound else 0
        if self._run >= _RUN_FRAMES:
            frames = _RUN_FRAMES if self._run == _RUN_FRAMES else 1
            self._add(_Stretch(now - frames, now, frames, frames * level_db, level_db))
        elif self._burst and now - self._burst.end > _JOIN_FRAMES:
            self._burst = None
        if utterance := self._open:
            if (
                now >= utterance.end + self._pause and not self._run
            ) or now - utterance.start >= _LONGEST_FRAMES:
                segments += self._close(now)
            elif self._change and now >= self._look:
                self._look = now + _LOOK_FRAMES
                segments += self._cut_at_changes(now, over=False)
        return segments

    def _faint_db(self) -> float:
        """Sound below this level does not prolong the utterance under way."""
        if (utterance := self._open) is None:
            return -np.inf
        faint_db = utterance.sum_db / utterance.frames - _UNDER_VOICE_DB
        if not self._near:
            return faint_db
        return max(
            faint_db, min(self._background.level_db + _OVER_BACKGROUND_DB, utterance.peak_db - _UNDER_PEAK_DB)
        )

    def _rise(self, began: int, level_db: float) -> list[Segment]:
        """End the background's utterance where a near voice began, and start that voice's."""
        segments = []
        if self._open and began - _MARGIN_FRAMES - self._open.start >= _LEAST_FRAMES:
            self._open.end = min(self._open.end, began - 2 * _MARGIN_FRAMES)
            segments = self._close(began)
        self._open, self._burst = (
            _Stretch(began, self._judged, _RUN_FRAMES, _RUN_FRAMES * level_db, level_db),
            None,
        )
        self._near, self._look, self._frames = True, began + _TWO_VOICES_FRAMES, None
        return segments

    def _add(self, sound: _Stretch) -> None:
        burst = self._burst + sound if self._burst else sound
        if self._open and (
            burst.frames >= _LEAST_FRAMES // 2 or burst.start - self._open.end <= _JOIN_FRAMES
        ):
            self._open, self._burst = self._open + burst, None
        elif burst.frames >= _LEAST_FRAMES:
            if (
                burst.start - self._faint_until <= _RUN_FRAMES
            ):  # It began too faintly for the voice before it.
                burst.start = max(self._cut, burst.start - self._pause, self._first)
            self._open, self._burst, self._look = burst, None, burst.start + _TWO_VOICES_FRAMES
        else:
            self._burst = burst

    def _cut_at_changes(self, now: int, over: bool) -> list[Segment]:
        """Give up the start of the utterance under way, as long as another voice follows."""
        segments = []
        while (
            self._change
            and (utterance := self._open)
            and utterance.end - utterance.start >= _TWO_VOICES_FRAMES
        ):
            whole = self._segment(utterance.start, min(now, utterance.end + _MARGIN_FRAMES))
            change_s, self._frames = self._change(whole, over)
            if change_s is None:
                break
            place = round(change_s * self.rate / self._length)
            if not utterance.start < place < utterance.end:
                break
            segments.append(self._segment(utterance.start, place))
            self._open, self._cut = utterance.since(place), place
        return segments

    def _close(self, now: int) -> list[Segment]:
        segments = self._cut_at_changes(now, over=True)
        if utterance := self._open:
            end = min(now, utterance.end + _MARGIN_FRAMES)
            segments.append(self._segment(utterance.start, end))
            self._open, self._cut, self._frames = None, end, None
        if self._near:
            self._near = False
            self._background.resume(now)
        return segments

    def _segment(self, start: int, end: int) -> Segment:
        start, end = max(self._cut, start - _MARGIN_FRAMES, self._first) * self._length, end * self._length
        offset = self._first * self._length
        audio = Audio(self._buffer[start - offset : end - offset].copy(), self.rate, label="the stream")
        return Segment(start / self.rate, end / self.rate, audio, near=self._near, frames=self._frames)
