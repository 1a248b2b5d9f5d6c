"""Who spoke when. Speech is taken two minutes at a time, and only an estimate of each voice is carried on.

The voices of a block are told apart first, and named afterwards by ordinary queries. Gathering the stretches
that sound most like a member would give strangers that member's name.

Strangers' labels come from a second grouping, which knows nothing of the gallery. A label therefore means the
same voice after somebody else from the recording has been enrolled.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.long_recordings import Voice
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE, QueryOptions
from voxsieve.results import Result
from voxsieve.turns import Progress, Turn, changes
from voxsieve.turns.clusters import Voices
from voxsieve.turns.roster import Roster, Speaker, names_of
from voxsieve.turns.segmenter import Segment, Segmenter
from voxsieve.turns.track import Track

_BLOCK_S = 120.0
_LEAST_S = 0.25  # Of speech in a stretch.
_POSSIBLE = 0.1  # With less confidence of its own, a stretch does not take the name of its voice.
_SCRAP_S = 1.3  # A shorter stretch says little on its own,
_NEXT_S = 1.0  # so it takes the name of a neighbour this near, if that member leads its query.
_MARGIN_S = 0.1  # Around the audio of a stretch.
_REACH_S = 0.45  # A turn takes in so much of the pause on each side.
_JOIN_S = 1.5  # A shorter pause does not end a speaker's turn.

Ask = Callable[[Audio, QueryOptions], Result]
_Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class _Stretch:
    span: _Span
    stranger: Speaker  # Its voice in the grouping without the gallery.
    speaker: Speaker  # And in that with it.
    matched: str | None = None  # These three are from its own query.
    best: str | None = None  # None if it was too short to score.
    confidence: float = 0.0

    def name(self, names: dict[Speaker, str], present: set[str]) -> str | None:
        if self.matched in present:
            return self.matched
        name = names.get(self.speaker.final)
        return name if self.best is None or (self.best == name and self.confidence >= _POSSIBLE) else None

    def continues(self, other: "_Stretch", name: str | None) -> bool:
        """Whether it is a scrap of a neighbour's turn that has this name."""
        (start, end), (other_start, other_end) = self.span, other.span
        is_next = max(start - other_end, other_start - end) <= _NEXT_S
        return name is not None and self.best == name and end - start < _SCRAP_S and is_next


class Diarizer:
    def __init__(self, model: Model, members: Floats, ask: Ask | None, options: QueryOptions) -> None:
        """`members` are the embeddings to look out for. Without `ask`, everybody is a stranger."""
        self._model, self._ask = model, ask
        self._options = options
        self._strict = options.stranger_rate < STRANGER_RATE
        self._blind, self._informed = Roster(members[:0]), Roster(members)
        self._strangers: dict[Speaker, None] = {}  # In the order in which they first spoke.
        self._stretches: list[_Stretch] = []

    def turns(self, voice: Voice, progress: Progress | None = None) -> list[Turn]:
        """Of a whole recording."""
        segmenter = Segmenter(voice.rate)

        def segments() -> Iterator[Segment]:
            for samples in voice.blocks:
                yield from segmenter.feed(samples)
                if progress:
                    progress(segmenter.seconds, voice.seconds)
            yield from segmenter.flush()

        block: list[Segment] = []
        for segment in segments():
            block.append(replace(segment, audio=Audio(to_mono(segment.audio), RATE)))
            if sum(each.end_s - each.start_s for each in block) >= _BLOCK_S:
                self._take(block)
                block.clear()
        if block:
            self._take(block)
        return _widened(_joined(self._labelled()), segmenter.seconds)

    def _take(self, block: Sequence[Segment]) -> None:
        track = Track.joined([Track.of(self._model, each.audio.samples, each.start_s) for each in block])
        track = changes.whitened(track)
        voices, steps = self._speech(track, self._blind)
        if not len(steps):
            return
        strangers = self._blind.assign(voices)
        self._strangers |= dict.fromkeys(strangers)
        if self._ask is None:
            self._stretches += map(_Stretch, _spans(track, steps), strangers, strangers)
            return

        voices, own = self._speech(track, self._informed)
        overlaps = np.minimum(own[:, 1:], steps[:, 1]) - np.maximum(own[:, :1], steps[:, 0])
        spans = _spans(track, own)
        results = [
            self._ask(_audio(block, [(start - _MARGIN_S, end + _MARGIN_S)]), self._options)
            for start, end in spans
        ]
        kept = [at for at, result in enumerate(results) if result.status != "no_speech"]
        speakers = self._informed.assign(voices[kept], [results[at] for at in kept])
        for at, speaker in zip(kept, speakers, strict=True):
            own_query = [(results[at].name, one.name, one.confidence) for one in results[at].candidates]
            stranger = strangers[overlaps[at].argmax()]
            self._stretches.append(_Stretch(spans[at], stranger, speaker, *next(iter(own_query), ())))
            speaker.count(results[at], spans[at][1] - spans[at][0])

    def _speech(self, track: Track, roster: Roster) -> tuple[Voices, Indices]:
        """The track's stretches that are speech, and the steps at which each starts and ends."""
        assert self._model.embedder
        ends = roster.ends(track)
        voices, steps = Voices.of(track, ends), np.column_stack([ends - np.diff(ends, prepend=0), ends])
        noisiness = voices.means @ self._model.embedder.not_speech / np.linalg.norm(voices.means, axis=1)
        is_speech = noisiness < self._model.calibration.settings.not_speech_cosine
        is_speech &= np.add.reduceat(track.speech_s, steps[:, 0]) >= _LEAST_S
        return voices[is_speech], steps[is_speech]

    def _labelled(self) -> Iterator[Turn]:
        names = names_of({stretch.speaker.final for stretch in self._stretches}, self._strict)
        present = set(names.values())
        labels = dict(zip(dict.fromkeys(one.final for one in self._strangers), count(1), strict=False))
        named = [(stretch, stretch.name(names, present)) for stretch in self._stretches]
        for at, (stretch, name) in enumerate(named):
            neighbours = named[max(0, at - 1) : at + 2]
            name = name or next(
                (theirs for other, theirs in neighbours if stretch.continues(other, theirs)), None
            )
            label = f"stranger-{labels[stretch.stranger.final]}"
            while label in present:  # A member may be called so.
                label += "x"
            yield Turn(*stretch.span, name, name or label)


def _spans(track: Track, steps: Indices) -> list[_Span]:
    return list(
        zip(track.times[steps[:, 0], 0].tolist(), track.times[steps[:, 1] - 1, 1].tolist(), strict=True)
    )


def _audio(block: Sequence[Segment], spans: Iterable[_Span]) -> Audio:
    """The block's samples in these spans, without the pauses between its segments."""
    parts = [
        each.audio.samples[max(0, round((start - each.start_s) * RATE)) : round((end - each.start_s) * RATE)]
        for start, end in spans
        for each in block
        if start < each.end_s and each.start_s < end
    ]
    return Audio(np.concatenate(parts), RATE)


def _joined(turns: Iterable[Turn]) -> list[Turn]:
    joined: list[Turn] = []
    for turn in turns:
        if joined and joined[-1].speaker == turn.speaker and turn.start_s - joined[-1].end_s < _JOIN_S:
            turn = replace(turn, start_s=joined.pop().start_s)
        joined.append(turn)
    return joined


def _widened(turns: list[Turn], seconds: float) -> list[Turn]:
    """Soft onsets and endings lie in the pauses. Neighbours share a short pause evenly."""
    middles = [
        0.0,
        *(round((a.end_s + b.start_s) / 2, 2) for a, b in pairwise(turns)),
        int(seconds * 100) / 100,
    ]
    return [
        replace(
            turn,
            start_s=max(round(turn.start_s - _REACH_S, 2), before),
            end_s=min(round(turn.end_s + _REACH_S, 2), after),
        )
        for turn, (before, after) in zip(turns, pairwise(middles), strict=False)
    ]
