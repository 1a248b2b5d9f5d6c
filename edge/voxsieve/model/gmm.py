"""The diagonal Gaussian mixture, and each frame's best Gaussians in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxsieve.arrays import Floats, Indices, pad_rows, padded
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.memory import empty
from voxsieve.kernels.simd import (
    LANES,
    everywhere,
    exp,
    load,
    maximum,
    splat,
    store,
    transpose,
    where_greater,
)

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
        return blocks.transpose(0, 2, 1).reshape(len(blocks), -1), np.pad(
            constants, (0, spare), constant_values=_NEVER
        )

    def align(self, frames: Floats, best: int, weights: Floats | None = None) -> Alignment:
        """Evaluate every Gaussian on every padded frame, once, and keep the `best` for each frame."""
        ones, gaussians, posteriors, fit = _align(frames, *self._blocks, min(best, self.order))
        return Alignment(frames, ones if weights is None else weights, gaussians, posteriors, fit)


@inline
def _block_scores(x: Floats, slopes: Floats, constants: Floats, block: int, scores: Floats) -> None:
    a = b = c = d = e = f = g = h = splat(0.0)
    for n in range(len(x)):
        value, at = load(x, (n, 0)), n * _BLOCK
        a, b = a + value * everywhere(slopes, (block, at)), b + value * everywhere(slopes, (block, at + 1))
        c, d = (
            c + value * everywhere(slopes, (block, at + 2)),
            d + value * everywhere(slopes, (block, at + 3)),
        )
        e, f = (
            e + value * everywhere(slopes, (block, at + 4)),
            f + value * everywhere(slopes, (block, at + 5)),
        )
        g, h = (
            g + value * everywhere(slopes, (block, at + 6)),
            h + value * everywhere(slopes, (block, at + 7)),
        )
    sums = a, b, c, d, e, f, g, h
    for row in range(_BLOCK):
        store(scores, (block * _BLOCK + row, 0), sums[row] + everywhere(constants, (block * _BLOCK + row,)))


@inline
def _keep_best(scores: Floats, top: Floats, gaussians: Indices, first: int) -> None:
    """Take the highest score out of every lane at once, for each rank in turn."""
    for rank in range(len(top)):
        best, which, index = load(scores, (0, 0)), splat(0.0), splat(0.0)
        for gaussian in range(1, len(scores)):
            score, index = load(scores, (gaussian, 0)), index + splat(1.0)
            best, which = maximum(score, best), where_greater(score, best, index, which)
        store(top, (rank, 0), which)
        for lane in range(LANES):
            winner = np.uintp(top[rank, lane])
            gaussians[rank, np.uintp(first + lane)], scores[winner, lane] = winner, 2 * _NEVER
        store(top, (rank, 0), best)


@kernel
def _align(
    frames: Floats, slopes: Floats, constants: Floats, best: int
) -> tuple[Floats, Indices, Floats, float]:
    """A weight of 1 for each frame, and the other fields of an `Alignment`."""
    count, width = frames.shape
    gaussians = empty((best, count + LANES), np.intp)
    posteriors = empty((best, count + LANES), np.float32)
    x = empty((2 * width, LANES), np.float32)
    scores = empty((len(constants), LANES), np.float32)
    top, ones = empty((best, LANES), np.float32), empty((count,), np.float32)
    fit = 0.0
    for first in range(0, count, LANES):
        for column in range(0, width, LANES):
            transpose(frames, (first, column), width, count - first, x, (column, 0))
        for n in range(width):
            store(x, (width + n, 0), load(x, (n, 0)) * load(x, (n, 0)))
        for block in range(len(slopes)):
            _block_scores(x, slopes, constants, block, scores)
        _keep_best(scores, top, gaussians, first)
        for lane in range(min(LANES, count - first)):
            fit += top[0, lane]
            ones[first + lane] = 1
        highest, summed = load(top, (0, 0)), splat(0.0)
        for rank in range(best):
            store(top, (rank, 0), exp(load(top, (rank, 0)) - highest))
            summed = summed + load(top, (rank, 0))
        for rank in range(best):
            store(posteriors, (rank, first), load(top, (rank, 0)) / summed)
    return ones, gaussians, posteriors, fit / max(count, 1)
