"""Binary templates: one bit for each element of a supervector, a mask, and a short code of the embedding.

A template is one row of 64-bit words: the code, the bits, then the mask. Element `g * dimensions + d`
is bit `i % 8` of byte `i // 8`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Words
from voxsieve.kernels.linalg import project
from voxsieve.model.model import Model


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
    return _packed(model, difference, reliability, embedding, keep)


def _by_posterior(model: Model, supervector: Floats, counts: Floats, embedding: Floats, keep: int) -> Words:
    """Reliability takes σ from the adapted mean's posterior, 1/√(n + r), which needs no floor."""
    difference = supervector - model.population
    reliability = np.abs(difference)
    reliability *= np.sqrt(counts + np.float32(model.match.relevance))[:, None]
    return _packed(model, difference, reliability, embedding, keep)


def _packed(model: Model, difference: Floats, reliability: Floats, embedding: Floats, keep: int) -> Words:
    dimensions, size = model.front.dimensions, model.gmm.means.size
    flags: NDArray[np.bool_] = np.zeros((2, 64 * Layout.of(model).bit_words), bool)
    np.greater_equal(difference[:, :dimensions].ravel(), 0, out=flags[0, :size])
    # Floats that are not negative sort as their bits do, and integers are quicker to partition.
    ranks = reliability[:, :dimensions].ravel().view(np.int32)
    lowest = np.partition(ranks, size - keep)[size - keep] if 0 < keep < size else 0
    np.greater_equal(ranks, lowest, out=flags[1, :size])
    return np.concatenate([code(model, embedding), _words(flags)])


def code(model: Model, embedding: Floats) -> Words:
    """The embedding's short code; empty without an embedder."""
    return _words(project(model.embedder.planes, embedding) > 0) if model.embedder else np.zeros(0, np.uint64)


def _words(flags: NDArray[np.bool_]) -> Words:
    return np.packbits(flags, bitorder="little").view(np.uint64)
