"""Binary templates: one bit for each element of a supervector, a mask, and a short code of the embedding.

A template is one row of 64-bit words: the code, the bits, then the mask. Element `g * dimensions + d`
is bit `i % 8` of byte `i // 8`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Words
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import nth_smallest, project
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, at_least, load, splat
from voxsieve.model.model import Model

_NOTHING = np.zeros(0, np.float32)
_POSITIVE = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Layout:
    code_words: int
    bit_words: int

    @classmethod
    def of(cls, model: Model) -> "Layout":
        return cls(len(model.embedder.planes) // 64 if model.embedder else 0, -(-model.gmm.means.size // 64))

    @property
    def words(self) -> int:
        return self.code_words + 2 * self.bit_words


def of_probe(model: Model, supervector: Floats, counts: Floats, embedding: Floats) -> Words:
    """A probe visits few Gaussians, so it is masked too, except where the pre-screen is as printed."""
    keep = (
        0 if model.match.prescreen == "printed" else int(model.gmm.means.size * model.match.probe_mask_share)
    )
    return _by_posterior(model, supervector, counts, embedding, keep)


def of_speaker(
    model: Model, supervector: Floats, counts: Floats, embedding: Floats, observations: Sequence[Floats]
) -> Words:
    """`observations` are the supervectors of two or more parts of the speech; only `printed` reads them."""
    keep = model.match.reliable_bits
    if model.match.prescreen != "printed":
        return _by_posterior(model, supervector, counts, embedding, keep)
    difference = np.mean(observations, axis=0) - model.population
    reliability = np.abs(difference) / (np.std(observations, axis=0, ddof=1) + np.float32(1e-20))
    used = np.s_[:, : model.front.dimensions]
    return _packed(model, difference[used].ravel(), reliability[used].ravel(), embedding, keep)


def _by_posterior(model: Model, supervector: Floats, counts: Floats, embedding: Floats, keep: int) -> Words:
    """Reliability takes σ from the adapted mean's posterior, 1/√(n + r), which needs no floor."""
    relevance, dimensions = float(model.match.relevance), model.front.dimensions
    return _packed(
        model, *_posterior(supervector, model.population, counts, relevance, dimensions), embedding, keep
    )


def _packed(model: Model, difference: Floats, reliability: Floats, embedding: Floats, keep: int) -> Words:
    size = len(difference)
    lowest = nth_smallest(reliability, size - keep) if 0 < keep < size else 0.0
    return _words(_sides(model, embedding), difference, reliability, lowest)


def code(model: Model, embedding: Floats) -> Words:
    """The embedding's short code; empty without an embedder."""
    return _words(_sides(model, embedding), _NOTHING, _NOTHING, 0.0)


def _sides(model: Model, embedding: Floats) -> Floats:
    return project(model.embedder.planes, embedding) if model.embedder else _NOTHING


@kernel
def _posterior(
    supervector: Floats, population: Floats, counts: Floats, relevance: float, dimensions: int
) -> tuple[Floats, Floats]:
    """Each element's difference from the population, and its reliability."""
    size = len(counts) * dimensions
    difference, reliability = empty((size,), np.float32), empty((size,), np.float32)
    for g in range(len(counts)):
        root = np.sqrt(counts[g] + np.float32(relevance))
        for d in range(dimensions):
            value, at = supervector[g, d] - population[g, d], np.uintp(g * dimensions + d)
            difference[at], reliability[at] = value, abs(value) * root
    return difference, reliability


@kernel
def _words(sides: Floats, difference: Floats, reliability: Floats, lowest: float) -> Words:
    words, at = zeros((len(sides) // 64 + 2 * -(-len(difference) // 64),), np.uint64), 0
    for values, limit in ((sides, _POSITIVE), (difference, 0.0), (reliability, lowest)):
        whole = len(values) // 64 * 64
        for start in range(0, whole, 64):
            word = 0
            for lane in range(0, 64, LANES):
                word |= at_least(load(values, (start + lane,)), splat(limit)) << lane
            words[at + start // 64] = word
        at += -(-len(values) // 64)
        for i in range(whole, len(values)):
            words[at - 1] |= np.uint64(values[i] >= limit) << np.uint64(i - whole)
    return words
