"""The embedder's layers, laid out for our own int16 kernel."""

from collections.abc import Sequence

import numpy as np

from voxsieve.arrays import Floats, Shorts, aligned, pad_rows, padded
from voxsieve.kernels.layers import Shape, run
from voxsieve.kernels.matmul import COLUMNS, STEP, panels
from voxsieve.kernels.simd import LANES, SHORT_LANES
from voxsieve.kernels.winograd import (
    DEEPEST,
    DEEPEST_PAIRED,
    PAIR,
    PAIR_POINTS,
    POINTS,
    SPAN_TO_POINTS,
    TAPS_TO_POINTS,
    TILE,
)
from voxsieve.model.tflite import Convolution, Grid

_MOST_STEP = 64  # Of a stride or a dilation.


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
        self._arguments = np.array([*shapes, Shape(values, values)]), weights, factors, *ends

    def __call__(self, bands: Floats) -> Floats:
        if bands.shape[1] != self._bands:
            raise ValueError(f"the network takes {self._bands} bands")
        return run(bands, *self._arguments)


def _shape(layer: Convolution) -> Shape:
    outputs, taps, span, channels = layer.weights.shape
    (stride, shift), residual = layer.strides, int(bool(layer.residual))
    if not all(0 < step <= _MOST_STEP for step in (stride, shift, layer.dilation, taps, span)):
        raise ValueError("a layer's stride, dilation or kernel is out of range")
    positions = -(-layer.positions // shift)
    spare = max((positions - 1) * shift + span - layer.positions, 0)
    tiled = (taps, stride) == (3, 1) and channels % SHORT_LANES == 0 and span * channels <= DEEPEST
    paired = tiled and (span, shift, positions % PAIR) == (3, 1, 0) and channels <= DEEPEST_PAIRED
    frame = layer.positions * channels, (layer.positions + spare) * channels, spare // 2 * channels
    passes = TILE if tiled else 1, PAIR if paired else 1
    sizes = positions, padded(outputs, COLUMNS), shift * channels, span * channels
    return Shape(*frame, taps, stride, layer.dilation, *passes, *sizes, residual)


def _products(shape: Shape) -> int:
    """That one pass takes for each output channel."""
    along = POINTS if shape.tile > 1 else shape.taps
    return along * (PAIR_POINTS * shape.shift if shape.across > 1 else shape.window)


def _weights(layer: Convolution, shape: Shape) -> Shorts:
    weights = np.zeros((*layer.weights.shape[1:], shape.outputs), np.int16)
    weights[..., : len(layer.weights)] = layer.weights.transpose(1, 2, 3, 0)
    if shape.tile > 1:
        weights = np.einsum("pt,tfcn->pfcn", TAPS_TO_POINTS, weights)
    if shape.across > 1:
        weights = np.einsum("qf,pfcn->pqcn", SPAN_TO_POINTS, weights)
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
