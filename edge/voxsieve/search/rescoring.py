"""A probe against templates: the three scores, and the measures that say what they are worth."""

from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices, Words
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import overlap, product_and_cosine
from voxsieve.kernels.memory import empty, row_of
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


class Probe(NamedTuple):
    """Everything about a query's speech that does not depend on the gallery."""

    model: Model  # At the order that the query asked for.
    voiceprint: Voiceprint
    alignment: Alignment
    embedder_rows: int
    talker_share: float
    embedder_outputs: Floats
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
            features.embedder_outputs,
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
    return Fields(templates).rescored(probe, np.arange(len(templates)))


class Fields:
    """Templates taken apart into their fields, for any number of probes."""

    def __init__(self, templates: Templates) -> None:
        # The fields of a single one would be of another type for numba, and be compiled apart.
        t = templates.repeat(2) if len(templates) == 1 else templates
        self._means = t["offsets"], t["scales"]
        self._rest = t["norm"], t["counts"], t["embedding"], t["ltas"], t["nap_position"], t["measures"]

    def rescored(self, probe: Probe, rows: Indices) -> Floats:
        model, v = probe.model, probe.voiceprint
        products = inner_products(probe.scaled, model.population, model.gmm.weights, *self._means, rows)
        ratios = llr(model.gmm, probe.alignment, *self._means, rows)
        mine = probe.norm, v.statistics.counts, v.embedding, v.ltas, probe.nap_position, probe.measures
        return _features(rows, ratios, products, probe.talker_share, *mine, *self._rest)


@kernel
def _features(
    rows: Indices,
    ratios: Floats,
    products: Floats,
    talker_share: float,
    norm: float,
    counts: Floats,
    embedding: Floats,
    ltas: Floats,
    position: Floats,
    measures: Floats,
    their_norms: Floats,
    their_counts: Floats,
    their_embeddings: Floats,
    their_ltas: Floats,
    their_positions: Floats,
    their_measures: Floats,
) -> Floats:
    result = empty((len(rows), len(FEATURES)), np.float32)
    difference, first = empty(ltas.shape, np.float32), len(COMPARISONS)
    for s in range(len(rows)):
        row = np.uintp(rows[s])
        shared, cosine = product_and_cosine(position, row_of(their_positions, row))
        result[s, 0], result[s, 1] = ratios[s], (products[s] - shared) / (norm * their_norms[row])
        result[s, 2] = product_and_cosine(embedding, row_of(their_embeddings, row))[1]
        result[s, 3], result[s, 4] = overlap(counts, row_of(their_counts, row)), cosine
        mean = square = 0.0
        for band in range(len(ltas)):
            difference[band] = gap = ltas[band] - their_ltas[row, band]
            mean, square = mean + gap / len(ltas), square + gap * gap / len(ltas)
        treble, bass = treble_and_bass(difference)
        result[s, 5], result[s, 6] = np.log(0.1 + np.sqrt(max(square - mean * mean, 0.0))), abs(treble - bass)
        for i in range(len(measures)):
            result[s, first + i], result[s, first + len(measures) + i] = measures[i], their_measures[row, i]
        result[s, -2], result[s, -1] = np.log(len(counts)), talker_share
    return result
