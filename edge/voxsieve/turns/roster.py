"""The voices that have been heard in a recording so far."""

from collections.abc import Mapping, Sequence

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.turns import changes
from voxsieve.turns.clusters import Voices, cluster, fits_without_self
from voxsieve.turns.naming import Speaker, leader
from voxsieve.turns.track import Track

_FIRST_COSTS, _SECOND_COSTS = (0.15, 0.0), (0.25, 0.05)  # Of a cut; see `changes.stretches`.
# Rounds for `cluster`. A few seconds that are fairly like a voice are seldom somebody new, so they join it.
_SURELY_SAME = [(0.8, 0.8)]
_SAME = [(0.65, 0.65), (0.12, 0.7)]
_SAME_TO_NAME = [(0.85, 0.85), (0.55, 0.85)]  # Two groups can get one name, but one cannot get two.
_LIKELY = -1.0  # With this margin, a voice is kept apart from those that are as likely other members'.
_MOST_VOICES = 200  # Past this, the voices with the least speech are forgotten.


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
        ends = changes.stretches(track, members, _FIRST_COSTS)
        voices = self._voices + Voices.of(track, ends)
        fits = fits_without_self(track, ends, cluster(voices, _SURELY_SAME), voices)
        return changes.stretches(track, np.hstack([members, fits]), _SECOND_COSTS)

    def assign(
        self, stretches: Voices, margins: Sequence[Mapping[str, float]] | None = None
    ) -> list[Speaker]:
        """Each stretch's speaker, who may be new. By their `margins`, different members stay apart."""
        if not len(stretches):
            return []
        earlier, voices = self._speakers, self._voices + stretches
        if margins is None:
            groups = cluster(voices, _SAME)
        else:
            names = [leader(each, _LIKELY) for each in (*(speaker.margins for speaker in earlier), *margins)]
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
