"""The embedder's layers, for processors without a dot-product instruction for int8.

There an int16 product costs no more than an int8 one. The spare bits make room for Winograd's F(4, 3) along
time, which gets four frames of a three-tap convolution from six products instead of twelve, and for F(2, 3)
along frequency, which saves another third. Activations are rounded to their int8 grids as LiteRT rounds them,
and held less their zero points.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices, Shorts, aligned, pad_rows, padded
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.matmul import COLUMNS, ROWS, STEP, multiply, panels
from voxsieve.kernels.memory import empty, row_of
from voxsieve.kernels.simd import (
    LANES,
    SHORT_LANES,
    load,
    load_shorts,
    maximum,
    minimum,
    rounded,
    splat,
    store,
)
from voxsieve.model.tflite import Convolution, Grid

# Toom-Cook at 0, ±1, ±2 and ∞. The fractions are all in `_to_frames`, so weights and frames stay whole.
_TAPS_TO_POINTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.int16)
_TILE, _POINTS = 4, 6
_SPAN_TO_POINTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 1]], np.int16)  # At 0, ±1 and ∞.
_PAIR, _PAIR_POINTS = 2, 4
_DEEPEST = 2**31 // (10 * 255 * 7 * 128)  # More products of transformed values could overflow their sum.
_MOST_STEP = 64  # Of a stride or a dilation.


class _Shape(NamedTuple):
    """Of a layer. The kernel takes a table of them. The defaults describe a plain matrix."""

    values: int  # In a frame of the input.
    width: int  # The same with its zeros.
    left: int = 0  # Zeros before them.
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    tile: int = 1  # Frames that one pass gives: `_TILE` by Winograd, or else 1.
    across: int = 1  # Positions along frequency that it gives: `_PAIR` by Winograd, or else 1.
    positions: int = 1  # Of the output.
    outputs: int = 0  # At each of them, padded.
    shift: int = 0  # Values from one position's window to the next.
    window: int = 0  # Values in one.
    residual: int = 0


_VALUES, _WIDTH, _LEFT, _TAPS, _STRIDE, _DILATION, _FRAMES, _ACROSS = range(8)
_POSITIONS, _OUTPUTS, _SHIFT, _WINDOW, _RESIDUAL = range(8, len(_Shape._fields))


class Layers:
    """Raises `ValueError` for layers that the kernel cannot run. It checks no bounds itself."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        first, last, shapes = layers[0], layers[-1], [_shape(layer) for layer in layers]
        self._bands = values = shapes[0].values
        for layer, shape in zip(layers, shapes, strict=True):
            made = shape.positions * shape.outputs
            if not (
                values == shape.values
                and values % LANES == shape.window % STEP == 0
                and (not layer.residual or (values, layer.strides) == (made, (1, 1)))
                and (shape.positions == 1 if layer is last else len(layer.weights) == shape.outputs)
            ):
                raise ValueError("the layers' sizes do not suit the kernel")
            values = made
        sizes = [_products(shape) * shape.outputs for shape in shapes]
        weights = aligned(sum(sizes), np.int16)
        for layer, shape, part in zip(layers, shapes, np.split(weights, np.cumsum(sizes)), strict=False):
            part[:] = _weights(layer, shape).ravel()
        factors = np.hstack([_factors(layer) for layer in layers])
        ends = *first.input, (last.residual or last.output).step, len(last.weights)
        self._arguments = np.array([*shapes, _Shape(values, values)]), weights, factors, *ends

    def __call__(self, bands: Floats) -> Floats:
        if bands.shape[1] != self._bands:
            raise ValueError(f"the network takes {self._bands} bands")
        return _run(bands, *self._arguments)


def _shape(layer: Convolution) -> _Shape:
    outputs, taps, span, channels = layer.weights.shape
    (stride, shift), residual = layer.strides, int(bool(layer.residual))
    if not all(0 < step <= _MOST_STEP for step in (stride, shift, layer.dilation, taps, span)):
        raise ValueError("a layer's stride, dilation or kernel is out of range")
    positions = -(-layer.positions // shift)
    spare = max((positions - 1) * shift + span - layer.positions, 0)
    tiled = (taps, stride) == (3, 1) and channels % SHORT_LANES == 0 and span * channels <= _DEEPEST
    paired = tiled and (span, shift, positions % _PAIR) == (3, 1, 0) and 6 * channels <= _DEEPEST
    frame = layer.positions * channels, (layer.positions + spare) * channels, spare // 2 * channels
    passes = _TILE if tiled else 1, _PAIR if paired else 1
    sizes = positions, padded(outputs, COLUMNS), shift * channels, span * channels
    return _Shape(*frame, taps, stride, layer.dilation, *passes, *sizes, residual)


def _products(shape: _Shape) -> int:
    """That one pass takes for each output channel."""
    along = _POINTS if shape.tile > 1 else shape.taps
    return along * (_PAIR_POINTS * shape.shift if shape.across > 1 else shape.window)


def _weights(layer: Convolution, shape: _Shape) -> Shorts:
    weights = np.zeros((*layer.weights.shape[1:], shape.outputs), np.int16)
    weights[..., : len(layer.weights)] = layer.weights.transpose(1, 2, 3, 0)
    if shape.tile > 1:
        weights = np.einsum("pt,tfcn->pfcn", _TAPS_TO_POINTS, weights)
    if shape.across > 1:
        weights = np.einsum("qf,pfcn->pqcn", _SPAN_TO_POINTS, weights)
    return panels(weights)


def _factors(layer: Convolution) -> Floats:
    """Rows: the sums' scale and bias, the output's limits; a residual's two weights, and its limits."""
    scales = layer.scales * (layer.input.step / layer.output.step)
    summed = layer.residual or Grid(1.0, 0.0, 0.0)
    shares = layer.output.step / summed.step, layer.input.step / summed.step
    rows = scales, layer.bias * scales, *layer.output[1:], *shares, *summed[1:]
    factors = np.array(np.broadcast_arrays(*rows))
    if not (np.abs(factors) < 1e9).all():
        raise ValueError("a layer's scales are out of range")
    return pad_rows(factors)


@kernel
def _run(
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
        y, y_start = _input_of(following, frames, _tiles(shape, frames) * shape[_FRAMES])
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
    return -(-frames // (shape[_FRAMES] * shape[_DILATION])) * shape[_DILATION]


@inline
def _input_of(shape: Indices, frames: int, written: int) -> tuple[Shorts, int]:
    """Room for a layer's input, where whole tiles can be `written`, and the index of its first value."""
    made, reach = -(-frames // shape[_STRIDE]), (shape[_TAPS] - 1) * shape[_DILATION]
    before = max((made - 1) * shape[_STRIDE] + reach + 1 - frames, 0) // 2
    length = max(_tiles(shape, made) * shape[_FRAMES] * shape[_STRIDE] + reach, before + written)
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
def _to_points(x: Shorts, t: int, dilation: int, points: Shorts, row: int) -> None:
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
def _to_pair_points(points: Shorts, pairs: int, channels: int) -> None:
    """The transform along frequency. It works in place from the end, since each row grows."""
    for row in range(len(points)):
        for pair in range(pairs - 1, -1, -1):
            for n in range(0, channels, SHORT_LANES):
                at, to = _PAIR * pair * channels + n, _PAIR_POINTS * pair * channels + n
                a, b = load_shorts(points, (row, at)), load_shorts(points, (row, at + channels))
                c = load_shorts(points, (row, at + 2 * channels))
                d = load_shorts(points, (row, at + 3 * channels))
                store(points, (row, to), a - c)
                store(points, (row, to + channels), b + c)
                store(points, (row, to + 2 * channels), c - b)
                store(points, (row, to + 3 * channels), b - d)


@inline
def _to_pairs(sums: Floats) -> None:
    """Turn each four blocks of sums along frequency into two, in place."""
    for point in range(0, _POINTS * _PAIR_POINTS * ROWS, _PAIR_POINTS * ROWS):
        for n in range(0, ROWS * COLUMNS, LANES):
            b, c = load(sums, (point + ROWS, n)), load(sums, (point + 2 * ROWS, n))
            store(sums, (point, n), (b + c) * splat(0.5) + load(sums, (point, n)))
            store(sums, (point + ROWS, n), (b - c) * splat(0.5) - load(sums, (point + 3 * ROWS, n)))


@inline
def _to_frames(sums: Floats, gap: int, across: int) -> None:
    """Turn the sums at the six points, `gap` rows apart, into those of four frames, in place."""
    for n in range(0, across * ROWS * COLUMNS, LANES):
        b, c = load(sums, (gap, n)), load(sums, (2 * gap, n))
        d, e = load(sums, (3 * gap, n)), load(sums, (4 * gap, n))
        even, odd, far_even, far_odd = (b + c) * splat(1 / 6), (b - c) * splat(1 / 6), d + e, d - e
        store(sums, (0, n), load(sums, (0, n)) * splat(1 / 4) + (far_even * splat(1 / 24) - even))
        store(sums, (gap, n), far_odd * splat(1 / 12) - odd)
        store(sums, (2 * gap, n), far_even * splat(1 / 6) - even)
        store(sums, (3 * gap, n), far_odd * splat(1 / 3) - odd + load(sums, (5 * gap, n)))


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
    """Returns where the next layer's weights begin."""
    tile, across, dilation, outputs = shape[_FRAMES], shape[_ACROSS], shape[_DILATION], shape[_OUTPUTS]
    tiles, passes, residual = _tiles(shape, frames), shape[_POSITIONS] // across, shape[_RESIDUAL]
    shift, window, pitch = shape[_SHIFT], shape[_WINDOW], shape[_STRIDE] * x.shape[1]
    source, along, sideways, runs = x, 1, 1, (shape[_TAPS], window, dilation * x.shape[1])
    if tile > 1:
        if across > 1:
            sideways, window, shift = _PAIR_POINTS, shift, _PAIR_POINTS * shift
        source = empty((_POINTS * tiles, passes * shift if across > 1 else x.shape[1]), np.int16)
        along, runs, pitch = _POINTS, (1, window, 0), _POINTS * source.shape[1]

    # The left matrix has a row for each pass of each tile. `rows` holds its start in `source`, and those of
    # its first value in `y` and, for a residual, in `x`.
    count, depth = tiles * passes, runs[0] * window * COLUMNS
    rows = empty((count + ROWS, 3), np.intp)
    for i in range(tiles):
        t = i // dilation * dilation * tile + i % dilation
        if tile > 1:
            _to_points(x, t, dilation, source, _POINTS * i)
        for n in range(passes):
            row, along_frame = np.uintp(i * passes + n), n * across * outputs
            rows[row, 0] = i * pitch + n * shift
            rows[row, 1] = y_start + t * y.shape[1] + along_frame
            rows[row, 2] = x_start + t * x.shape[1] + along_frame
    for spare in range(ROWS):
        rows[np.uintp(count + spare), 0] = 0
    if across > 1:
        _to_pair_points(source, passes, window)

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
                _to_pairs(sums)
            if tile > 1:
                _to_frames(sums, gap, across)
            for lane in range(0, COLUMNS, LANES):
                n = factors_at + panel + lane
                scale, bias = load(factors, (0, n)), load(factors, (1, n))
                low, high = load(factors, (2, n)), load(factors, (3, n))
                own, skipped = load(factors, (4, n)), load(factors, (5, n))
                sum_low, sum_high = load(factors, (6, n)), load(factors, (7, n))
                for position in range(across):
                    column = position * outputs + panel + lane
                    for frame in range(tile):
                        for i in range(used):
                            value = load(sums, (frame * gap + position * ROWS + i, lane)) * scale + bias
                            value = _on_grid(value, low, high)
                            if residual:
                                kept = load(x, (frame * dilation, r[np.uintp(3 * i + 2)] + column))
                                value = _on_grid(value * own + kept * skipped, sum_low, sum_high)
                            store(y, (frame * dilation, r[np.uintp(3 * i + 1)] + column), value)
        weights_at += along * sideways * depth
    return weights_at
