"""The log-likelihood ratio of speakers against the background model, on each frame's best Gaussians."""

import numpy as np

from voxsieve.arrays import Bytes, Floats, Indices
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.linalg import sum_of
from voxsieve.kernels.simd import LANES, exp, load, log, splat, store, transpose
from voxsieve.model.gmm import Alignment, Gmm


def llr(gmm: Gmm, alignment: Alignment, offsets: Bytes, scales: Floats) -> Floats:
    """The mean over frames of each speaker's mixture log-likelihood less the background model's.

    Speaker s has the means of `gmm` moved by `offsets[s] * scales[s, :, None]` standard deviations.
    """
    a = alignment
    return _llr(a.frames, a.weights, a.gaussians, a.posteriors, gmm.centres, gmm.inverse_std, offsets, scales)


@inline
def _linear_form(
    centres: Floats, inverse_std: Floats, offsets: Bytes, scales: Floats, g: int, rows: Floats, slopes: Floats
) -> Floats:
    """With shared variances, the log-ratio on Gaussian g is `slopes · x + constant`: a speaker a lane."""
    for speaker in range(len(offsets)):
        for column in range(0, len(slopes), LANES):
            store(rows, (speaker, column), load(offsets, (speaker, g, column)) * splat(scales[speaker, g]))
    square = shift = splat(0.0)
    for column in range(0, len(slopes), LANES):
        transpose(rows, (0, column), len(slopes), LANES, slopes, (column, 0))
        for lane in range(LANES):
            d = np.uintp(column + lane)
            offset = load(slopes, (d, 0))
            slope = offset * splat(inverse_std[g, d])
            store(slopes, (d, 0), slope)
            square, shift = square + offset * offset, shift + slope * splat(centres[g, d])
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
    first = np.full(len(centres), -1, np.int32)
    following = np.empty(count * len(gaussians), np.int32)
    frame_of, share_of = np.empty(len(following), np.uint32), np.empty(len(following), np.float32)
    for rank in range(len(gaussians)):
        for t in range(count):
            pair, g = np.uintp(rank * count + t), np.uintp(gaussians[rank, t])
            following[pair], frame_of[pair], share_of[pair] = first[g], t, posteriors[rank, t]
            first[g] = pair

    result = np.empty(len(offsets) + LANES, np.float32)
    rows, slopes = np.zeros((LANES, width), np.float32), np.empty((width, LANES), np.float32)
    for start in range(0, len(offsets), LANES):
        batch_offsets, batch_scales = offsets[start : start + LANES], scales[start : start + LANES]
        ratios = np.zeros((count, LANES), np.float32)
        for gaussian in range(len(centres)):
            link = first[gaussian]
            if link < 0:
                continue
            constant = _linear_form(centres, inverse_std, batch_offsets, batch_scales, gaussian, rows, slopes)
            while link >= 0:
                row = frame_of[np.uintp(link)]
                a, b, c, d = constant, splat(0.0), splat(0.0), splat(0.0)
                for n in range(0, width, 4):
                    a = a + load(slopes, (n, 0)) * splat(frames[row, np.uintp(n)])
                    b = b + load(slopes, (n + 1, 0)) * splat(frames[row, np.uintp(n + 1)])
                    c = c + load(slopes, (n + 2, 0)) * splat(frames[row, np.uintp(n + 2)])
                    d = d + load(slopes, (n + 3, 0)) * splat(frames[row, np.uintp(n + 3)])
                ratio = exp((a + b) + (c + d)) * splat(share_of[np.uintp(link)])
                store(ratios, (row, 0), load(ratios, (row, 0)) + ratio)
                link = following[np.uintp(link)]
        summed = splat(0.0)
        for t in range(count):
            summed = summed + log(load(ratios, (t, 0))) * splat(weights[t])
        store(result, (start,), summed * splat(1 / sum_of(weights)))
    return result[: len(offsets)]
