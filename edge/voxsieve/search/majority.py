"""Whether most of a long clip is the member's. A few seconds of theirs can carry the rest to a match."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.results import Result
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe

LONG_S = 5.0  # A shorter clip is not checked.
_LEAST_S, _LEAST_OF_AN_EXCERPT_S = 3.0, 2.0  # Nor is less speech than this.
_PARTS, _PARTS_A_WINDOW = 12, 4
_WINDOWS = np.sum([np.eye(_PARTS - _PARTS_A_WINDOW + 1, _PARTS, at) for at in range(_PARTS_A_WINDOW)], axis=0)
_SPANS = np.vstack(
    [_WINDOWS, 1 - _WINDOWS], dtype=np.float32
)  # The parts in each window, then in each one's rest.
_MOST_S = 15.0  # More speech makes the measures no steadier.
# Of the log odds that most of the clip is the member's. benchmarks/turn_weights.py fits them.
WEIGHTS = {"best": -23.5, "median": 11.1, "rest": 18.4, "one voice": 3.1, "speech": -1.1, "one": 1.8}


def applies(probe: Probe, audio: Audio, excerpt_s: float | None) -> bool:
    """`excerpt_s` is the most that a budget allowed of the audio."""
    least_s = _LEAST_OF_AN_EXCERPT_S if excerpt_s is not None and audio.seconds > excerpt_s else _LEAST_S
    return audio.seconds > LONG_S and probe.voiceprint.speech_s >= least_s and len(probe.embedder_outputs) > 0


def measures(probe: Probe, members: Floats) -> dict[str, Floats]:
    """For each of these enrolled embeddings, how windows of a third of the speech compare with it."""
    embedder, outputs = probe.model.embedder, probe.embedder_outputs
    assert embedder
    ends = (np.arange(_PARTS + 1) * len(outputs) // _PARTS).tolist()
    pooled = [embedder.pool(outputs[start:end])[:2] for start, end in pairwise(ends)]
    counts, sums = (np.array(each) for each in zip(*pooled, strict=True))
    window_counts, window_sums = _SPANS @ counts, _SPANS @ sums.reshape(_PARTS, -1)
    embeddings = [
        embedder.project(count, summed.reshape(sums.shape[1:]))[0]
        for count, summed in zip(window_counts, window_sums, strict=True)
    ]
    windows, rests = np.reshape(embeddings, (2, len(_WINDOWS), -1))
    members = members / np.linalg.norm(members, axis=1, keepdims=True)
    cosines, rows = members @ windows.T, np.arange(len(members))
    order = cosines.argsort(axis=1)
    # A window of noise, with little of a talker in it, counts for little.
    below = window_counts.sum(axis=1)[order].cumsum(axis=1)
    median, best = order[rows, (below >= below[:, -1:] / 2).argmax(axis=1)], order[:, -1]
    return {
        "best": cosines[rows, best],
        "median": cosines[rows, median],
        "rest": (members * rests[best]).sum(axis=1),  # All but the best window.
        "one voice": (windows * rests).sum(axis=1)[best],
        # Shorter windows vary more by chance.
        "speech": np.full(len(rows), np.log(min(probe.voiceprint.speech_s, _MOST_S)), np.float32),
        "one": np.ones(len(rows), np.float32),
    }


def holds(probe: Probe, members: Floats) -> NDArray[np.bool_]:
    """For each of these enrolled embeddings, whether most of the speech is nearly as like it as the best."""
    return np.sum([WEIGHTS[name] * values for name, values in measures(probe, members).items()], axis=0) > 0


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
