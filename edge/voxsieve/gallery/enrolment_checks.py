"""What an enrolment tells the user: whether there is enough speech, and what looks wrong."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate, compress

import numpy as np

from voxsieve.arrays import Floats, spread
from voxsieve.errors import AnotherPersonError, TooLittleSpeechError, listed
from voxsieve.model.calibration import FEATURES
from voxsieve.model.model import Model
from voxsieve.options import STRANGER_RATE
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
# The model's own scores rank speakers, and say little of how low one's own speech may fall. These weights
# do: the quality terms allow for a short or noisy recording, and for an enrolment that was noisy itself.
_OWN_VOICE = {"llr": 2.7, "supervector": 5.8, "embedding": 11.5}
_OWN_VOICE |= {"probe speech": -1.1, "probe snr": -0.24, "speaker snr": 0.26}
_LONGEST_CLIP_S = 4.0  # Beyond this, `probe speech` stays as it is.
_FLOOR = -1.25  # For one such clip, against a full enrolment.
_PER_LOG_ADDED_S, _PER_LOG_REST_S = 0.35, 0.6  # More speech on either side averages out chance.
_PER_LOG_TRIES = 0.3  # Of many recordings, one is low by chance.
_DOUBT = 0.7  # This near above the floor, there is a warning.
_AGREEING_RATE, _DOUBTFUL_SCORE = 0.1, -2.0
_OTHER_MEMBER_LEAD = 6.0  # Log odds.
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
    model: Model,
    name: str,
    recordings: Sequence[Analysed],
    earlier: Voiceprint | None,
    cure: str,
    of_other_members: Sequence[Analysed] = (),
) -> list[str]:
    """Refuse speech that is clearly another person's. Return warnings about any that may be."""
    odd, clearly = other_voice(model, recordings, earlier)
    if wrong := [one.label for one in recordings if (clearly and one in odd) or one in of_other_members]:
        whom = f"{'the rest of ' if earlier is None else ''}{name!r}"
        raise AnotherPersonError(
            f"the speech in {listed(wrong, _MOST_LISTED)} sounds like another person than {whom}, "
            f"so nothing was stored; {cure}"
        )
    return doubts(odd)


def other_members(index: Index, name: str, recordings: Sequence[Analysed]) -> list[Analysed]:
    """The recordings to which `identify` would give another member's name than `name`, by a wide lead."""
    scorable, found = _scorable(index.model, recordings), []
    for at in spread(min(len(scorable), _MOST_REFERENCES), len(scorable)) if scorable else ():
        verdict = query.compare(index, Probe.of(index.model, *scorable[at].as_probe), claimed=name)
        lead = verdict.scores[0] - verdict.scores[verdict.names.index(name)]
        if lead > _OTHER_MEMBER_LEAD and verdict.margin(STRANGER_RATE) >= 0:
            found.append(scorable[at])
    return found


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
        templates, seconds = template.pack(model, rest), [recordings[i].voiceprint.speech_s for i in suspects]
        features = np.concatenate([rescore(probes[i], templates) for i in suspects])
        if model.embedder is None:  # The GMM alone is never sure enough to refuse.
            doubtful.update(compress(suspects, model.calibration.scores(features) < _DOUBTFUL_SCORE))
            continue
        floor = _floor(sum(seconds), rest.speech_s) - _PER_LOG_TRIES * math.log(
            len(recordings) / len(suspects)
        )
        likeness, alone = _likeness(features), np.arange(len(suspects)).reshape(-1, 1)
        above = np.average(likeness, weights=seconds) - floor
        # The weights suit the shipped model. A user's own may have another scale, so its decision must agree.
        if above < _DOUBT and model.calibration.margins(features, alone, 1, _AGREEING_RATE).mean() < 0:
            (clear if above < 0 else doubtful).update(compress(suspects, likeness < floor + 2 * _DOUBT))
    return [recordings[i] for i in sorted(clear or doubtful)], bool(clear)


def _likeness(features: Floats) -> Floats:
    chosen = {name: features[:, FEATURES.index(name)] for name in _OWN_VOICE}
    chosen["probe speech"] = np.minimum(chosen["probe speech"], np.float32(math.log(_LONGEST_CLIP_S)))
    return np.sum([weight * chosen[name] for name, weight in _OWN_VOICE.items()], axis=0)


def _floor(added_s: float, rest_s: float) -> float:
    """The likeness below which under 1% of a speaker's own speech falls, from any day or room."""
    clips, share = np.clip(added_s / _LONGEST_CLIP_S, 1, 4), min(rest_s / ENOUGH_SPEECH_S, 1)
    return _FLOOR + _PER_LOG_ADDED_S * math.log(clips) + _PER_LOG_REST_S * math.log(share)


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
