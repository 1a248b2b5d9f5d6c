"""What is measured of some speech, before it is compared (as a probe) or stored (as a template)."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.frontend.decimation import Decimation
from voxsieve.frontend.features import Features
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics

# The front end's three, how well the background model explains the frames, and the embedding's length.
QUALITIES = ("clarity", "spread", "change", "fit", "strength")
_NOT_SPEECH_COSINE = 0.45
_EVERY_FRAME = Decimation()
_NO_EMBEDDING = np.zeros(0, np.float32)


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """Voiceprints add with `+`, each counting by its seconds of speech."""

    statistics: Statistics
    embedding: Floats  # A mean of unit vectors; empty without an embedder.
    colour: Floats
    quality: Floats  # In the order of QUALITIES.
    speech_s: float

    def __add__(self, other: "Voiceprint") -> "Voiceprint":
        seconds = self.speech_s + other.speech_s
        share = other.speech_s / seconds
        return Voiceprint(
            self.statistics + other.statistics,
            self.embedding + (other.embedding - self.embedding) * share,
            self.colour + (other.colour - self.colour) * share,
            self.quality + (other.quality - self.quality) * share,
            seconds,
        )

    def is_speech(self, model: Model) -> bool:
        """False where the embedder takes the sound for a noise or a tone."""
        return (
            model.embedder is None or float(self.embedding @ model.embedder.not_speech) < _NOT_SPEECH_COSINE
        )


def measure(
    model: Model, features: Features, decimation: Decimation = _EVERY_FRAME
) -> tuple[Voiceprint, Alignment]:
    """The voiceprint of features that hold speech. Only the GMM's frames are decimated."""
    frames, weights = decimation(features.cepstra, model.gmm.precisions, model.embedder is not None)
    alignment = model.gmm.align(frames, model.match.best_gaussians, weights)
    embedding, strength = model.embedder(features.bands) if model.embedder else (_NO_EMBEDDING, 0.0)
    quality = np.array((*features.quality, alignment.fit / model.front.dimensions, strength), np.float32)
    statistics = Statistics.of(model.gmm, alignment)
    return Voiceprint(statistics, embedding, features.colour, quality, features.speech_s), alignment
