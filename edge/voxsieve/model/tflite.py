"""Reads the int8 convolutions out of a `.tflite` file of the form that the trainer writes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Bytes, Floats


class Grid(NamedTuple):
    """The values of an int8 tensor: `step` times the whole numbers from `low` to `high`."""

    step: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Convolution:
    """Over (time, frequency, channels), padded with zeros so that only the strides change the size."""

    weights: Bytes  # (outputs, time, frequency, inputs)
    scales: Floats  # (outputs,) of the weights.
    bias: NDArray[np.int32]  # (outputs,) in the unit of the products.
    positions: int  # Along the input's frequency.
    strides: tuple[int, int]
    dilation: int  # Along time.
    input: Grid
    output: Grid  # A ReLU shows as a `low` of 0.
    residual: Grid | None = None  # Of the sum of input and output, where the layer gives that.


def convolutions(content: bytes) -> list[Convolution]:
    """Raises `ValueError` for a network that is more than a chain of them."""
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(content)
    (graph,) = model.subgraphs
    tensors, kinds, activations = graph.tensors, schema.BuiltinOperator, schema.ActivationFunctionType

    def grid(index: int, activation: int = activations.NONE) -> Grid:
        (step,), (zero,) = tensors[index].quantization.scale, tensors[index].quantization.zeroPoint
        _expect(tensors[index].type == schema.TensorType.INT8 and 0 < step < np.inf and -128 <= zero < 128)
        _expect(activation in (activations.NONE, activations.RELU))
        return Grid(
            float(step), float(-128 - zero) if activation == activations.NONE else 0.0, float(127 - zero)
        )

    def constant(index: int, dtype: type) -> Any:
        _expect(not np.any(tensors[index].quantization.zeroPoint))
        return model.buffers[tensors[index].buffer].data.view(dtype).reshape(tensors[index].shape)

    codes = [model.operatorCodes[operator.opcodeIndex].builtinCode for operator in graph.operators]
    _expect((codes[0], codes[-1]) == (kinds.QUANTIZE, kinds.DEQUANTIZE))
    layers: list[Convolution] = []
    (latest,), skipped = graph.operators[0].outputs, None
    for code, operator in zip(codes[1:-1], graph.operators[1:-1], strict=True):
        options, (output,) = operator.builtinOptions, operator.outputs
        if code == kinds.CONV_2D:
            source, kernel, bias = operator.inputs
            _, _, positions, channels = tensors[source].shape.tolist()
            weights = constant(kernel, np.int8)
            _expect(source == latest and weights.shape[3:] == (channels,))
            _expect(options.padding == schema.Padding.SAME and options.dilationWFactor == 1)
            scales = np.broadcast_to(tensors[kernel].quantization.scale, len(weights))
            arrays = weights, scales, constant(bias, np.int32).reshape(len(weights))
            steps = (options.strideH, options.strideW), options.dilationHFactor
            grids = grid(source), grid(output, options.fusedActivationFunction)
            layers.append(Convolution(*arrays, positions, *steps, *grids))
            skipped = source
        elif code == kinds.ADD:
            _expect({*operator.inputs} == {skipped, latest})
            layers[-1] = replace(layers[-1], residual=grid(output, options.fusedActivationFunction))
            skipped = None
        else:
            _expect(code == kinds.RESHAPE and operator.inputs[0] == latest and grid(output) == grid(latest))
            skipped = None
        latest = output
    _expect(layers and graph.operators[-1].inputs[0] == latest)
    return layers


def _expect(condition: Any) -> None:
    if not condition:
        raise ValueError("the network is no plain chain of int8 convolutions")
