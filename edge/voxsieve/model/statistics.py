"""Sufficient statistics against the background model, and MAP adaptation of its means."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, load, splat, store
from voxsieve.model.gmm import Alignment, Gmm


@dataclass(frozen=True, eq=False)
class Statistics:
    """Statistics add with `+`, and take a weight with `*`."""

    counts: Floats  # (order,) frames that fell to each Gaussian.
    sums: Floats  # (order, padded dimensions) of those frames less the mean, in standard deviations.

    @classmethod
    def of(cls, gmm: Gmm, alignment: Alignment) -> "Statistics":
        a = alignment
        return cls(*_accumulate(a.frames, a.weights, a.gaussians, a.posteriors, gmm.centres, gmm.inverse_std))

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(self.counts + other.counts, self.sums + other.sums)

    def __mul__(self, weight: float) -> "Statistics":
        return Statistics(self.counts * np.float32(weight), self.sums * np.float32(weight))

    def supervector(self, relevance: float) -> Floats:
        """The MAP-adapted means less the background model's, in standard deviations."""
        return _adapted(self.counts, self.sums, float(relevance))


@kernel
def _adapted(counts: Floats, sums: Floats, relevance: float) -> Floats:
    result = empty(sums.shape, np.float32)
    for g in range(len(sums)):
        scale = np.float32(1) / (counts[g] + np.float32(relevance))
        for column in range(sums.shape[1]):
            result[g, column] = sums[g, column] * scale
    return result


@kernel
def _accumulate(
    frames: Floats,
    weights: Floats,
    gaussians: Indices,
    posteriors: Floats,
    centres: Floats,
    inverse_std: Floats,
) -> tuple[Floats, Floats]:
    counts = zeros((len(centres),), np.float32)
    sums = zeros(centres.shape, np.float32)
    for t in range(len(frames)):
        for rank in range(len(gaussians)):
            gaussian, share = np.uintp(gaussians[rank, t]), posteriors[rank, t] * weights[t]
            counts[gaussian] += share
            for column in range(0, sums.shape[1], LANES):
                at = (gaussian, column)
                store(sums, at, load(sums, at) + load(frames, (t, column)) * splat(share))
    for row in range(len(sums)):
        for column in range(0, sums.shape[1], LANES):
            centred = load(sums, (row, column)) - load(centres, (row, column)) * splat(counts[row])
            store(sums, (row, column), centred * load(inverse_std, (row, column)))
    return counts, sums
