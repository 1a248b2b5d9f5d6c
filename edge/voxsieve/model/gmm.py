"""The diagonal Gaussian mixture, and each frame's best Gaussians in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices, pad_rows, padded
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.simd import LANES, exp, load, splat, store, transpose, where_greater

_BLOCK = 8  # Gaussians whose sums stay in registers together.
_NEVER = -1e30


@dataclass(frozen=True, eq=False)
class Alignment:
    """Each frame's best Gaussians, best first. Statistics and rescoring both work from one alignment."""

    frames: Floats  # (frames, padded dimensions)
    weights: Floats  # (frames,) how many frames each one stands for.
    gaussians: Indices  # (best, frames or more)
    posteriors: Floats  # (best, frames or more); each column sums to 1.
    fit: float  # Mean log-likelihood of the frames on their best Gaussian.

    def thinned(self, most: int) -> "Alignment":
        """At most that many of the frames, evenly spread."""
        kept = np.arange(0, len(self.frames), -(-len(self.frames) // most))
        best = self.gaussians.take(kept, axis=1), self.posteriors.take(kept, axis=1)
        return Alignment(self.frames[kept], self.weights[kept], *best, self.fit)


@dataclass(frozen=True, eq=False)
class Gmm:
    weights: Floats  # (order,)
    means: Floats  # (order, dimensions)
    variances: Floats  # (order, dimensions)

    @property
    def order(self) -> int:
        return len(self.weights)

    @cached_property
    def centres(self) -> Floats:
        """The means, with padded rows."""
        return pad_rows(self.means)

    @cached_property
    def inverse_std(self) -> Floats:
        """One over the standard deviations, with rows padded by zeros."""
        return pad_rows(self.variances**-0.5)

    @cached_property
    def precisions(self) -> Floats:
        """Weights of the dimensions, under which two random frames lie about √2 apart."""
        variance = self.weights @ (self.variances + self.means**2) - (self.weights @ self.means) ** 2
        return 1 / (np.maximum(variance, 1e-12) * len(variance))

    @cached_property
    def terms(self) -> tuple[Floats, Floats]:
        """(slopes, constants): a padded frame x has the log-likelihoods `slopes @ [x, x²] + constants`."""
        spread = np.log(2 * np.pi * self.variances) + self.means.astype(np.float64) ** 2 / self.variances
        slopes = np.hstack([pad_rows(self.means / self.variances), pad_rows(-0.5 / self.variances)])
        return slopes, (np.log(self.weights) - spread.sum(axis=1) / 2).astype(np.float32)

    @cached_property
    def _blocks(self) -> tuple[Floats, Floats]:
        slopes, constants = self.terms
        spare = padded(self.order, _BLOCK) - self.order
        blocks = np.pad(slopes, ((0, spare), (0, 0))).reshape(-1, _BLOCK, slopes.shape[1])
        return blocks.transpose(0, 2, 1).copy(), np.pad(constants, (0, spare), constant_values=_NEVER)

    def align(self, frames: Floats, best: int, weights: Floats | None = None) -> Alignment:
        """Evaluate every Gaussian on every padded frame, once, and keep the `best` for each frame."""
        if weights is None:
            weights = np.ones(len(frames), np.float32)
        return Alignment(frames, weights, *_align(frames, *self._blocks, min(best, self.order)))


@inline
def _block_scores(x: Floats, slopes: Floats, block: int, scores: Floats) -> None:
    a = b = c = d = e = f = g = h = splat(0.0)
    for n in range(len(x)):
        value = load(x, (n, 0))
        a, b = a + value * splat(slopes[block, n, 0]), b + value * splat(slopes[block, n, 1])
        c, d = c + value * splat(slopes[block, n, 2]), d + value * splat(slopes[block, n, 3])
        e, f = e + value * splat(slopes[block, n, 4]), f + value * splat(slopes[block, n, 5])
        g, h = g + value * splat(slopes[block, n, 6]), h + value * splat(slopes[block, n, 7])
    for row, summed in enumerate((a, b, c, d, e, f, g, h)):
        store(scores, (block * _BLOCK + row, 0), summed)


@inline
def _keep_best(scores: Floats, constants: Floats, top: Floats, which: Floats) -> None:
    """An insertion sort in every lane at once."""
    for rank in range(len(top)):
        store(top, (rank, 0), splat(_NEVER))
        store(which, (rank, 0), splat(0.0))
    for gaussian in range(len(scores)):
        score, index = load(scores, (gaussian, 0)) + splat(constants[gaussian]), splat(gaussian)
        for rank in range(len(top)):
            held, held_index = load(top, (rank, 0)), load(which, (rank, 0))
            store(top, (rank, 0), where_greater(score, held, score, held))
            store(which, (rank, 0), where_greater(score, held, index, held_index))
            index = where_greater(score, held, held_index, index)
            score = where_greater(score, held, held, score)


@kernel
def _align(frames: Floats, slopes: Floats, constants: Floats, best: int) -> tuple[NDArray, Floats, float]:
    count, width = frames.shape
    gaussians = np.empty((best, count + LANES), np.intp)
    posteriors = np.empty((best, count + LANES), np.float32)
    x = np.empty((2 * width, LANES), np.float32)
    scores = np.empty((len(constants), LANES), np.float32)
    top, which = np.empty((best, LANES), np.float32), np.empty((best, LANES), np.float32)
    fit = 0.0
    for first in range(0, count, LANES):
        for column in range(0, width, LANES):
            transpose(frames, (first, column), width, count - first, x, (column, 0))
        for n in range(width):
            store(x, (width + n, 0), load(x, (n, 0)) * load(x, (n, 0)))
        for block in range(len(slopes)):
            _block_scores(x, slopes, block, scores)
        _keep_best(scores, constants, top, which)
        for lane in range(min(LANES, count - first)):
            fit += top[0, lane]
        highest, summed = load(top, (0, 0)), splat(0.0)
        for rank in range(best):
            store(top, (rank, 0), exp(load(top, (rank, 0)) - highest))
            summed = summed + load(top, (rank, 0))
        for rank in range(best):
            store(posteriors, (rank, first), load(top, (rank, 0)) / summed)
            for lane in range(LANES):
                gaussians[rank, np.uintp(first + lane)] = np.int32(which[rank, lane])
    return gaussians, posteriors, fit / max(count, 1)
