"""The embedder's layers, for processors without a dot-product instruction for int8.

There an int16 product costs no more than an int8 one. The spare bits make room for Winograd's F(4, 3) along
time, which gets four frames of a three-tap convolution from six products instead of twelve. Activations are
rounded to their int8 grids as LiteRT rounds them, and held less their zero points.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices, Shorts, pad_rows, padded
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.matmul import COLUMNS, ROWS, STEP, multiply, panels
from voxsieve.kernels.memory import empty, row_of, zeros
from voxsieve.kernels.simd import LANES, load, maximum, minimum, rounded, splat, store
from voxsieve.model.tflite import Convolution, Grid

# Toom-Cook at 0, ±1, ±2 and ∞. The fractions are all in `_to_frames`, so weights and frames stay whole.
_TAPS_TO_POINTS = np.array([[1, 0, 0], [1, 1, 1], [1, -1, 1], [1, 2, 4], [1, -2, 4], [0, 0, 1]], np.int16)
_TILE, _POINTS = 4, 6
_DEEPEST = 2**31 // (10 * 255 * 7 * 128)  # More products of transformed values could overflow their sum.
_MOST_STEP = 64  # Of a stride or a dilation.


class _Shape(NamedTuple):
    tile: int  # Frames that one pass gives: `_TILE` by Winograd, or else 1.
    taps: int
    stride: int
    dilation: int
    width: int  # Values in a frame with its zeros.
    left: int  # Zeros before them.
    positions: int  # Of the output, along frequency.
    shift: int  # Values from one position's window to the next.
    window: int  # Values in one.
    residual: int


class Layers:
    """Raises `ValueError` for layers that the kernel cannot run. It checks no bounds itself."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        first, last = layers[0], layers[-1]
        self._input, self._bands = tuple(first.input), first.positions * first.weights.shape[3]
        self._outputs, self._step = len(last.weights), (last.residual or last.output).step
        self._layers, values = [], self._bands
        for layer in layers:
            shape, (outputs, _, _, inputs) = _shape(layer), layer.weights.shape
            made = shape.positions * padded(outputs, COLUMNS)
            if not (
                values == layer.positions * inputs
                and values % LANES == shape.window % STEP == 0
                and (not layer.residual or (values, layer.strides) == (made, (1, 1)))
                and (shape.positions == 1 if layer is last else outputs % COLUMNS == 0)
            ):
                raise ValueError("the layers' sizes do not suit the kernel")
            self._layers.append((_weights(layer, shape), _factors(layer), tuple(shape)))
            values = made

    def __call__(self, bands: Floats) -> Floats:
        if bands.shape[1] != self._bands:
            raise ValueError(f"the network takes {self._bands} bands")
        x = _quantised(bands, *self._input)
        for layer in self._layers:
            x = _convolved(x, *layer)
        return _dequantised(x, self._outputs, self._step)


def _shape(layer: Convolution) -> _Shape:
    _, taps, span, channels = layer.weights.shape
    (stride, shift), residual = layer.strides, int(bool(layer.residual))
    if not all(0 < step <= _MOST_STEP for step in (stride, shift, layer.dilation, taps, span)):
        raise ValueError("a layer's stride, dilation or kernel is out of range")
    positions = -(-layer.positions // shift)
    spare = max((positions - 1) * shift + span - layer.positions, 0)
    suits = (taps, stride) == (3, 1) and channels % LANES == 0 and span * channels <= _DEEPEST
    tile = _TILE if suits else 1
    across = (layer.positions + spare) * channels, spare // 2 * channels, positions, shift * channels
    return _Shape(tile, taps, stride, layer.dilation, *across, span * channels, residual)


def _weights(layer: Convolution, shape: _Shape) -> Shorts:
    outputs = len(layer.weights)
    taps = np.zeros((shape.taps, shape.window, padded(outputs, COLUMNS)), np.int16)
    taps[..., :outputs] = layer.weights.reshape(outputs, shape.taps, -1).transpose(1, 2, 0)
    return panels(np.einsum("pt,tkn->pkn", _TAPS_TO_POINTS, taps) if shape.tile > 1 else taps)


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
def _quantised(rows: Floats, step: float, low: float, high: float) -> Shorts:
    result = empty(rows.shape, np.int16)
    for t in range(len(rows)):
        for column in range(0, rows.shape[1], LANES):
            value = load(rows, (t, column)) * splat(1 / step)
            store(result, (t, column), _on_grid(value, splat(low), splat(high)))
    return result


@kernel
def _dequantised(rows: Shorts, columns: int, step: float) -> Floats:
    result = empty((len(rows), columns), np.float32)
    for t in range(len(rows)):
        for column in range(columns):
            result[t, column] = rows[t, column] * np.float32(step)
    return result


@inline
def _to_points(x: Shorts, times: Indices, dilation: int) -> Shorts:
    """Winograd's transform of the six frames from each of `times` on: (points × tiles, values)."""
    result = empty((_POINTS * len(times), x.shape[1]), np.int16)
    two, four, gap = splat(2), splat(4), len(times)
    for tile in range(len(times)):
        t = times[np.uintp(tile)]
        for n in range(0, x.shape[1], LANES):
            a, b, c = load(x, (t, n)), load(x, (t + dilation, n)), load(x, (t + 2 * dilation, n))
            d, e = load(x, (t + 3 * dilation, n)), load(x, (t + 4 * dilation, n))
            store(result, (tile, n), four * (a - c) + (e - c))
            store(result, (tile + gap, n), (e - four * c) + (d - four * b))
            store(result, (tile + 2 * gap, n), (e - four * c) - (d - four * b))
            store(result, (tile + 3 * gap, n), (e - c) + two * (d - b))
            store(result, (tile + 4 * gap, n), (e - c) - two * (d - b))
            store(result, (tile + 5 * gap, n), load(x, (t + 5 * dilation, n)) - d - four * (d - b))
    return result


@inline
def _to_frames(sums: Floats) -> None:
    """Turn the sums at the six points into those of four frames, in place."""
    for n in range(0, ROWS * COLUMNS, LANES):
        b, c, d, e = (
            load(sums, (ROWS, n)),
            load(sums, (2 * ROWS, n)),
            load(sums, (3 * ROWS, n)),
            load(sums, (4 * ROWS, n)),
        )
        even, odd, far_even, far_odd = (b + c) * splat(1 / 6), (b - c) * splat(1 / 6), d + e, d - e
        store(sums, (0, n), load(sums, (0, n)) * splat(1 / 4) + (far_even * splat(1 / 24) - even))
        store(sums, (ROWS, n), far_odd * splat(1 / 12) - odd)
        store(sums, (2 * ROWS, n), far_even * splat(1 / 6) - even)
        store(sums, (3 * ROWS, n), far_odd * splat(1 / 3) - odd + load(sums, (5 * ROWS, n)))


@inline
def _on_grid(value: Floats, low: Floats, high: Floats) -> Floats:
    return minimum(maximum(rounded(value), low), high)


@kernel
def _convolved(x: Shorts, weights: Shorts, factors: Floats, shape: tuple[int, ...]) -> Shorts:
    tile, taps, stride, dilation, width, left, positions, shift, window, residual = shape
    frames, outputs = -(-len(x) // stride), factors.shape[1]
    # A tile's frames lie `dilation` apart, so that many tiles interleave.
    times = empty((-(-frames // (tile * dilation)) * dilation,), np.intp)
    for i in range(len(times)):
        times[i] = i // dilation * dilation * tile + i % dilation
    spare = (frames - 1) * stride + (taps - 1) * dilation + 1 - len(x)
    before = spare // 2 if spare > 0 else 0
    source = zeros((len(times) * tile * stride + (taps - 1) * dilation, width), np.int16)
    for t in range(len(x)):
        for column in range(x.shape[1]):
            source[np.uintp(before + t), np.uintp(left + column)] = x[t, column]
    points, runs, pitch = 1, (taps, window, dilation * width), stride * width
    if tile > 1:
        source, points, runs = _to_points(source, times, dilation), _POINTS, (1, window, 0)

    # The left matrix has a row for each position of each tile. `rows` holds its start in `source`, and that
    # of its first frame in the result. Spare rows read the first row, and write nothing.
    count, size = len(times) * positions, positions * outputs
    rows = zeros((2, count + ROWS), np.intp)
    for i in range(len(times)):
        for position in range(positions):
            row = np.uintp(i * positions + position)
            rows[0, row], rows[1, row] = i * pitch + position * shift, times[i] * size + position * outputs

    result, sums = empty((frames, size), np.int16), empty((_POINTS * ROWS, COLUMNS), np.float32)
    for panel in range(len(weights)):
        for first in range(0, count, ROWS):
            r = row_of(rows, 0)
            starts = r[first], r[first + 1], r[first + 2], r[first + 3], r[first + 4], r[first + 5]
            for point in range(points):
                source_at, weights_at = (point * len(times), 0), (panel, point * window * COLUMNS)
                multiply(source, source_at, starts, runs, weights, weights_at, sums, (point * ROWS, 0))
            if tile > 1:
                _to_frames(sums)
            for lane in range(0, COLUMNS, LANES):
                n = panel * COLUMNS + lane
                scale, bias = load(factors, (0, n)), load(factors, (1, n))
                low, high = load(factors, (2, n)), load(factors, (3, n))
                own, skipped = load(factors, (4, n)), load(factors, (5, n))
                sum_low, sum_high = load(factors, (6, n)), load(factors, (7, n))
                for frame in range(tile):
                    for i in range(ROWS):
                        at = rows[1, np.uintp(first + i)] + frame * dilation * size + n
                        if first + i < count and at < frames * size:
                            y = _on_grid(load(sums, (frame * ROWS + i, lane)) * scale + bias, low, high)
                            if residual:
                                y = _on_grid(y * own + load(x, (0, at)) * skipped, sum_low, sum_high)
                            store(result, (0, at), y)
    return result
