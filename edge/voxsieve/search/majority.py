"""Whether most of a long clip is the member's. A few seconds of theirs can carry the rest to a match."""

from dataclasses import replace

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.results import Result
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe

_LONG_S = 5.0  # Of speech; or of the whole clip, where a budget took only an excerpt.
_LEAST_S = 2.0  # Of such an excerpt.
_PARTS, _PARTS_A_WINDOW = 12, 3
# The median window must have this share of the best one's cosine. Shorter windows vary more by chance.
_WINDOWS_S, _LEAST_SHARES = (0.5, 2.0), (0.3, 0.6)


def checked(result: Result, index: Index, probe: Probe, audio: Audio, excerpt_s: float | None) -> Result:
    """The same result, unless it is a match that rests on the lesser part of a long clip."""
    speech_s, embedder = result.speech_s, probe.model.embedder
    abridged = excerpt_s is not None and audio.seconds > max(excerpt_s, _LONG_S)
    if speech_s < (_LEAST_S if abridged else _LONG_S) or result.name is None or embedder is None:
        return result
    member = index.templates([index.slot_of(result.name)])[1]["embedding"][0]
    outputs = probe.embedder_outputs
    ends = (np.arange(_PARTS + 1) * len(outputs) // _PARTS).tolist()
    pooled = [embedder.pool(outputs[ends[at] : ends[at + 1]]) for at in range(_PARTS)]
    cosines, weights = [], []
    for at in range(_PARTS - _PARTS_A_WINDOW + 1):
        window = pooled[at : at + _PARTS_A_WINDOW]
        counts, sums = (sum((part[kind] for part in window[1:]), window[0][kind]) for kind in (0, 1))
        cosines.append(float(embedder.project(counts, sums)[0] @ member))
        weights.append(float(counts.sum()))
    # Windows of noise, in which the embedder finds little of a talker, count for little.
    order = np.argsort(cosines)
    below = np.cumsum(np.take(weights, order))
    median = cosines[order[np.searchsorted(below, below[-1] / 2)]]
    if median >= max(cosines) * np.interp(speech_s * _PARTS_A_WINDOW / _PARTS, _WINDOWS_S, _LEAST_SHARES):
        return result
    candidates = tuple(replace(candidate, confidence=0.0) for candidate in result.candidates)
    return Result("unknown", None, candidates, speech_s, result.plan, "several_voices")
