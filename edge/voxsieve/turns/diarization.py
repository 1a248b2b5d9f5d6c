"""Who spoke when: the stretches of a recording, their members' names, and labels for the rest.

Voices are told apart first, and named afterwards by ordinary queries. Gathering the stretches that sound most
like a member would give strangers that member's name. It also makes a stranger's label mean the same voice
after somebody else from the recording has been enrolled.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, pairwise

import numpy as np

from voxsieve.audio.long_recordings import Voice
from voxsieve.audio.samples import Audio
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search.query import Probed
from voxsieve.turns import Progress, Turn, naming, pooling
from voxsieve.turns.naming import Hearing, Margins
from voxsieve.turns.roster import Roster, Speaker
from voxsieve.turns.stretches import Block, Cutter, Span

_REACH_S = 0.45  # A turn takes in so much of the pause on each side.
_JOIN_S = 1.5  # A shorter pause does not end a speaker's turn.
_SAME_NAME = [(0.75, 0.75)]  # Stricter than for labels: two groups can get one name, but one cannot get two.

Ask = Callable[[Audio, QueryOptions], Result]


@dataclass(frozen=True, slots=True)
class Stretch:
    span: Span
    speaker: Speaker  # In the grouping for labels.
    name: str | None = None
    asked: bool = False  # Whether it had speech enough for a query.

    def continues(self, other: "Stretch") -> bool:
        """Whether it is of a neighbour's turn."""
        (start, end), (other_start, other_end) = self.span, other.span
        return (
            max(start - other_end, other_start - end) < _JOIN_S and self.speaker.final is other.speaker.final
        )


class Diarizer:
    """For one recording."""

    def __init__(self, model: Model, members: int, ask: Ask, options: QueryOptions) -> None:
        """`members` is the size of the gallery that `ask` searches. It may be 0."""
        self._model, self._members, self._ask = model, members, ask
        self._options = replace(options, top=QueryOptions.top)
        self._roster = Roster(model.embedding_size, _SAME_NAME)

    def turns(self, voice: Voice, progress: Progress | None = None) -> list[Turn]:
        cutter = Cutter(self._model, voice, progress)
        stretches = list(chain.from_iterable(map(self._named, cutter.blocks())))
        return turns_of(stretches, cutter.seconds)

    def hearing(self, block: Block) -> Hearing:
        """Ask about each stretch of the next block, and about each voice's stretches together."""
        roster, spoken = self._roster, defaultdict(list)
        groups = roster.assign(block.voices)
        alone = {clip: self._margins(clip) if isinstance(clip, Probed) else {} for clip in block.clips}
        for group, clip in zip(groups.tolist(), block.clips, strict=True):
            if isinstance(clip, Probed):
                spoken[group].append(clip)
        for group, own in spoken.items():
            for batch in pooling.batches(own):
                together = self._margins(pooling.pooled(batch)) if len(batch) > 1 else alone[batch[0]]
                roster.speakers[group].count(together, sum(clip.probe.voiceprint.speech_s for clip in batch))
        apart = [later[0] - earlier[1] >= _JOIN_S for earlier, later in pairwise(block.spans)]
        turns = np.cumsum([0, *np.logical_or(apart, np.diff(groups))])
        pooled = [speaker.margins(self._options.top) for speaker in roster.speakers]
        query_s = [speaker.query_s for speaker in roster.speakers]
        margins = list(alone.values())
        return Hearing(margins, block.voices.weights, turns, groups, pooled, query_s, roster.voices.weights)

    def _margins(self, audio: Audio) -> Margins:
        return self._ask(audio, self._options).margins()

    def _named(self, block: Block) -> list[Stretch]:
        if not self._members:
            return list(map(Stretch, block.spans, block.speakers))
        hearing = self.hearing(block)
        names = naming.names(hearing, self._model.calibration.settings, self._options.members_only)
        return list(map(Stretch, block.spans, block.speakers, names, map(bool, hearing.margins)))


def turns_of(stretches: Sequence[Stretch], seconds: float) -> list[Turn]:
    """From all the stretches of a recording of that length."""
    return _widened(_joined(_labelled(stretches)), seconds)


def _labelled(stretches: Sequence[Stretch]) -> Iterator[Turn]:
    present = {stretch.name for stretch in stretches}
    numbers = dict(zip(dict.fromkeys(one.speaker.final for one in stretches), count(1), strict=False))
    for at, stretch in enumerate(stretches):
        name = stretch.name
        if not stretch.asked:  # A scrap takes the name of the turn that it is part of.
            near = stretches[max(0, at - 1) : at + 2]
            name = next((other.name for other in near if other.name and stretch.continues(other)), None)
        label = f"stranger-{numbers[stretch.speaker.final]}"
        while label in present:  # A member may be called so.
            label += "x"
        yield Turn(*stretch.span, name, name or label)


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
