"""Traits of one side of a comparison that tell how high a stranger would score against it."""

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.jit import kernel
from voxsieve.linear import project
from voxsieve.model import Model
from voxsieve.voiceprint import Voiceprint

TRAITS = ("speech", "frames", "distance", "fit", "crowding", "treble", "contrast")
_NEAREST = 16  # Of the cohort.


def traits(model: Model, voiceprint: Voiceprint, length: float) -> Floats:
    """In the order of `TRAITS`. `length` is that of the compensated supervector.

    They are: the log of the seconds of speech; of the frames scored; of the distance from the population;
    the background model's fit; the mean cosine of the nearest other voices; the level of the highest bands
    against the rest, which shows narrow band; and the level over the floor, which shows noise.
    """
    v = voiceprint
    crowding = _crowding(model.embedder.cohort, v.embedding) if model.embedder else 0.0
    return _traits(
        v.speech_s, v.statistics.counts, length, v.fit / model.front.dimensions, crowding, v.colour
    )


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
    return nearest.mean() / (127 * np.sqrt((embedding * embedding).sum()) + 1e-9)


@kernel
def _traits(
    speech_s: float, counts: Floats, length: float, fit: float, crowding: float, colour: Floats
) -> Floats:
    low, high = colour[: len(colour) * 2 // 5].mean(), colour[len(colour) * 3 // 5 :].mean()
    return np.array(
        (np.log(speech_s), np.log(counts.sum() + 1.0), np.log(length), fit, crowding, 1.0 * high, 1.0 * low),
        np.float32,
    )
