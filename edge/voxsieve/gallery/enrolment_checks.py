"""What an enrolment tells the user: whether there is enough speech, and what looks wrong."""

import operator
from collections.abc import Iterator, Sequence
from itertools import accumulate

from voxsieve.errors import TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers import template
from voxsieve.speakers.enrolment import Analysed
from voxsieve.speakers.template import Templates

LEAST_SPEECH_S = 3.0
ENOUGH_SPEECH_S = 20.0
_CLIPPED = 0.001  # Of the samples.
_ANOTHER_PERSON = -2.0  # A score.
_ALREADY_RATE = 0.01  # The share of new voices that may be taken for an enrolled one.


def require_enough(recordings: Sequence[Analysed], earlier_s: float = 0.0) -> None:
    seconds = earlier_s + sum(one.voiceprint.speech_s for one in recordings)
    if not recordings:
        raise TooLittleSpeechError("an enrolment needs at least one recording")
    if seconds < LEAST_SPEECH_S:
        raise TooLittleSpeechError(
            f"{seconds - 0.05:.1f} s of speech is too little to enrol: "
            f"give at least {LEAST_SPEECH_S:.0f} s, and {ENOUGH_SPEECH_S:.0f} s if you can"
        )


def warnings(
    index: Index, name: str, recordings: Sequence[Analysed], earlier: Templates | None
) -> tuple[str, ...]:
    model, least_s = index.model, index.model.calibration.settings.least_speech_s
    probes = [
        Probe.of(model, *one.as_probe) if one.voiceprint.speech_s >= least_s else None for one in recordings
    ]
    found = [f"{one.label} is clipped; record more quietly" for one in recordings if one.clipped > _CLIPPED]
    found += (
        f"{label} sounds like another person than the rest"
        for label in _odd(model, recordings, probes, earlier)
    )
    longest = max(filter(None, probes), key=lambda probe: probe.voiceprint.speech_s, default=None)
    if (
        longest
        and index.size
        and (verdict := query.compare(index, longest).without(name))
        and verdict.margin(_ALREADY_RATE) >= 0
    ):
        found.append(
            f"this voice seems to be enrolled as {verdict.names[0]!r} too; identify may name neither"
        )
    return tuple(found)


def _odd(
    model: Model, recordings: Sequence[Analysed], probes: Sequence[Probe | None], earlier: Templates | None
) -> Iterator[str]:
    """The recordings that do not match the template of all the other speech."""
    voiceprints = [one.voiceprint for one in recordings]
    if earlier is not None:
        voiceprints.append(template.unpack(model, earlier[0]))
    before = list(accumulate(voiceprints, operator.add))
    after = list(accumulate(reversed(voiceprints), operator.add))[::-1]
    for i, probe in enumerate(probes):
        others = before[max(i - 1, 0) : i] + after[i + 1 : i + 2]
        if probe and others:
            rest = template.pack(model, sum(others[1:], others[0]))
            if model.calibration.scores(rescore(probe, rest))[0] < _ANOTHER_PERSON:
                yield recordings[i].label
