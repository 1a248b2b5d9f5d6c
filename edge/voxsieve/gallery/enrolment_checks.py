"""What an enrolment tells the user: whether there is enough speech, and what looks wrong."""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate

import numpy as np

from voxsieve.arrays import spread
from voxsieve.errors import AnotherPersonError, TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers import template
from voxsieve.speakers.enrolment import Analysed
from voxsieve.speakers.voiceprint import Voiceprint

LEAST_SPEECH_S = 3.0
ENOUGH_SPEECH_S = 20.0
_CLIPPED = 0.001  # Of the samples.
_ALREADY_RATE = 0.01  # The share of new voices that may be taken for an enrolled one.
_CLEARLY, _PERHAPS = -3.0, -2.0  # Scores below which speech is another person's.
_MOST_REFERENCES = 32  # The recordings by whose scores all are split into two voices.
_MOST_LISTED = 4


def require_enough(recordings: Sequence[Analysed], earlier_s: float = 0.0) -> None:
    seconds = earlier_s + sum(one.voiceprint.speech_s for one in recordings)
    if not recordings:
        raise TooLittleSpeechError("an enrolment needs at least one recording")
    if seconds < LEAST_SPEECH_S:
        raise TooLittleSpeechError(
            f"{seconds - 0.05:.1f} s of speech is too little to enrol: "
            f"give at least {LEAST_SPEECH_S:.0f} s, and {ENOUGH_SPEECH_S:.0f} s if you can"
        )


def refuse_others(
    model: Model, name: str, recordings: Sequence[Analysed], earlier: Voiceprint | None, cure: str
) -> list[str]:
    """Refuse speech that is clearly another person's. Return warnings about any that may be."""
    odd, clearly = other_voice(model, recordings, earlier)
    if clearly:
        labels = [one.label for one in odd]
        listed = ", ".join(labels[:_MOST_LISTED])
        listed += f" and {len(labels) - _MOST_LISTED} more" if len(labels) > _MOST_LISTED else ""
        raise AnotherPersonError(
            f"the speech in {listed} sounds like another person than "
            f"{'the rest of ' if earlier is None else ''}{name!r}, so nothing was stored; {cure}"
        )
    return doubts(odd)


def doubts(odd: Sequence[Analysed]) -> list[str]:
    return [f"{one.label} sounds like another person than the rest" for one in odd]


def clipping(recordings: Sequence[Analysed]) -> list[str]:
    return [f"{one.label} is clipped; record more quietly" for one in recordings if one.clipped > _CLIPPED]


def second_name(index: Index, name: str, recordings: Sequence[Analysed]) -> list[str]:
    """A warning if the voice is enrolled under another name too."""
    longest = max(_scorable(index.model, recordings), key=lambda one: one.voiceprint.speech_s, default=None)
    if longest is None or not index.size:
        return []
    verdict = query.compare(index, Probe.of(index.model, *longest.as_probe)).without(name)
    if verdict is None or verdict.margin(_ALREADY_RATE) < 0:
        return []
    return [f"this voice seems to be enrolled as {verdict.names[0]!r} too; identify may name neither"]


def other_voice(
    model: Model, recordings: Sequence[Analysed], earlier: Voiceprint | None = None
) -> tuple[list[Analysed], bool]:
    """The recordings that seem to be of another person than the rest, and whether that is clear."""
    recordings = _scorable(model, recordings)
    probes = [Probe.of(model, *one.as_probe) for one in recordings]
    clear: set[int] = set()
    doubtful: set[int] = set()
    for suspects, rest in _divisions(model, recordings, probes, earlier):
        templates = template.pack(model, rest)
        scores = {i: model.calibration.scores(rescore(probes[i], templates))[0] for i in suspects}
        score = np.average([*scores.values()], weights=[recordings[i].voiceprint.speech_s for i in suspects])
        if score < _PERHAPS:
            (clear if score < _CLEARLY else doubtful).update(i for i in suspects if scores[i] < _PERHAPS)
    return [recordings[i] for i in sorted(clear or doubtful)], bool(clear)


def _scorable(model: Model, recordings: Sequence[Analysed]) -> list[Analysed]:
    return [one for one in recordings if one.voiceprint.speech_s >= model.calibration.settings.least_speech_s]


def _divisions(
    model: Model, recordings: Sequence[Analysed], probes: Sequence[Probe], earlier: Voiceprint | None
) -> Iterator[tuple[list[int], Voiceprint]]:
    """Ways to set some recordings against the voiceprint of other speech.

    One recording against the rest misses a large mistake, since the rest then holds the wrong voice too.
    """
    voiceprints, known = [one.voiceprint for one in recordings], [] if earlier is None else [earlier]
    if earlier is not None and len(recordings) > 1:
        yield list(range(len(recordings))), earlier
    if len(recordings) > 2:
        first, second = _two_voices(model, voiceprints, probes)
        if sum(voiceprints[i].speech_s for i in first) > sum(voiceprints[i].speech_s for i in second):
            first, second = second, first
        if first and earlier is not None:
            yield from ((first, earlier), (second, earlier))
        elif first:
            yield first, reduce(operator.add, (voiceprints[i] for i in second))
    before = list(accumulate([*voiceprints, *known], operator.add))
    after = list(accumulate(reversed([*voiceprints, *known]), operator.add))[::-1]
    for i in range(len(recordings)):
        if others := before[max(i - 1, 0) : i] + after[i + 1 : i + 2]:
            yield [i], reduce(operator.add, others)


def _two_voices(
    model: Model, voiceprints: Sequence[Voiceprint], probes: Sequence[Probe]
) -> tuple[list[int], list[int]]:
    """The recordings in two groups, by the first principal component of their scores against each other."""
    references = spread(min(len(probes), _MOST_REFERENCES), len(probes))
    templates = np.concatenate([template.pack(model, voiceprints[i]) for i in references])
    scores = np.array([model.calibration.scores(rescore(probe, templates)) for probe in probes])
    own = references, np.arange(len(references))  # A recording's score against itself says nothing.
    scores[own] = -np.inf
    scores[own] = scores[references].max(axis=1)
    component = np.linalg.svd(scores - scores.mean(axis=0), full_matrices=False)[0][:, 0]
    side = component > (component.min() + component.max()) / 2
    return side.nonzero()[0].tolist(), (~side).nonzero()[0].tolist()
