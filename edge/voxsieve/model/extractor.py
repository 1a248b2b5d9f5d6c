"""From samples to features: the front end, with the embedder choosing which frames are the talker's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.frontend.features import FrontEnd
from voxsieve.frontend.vad import Speech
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


class Embedded(NamedTuple):
    """The embedder's work on some speech."""

    outputs: Floats
    rows: int  # That it was given.
    following: Indices  # For each frame of speech, the first output whose middle lies after it.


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
        if not (embedder and len(speech.frames)):
            return self.features(logs, speech, None, lap)
        bands = front.bands(logs, speech.frames)
        half_hops = front.settings.embedder_half_hops * embedder.settings.stride  # In one output.
        following = np.arange(half_hops, half_hops + 4 * len(speech.frames), 4) // (2 * half_hops)
        return self.features(logs, speech, Embedded(embedder.frames(bands), len(bands), following), lap)

    def features(
        self, logs: Floats, speech: Speech, embedded: Embedded | None, lap: Lap = untimed
    ) -> Features:
        """From the log band powers, and from what the embedder made of their speech."""
        front, embedder = self.front, self.embedder
        frames, embedding, norm, share = speech.frames, _NO_EMBEDDING, 0.0, 1.0
        outputs, rows = embedded[:2] if embedded else (_NO_EMBEDDING, 0)
        if embedder and embedded:
            counts, sums, talker = embedder.pool(outputs)
            embedding, norm = embedder.project(counts, sums)
            least = float(embedder.settings.least_talker_share)
            frames, share = _talkers_frames(frames, talker, embedded.following, least)
            lap("embedder")
        cepstra, spreads = front.normalised_cepstra(logs, frames)
        ltas = front.ltas(logs, frames)
        lap("features")
        return Features(
            cepstra, ltas, spreads, speech.snr, speech.seconds, embedding, norm, rows, share, outputs
        )


@kernel
def _talkers_frames(
    frames: Indices, talker: Floats, following: Indices, least: float
) -> tuple[Indices, float]:
    """The frames whose talker share reaches `least`, and the mean share.

    A frame takes the lower of the outputs on its two sides, so that the edge of a chime stays out too.
    """
    kept, count, last = empty(frames.shape, np.intp), 0, len(talker) - 1
    for i in range(len(frames) if len(talker) else 0):
        after = following[i]
        if talker[min(max(after - 1, 0), last)] >= least and talker[min(after, last)] >= least:
            kept[count] = frames[i]
            count += 1
    return kept[:count], float(mean_of(talker))
