"""The diagonal Gaussian mixture, and each frame's best Gaussians in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices, pad_rows
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.matmul import COLUMNS, ROWS, multiply, row_starts
from voxsieve.kernels.memory import empty, zeros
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

_NEVER = -1e30


class Alignment(NamedTuple):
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

    @cached_property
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

    def align(self, frames: Floats, best: int, weights: Floats | None = None) -> Alignment:
        """Evaluate every Gaussian on every padded frame, once, and keep the `best` for each frame."""
        ones, gaussians, posteriors, fit = _align(frames, *self.terms, min(best, self.order))
        return Alignment(frames, ones if weights is None else weights, gaussians, posteriors, fit)


@inline
def _keep_best(
    scores: Floats, constants: Floats, numbers: Floats, lane: int, top: Floats, gaussians: Indices, first: int
) -> None:
    """For the frames from column `lane` on: take the highest score out of each, for each rank in turn."""
    for rank in range(len(top)):
        best, which = splat(_NEVER), splat(0.0)
        for gaussian in range(len(constants)):
            score = load(scores, (gaussian, lane)) + everywhere(constants, (gaussian,))
            which = where_greater(score, best, everywhere(numbers, (gaussian,)), which)
            best = maximum(score, best)
        store(top, (rank, 0), which)
        for i in range(LANES):
            winner = np.uintp(top[rank, i])
            gaussians[rank, np.uintp(first + i)], scores[winner, np.uintp(lane + i)] = winner, _NEVER
        store(top, (rank, 0), best)


@kernel
def _align(
    frames: Floats, slopes: Floats, constants: Floats, best: int
) -> tuple[Floats, Indices, Floats, float]:
    """A weight of 1 for each frame, and the other fields of an `Alignment`."""
    count, width = frames.shape
    gaussians, posteriors = empty((best, count + LANES), np.intp), empty((best, count + LANES), np.float32)
    x, scores = zeros((2 * width, COLUMNS), np.float32), empty((len(slopes) + ROWS, COLUMNS), np.float32)
    top, ones, fit = empty((best, LANES), np.float32), empty((count,), np.float32), 0.0
    # Counting in a vector would make each step wait for the last.
    numbers = empty(constants.shape, np.float32)
    for g in range(len(numbers)):
        numbers[g] = g
    for start in range(0, count, COLUMNS):
        lanes = range(0, min(COLUMNS, count - start), LANES)
        for lane in lanes:  # The panel has a frame in each column, and its squares below.
            for column in range(0, width, LANES):
                transpose(frames, (start + lane, column), width, count - start - lane, x, (column, lane))
            for n in range(width):
                store(x, (width + n, lane), load(x, (n, lane)) * load(x, (n, lane)))
        for g in range(0, len(slopes), ROWS):
            starts = row_starts(g, len(slopes), 2 * width)
            multiply(slopes, (0, 0), starts, (1, 2 * width, 0), x, (0, 0), scores, (g, 0))
        for lane in lanes:
            first = start + lane
            _keep_best(scores, constants, numbers, lane, top, gaussians, first)
            for i in range(min(LANES, count - first)):
                fit += top[0, i]
                ones[first + i] = 1
            highest, summed = load(top, (0, 0)), splat(0.0)
            for rank in range(best):
                store(top, (rank, 0), exp(load(top, (rank, 0)) - highest))
                summed = summed + load(top, (rank, 0))
            for rank in range(best):
                store(posteriors, (rank, first), load(top, (rank, 0)) / summed)
    return ones, gaussians, posteriors, fit / max(count, 1)
