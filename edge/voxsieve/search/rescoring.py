"""A probe against templates: the three scores, and the circumstances that say what they are worth."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import dot, mean_of, overlap
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.nap import inner_products
from voxsieve.search.llr import llr
from voxsieve.speakers.quality import TRAITS, traits, treble_and_bass
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import Voiceprint

SCORES = ("llr", "supervector", "embedding")
# The rest are circumstances. These four compare the Gaussians visited, the channels and the mean spectra.
PAIRWISE = (*SCORES, "overlap", "same channel", "colour distance", "treble distance")
EVIDENCE = (*PAIRWISE, *(f"{side} {trait}" for side in ("probe", "speaker") for trait in TRAITS), "order")


@dataclass(frozen=True, eq=False)
class Probe:
    """Everything about a query's speech that does not depend on the gallery."""

    voiceprint: Voiceprint
    alignment: Alignment
    embedder_frames: int
    supervector: Floats
    scaled: Floats  # These three are what `Channels.split` returns.
    channel: Floats
    length: float
    traits: Floats

    @classmethod
    def of(cls, model: Model, voiceprint: Voiceprint, alignment: Alignment, embedder_frames: int) -> "Probe":
        supervector = voiceprint.statistics.supervector(model.match.relevance)
        split = model.channels.split(supervector, model.population, model.gmm.weights)
        return cls(
            voiceprint, alignment, embedder_frames, supervector, *split, traits(model, voiceprint, split[2])
        )


def evidence(model: Model, probe: Probe, templates: Templates) -> Floats:
    """(templates, EVIDENCE). Each row depends on its own template alone."""
    v, t = probe.voiceprint, templates
    offsets, steps = t["offsets"], t["steps"]
    ratios = llr(model.gmm, probe.alignment, offsets, steps)
    products = inner_products(probe.scaled, model.population, model.gmm.weights, offsets, steps)
    mine = v.statistics.counts, v.embedding, v.colour, probe.channel, probe.traits
    theirs = t["counts"], t["embedding"], t["colour"], t["channel"], t["traits"]
    return _evidence(ratios, products, probe.length * t["length"], mine, theirs)


@inline
def _cosine(a: Floats, b: Floats) -> float:
    return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-20)


@kernel
def _evidence(
    ratios: Floats, products: Floats, lengths: Floats, mine: tuple[Floats, ...], theirs: tuple[Floats, ...]
) -> Floats:
    counts, embedding, colour, channel, own = mine
    result = np.empty((len(ratios), len(EVIDENCE)), np.float32)
    difference = np.empty_like(colour)
    for s in range(len(ratios)):
        row, their_counts, their_channel = result[s], theirs[0][s], theirs[3][s]
        row[0] = ratios[s]
        row[1] = (products[s] - dot(channel, their_channel)) / lengths[s]
        row[2] = _cosine(embedding, theirs[1][s])
        row[3] = overlap(counts, their_counts)
        row[4] = _cosine(channel, their_channel)
        for band in range(len(colour)):
            difference[band] = colour[band] - theirs[2][s, band]
        variance = dot(difference, difference) / len(colour) - mean_of(difference) * mean_of(difference)
        treble, bass = treble_and_bass(difference)
        row[5], row[6] = np.log(0.1 + np.sqrt(max(float(variance), 0.0))), abs(treble - bass)
        for i in range(len(own)):
            row[7 + i], row[7 + len(own) + i] = own[i], theirs[4][s, i]
        row[-1] = np.log(len(counts))
    return result
