"""A probe against templates: the three scores, and the measures that say what they are worth."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Words
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import dot, mean_of, overlap
from voxsieve.model.calibration import COMPARISONS, FEATURES
from voxsieve.model.extractor import Features
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.nap import inner_products
from voxsieve.search.llr import llr
from voxsieve.speakers import bits
from voxsieve.speakers.lower_order import at_order
from voxsieve.speakers.quality import quality_measures, treble_and_bass
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import Voiceprint


@dataclass(frozen=True, eq=False)
class Probe:
    """Everything about a query's speech that does not depend on the gallery."""

    model: Model  # At the order that the query asked for.
    voiceprint: Voiceprint
    alignment: Alignment
    embedder_rows: int
    talker_share: float
    supervector: Floats
    scaled: Floats  # These three are what `NapBasis.split` returns.
    nap_position: Floats
    norm: float
    measures: Floats  # In the order of QUALITY_MEASURES.

    @classmethod
    def of(cls, model: Model, voiceprint: Voiceprint, alignment: Alignment, features: Features) -> "Probe":
        supervector = voiceprint.statistics.supervector(model.match.relevance)
        split = model.nap.split(supervector, model.population, model.gmm.weights)
        measures = quality_measures(model, voiceprint, split[2])
        return cls(
            model,
            voiceprint,
            alignment,
            features.embedder_rows,
            features.talker_share,
            supervector,
            *split,
            measures,
        )

    def bits(self, full: Model) -> Words:
        """The probe's bits at the full order. Where Gaussians were merged, each member takes its group's."""
        supervector, counts = self.supervector, self.voiceprint.statistics.counts
        if self.model.gmm.order != full.gmm.order:
            groups = at_order(full, self.model.gmm.order).groups
            supervector, counts = supervector[groups], counts[groups]
        return bits.of_probe(full, supervector, counts, self.voiceprint.embedding)


def rescore(probe: Probe, templates: Templates) -> Floats:
    """(templates, FEATURES). Each row depends on its own template alone."""
    model, v, t = probe.model, probe.voiceprint, templates
    offsets, scales = t["offsets"], t["scales"]
    ratios = llr(model.gmm, probe.alignment, offsets, scales)
    products = inner_products(probe.scaled, model.population, model.gmm.weights, offsets, scales)
    mine = v.statistics.counts, v.embedding, v.ltas, probe.nap_position, probe.measures
    theirs = t["counts"], t["embedding"], t["ltas"], t["nap_position"], t["measures"]
    return _features(ratios, products, probe.norm * t["norm"], mine, theirs, probe.talker_share)


@inline
def _cosine(a: Floats, b: Floats) -> float:
    return dot(a, b) / np.sqrt(dot(a, a) * dot(b, b) + 1e-20)


@kernel
def _features(
    ratios: Floats,
    products: Floats,
    norms: Floats,
    mine: tuple[Floats, ...],
    theirs: tuple[Floats, ...],
    talker_share: float,
) -> Floats:
    counts, embedding, ltas, position, measures = mine
    result = np.empty((len(ratios), len(FEATURES)), np.float32)
    difference, first = np.empty_like(ltas), len(COMPARISONS)
    for s in range(len(ratios)):
        row, their_counts, their_position = result[s], theirs[0][s], theirs[3][s]
        row[0] = ratios[s]
        row[1] = (products[s] - dot(position, their_position)) / norms[s]
        row[2] = _cosine(embedding, theirs[1][s])
        row[3] = overlap(counts, their_counts)
        row[4] = _cosine(position, their_position)
        for band in range(len(ltas)):
            difference[band] = ltas[band] - theirs[2][s, band]
        variance = dot(difference, difference) / len(ltas) - mean_of(difference) * mean_of(difference)
        treble, bass = treble_and_bass(difference)
        row[5], row[6] = np.log(0.1 + np.sqrt(max(float(variance), 0.0))), abs(treble - bass)
        for i in range(len(measures)):
            row[first + i], row[first + len(measures) + i] = measures[i], theirs[4][s, i]
        row[-2], row[-1] = np.log(len(counts)), talker_share
    return result
