"""What is measured of some speech, before it is compared (as a probe) or stored (as a template)."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.frontend.decimation import Decimation
from voxsieve.kernels.linalg import inner
from voxsieve.laps import Lap, untimed
from voxsieve.model.extractor import Features
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics

QUALITIES = ("snr", "cepstral spread", "delta spread", "ubm fit", "embedding norm")
_EVERY_FRAME = Decimation()


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Voiceprints add with `+`, each counting by its seconds of speech."""

    statistics: Statistics
    embedding: Floats  # A mean of unit vectors; empty without an embedder.
    ltas: Floats  # The long-term average spectrum.
    quality: Floats  # In the order of QUALITIES.
    speech_s: float

    def __add__(self, other: "Voiceprint") -> "Voiceprint":
        seconds = self.speech_s + other.speech_s
        share = other.speech_s / seconds
        return Voiceprint(
            self.statistics + other.statistics,
            self.embedding + (other.embedding - self.embedding) * share,
            self.ltas + (other.ltas - self.ltas) * share,
            self.quality + (other.quality - self.quality) * share,
            seconds,
        )


def is_speech(model: Model, features: Features) -> bool:
    """False where the embedder takes the sound for a noise or a tone, or finds no talker in it."""
    limit = model.calibration.settings.not_speech_cosine
    return len(features.cepstra) > 0 and (
        model.embedder is None or inner(features.embedding, model.embedder.not_speech) < limit
    )


def measure(
    model: Model, features: Features, decimation: Decimation = _EVERY_FRAME, lap: Lap = untimed
) -> tuple[Voiceprint, Alignment]:
    """The voiceprint of features that hold speech. Only the GMM's frames are decimated."""
    f = features
    frames, weights = decimation(f.cepstra, model.gmm.precisions, model.enough_frames(len(f.cepstra)))
    lap("decimation")
    alignment = model.gmm.align(frames, model.match.best_gaussians, weights)
    lap("UBM")
    quality = np.array(
        (f.snr, *f.spreads, alignment.fit / model.front.dimensions, f.embedding_norm), np.float32
    )
    voiceprint = Voiceprint(Statistics.of(model.gmm, alignment), f.embedding, f.ltas, quality, f.speech_s)
    lap("statistics")
    return voiceprint, alignment
