"""A chain of int8 convolutions, for processors without a dot-product instruction for int8.

There an int16 product costs no more than an int8 one, and leaves room for Winograd's transforms. Activations
are rounded to their int8 grids as LiteRT rounds them, and held less their zero points.
"""

from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices, Shorts
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.matmul import COLUMNS, ROWS, multiply
from voxsieve.kernels.memory import empty, row_of
from voxsieve.kernels.simd import LANES, load, maximum, minimum, rounded, splat, store
from voxsieve.kernels.winograd import PAIR_POINTS, POINTS, to_frames, to_pair_points, to_pairs, to_points


class Shape(NamedTuple):
    """Of a layer. The kernel takes a table of them. The defaults describe a plain matrix."""

    values: int  # In a frame of the input.
    width: int  # The same with its zeros.
    left: int = 0  # Zeros before them.
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    tile: int = 1  # Frames that one pass gives: `TILE` by Winograd, or else 1.
    across: int = 1  # Positions along frequency that it gives: `PAIR` by Winograd, or else 1.
    positions: int = 1  # Of the output.
    outputs: int = 0  # At each of them, padded.
    shift: int = 0  # Values from one position's window to the next.
    window: int = 0  # Values in one.
    residual: int = 0


# The fields' columns in that table.
_VALUES, _WIDTH, _LEFT, _TAPS, _STRIDE, _DILATION, _TILE, _ACROSS = range(8)
_POSITIONS, _OUTPUTS, _SHIFT, _WINDOW, _RESIDUAL = range(8, len(Shape._fields))


@kernel
def run(
    bands: Floats,
    shapes: Indices,
    weights: Shorts,
    factors: Floats,
    step: float,
    low: float,
    high: float,
    output_step: float,
    columns: int,
) -> Floats:
    """Each layer writes into the next one's input, between the zeros that pad it."""
    frames, weights_at, factors_at = len(bands), 0, 0
    x, start = _input_of(row_of(shapes, 0), frames, frames)
    for t in range(frames):
        for column in range(0, bands.shape[1], LANES):
            value = _on_grid(load(bands, (t, column)) * splat(1 / step), splat(low), splat(high))
            store(x, (t, start + column), value)
    for layer in range(len(shapes) - 1):
        shape, following = row_of(shapes, layer), row_of(shapes, layer + 1)
        _clear_around(x, start, frames, shape[_VALUES])
        frames = -(-frames // shape[_STRIDE])
        y, y_start = _input_of(following, frames, _tiles(shape, frames) * shape[_TILE])
        weights_at = _convolve(x, start, y, y_start, frames, shape, weights, weights_at, factors, factors_at)
        x, start, factors_at = y, y_start, factors_at + shape[_OUTPUTS]
    result = empty((frames, columns), np.float32)
    for t in range(frames):
        for column in range(columns):
            result[t, column] = x[t, column] * np.float32(output_step)
    return result


@inline
def _tiles(shape: Indices, frames: int) -> int:
    """A tile's frames lie `dilation` apart, so that many tiles interleave."""
    return -(-frames // (shape[_TILE] * shape[_DILATION])) * shape[_DILATION]


@inline
def _input_of(shape: Indices, frames: int, written: int) -> tuple[Shorts, int]:
    """Room for a layer's input, where whole tiles can be `written`, and the index of its first value."""
    made, reach = -(-frames // shape[_STRIDE]), (shape[_TAPS] - 1) * shape[_DILATION]
    before = max((made - 1) * shape[_STRIDE] + reach + 1 - frames, 0) // 2
    length = max(_tiles(shape, made) * shape[_TILE] * shape[_STRIDE] + reach, before + written)
    return empty((length, shape[_WIDTH]), np.int16), before * shape[_WIDTH] + shape[_LEFT]


@inline
def _clear_around(x: Shorts, start: int, frames: int, values: int) -> None:
    flat, end = row_of(x, 0), 0
    for t in range(frames + 1):
        following = start + t * x.shape[1] if t < frames else x.size
        for at in range(end, following):
            flat[np.uintp(at)] = 0
        end = following + values


@inline
def _on_grid(value: Floats, low: Floats, high: Floats) -> Floats:
    return minimum(maximum(rounded(value), low), high)


@inline
def _convolve(
    x: Shorts,
    x_start: int,
    y: Shorts,
    y_start: int,
    frames: int,
    shape: Indices,
    weights: Shorts,
    weights_at: int,
    factors: Floats,
    factors_at: int,
) -> int:
    """One layer, from `x` to `frames` frames of `y`. Returns where the next layer's weights begin."""
    tile, across, dilation, outputs = shape[_TILE], shape[_ACROSS], shape[_DILATION], shape[_OUTPUTS]
    tiles, passes = _tiles(shape, frames), shape[_POSITIONS] // across
    shift, window, pitch = shape[_SHIFT], shape[_WINDOW], shape[_STRIDE] * x.shape[1]
    # Each output takes `along` × `sideways` products of matrices: one for each of Winograd's points.
    source, along, sideways, runs = x, 1, 1, (shape[_TAPS], window, dilation * x.shape[1])
    if tile > 1:
        if across > 1:
            sideways, window, shift = PAIR_POINTS, shift, PAIR_POINTS * shift
        source = empty((POINTS * tiles, passes * shift if across > 1 else x.shape[1]), np.int16)
        along, runs, pitch = POINTS, (1, window, 0), POINTS * source.shape[1]

    # The left matrix has a row for each pass of each tile. `rows` holds its start in `source`, and those of
    # its first value in `y` and, for a residual, in `x`.
    count, depth = tiles * passes, runs[0] * window * COLUMNS
    rows = empty((count + ROWS, 3), np.intp)
    for i in range(tiles):
        t = i // dilation * dilation * tile + i % dilation
        if tile > 1:
            to_points(x, t, dilation, source, POINTS * i)
        for n in range(passes):
            row, along_frame = np.uintp(i * passes + n), n * across * outputs
            rows[row, 0] = i * pitch + n * shift
            rows[row, 1] = y_start + t * y.shape[1] + along_frame
            rows[row, 2] = x_start + t * x.shape[1] + along_frame
    for spare in range(ROWS):
        rows[np.uintp(count + spare), 0] = 0
    if across > 1:
        to_pair_points(source, passes, window)

    sums, gap = empty((along * sideways * ROWS, COLUMNS), np.float32), sideways * ROWS
    for panel in range(0, outputs, COLUMNS):
        for first in range(0, count, ROWS):
            r, used = row_of(rows, first), min(ROWS, count - first)
            starts = r[0], r[3], r[6], r[9], r[12], r[15]
            for p in range(along):
                for q in range(sideways):
                    point = p * sideways + q
                    at, down, to = (p, q * window), (weights_at + point * depth,), (point * ROWS, 0)
                    if used > ROWS // 2:
                        multiply(source, at, starts, runs, weights, down, sums, to)
                    else:
                        multiply(source, at, (r[0], r[3], r[6]), runs, weights, down, sums, to)
            if across > 1:
                to_pairs(sums)
            if tile > 1:
                to_frames(sums, gap, across)
            _write(sums, gap, rows, first, used, panel, shape, factors, factors_at + panel, x, y)
        weights_at += along * sideways * depth
    return weights_at


@inline
def _write(
    sums: Floats,
    gap: int,
    rows: Indices,
    first: int,
    used: int,
    panel: int,
    shape: Indices,
    factors: Floats,
    factors_at: int,
    x: Shorts,
    y: Shorts,
) -> None:
    """Round one block of sums to the output's grid, with the residual from `x` if there is one, into `y`."""
    tile, dilation, residual = shape[_TILE], shape[_DILATION], shape[_RESIDUAL]
    for lane in range(0, COLUMNS, LANES):
        n = factors_at + lane
        scale, bias = load(factors, (0, n)), load(factors, (1, n))
        low, high = load(factors, (2, n)), load(factors, (3, n))
        own, skipped = load(factors, (4, n)), load(factors, (5, n))
        sum_low, sum_high = load(factors, (6, n)), load(factors, (7, n))
        for position in range(shape[_ACROSS]):
            column = position * shape[_OUTPUTS] + panel + lane
            for frame in range(tile):
                for i in range(used):
                    row, value = np.uintp(first + i), load(sums, (frame * gap + position * ROWS + i, lane))
                    value = _on_grid(value * scale + bias, low, high)
                    if residual:
                        kept = load(x, (frame * dilation, rows[row, 2] + column))
                        value = _on_grid(value * own + kept * skipped, sum_low, sum_high)
                    store(y, (frame * dilation, rows[row, 1] + column), value)
