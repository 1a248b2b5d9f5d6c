"""Short pieces spread over a recording's speech, chosen at a cost that does not grow with its length."""

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.channels import GLIMPSES
from voxsieve.audio.samples import Audio, voice_of
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import nth_smallest
from voxsieve.kernels.memory import empty, row_of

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
    chosen, length = _choose(glimpses.reshape(count, -1), pieces, wanted, cells.shape[1])
    start = (cells.shape[1] - length) // 2
    joined = cells[chosen, start : start + length].ravel()
    return Audio(joined, audio.rate, label=audio.label)


@kernel
def _choose(glimpses: Floats, pieces: int, wanted: int, cell_length: int) -> tuple[Indices, int]:
    """The cells to take pieces from, in order, and the length of a piece."""
    count = len(glimpses)
    swings, loud_cells = empty((count,), np.float32), empty((count,), np.intp)
    for cell in range(count):
        low = high = glimpses[cell, 0]
        for value in row_of(glimpses, cell):
            low, high = value if value < low else low, value if value > high else high
        swings[cell] = high - low if high - low >= 0 else np.inf  # NaN is taken, and so is reported.
    quiet, loud = nth_smallest(swings, count // 10), nth_smallest(swings, count - 1 - min(count // 8, 2))
    found, length = 0, wanted // pieces
    for cell in range(count):
        found += not swings[cell] < quiet + _LOUD * (loud - quiet)
    if found < pieces:  # Little is loud: take longer pieces of it, or the next loudest cells.
        length = min(wanted // max(found, 1), cell_length)
        found = pieces = min(wanted // length, count)
    least, found = nth_smallest(swings, count - found), 0
    for cell in range(count):
        if swings[cell] >= least:
            loud_cells[found] = cell
            found += 1
    for piece in range(pieces):
        loud_cells[piece] = loud_cells[(found // 2 + piece * found) // pieces]
    return loud_cells[:pieces], length
