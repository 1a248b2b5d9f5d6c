"""Short pieces spread over a recording's speech, chosen at a cost that does not grow with its length."""

import numpy as np

from voxsieve.arrays import spread
from voxsieve.audio.channels import GLIMPSES
from voxsieve.audio.samples import Audio, voice_of

_PIECE_S = 0.3  # About a syllable: long enough for the embedder, short enough to spread.
_MOST_CELLS = 96
_GLIMPSES, _GLIMPSE_SAMPLES = 3, 48
_LOUD = 0.25  # Of the swing of the loud cells.


def excerpt(audio: Audio, seconds: float) -> Audio:
    """At most `seconds` of the voice's channel, from where it is loud. A shorter recording stays whole."""
    wanted = int(seconds * audio.rate)
    if len(audio.by_time) <= wanted:
        return audio
    samples = voice_of(audio, GLIMPSES)
    pieces = max(1, round(seconds / _PIECE_S))
    count = max(pieces, min(len(samples) * pieces // wanted, max(_MOST_CELLS, 2 * pieces)))
    cells = samples[: len(samples) // count * count].reshape(count, -1)

    # Each cell's swing is judged from a few glimpses around its middle.
    length = wanted // pieces
    start, gap = (cells.shape[1] - length) // 2, length // _GLIMPSES
    middles = cells[:, start : start + gap * _GLIMPSES].reshape(count, _GLIMPSES, gap)
    glimpses = middles[:, :, :_GLIMPSE_SAMPLES].astype(np.float32, order="C")
    with np.errstate(all="ignore"):
        swings = np.ptp(glimpses.reshape(count, -1), axis=1)
    ordered = np.sort(swings)
    quiet, loud = ordered[count // 10], ordered[-1 - min(count // 8, 2)]
    chosen = (~(swings < quiet + _LOUD * (loud - quiet))).nonzero()[0]
    if len(chosen) >= pieces:
        chosen = chosen[spread(pieces, len(chosen))]
    else:  # Little is loud: take longer pieces of it, or the next loudest cells.
        length = min(wanted // len(chosen), cells.shape[1])
        chosen = np.sort(swings.argsort()[-(wanted // length) :])
        start = (cells.shape[1] - length) // 2
    joined = cells[chosen, start : start + length].ravel()
    return Audio(joined, audio.rate, label=audio.label)
