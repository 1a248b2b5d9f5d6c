"""From samples to features: the front end, with the embedder choosing which frames are the talker's."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.frontend.features import FrontEnd
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import mean_of
from voxsieve.kernels.memory import empty
from voxsieve.laps import UNHURRIED, Lap, Pace, untimed
from voxsieve.model.embedder import Embedder

_NO_EMBEDDING = np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Features:
    """What is measured of one recording's speech. Without speech there are no cepstra."""

    cepstra: Floats  # (the talker's frames, padded dimensions), with deltas, normalised.
    ltas: Floats  # (filters,) their long-term average spectrum: voice, microphone and room together.
    spreads: tuple[float, float]  # The mean log deviation of the cepstra, and of their deltas.
    snr: float
    speech_s: float
    embedding: Floats  # Of unit length; empty without an embedder.
    embedding_norm: float  # The log of the norm that it had.
    embedder_rows: int
    talker_share: float  # The embedder's estimate, over all frames of speech.
    embedder_outputs: Floats  # One for each few frames of speech, from which any part can be pooled.


@dataclass(frozen=True, eq=False)
class Extractor:
    front: FrontEnd
    embedder: Embedder | None = None

    def __call__(
        self, samples: Floats, lap: Lap = untimed, pace: Pace = UNHURRIED, most_frames: int | None = None
    ) -> Features:
        """Speech beyond `most_frames`, or beyond what the `pace` allows, is left out."""
        front, embedder = self.front, self.embedder
        logs, speech = front.log_powers(samples)
        lap("features")
        speech = speech.first(pace.speech_frames(min(len(speech.frames), most_frames or len(logs))))
        frames, embedding, norm, rows, share = speech.frames, _NO_EMBEDDING, 0.0, 0, 1.0
        outputs = _NO_EMBEDDING
        if embedder and len(frames):
            bands = front.bands(logs, frames)
            outputs, rows = embedder.frames(bands), len(bands)
            counts, sums, talker = embedder.pool(outputs)
            embedding, norm = embedder.project(counts, sums)
            half_hops = front.settings.embedder_half_hops * embedder.settings.stride
            frames, share = _talkers_frames(
                frames, talker, half_hops, float(embedder.settings.least_talker_share)
            )
            lap("embedder")
        cepstra, spreads = front.normalised_cepstra(logs, frames)
        ltas = front.ltas(logs, frames)
        lap("features")
        return Features(
            cepstra, ltas, spreads, speech.snr, speech.seconds, embedding, norm, rows, share, outputs
        )


@kernel
def _talkers_frames(frames: Indices, talker: Floats, half_hops: int, least: float) -> tuple[Indices, float]:
    """The frames whose talker share reaches `least`, and the mean share.

    One of the embedder's outputs spans `half_hops / 2` frames. A frame takes the lower of the two nearest,
    so that the edge of a chime stays out too.
    """
    kept, count, last = empty(frames.shape, np.intp), 0, len(talker) - 1
    for i in range(len(frames) if len(talker) else 0):
        after = (4 * i + half_hops) // (2 * half_hops)
        if talker[min(max(after - 1, 0), last)] >= least and talker[min(after, last)] >= least:
            kept[count] = frames[i]
            count += 1
    return kept[:count], float(mean_of(talker))
