"""The log-likelihood ratio of speakers against the background model, on each frame's best Gaussians."""

import numpy as np

from voxsieve.arrays import Bytes, Floats, Indices
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import sum_of
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, everywhere, exp, load, log, splat, store, transpose
from voxsieve.model.gmm import Alignment, Gmm


def llr(gmm: Gmm, alignment: Alignment, offsets: Bytes, scales: Floats) -> Floats:
    """The mean over frames of each speaker's mixture log-likelihood less the background model's.

    Speaker s has the means of `gmm` moved by `offsets[s] * scales[s, :, None]` standard deviations.
    """
    a = alignment
    return _llr(a.frames, a.weights, a.gaussians, a.posteriors, gmm.centres, gmm.inverse_std, offsets, scales)


@inline
def _linear_form(
    centres: Floats,
    inverse_std: Floats,
    offsets: Bytes,
    scales: Floats,
    start: int,
    g: int,
    rows: Floats,
    slopes: Floats,
) -> Floats:
    """With shared variances, the log-ratio on Gaussian g is `slopes · x + constant`: a speaker a lane."""
    for lane in range(min(LANES, len(offsets) - start)):
        scale = everywhere(scales, (start + lane, g))
        for column in range(0, len(slopes), LANES):
            store(rows, (lane, column), load(offsets, (start + lane, g, column)) * scale)
    square = shift = splat(0.0)
    for column in range(0, len(slopes), LANES):
        transpose(rows, (0, column), len(slopes), LANES, slopes, (column, 0))
        for lane in range(LANES):
            d = column + lane
            offset = load(slopes, (d, 0))
            slope = offset * everywhere(inverse_std, (g, d))
            store(slopes, (d, 0), slope)
            square, shift = square + offset * offset, shift + slope * everywhere(centres, (g, d))
    return square * splat(-0.5) - shift


@kernel
def _llr(
    frames: Floats,
    weights: Floats,
    gaussians: Indices,
    posteriors: Floats,
    centres: Floats,
    inverse_std: Floats,
    offsets: Bytes,
    scales: Floats,
) -> Floats:
    # The frames are visited Gaussian by Gaussian, through linked lists, so each template is read once.
    count, width = frames.shape
    first = zeros((len(centres),), np.uintp)  # The links count from 1.
    following, frame_of = (
        empty((count * len(gaussians) + 1,), np.uintp),
        empty((count * len(gaussians) + 1,), np.uintp),
    )
    share_of = empty(following.shape, np.float32)
    for rank in range(len(gaussians)):
        for t in range(count):
            pair, g = np.uintp(rank * count + t + 1), np.uintp(gaussians[rank, t])
            following[pair], frame_of[pair], share_of[pair] = first[g], t, posteriors[rank, t]
            first[g] = pair

    result = empty((len(offsets) + LANES,), np.float32)
    rows, slopes = zeros((LANES, width), np.float32), empty((width, LANES), np.float32)
    for start in range(0, len(offsets), LANES):
        ratios = zeros((count, LANES), np.float32)
        for gaussian in range(len(centres)):
            link = first[gaussian]
            if not link:
                continue
            constant = _linear_form(centres, inverse_std, offsets, scales, start, gaussian, rows, slopes)
            while link:
                row = frame_of[link]
                a, b, c, d = constant, splat(0.0), splat(0.0), splat(0.0)
                for n in range(0, width, 4):
                    a = a + load(slopes, (n, 0)) * everywhere(frames, (row, n))
                    b = b + load(slopes, (n + 1, 0)) * everywhere(frames, (row, n + 1))
                    c = c + load(slopes, (n + 2, 0)) * everywhere(frames, (row, n + 2))
                    d = d + load(slopes, (n + 3, 0)) * everywhere(frames, (row, n + 3))
                ratio = exp((a + b) + (c + d)) * splat(share_of[link])
                store(ratios, (row, 0), load(ratios, (row, 0)) + ratio)
                link = following[link]
        summed = splat(0.0)
        for t in range(count):
            summed = summed + log(load(ratios, (t, 0))) * splat(weights[t])
        store(result, (start,), summed * splat(1 / sum_of(weights)))
    return result[: len(offsets)]
