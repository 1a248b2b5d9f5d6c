"""Who spoke when. Speech is taken two minutes at a time, and only an estimate of each voice is carried on.

The voices of a block are told apart first, and named afterwards by ordinary queries. Gathering the stretches
that sound most like a member would give strangers that member's name.

Strangers' labels come from a second grouping, which knows nothing of the gallery. A label therefore means the
same voice after somebody else from the recording has been enrolled.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, pairwise

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.long_recordings import Voice
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search.query import Probed
from voxsieve.turns import Progress, Turn, changes, naming, pooling
from voxsieve.turns.clusters import Voices
from voxsieve.turns.frames import Frames
from voxsieve.turns.naming import Said, Speaker
from voxsieve.turns.roster import Roster
from voxsieve.turns.segmenter import Segment, Segmenter
from voxsieve.turns.track import Track

_BLOCK_S = 120.0
_LEAST_S = 0.25  # Of speech in a stretch.
_TALKER = 0.42  # The least talker share in a stretch. Parts of music, barks and cries pass the other tests.
_EDGE_S = 0.1  # Around the audio of a stretch.
_REACH_S = 0.45  # A turn takes in so much of the pause on each side.
_SCRAP_S = 1.5  # A shorter stretch says little on its own, so next to a named turn of its voice,
_SCRAP_MARGIN = -5.0  # it needs only this.
_SURE = 6.7  # The best margin, where no stranger is expected.
_JOIN_S = 1.5  # A shorter pause does not end a speaker's turn.

Ask = Callable[[Audio, QueryOptions], Result]
_Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class _Stretch:
    span: _Span
    stranger: Speaker  # Its voice in the grouping without the gallery.
    said: Said  # With its voice in the grouping that knows the members.

    def continues(self, other: "_Stretch", name: str) -> bool:
        """Whether it is a scrap of a neighbour's turn that has this name."""
        (start, end), (other_start, other_end), margins = self.span, other.span, self.said.margins
        return (
            max(start - other_end, other_start - end) < _JOIN_S
            and self.stranger.final is other.stranger.final
            and (not margins or (end - start < _SCRAP_S and naming.leader(margins, _SCRAP_MARGIN) == name))
        )


class Diarizer:
    def __init__(self, model: Model, members: Floats, ask: Ask | None, options: QueryOptions) -> None:
        """`members` are the embeddings to look out for. Without `ask`, everybody is a stranger."""
        self._model, self._members, self._ask = model, members, ask
        self._options = replace(options, top=QueryOptions.top)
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
        parts = [Frames.of(self._model, each.audio, each.start_s) for each in block]
        if not (parts := [part for part in parts if len(part.outputs)]):
            return
        frames = Frames.joined(parts)
        track = changes.whitened(Track.of(frames))
        voices, steps = self._speech(frames, track, self._blind)
        if not len(steps):
            return
        strangers = self._blind.assign(voices)
        self._strangers |= dict.fromkeys(strangers)
        if self._ask is None:
            unasked = (Said(stranger, 0.0, {}, None) for stranger in strangers)
            self._stretches += map(_Stretch, _spans(track, steps), strangers, unasked)
            return

        voices, own = self._speech(frames, track, self._informed)
        overlaps = np.minimum(own[:, 1:], steps[:, 1]) - np.maximum(own[:, :1], steps[:, 0])
        spans = _spans(track, own)
        turns = [frames.between(*span).probed(_audio(block, span)) for span in map(_with_edges, spans)]
        answers = [self._answer([turn]) if isinstance(turn, Probed) else ({}, None) for turn in turns]
        margins = [margins for margins, _ in answers]
        speakers = self._informed.assign(voices, margins)
        for at, (start, end) in enumerate(spans):
            said = Said(speakers[at], end - start, *answers[at])
            self._stretches.append(_Stretch((start, end), strangers[overlaps[at].argmax()], said))
        self._ask_about_voices(speakers, turns, margins)

    def _ask_about_voices(
        self, speakers: Sequence[Speaker], turns: Sequence[Audio], margins: Sequence[dict[str, float]]
    ) -> None:
        spoken, alone = defaultdict(list), dict(zip(turns, margins, strict=True))
        for speaker, turn in zip(speakers, turns, strict=True):
            if isinstance(turn, Probed):
                spoken[speaker].append(turn)
        for speaker, own in spoken.items():
            for batch in pooling.batches(own):
                together = self._answer(batch)[0] if len(batch) > 1 else alone[batch[0]]
                speaker.count(together, sum(turn.probe.voiceprint.speech_s for turn in batch))

    def _answer(self, turns: Sequence[Probed]) -> tuple[dict[str, float], str | None]:
        """The margins of some turns together, and the member whom they match."""
        assert self._ask
        result = self._ask(pooling.pooled(turns), self._options)
        margins = result.margins()
        lift = _SURE - max(margins.values(), default=0) if self._options.members_only else 0
        return {name: margin + lift for name, margin in margins.items()}, result.name

    def _speech(self, frames: Frames, track: Track, roster: Roster) -> tuple[Voices, Indices]:
        """The track's stretches that are speech, and the steps at which each starts and ends."""
        ends = roster.ends(track)
        voices, steps = Voices.of(track, ends), np.column_stack([ends - np.diff(ends, prepend=0), ends])
        noisiness = voices.means @ frames.embedder.not_speech / np.linalg.norm(voices.means, axis=1)
        is_speech = noisiness < self._model.calibration.settings.not_speech_cosine
        is_speech &= np.add.reduceat(track.speech_s, steps[:, 0]) >= _LEAST_S
        is_speech &= (
            np.array([frames.between(*span).talker_share for span in _spans(track, steps)]) >= _TALKER
        )
        return voices[is_speech], steps[is_speech]

    def _labelled(self) -> Iterator[Turn]:
        names = naming.names([stretch.said for stretch in self._stretches], len(self._members))
        present = set(names)
        labels = dict(zip(dict.fromkeys(one.final for one in self._strangers), count(1), strict=False))
        named = list(zip(self._stretches, names, strict=True))
        for at, (stretch, name) in enumerate(named):
            for other, theirs in named[max(0, at - 1) : at + 2]:
                if name is None and theirs is not None and stretch.continues(other, theirs):
                    name = theirs
            label = f"stranger-{labels[stretch.stranger.final]}"
            while label in present:  # A member may be called so.
                label += "x"
            yield Turn(*stretch.span, name, name or label)


def _spans(track: Track, steps: Indices) -> list[_Span]:
    return list(
        zip(track.times[steps[:, 0], 0].tolist(), track.times[steps[:, 1] - 1, 1].tolist(), strict=True)
    )


def _with_edges(span: _Span) -> _Span:
    return span[0] - _EDGE_S, span[1] + _EDGE_S


def _audio(block: Sequence[Segment], span: _Span) -> Audio:
    """The block's samples in this span, without the pauses between its segments."""
    start, end = span
    parts = [
        each.audio.samples[max(0, round((start - each.start_s) * RATE)) : round((end - each.start_s) * RATE)]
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
