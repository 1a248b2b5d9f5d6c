"""Maximum-likelihood training of a diagonal GMM: expectation-maximisation, growing by splits."""

from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from voxsieve.arrays import Floats, pad_rows
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.simd import LANES, exp, load, maximum, splat, store, total
from voxsieve.model.gmm import Gmm

VARIANCE_FLOOR = 0.01  # Of the variance of all the frames.
_BLOCK_VALUES = 1 << 17  # Likelihoods in one block: they stay in cache between the two matrix products.
_TASK_FRAMES = 1 << 15  # Fixed, so that the result does not depend on the number of jobs.
_GROWING_FRAMES = 400  # For each Gaussian: a small mixture needs only part of the frames.
_GROWING_ITERATIONS = 4


def step(gmm: Gmm, frames: Floats, jobs: int = -1) -> tuple[Gmm, float]:
    """One iteration over padded frames: the new mixture, and the old one's mean log-likelihood."""
    tasks = (
        delayed(_moments)(gmm, frames[i : i + _TASK_FRAMES]) for i in range(0, len(frames), _TASK_FRAMES)
    )
    counts, moments, likelihood = np.full(gmm.order, 1e-6), np.zeros(gmm.terms[0].shape), 0.0
    with threadpool_limits(1):
        for part in Parallel(jobs, prefer="threads", return_as="generator")(tasks):
            counts, moments, likelihood = counts + part[0], moments + part[1], likelihood + part[2]
    sums, squares = (half[:, : gmm.means.shape[1]] for half in np.hsplit(moments, 2))
    overall = squares.sum(axis=0) / len(frames) - (sums.sum(axis=0) / len(frames)) ** 2
    means = sums / counts[:, None]
    variances = np.maximum(squares / counts[:, None] - means**2, VARIANCE_FLOOR * overall + 1e-8)
    return _gmm(counts / counts.sum(), means, variances), likelihood / len(frames)


def orders(order: int, iterations: int) -> list[int]:
    """The mixture's order at each iteration of `fit`."""
    growing = [2**power for power in range((order - 1).bit_length())]
    return [size for size in growing for _ in range(_GROWING_ITERATIONS)] + [order] * iterations


def fit(
    frames: Floats, dimensions: int, order: int, iterations: int, seed: int, jobs: int = -1
) -> Iterator[tuple[Gmm, float]]:
    """Yield what `step` returns at each iteration. The padded frames must be in random order."""
    rng = np.random.default_rng(seed)
    gmm = _gmm(np.ones(1), np.zeros((1, dimensions)), np.ones((1, dimensions)))
    for size in orders(order, iterations):
        if size > gmm.order:
            gmm = _split(gmm, size - gmm.order, rng)
        gmm, likelihood = step(gmm, frames if size == order else frames[: size * _GROWING_FRAMES], jobs)
        yield gmm, likelihood


def _gmm(*arrays: NDArray) -> Gmm:
    return Gmm(*(array.astype(np.float32) for array in arrays))


def _split(gmm: Gmm, count: int, rng: np.random.Generator) -> Gmm:
    """Split the `count` heaviest Gaussians in two."""
    heaviest = np.argsort(-gmm.weights, kind="stable")[:count]
    both = np.concatenate([np.arange(gmm.order), heaviest])
    weights, means, variances = gmm.weights[both], gmm.means[both], gmm.variances[both]
    shift = 0.2 * rng.standard_normal((count, means.shape[1])) * np.sqrt(variances[heaviest])
    means[heaviest] -= shift
    means[gmm.order :] += shift
    weights[heaviest] /= 2
    weights[gmm.order :] /= 2
    return Gmm(weights, means, variances)


def _moments(gmm: Gmm, frames: Floats) -> tuple[NDArray, NDArray, float]:
    """Each Gaussian's count and sums of [x, x²], and the frames' total log-likelihood."""
    slopes, constants = pad_rows(gmm.terms[0].T), pad_rows(gmm.terms[1], fill=-1e30)
    counts, moments, likelihood = np.zeros_like(constants), np.zeros(slopes.shape), 0.0
    size = max(128, _BLOCK_VALUES // len(constants))
    for start in range(0, len(frames), size):
        block = frames[start : start + size]
        powers = np.hstack([block, block * block])
        scores = powers @ slopes
        likelihood += _to_posteriors(scores, constants, counts)
        moments += powers.T @ scores
    return counts[: gmm.order], moments.T[: gmm.order], likelihood


@kernel
def _to_posteriors(scores: Floats, constants: Floats, counts: Floats) -> float:
    """Turn each row into posteriors, add them to `counts`, and return the rows' total log-likelihood."""
    lanes = np.empty(LANES, np.float32)
    likelihood = 0.0
    for t in range(len(scores)):
        highest = splat(-1e30)
        for g in range(0, len(constants), LANES):
            highest = maximum(highest, load(scores, (t, g)) + load(constants, (g,)))
        store(lanes, (0,), highest)
        peak, summed = lanes[0], splat(0.0)
        for lane in range(LANES):
            peak = max(peak, lanes[lane])
        for g in range(0, len(constants), LANES):
            share = exp(load(scores, (t, g)) + load(constants, (g,)) - splat(peak))
            store(scores, (t, g), share)
            summed = summed + share
        likelihood += peak + np.log(total(summed))
        scale = splat(1 / total(summed))
        for g in range(0, len(constants), LANES):
            store(scores, (t, g), load(scores, (t, g)) * scale)
            store(counts, (g,), load(counts, (g,)) + load(scores, (t, g)))
    return likelihood
