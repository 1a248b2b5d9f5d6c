"""Whether most of a long clip is the member's. A few seconds of theirs can carry the rest to a match."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.options import STRANGER_RATE
from voxsieve.results import Result
from voxsieve.search.index import Index
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers.template import Templates

LONG_S = 5.0  # A shorter clip is not checked.
_LEAST_S, _LEAST_OF_AN_EXCERPT_S = 3.0, 2.0  # Nor is less speech than this.
_PARTS, _PARTS_A_WINDOW = 12, 4
_WINDOWS = np.sum([np.eye(_PARTS - _PARTS_A_WINDOW + 1, _PARTS, at) for at in range(_PARTS_A_WINDOW)], axis=0)
_SPANS = np.vstack(
    [_WINDOWS, 1 - _WINDOWS], dtype=np.float32
)  # The parts in each window, then in each one's rest.
_MOST_S = 15.0  # More speech makes the measures no steadier.
_SURE = 6.0  # A higher margin says no more about the rest of the clip.
# Of the log odds that most of the clip is the member's. benchmarks/turn_weights.py fits them.
WEIGHTS = {
    "margin": 1.2,
    "best": -28.4,
    "median": 10.8,
    "rest": 7.9,
    "one voice": 4.2,
    "speech": -0.3,
    "one": 5.0,
}


def applies(probe: Probe, audio: Audio, excerpt_s: float | None) -> bool:
    """`excerpt_s` is the most that a budget allowed of the audio."""
    least_s = _LEAST_OF_AN_EXCERPT_S if excerpt_s is not None and audio.seconds > excerpt_s else _LEAST_S
    return audio.seconds > LONG_S and probe.voiceprint.speech_s >= least_s and len(probe.embedder_outputs) > 0


def measures(probe: Probe, templates: Templates) -> dict[str, Floats]:
    """For each template, at the probe's order: how the speech, and windows of a third of it, compare."""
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
    members = templates["embedding"] / np.linalg.norm(templates["embedding"], axis=1, keepdims=True)
    cosines, rows = members @ windows.T, np.arange(len(members))
    order = cosines.argsort(axis=1)
    # A window of noise, with little of a talker in it, counts for little.
    below = window_counts.sum(axis=1)[order].cumsum(axis=1)
    median, best = order[rows, (below >= below[:, -1:] / 2).argmax(axis=1)], order[:, -1]
    # As if each were the only member, and at one rate, so that the check is the same in any query.
    margins = probe.model.calibration.margins(
        rescore(probe, templates), rows[:, None].copy(), 1, STRANGER_RATE
    )
    return {
        "margin": margins.clip(max=_SURE),
        "best": cosines[rows, best],
        "median": cosines[rows, median],
        "rest": (members * rests[best]).sum(axis=1),  # All but the best window.
        "one voice": (windows * rests).sum(axis=1)[best],
        # Shorter windows vary more by chance.
        "speech": np.full(len(rows), np.log(min(probe.voiceprint.speech_s, _MOST_S)), np.float32),
        "one": np.ones(len(rows), np.float32),
    }


def holds(probe: Probe, templates: Templates) -> NDArray[np.bool_]:
    """For each template, whether most of the speech is that member's."""
    return np.sum([WEIGHTS[name] * values for name, values in measures(probe, templates).items()], axis=0) > 0


def holds_for(name: str, index: Index, probe: Probe) -> bool:
    return bool(holds(probe, index.templates([index.slot_of(name)], probe.model.gmm.order)[1])[0])


def checked(result: Result, index: Index, probe: Probe, audio: Audio, excerpt_s: float | None) -> Result:
    """The same result, unless it is a match that rests on the lesser part of a long clip."""
    if result.name is None or not applies(probe, audio, excerpt_s):
        return result
    return result if holds_for(result.name, index, probe) else withdrawn(result)


def withdrawn(result: Result) -> Result:
    candidates = tuple(replace(candidate, confidence=0.0) for candidate in result.candidates)
    return Result("unknown", None, candidates, result.speech_s, result.plan, "several_voices")
