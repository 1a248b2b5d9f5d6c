"""Winograd's transforms for three-tap convolutions of int8 values, which fit the spare bits of int16.

F(4, 3) along time gets four frames from six products instead of twelve. F(2, 3) along frequency gets a pair
of positions from four instead of six.
"""

import numpy as np

from voxsieve.arrays import Floats, Shorts
from voxsieve.kernels.jit import inline
from voxsieve.kernels.matmul import COLUMNS, ROWS
from voxsieve.kernels.simd import LANES, SHORT_LANES, load, load_shorts, splat, store

# Toom-Cook at 0, ±1, ±2 and ∞. The fractions are all in `to_frames`, so weights and frames stay whole.
TAPS_TO_POINTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.int16)
TILE, POINTS = 4, 6
SPAN_TO_POINTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 1]], np.int16)  # At 0, ±1 and ∞.
PAIR, PAIR_POINTS = 2, 4
DEEPEST = 2**31 // (10 * 255 * 7 * 128)  # More products of transformed values could overflow their sum.
DEEPEST_PAIRED = DEEPEST // (2 * 3)  # Along frequency, inputs grow twofold and weights threefold.


@inline
def to_points(x: Shorts, t: int, dilation: int, points: Shorts, row: int) -> None:
    """Winograd's transform of six frames from `t` on, into six rows of `points`."""
    for n in range(0, x.shape[1], SHORT_LANES):
        a, b = load_shorts(x, (t, n)), load_shorts(x, (t + dilation, n))
        c, d = load_shorts(x, (t + 2 * dilation, n)), load_shorts(x, (t + 3 * dilation, n))
        e, f = load_shorts(x, (t + 4 * dilation, n)), load_shorts(x, (t + 5 * dilation, n))
        even, odd = e - _twice(_twice(c)), d - _twice(_twice(b))
        store(points, (row, n), _twice(_twice(a - c)) + (e - c))
        store(points, (row + 1, n), even + odd)
        store(points, (row + 2, n), even - odd)
        store(points, (row + 3, n), (e - c) + _twice(d - b))
        store(points, (row + 4, n), (e - c) - _twice(d - b))
        store(points, (row + 5, n), f - d - _twice(_twice(d - b)))


@inline
def _twice(vector: Shorts) -> Shorts:
    return vector + vector


@inline
def to_pair_points(points: Shorts, pairs: int, channels: int) -> None:
    """The transform along frequency. It works in place from the end, since each row grows."""
    for row in range(len(points)):
        for pair in range(pairs - 1, -1, -1):
            for n in range(0, channels, SHORT_LANES):
                at, to = PAIR * pair * channels + n, PAIR_POINTS * pair * channels + n
                a, b = load_shorts(points, (row, at)), load_shorts(points, (row, at + channels))
                c = load_shorts(points, (row, at + 2 * channels))
                d = load_shorts(points, (row, at + 3 * channels))
                store(points, (row, to), a - c)
                store(points, (row, to + channels), b + c)
                store(points, (row, to + 2 * channels), c - b)
                store(points, (row, to + 3 * channels), b - d)


@inline
def to_pairs(sums: Floats) -> None:
    """Turn each four blocks of sums along frequency into two, in place."""
    for point in range(0, POINTS * PAIR_POINTS * ROWS, PAIR_POINTS * ROWS):
        for n in range(0, ROWS * COLUMNS, LANES):
            b, c = load(sums, (point + ROWS, n)), load(sums, (point + 2 * ROWS, n))
            store(sums, (point, n), (b + c) * splat(0.5) + load(sums, (point, n)))
            store(sums, (point + ROWS, n), (b - c) * splat(0.5) - load(sums, (point + 3 * ROWS, n)))


@inline
def to_frames(sums: Floats, gap: int, across: int) -> None:
    """Turn the sums at the six points, `gap` rows apart, into those of four frames, in place."""
    for n in range(0, across * ROWS * COLUMNS, LANES):
        b, c = load(sums, (gap, n)), load(sums, (2 * gap, n))
        d, e = load(sums, (3 * gap, n)), load(sums, (4 * gap, n))
        even, odd, far_even, far_odd = (b + c) * splat(1 / 6), (b - c) * splat(1 / 6), d + e, d - e
        store(sums, (0, n), load(sums, (0, n)) * splat(1 / 4) + (far_even * splat(1 / 24) - even))
        store(sums, (gap, n), far_odd * splat(1 / 12) - odd)
        store(sums, (2 * gap, n), far_even * splat(1 / 6) - even)
        store(sums, (3 * gap, n), far_odd * splat(1 / 3) - odd + load(sums, (5 * gap, n)))
