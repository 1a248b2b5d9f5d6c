"""Quality measures of one side of a comparison, which tell how high a stranger would score against it."""

import numpy as np

from voxsieve.arrays import Bytes, Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import dot, mean_of, overlap, project, sum_of
from voxsieve.kernels.memory import empty
from voxsieve.model.calibration import QUALITY_MEASURES
from voxsieve.model.model import Model
from voxsieve.speakers.voiceprint import Voiceprint

_NO_COHORT = np.zeros((0, 0), np.int8), 0


def quality_measures(model: Model, voiceprint: Voiceprint, norm: float) -> Floats:
    """In the order of `QUALITY_MEASURES`. `norm` is that of the compensated supervector.

    They are: the logs of the seconds of speech, of the frames scored, and of that norm; how evenly the frames
    occupy the Gaussians; the mean cosine of the nearest cohort voices; the level of the high bands, which
    shows a narrow band; that of the low ones; and the voiceprint's qualities.
    """
    v, embedder = voiceprint, model.embedder
    cohort = (embedder.cohort, embedder.settings.nearest_cohort) if embedder else _NO_COHORT
    return _measures(
        v.speech_s, v.statistics.counts, model.gmm.weights, norm, v.embedding, *cohort, v.ltas, v.quality
    )


@inline
def treble_and_bass(ltas: Floats) -> tuple[np.float32, np.float32]:
    return mean_of(ltas[len(ltas) * 3 // 5 :]), mean_of(ltas[: len(ltas) * 2 // 5])


@inline
def _cohort_score(cohort: Bytes, embedding: Floats, count: int) -> float:
    products, nearest = project(cohort, embedding), empty((count,), np.float32)
    for rank in range(count):
        nearest[rank] = -1e9
    for product in products:
        if product > nearest[0]:
            rank = 1
            while rank < count and nearest[rank] < product:
                nearest[rank - 1] = nearest[rank]
                rank += 1
            nearest[rank - 1] = product
    return mean_of(nearest) / (127 * np.sqrt(dot(embedding, embedding)) + 1e-9)


@kernel
def _measures(
    speech_s: float,
    counts: Floats,
    weights: Floats,
    norm: float,
    embedding: Floats,
    cohort: Bytes,
    nearest: int,
    ltas: Floats,
    quality: Floats,
) -> Floats:
    result = empty((len(QUALITY_MEASURES),), np.float32)
    result[0], result[1], result[2] = np.log(speech_s), np.log(sum_of(counts) + 1), np.log(norm)
    result[3], result[4] = overlap(counts, weights), _cohort_score(cohort, embedding, nearest)
    result[5], result[6] = treble_and_bass(ltas)
    for i in range(len(quality)):
        result[7 + i] = quality[i]
    return result
