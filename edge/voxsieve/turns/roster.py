"""The voices that have been heard in a recording so far, and which members they are."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.results import Result
from voxsieve.turns import changes
from voxsieve.turns.clusters import Voices, cluster, fits_without_self
from voxsieve.turns.track import Track

_FIRST_COSTS, _SECOND_COSTS = (0.15, 0.0), (0.25, 0.05)  # Of a cut; see `changes.stretches`.
_SURELY_SAME, _SAME = 0.8, 0.52  # Likenesses.
_SAME_TO_NAME = 0.65  # Two groups can be given one name, but one group cannot be given two.
_MOST_VOICES = 200  # Past this, the voices with the least speech are forgotten.
_LIKELY = 0.5  # A confidence.


@dataclass(eq=False)
class Speaker:
    """One voice, and what queries said of it, in seconds of its speech."""

    speech_s: float = 0.0
    matched: Counter[str] = field(default_factory=Counter)
    likely: Counter[str] = field(default_factory=Counter)  # Matched, or nearly.
    became: "Speaker | None" = None  # Where it proved to be another.

    @property
    def final(self) -> "Speaker":
        return self.became.final if self.became else self

    @property
    def name(self) -> str | None:
        """The member whom most of the speech matched."""
        return self.most(self.matched)

    def most(self, votes: Counter[str]) -> str | None:
        return next((name for name, seconds in votes.most_common(1) if seconds > self.speech_s / 2), None)

    def count(self, result: Result, seconds: float) -> None:
        self.speech_s += seconds
        if result.name is not None:
            self.matched.update({result.name: seconds})
        if result.candidates and (result or result.candidates[0].confidence >= _LIKELY):
            self.likely.update({result.candidates[0].name: seconds})

    def absorb(self, other: "Speaker") -> None:
        self.speech_s += other.speech_s
        self.matched += other.matched
        self.likely += other.likely
        other.became = self


def names_of(speakers: Collection[Speaker]) -> dict[Speaker, str]:
    """Those that are members. A near match will do for a member whom another voice has matched."""
    present = {name for speaker in speakers if (name := speaker.name) is not None}
    found = {speaker: speaker.name or speaker.most(speaker.likely) for speaker in speakers}
    return {speaker: name for speaker, name in found.items() if name in present}


class Roster:
    def __init__(self, members: Floats) -> None:
        """`members` are enrolled embeddings, which help to find where turns end."""
        self._members = members
        self._voices = Voices(members[:0], np.zeros(0, np.float32))
        self._speakers: list[Speaker] = []  # Of `_voices`.

    def ends(self, track: Track) -> Indices:
        """Cut finely, group the pieces, and cut again with the groups' voices in mind."""
        if not len(track):
            return np.zeros(0, np.intp)
        members = changes.member_fits(track, self._members)
        ends, _ = changes.stretches(track, members, _FIRST_COSTS)
        voices = self._voices + Voices.of(track, ends)
        fits = fits_without_self(track, ends, cluster(voices, _SURELY_SAME), voices)
        return changes.stretches(track, np.hstack([members, fits]), _SECOND_COSTS)[0]

    def assign(self, stretches: Voices, matched: Sequence[str | None] | None = None) -> list[Speaker]:
        """Each stretch's speaker, who may be new. Stretches that `matched` different members stay apart."""
        if not len(stretches):
            return []
        earlier, voices = self._speakers, self._voices + stretches
        if matched is None:
            groups = cluster(voices, _SAME)
        else:
            names = [*(speaker.name for speaker in earlier), *matched]
            marks = {name: mark for mark, name in enumerate(dict.fromkeys([None, *names]))}
            groups = cluster(voices, _SAME_TO_NAME, np.array([marks[name] for name in names]))
        speakers: dict[int, Speaker] = {}
        for speaker, group in zip(earlier, groups.tolist(), strict=False):
            if speakers.setdefault(group, speaker) is not speaker:
                speakers[group].absorb(speaker)
        assigned = [speakers.setdefault(group, Speaker()) for group in groups[len(earlier) :].tolist()]
        voices = voices.merged(groups)
        kept = np.sort(np.argsort(-voices.weights)[:_MOST_VOICES])
        self._voices, self._speakers = voices[kept], [speakers[group] for group in kept.tolist()]
        return assigned
