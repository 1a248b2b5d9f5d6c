"""Short pieces spread over a recording's speech, chosen at a cost that does not grow with its length."""

import numpy as np

from voxsieve.arrays import spread
from voxsieve.audio.samples import Audio

_PIECE_S = 0.3  # About a syllable: long enough for the embedder, short enough to spread.
_MOST_CELLS = 96
_GLIMPSES, _GLIMPSE_SAMPLES = 3, 48
_LOUD = 0.25  # Of the swing of the loud cells.


def excerpt(audio: Audio, seconds: float) -> Audio:
    """At most `seconds` of `audio`, from where it is loud. A recording that is short enough stays whole."""
    samples, wanted = audio.by_time, int(seconds * audio.rate)
    if len(samples) <= wanted:
        return audio
    pieces = max(1, round(seconds / _PIECE_S))
    count = max(pieces, min(len(samples) * pieces // wanted, max(_MOST_CELLS, 2 * pieces)))
    cells = samples[: len(samples) // count * count].reshape(count, -1, samples.shape[1])

    # Each cell's swing is judged from a few glimpses around its middle.
    length = wanted // pieces
    start, gap = (cells.shape[1] - length) // 2, length // _GLIMPSES
    middles = cells[:, start : start + gap * _GLIMPSES].reshape(count, _GLIMPSES, gap, -1)
    glimpses = middles[:, :, :_GLIMPSE_SAMPLES].transpose(0, 3, 1, 2).astype(np.float32, order="C")
    with np.errstate(all="ignore"):
        swings = np.ptp(glimpses.reshape(count, samples.shape[1], -1), axis=2).sum(axis=1)
    ordered = np.sort(swings)
    quiet, loud = ordered[count // 10], ordered[-1 - min(count // 8, 2)]
    chosen = (~(swings < quiet + _LOUD * (loud - quiet))).nonzero()[0]
    if len(chosen) >= pieces:
        chosen = chosen[spread(pieces, len(chosen))]
    else:  # Little is loud: take longer pieces of it, or the next loudest cells.
        length = min(wanted // len(chosen), cells.shape[1])
        chosen = np.sort(swings.argsort()[-(wanted // length) :])
        start = (cells.shape[1] - length) // 2
    joined = cells[chosen, start : start + length].reshape(-1, samples.shape[1])
    return Audio(joined, audio.rate, label=audio.label)
