"""The voices that have been heard in a recording so far, and which members they are."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.results import Candidate, Result
from voxsieve.turns import changes
from voxsieve.turns.clusters import Voices, cluster, fits_without_self
from voxsieve.turns.track import Track

_FIRST_COSTS, _SECOND_COSTS = (0.15, 0.0), (0.25, 0.05)  # Of a cut; see `changes.stretches`.
_SURELY_SAME, _SAME = 0.8, 0.45  # Likenesses.
# One room and microphone make all voices alike, which shows in the lower quartile of the likenesses. `_SAME`
# rises with it; but a quartile that is higher still means that there is only one voice.
_QUARTILES, _RISES = (0.0, 0.3, 0.45), (0.0, 0.3, 0.0)
_SAME_TO_NAME = 0.75  # Two groups can be given one name, but one group cannot be given two.
_MOST_VOICES = 200  # Past this, the voices with the least speech are forgotten.
_MATCHED_SHARE = 0.15  # Of a sure voice's speech.
_SURE = 0.55  # The mean confidence in a sure voice.
_LIKELY = 0.6  # With this much, a voice is kept apart from other members', or is a member's second one.
_LEAST = 0.3  # And with less, it never has a name.
_ODDS = 4.0  # That a voice is a member's, for each member found after the first and each voice left over.
_VOICE_S = 6.0  # A voice with less speech counts as part of one.
_NOBODY = Candidate("", 0.0, 0.0)


@dataclass(eq=False)
class Speaker:
    """One voice, and what queries said of it, in seconds of its speech."""

    speech_s: float = 0.0
    matched: Counter[str] = field(default_factory=Counter)
    likely: Counter[str] = field(default_factory=Counter)  # Each second counts by its confidence.
    became: "Speaker | None" = None  # Where it proved to be another.

    @property
    def final(self) -> "Speaker":
        return self.became.final if self.became else self

    @property
    def best(self) -> tuple[str | None, float]:
        """The likeliest member, and the mean confidence in them."""
        return next(
            ((name, seconds / self.speech_s) for name, seconds in self.likely.most_common(1)), (None, 0)
        )

    @property
    def is_sure(self) -> bool:
        """Whether queries named it often enough, at their own stranger rate."""
        name, confidence = self.best
        return (
            name is not None and confidence >= _SURE and self.matched[name] >= _MATCHED_SHARE * self.speech_s
        )

    def count(self, result: Result, seconds: float) -> None:
        if result.candidates:
            self.speech_s += seconds
            self.likely.update({one.name: seconds * one.confidence for one in result.candidates[:2]})
        if result.name is not None:
            self.matched.update({result.name: seconds})

    def absorb(self, other: "Speaker") -> None:
        self.speech_s += other.speech_s
        self.matched += other.matched
        self.likely += other.likely
        other.became = self


def names_of(speakers: Collection[Speaker], strict: bool) -> dict[Speaker, str]:
    """The voices that are members'.

    The more members have surely spoken, the likelier the other voices are members too, and the less
    confidence they need. With one such member or none, no other voice is named; nor is one if `strict`.
    """
    present = {speaker.best[0] for speaker in speakers if speaker.is_sure}
    others = sum(min(1, speaker.speech_s / _VOICE_S) for speaker in speakers if not speaker.is_sure)
    least = 1 if strict else max(_LEAST, 1 / (1 + _ODDS * max(0, len(present) - 1) / (others + 1)))
    names = {}
    for speaker in speakers:
        name, confidence = speaker.best
        # A member who has been found already seldom has a second voice.
        if name and (speaker.is_sure or confidence > max(least, _LIKELY * (name in present))):
            names[speaker] = name
    return names


class Roster:
    def __init__(self, members: Floats) -> None:
        """`members` are enrolled embeddings, which help to find where turns end."""
        self._members, self._rise = members, 0.0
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

    def assign(self, stretches: Voices, results: Sequence[Result] | None = None) -> list[Speaker]:
        """Each stretch's speaker, who may be new. Those likely to be different members stay apart."""
        if not len(stretches):
            return []
        earlier, voices = self._speakers, self._voices + stretches
        if results is None:
            rise = np.interp(np.quantile(voices.likeness(voices), 0.25), _QUARTILES, _RISES)
            self._rise = max(self._rise, float(rise))  # Or one person's long speech would merge the others.
            groups = cluster(voices, _SAME + self._rise)
        else:
            best = [speaker.best for speaker in earlier]
            best += [
                (one.name, one.confidence) for result in results for one in result.candidates[:1] or [_NOBODY]
            ]
            names = [name if confidence >= _LIKELY else None for name, confidence in best]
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
