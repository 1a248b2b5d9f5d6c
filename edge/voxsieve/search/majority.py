"""Whether most of a long clip is the member's. A few seconds of theirs can carry the rest to a match."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.results import Result
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe

LONG_S = 5.0  # A shorter clip is not checked.
_LEAST_S, _LEAST_OF_AN_EXCERPT_S = 3.0, 2.0  # Nor is less speech than this.
_PARTS, _PARTS_A_WINDOW = 12, 3
# The median window must have this share of the best one's cosine. Shorter windows vary more by chance.
_WINDOWS_S, _LEAST_SHARES = (0.5, 0.75, 1.25, 2.5), (0.3, 0.56, 0.67, 0.73)
_FAINT = 0.25  # Where no window has this cosine, none carries the rest, and their ratio is chance.


def applies(probe: Probe, audio: Audio, excerpt_s: float | None) -> bool:
    """`excerpt_s` is the most that a budget allowed of the audio."""
    least_s = _LEAST_OF_AN_EXCERPT_S if excerpt_s is not None and audio.seconds > excerpt_s else _LEAST_S
    return audio.seconds > LONG_S and probe.voiceprint.speech_s >= least_s and len(probe.embedder_outputs) > 0


def holds(probe: Probe, members: Floats) -> NDArray[np.bool_]:
    """For each of these enrolled embeddings, whether most of the speech is nearly as like it as the best."""
    embedder, outputs = probe.model.embedder, probe.embedder_outputs
    assert embedder
    ends = (np.arange(_PARTS + 1) * len(outputs) // _PARTS).tolist()
    embeddings, weights = [], []
    for start, end in zip(ends, ends[_PARTS_A_WINDOW:], strict=False):
        counts, sums, _ = embedder.pool(outputs[start:end])
        embeddings.append(embedder.project(counts, sums)[0])
        weights.append(counts.sum())  # A window of noise, with little of a talker in it, counts for little.
    cosines = members @ np.transpose(embeddings)
    least = np.interp(probe.voiceprint.speech_s * _PARTS_A_WINDOW / _PARTS, _WINDOWS_S, _LEAST_SHARES)
    best = cosines.max(axis=1, keepdims=True)
    return ((cosines >= least * best) | (best < _FAINT)) @ np.array(weights) > sum(weights) / 2


def checked(result: Result, index: Index, probe: Probe, audio: Audio, excerpt_s: float | None) -> Result:
    """The same result, unless it is a match that rests on the lesser part of a long clip."""
    if result.name is None or not applies(probe, audio, excerpt_s):
        return result
    if holds(probe, index.templates([index.slot_of(result.name)])[1]["embedding"])[0]:
        return result
    return withdrawn(result)


def withdrawn(result: Result) -> Result:
    candidates = tuple(replace(candidate, confidence=0.0) for candidate in result.candidates)
    return Result("unknown", None, candidates, result.speech_s, result.plan, "several_voices")
