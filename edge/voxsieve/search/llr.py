"""The log-likelihood ratio of speakers against the background model, on each frame's best Gaussians."""

import numpy as np

from voxsieve.arrays import Bytes, Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import sum_of
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, everywhere, exp, load, log, splat, store, totals
from voxsieve.model.gmm import Alignment, Gmm


def llr(
    gmm: Gmm, alignment: Alignment, offsets: Bytes, scales: Floats, rows: Indices | None = None
) -> Floats:
    """The mean over frames of each speaker's mixture log-likelihood less the background model's.

    Speaker s has the means of `gmm` moved by `offsets[s] * scales[s, :, None]` standard deviations. `rows`
    are the speakers to score; by default all.
    """
    a, speakers = alignment, (offsets, scales, np.arange(len(offsets)) if rows is None else rows)
    return _llr(a.frames, a.weights, a.gaussians, a.posteriors, gmm.centres, gmm.inverse_std, *speakers)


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
    rows: Indices,
) -> Floats:
    """A Gaussian whose mean moves by m gives the standardised frame z a log-ratio of m·z - m·m/2."""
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

    result, z = empty((len(rows) + LANES,), np.float32), empty((width,), np.float32)
    moves = zeros((LANES, width), np.float32)  # These three have a row for each of `LANES` speakers.
    squares, terms = zeros((LANES, LANES), np.float32), zeros((LANES, LANES), np.float32)
    for start in range(0, len(rows), LANES):
        ratios, speakers = zeros((count, LANES), np.float32), min(LANES, len(rows) - start)
        for gaussian in range(len(centres)):
            link = first[gaussian]
            for s in range(speakers if link else 0):
                speaker, square = rows[np.uintp(start + s)], splat(0.0)
                scale = everywhere(scales, (speaker, gaussian))
                for n in range(0, width, LANES):
                    move = load(offsets, (speaker, gaussian, n)) * scale
                    store(moves, (s, n), move)
                    square = square + move * move
                store(squares, (s, 0), square * splat(-0.5))
            while link:
                frame = frame_of[link]
                for n in range(0, width, LANES):
                    centred = load(frames, (frame, n)) - load(centres, (gaussian, n))
                    store(z, (n,), centred * load(inverse_std, (gaussian, n)))
                for s in range(0, speakers, 4):
                    a, b = load(squares, (s, 0)), load(squares, (s + 1, 0))
                    c, d = load(squares, (s + 2, 0)), load(squares, (s + 3, 0))
                    for n in range(0, width, LANES):
                        x = load(z, (n,))
                        a, b = a + x * load(moves, (s, n)), b + x * load(moves, (s + 1, n))
                        c, d = c + x * load(moves, (s + 2, n)), d + x * load(moves, (s + 3, n))
                    store(terms, (s, 0), a)
                    store(terms, (s + 1, 0), b)
                    store(terms, (s + 2, 0), c)
                    store(terms, (s + 3, 0), d)
                ratio = exp(totals(terms)) * splat(share_of[link])
                store(ratios, (frame, 0), load(ratios, (frame, 0)) + ratio)
                link = following[link]
        summed = splat(0.0)
        for t in range(count):
            summed = summed + log(load(ratios, (t, 0))) * splat(weights[t])
        store(result, (start,), summed * splat(1 / sum_of(weights)))
    return result[: len(rows)]
