"""Which member spoke each stretch of a recording, from its own query and those on all of its voice.

Margins are log odds above the threshold for the caller's stranger rate.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter

_LOWEST = -9.0  # A lower margin, or none, counts as this.
_LEAST = 0.8  # The margin that a voice needs. Its turns are many chances of a wrong name, so it is above 0.
_COMPANY = 2.5  # It needs this much less, times the share of the members who have been found in other voices.
_LEAD = 0.7  # Over the next member.
_AGREEING = 0.92  # The share of a voice's speech whose own queries the member must lead.
_POSSIBLE = -3.0  # The margin that a stretch needs to take its voice's name,
_OWN_LEAD = 3.0  # and its lead. A stranger is seldom much nearer to one member than to all the others.
_UNDER_USUAL = 3.0  # A stretch that fits the member this much worse than its voice's others may be a guest's.


@dataclass(eq=False)
class Speaker:
    """One voice in a recording, and what the queries on its pooled speech said."""

    speech_s: float = 0.0
    sums: Counter[str] = field(default_factory=Counter)  # Of seconds times the margin over `_LOWEST`.
    became: "Speaker | None" = None  # Where it proved to be another.

    @property
    def final(self) -> "Speaker":
        speaker = self
        while speaker.became:
            speaker = speaker.became
        return speaker

    @property
    def margins(self) -> dict[str, float]:
        """The means, for the likeliest members first."""
        return {name: _LOWEST + summed / self.speech_s for name, summed in self.sums.most_common()}

    def count(self, margins: Mapping[str, float], seconds: float) -> None:
        self.speech_s += seconds
        self.sums.update({name: seconds * max(0, margin - _LOWEST) for name, margin in margins.items()})

    def absorb(self, other: "Speaker") -> None:
        self.speech_s += other.speech_s
        self.sums.update(other.sums)
        other.became = self


@dataclass(frozen=True, slots=True)
class Said:
    """A stretch of speech, and what its own query said. One that is too short for a query has no margins."""

    speaker: Speaker
    seconds: float
    margins: Mapping[str, float]  # The best first.
    matched: str | None


def names(stretches: Sequence[Said], household: int) -> list[str | None]:
    """For all the stretches of a recording. `household` is the number of members, or 0 in a large gallery."""
    spoken = defaultdict(list)
    for stretch in stretches:
        if stretch.margins:
            spoken[stretch.speaker.final].append(stretch)
    pooled = {speaker: speaker.margins for speaker in spoken}
    voices = {}
    for speaker, name in _members(pooled, household).items():
        own = spoken[speaker]
        seconds = sum(one.seconds for one in own)
        if sum(one.seconds for one in own if leader(one.margins) == name) >= _AGREEING * seconds:
            usual = sum(one.seconds * max(one.margins.get(name, _LOWEST), _LOWEST) for one in own) / seconds
            voices[speaker] = name, max(_POSSIBLE, usual - _UNDER_USUAL)

    def name_of(stretch: Said) -> str | None:
        speaker, margins, matched = stretch.speaker.final, stretch.margins, stretch.matched
        # A match stands, unless the rest of the voice speaks against it more strongly.
        if matched is not None and margins[matched] + pooled[speaker].get(matched, _LOWEST) >= 0:
            return matched
        name, least = voices.get(speaker, (None, 0.0))
        fits = not margins or (leader(margins, least) == name and _lead(margins) >= _OWN_LEAD)
        return name if fits else None

    return list(map(name_of, stretches))


def leader(margins: Mapping[str, float], least: float = -math.inf) -> str | None:
    """The first of the margins, if it reaches `least`."""
    return next((name for name, margin in islice(margins.items(), 1) if margin >= least), None)


def _lead(margins: Mapping[str, float]) -> float:
    first, second, *_ = *margins.values(), -math.inf
    return first - second


def _members(pooled: Mapping[Speaker, Mapping[str, float]], household: int) -> dict[Speaker, str]:
    """The voices whose pooled speech is a member's.

    Where members have been found, a stranger can be taken only for those who are left, so these need less.
    """
    members: dict[Speaker, str] = {}
    best = [(speaker, *first) for speaker, margins in pooled.items() for first in islice(margins.items(), 1)]
    found: set[str] = set()
    sure = {name for _, name, margin in best if margin >= 0}
    for speaker, name, margin in sorted(best, key=itemgetter(2), reverse=True):
        company = len(sure - {name}) / household if household and name not in found else 0.0
        if margin >= _LEAST - _COMPANY * company and _lead(pooled[speaker]) >= _LEAD:
            members[speaker] = name
        found.add(name)
    return members
