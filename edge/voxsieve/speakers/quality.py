"""Traits of one side of a comparison that tell how high a stranger would score against it."""

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import dot, mean_of, overlap, project, sum_of
from voxsieve.model.model import Model
from voxsieve.speakers.voiceprint import QUALITIES, Voiceprint

TRAITS = ("speech", "frames", "distance", "variety", "crowding", "treble", "contrast", *QUALITIES)
_NEAREST = 16  # Of the cohort.


def traits(model: Model, voiceprint: Voiceprint, length: float) -> Floats:
    """In the order of `TRAITS`. `length` is that of the compensated supervector.

    They are: the logs of the seconds of speech, of the frames scored, and of the distance from the
    population; how evenly the frames cover the Gaussians; the mean cosine of the nearest other voices; the
    level of the high bands, which shows narrow band; that of the low ones; and the voiceprint's qualities.
    """
    v = voiceprint
    crowding = _crowding(model.embedder.cohort, v.embedding) if model.embedder else 0.0
    return _traits(v.speech_s, v.statistics.counts, model.gmm.weights, length, crowding, v.colour, v.quality)


@inline
def treble_and_bass(colour: Floats) -> tuple[np.float32, np.float32]:
    return mean_of(colour[len(colour) * 3 // 5 :]), mean_of(colour[: len(colour) * 2 // 5])


@kernel
def _crowding(cohort: Bytes, embedding: Floats) -> float:
    nearest = np.full(_NEAREST, -1e9, np.float32)
    for product in project(cohort, embedding):
        if product > nearest[0]:
            rank = 1
            while rank < _NEAREST and nearest[rank] < product:
                nearest[rank - 1] = nearest[rank]
                rank += 1
            nearest[rank - 1] = product
    return mean_of(nearest) / (127 * np.sqrt(dot(embedding, embedding)) + 1e-9)


@kernel
def _traits(
    speech_s: float,
    counts: Floats,
    weights: Floats,
    length: float,
    crowding: float,
    colour: Floats,
    quality: Floats,
) -> Floats:
    result = np.empty(len(TRAITS), np.float32)
    result[0], result[1], result[2] = np.log(speech_s), np.log(sum_of(counts) + 1), np.log(length)
    result[3], result[4] = overlap(counts, weights), crowding
    result[5], result[6] = treble_and_bass(colour)
    for i in range(len(quality)):
        result[7 + i] = quality[i]
    return result
