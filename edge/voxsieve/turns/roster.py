"""The voices that have been heard in a recording so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from voxsieve.arrays import Indices
from voxsieve.turns import changes
from voxsieve.turns.clusters import Bars, Voices, cluster, fits_without_self
from voxsieve.turns.naming import LOWEST, Margins
from voxsieve.turns.track import Track

# Of a cut; see `changes.stretches`. One in a pause is free, since the grouping joins what belongs together.
_FIRST_COSTS, _SECOND_COSTS = (0.15, -0.02), (0.25, -0.01)
_SURELY_SAME = [(0.75, 0.65)]
_MOST_VOICES = 200  # Past this, the voices with the least speech are forgotten.


@dataclass(eq=False)
class Speaker:
    """One voice in a recording, and what the queries on its pooled speech said."""

    speech_s: float = 0.0
    squares: float = 0.0  # The sum of the square of each query's seconds.
    sums: Counter[str] = field(default_factory=Counter)  # Of seconds times the margin over `LOWEST`.
    became: "Speaker | None" = None  # Where it proved to be another.

    @property
    def final(self) -> "Speaker":
        speaker = self
        while speaker.became:
            speaker = speaker.became
        return speaker

    @property
    def query_s(self) -> float:
        """How much speech the queries behind `margins` heard at a time."""
        return self.squares / self.speech_s if self.speech_s else 0.0

    def margins(self, top: int) -> Margins:
        """The means, for the likeliest members."""
        return {name: LOWEST + summed / self.speech_s for name, summed in self.sums.most_common(top)}

    def count(self, margins: Margins, seconds: float) -> None:
        self.speech_s += seconds
        self.squares += seconds**2
        self.sums.update({name: seconds * max(0, margin - LOWEST) for name, margin in margins.items()})

    def absorb(self, other: "Speaker") -> None:
        self.speech_s += other.speech_s
        self.squares += other.squares
        self.sums.update(other.sums)
        other.became = self


class Roster:
    def __init__(self, size: int, bars: Bars) -> None:
        """`size` is that of an embedding, and `bars` say which stretches are one voice's."""
        self._bars = bars
        self.voices = Voices(np.zeros((0, size), np.float32), np.zeros(0, np.float32))
        self.speakers: Sequence[Speaker] = []  # Of `voices`.

    def ends(self, track: Track) -> Indices:
        """Cut finely, group the pieces, and cut again with the groups' voices in mind."""
        ends = changes.stretches(track, track.vectors[:, :0], _FIRST_COSTS)
        voices = self.voices + Voices.of(track, ends)
        fits = fits_without_self(track, ends, cluster(voices, _SURELY_SAME), voices)
        return changes.stretches(track, fits, _SECOND_COSTS)

    def assign(self, stretches: Voices) -> Indices:
        """Each stretch's row in `voices` and `speakers`, until the next call."""
        kept = np.sort(np.argsort(-self.voices.weights)[:_MOST_VOICES])
        voices = self.voices[kept] + stretches
        groups = cluster(voices, self._bars)
        earlier: dict[int, Speaker] = {}
        for row, group in zip(kept.tolist(), groups.tolist(), strict=False):
            if earlier.setdefault(group, self.speakers[row]) is not self.speakers[row]:
                earlier[group].absorb(self.speakers[row])
        self.voices = voices.merged(groups)
        self.speakers = [earlier.get(group) or Speaker() for group in range(len(self.voices))]
        return groups[len(kept) :]
