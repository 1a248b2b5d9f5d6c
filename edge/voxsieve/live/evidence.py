"""Lets the evidence of turns add up, where they are of one voice and lie close together."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.results import Result
from voxsieve.search.query import Probed
from voxsieve.turns import pooling
from voxsieve.turns.clusters import likeness_to_last
from voxsieve.turns.segmenter import Segment
from voxsieve.turns.track import Track

_MEMORY_S, _MOST_TURNS = 60.0, 20
_SAME = 0.7  # A likeness.
# The margin that a turn needs on its own, since a member's speech would carry anybody's few words.
_POSSIBLE = -1.0
_FAR = -4.0  # With a lower margin, a turn is somebody else's. Under `verify` all turns have one candidate.
_SCRAP_GAP_S, _SCRAPS_S = 5.0, 1.0

Ask = Callable[[Audio], Result]


@dataclass(frozen=True)
class _Turn:
    segment: Segment
    audio: Probed
    name: str  # These two are of its best candidate.
    margin: float

    def is_anothers(self, name: str) -> bool:
        return self.name != name or self.margin < _FAR

    @cached_property
    def track(self) -> Track:
        assert self.segment.frames
        return Track.of(self.segment.frames)


class Evidence:
    def __init__(self) -> None:
        self._turns: deque[_Turn] = deque(maxlen=_MOST_TURNS)
        self._scraps: Segment | None = None  # The latest turns, joined, if all were too short to score.

    def add(self, segment: Segment, alone: Result, ask: Ask, conversation: bool) -> Result:
        """The result for a turn, given what it got alone."""
        if alone.status == "too_short":
            return self._with_scraps(segment, alone, ask)
        self._scraps = None
        if not (alone.candidates and isinstance(segment.audio, Probed)):
            return alone
        turn = _Turn(segment, segment.audio, *next(iter(alone.margins().items())))
        if conversation and self._turns and self._turns[-1].is_anothers(turn.name):
            self._turns.clear()  # Among several people, a member's earlier turns would carry a like guest's.
        earlier = self._same_voice(turn) if alone.reason == "no_match" and turn.margin >= _POSSIBLE else []
        self._turns.append(turn)
        if earlier and (together := ask(pooling.pooled([turn.audio, *earlier]))).name == turn.name:
            return replace(alone, status="match", name=turn.name, candidates=together.candidates, reason=None)
        return alone

    def _same_voice(self, turn: _Turn) -> list[Probed]:
        """The recent turns that point to the same member, and sound like this one. The latest come first."""
        recent = [
            other
            for other in reversed(self._turns)
            if other.name == turn.name
            and other.segment.channel == turn.segment.channel
            and other.audio.probe.model is turn.audio.probe.model
            and turn.segment.start_s - other.segment.end_s < _MEMORY_S
            and len(other.track)
        ]
        if not (recent and len(turn.track)):
            return []
        alike = likeness_to_last([other.track for other in (*recent, turn)]) >= _SAME
        return next(pooling.batches([other.audio for other in compress(recent, alike)]), [])

    def _with_scraps(self, segment: Segment, alone: Result, ask: Ask) -> Result:
        last, self._scraps = self._scraps, segment
        if not (
            last
            and (last.channel, last.near) == (segment.channel, segment.near)
            and segment.start_s - last.end_s < _SCRAP_GAP_S
        ):
            return alone
        rate = segment.audio.rate
        samples = np.concatenate([last.audio.samples[-round(_SCRAPS_S * rate) :], segment.audio.samples])
        joined = replace(segment, audio=Audio(samples, rate, label=segment.audio.label))
        together = ask(joined.audio)
        self._scraps = None if together.candidates else joined
        return together if together.candidates else alone
