"""What an enrolment tells the user: whether there is enough speech, and what looks wrong."""

import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate

from voxsieve.audio.samples import Audio
from voxsieve.errors import TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.options import SHORTLIST
from voxsieve.search import query
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Roster
from voxsieve.search.rescoring import Probe, evidence
from voxsieve.speakers import template
from voxsieve.speakers.enrolment import Heard
from voxsieve.speakers.template import Templates

LEAST_SPEECH_S = 3.0
ENOUGH_SPEECH_S = 20.0
_COMPARED_S = 8.0  # Of each recording.
_CLIPPED = 0.001  # Of the samples.
_ANOTHER_PERSON = -2.0  # A score.
_ALREADY_RATE = 0.01  # The share of new voices that may be taken for an enrolled one.


def probe_of(model: Model, audio: Audio) -> Probe | None:
    """A recording as `warnings` compares it, or None where it is too short for that."""
    probe = query.analyse(model, audio, query.Effort(audio_s=_COMPARED_S))
    return probe if isinstance(probe, Probe) else None


def require_enough(heard: Sequence[Heard], earlier_s: float = 0.0) -> None:
    seconds = earlier_s + sum(one.voiceprint.speech_s for one in heard)
    if not heard:
        raise TooLittleSpeechError("an enrolment needs at least one recording")
    if seconds < LEAST_SPEECH_S:
        raise TooLittleSpeechError(
            f"{seconds - 0.05:.1f} s of speech is too little to enrol: "
            f"give at least {LEAST_SPEECH_S:.0f} s, and {ENOUGH_SPEECH_S:.0f} s if you can"
        )


def warnings(
    roster: Roster,
    name: str,
    heard: Sequence[Heard],
    probes: Sequence[Probe | None],
    earlier: Templates | None,
) -> tuple[str, ...]:
    """`probes` holds what `probe_of` gives for each recording."""
    found = [f"{one.label} is clipped; record more quietly" for one in heard if one.clipped > _CLIPPED]
    found += (
        f"{label} sounds like another person than the rest"
        for label in _odd(roster.model, heard, probes, earlier)
    )
    longest = max(filter(None, probes), key=lambda probe: probe.voiceprint.speech_s, default=None)
    if longest and roster.size:
        names, rows = query.compare(roster, longest, roster.shortlist(longest, SHORTLIST))
        if others := [row for row, other in enumerate(names) if other != name]:
            size = roster.size - len(names) + len(others)
            verdict = Verdict(
                roster.model.calibration, [names[i] for i in others], rows[others], size, roster.site_offset
            )
            if verdict.margin(_ALREADY_RATE) >= 0:
                found.append(
                    f"this voice seems to be enrolled as {verdict.names[0]!r} too; identify may name neither"
                )
    return tuple(found)


def _odd(
    model: Model, heard: Sequence[Heard], probes: Sequence[Probe | None], earlier: Templates | None
) -> Iterator[str]:
    """The recordings that do not match the template of all the other speech."""
    voiceprints = [one.voiceprint for one in heard]
    if earlier is not None:
        voiceprints.append(template.unpack(model, earlier[0]))
    before = list(accumulate(voiceprints, operator.add))
    after = list(accumulate(reversed(voiceprints), operator.add))[::-1]
    for i, probe in enumerate(probes):
        others = before[max(i - 1, 0) : i] + after[i + 1 : i + 2]
        if probe and others:
            rest = template.pack(model, sum(others[1:], others[0]))
            if model.calibration.scores(evidence(model, probe, rest))[0] < _ANOTHER_PERSON:
                yield heard[i].label
