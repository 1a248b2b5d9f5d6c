"""Writes the frame layers as an int8 `.tflite` file, and reads their weights back."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from voxsieve.arrays import Floats, quantise
from voxsieve_train.neural.layout import BAND_GROUP, BANDS, LAYERS

Range = tuple[float, float]
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}


def _table(kind: str, **fields: Any) -> Any:
    table = getattr(schema, kind + "T")()
    vars(table).update(fields)
    return table


class _Graph:
    def __init__(self) -> None:
        self.tensors: list[Any] = []
        self.operators: list[Any] = []
        self.buffers = [_table("Buffer")]
        self.codes: list[int] = []

    def _tensor(self, dtype: str, scales: Any, zero: int = 0, **fields: Any) -> int:
        if scales is not None:
            scale = np.atleast_1d(scales).astype(np.float32)
            zeros = np.full(len(scale), zero, np.int64)
            fields["quantization"] = _table("QuantizationParameters", scale=scale, zeroPoint=zeros)
        self.tensors.append(_table("Tensor", type=_TYPES[dtype], name=f"t{len(self.tensors)}", **fields))
        return len(self.tensors) - 1

    def constant(self, values: NDArray[Any], scales: Floats | None = None) -> int:
        self.buffers.append(_table("Buffer", data=values.reshape(-1).view(np.uint8)))
        return self._tensor(values.dtype.name, scales, shape=list(values.shape), buffer=len(self.buffers) - 1)

    def activation(self, shape: Sequence[int], span: Range | None) -> int:
        """A tensor of (1, time, frequency, channels): int8 over `span`, or float32 without one."""
        shapes: dict[str, Any] = {"shape": [1, *shape], "shapeSignature": [1, -1, *shape[1:]]}
        if span is None:
            return self._tensor("float32", None, **shapes)
        low = min(span[0], 0)
        step = (max(span[1], 1e-3) - low) / 255
        return self._tensor("int8", step, round(-low / step) - 128, **shapes)

    def apply(self, name: str, inputs: list[int], output: int, kind: str = "NONE", **options: Any) -> int:
        code = getattr(schema.BuiltinOperator, name)
        if code not in self.codes:
            self.codes.append(code)
        operator = _table("Operator", opcodeIndex=self.codes.index(code), inputs=inputs, outputs=[output])
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
        operator.builtinOptions = _table(kind, **options) if options else None
        self.operators.append(operator)
        return output

    def packed(self) -> bytes:
        ends = {"inputs": [0], "outputs": [len(self.tensors) - 1]}
        graph = _table("SubGraph", tensors=self.tensors, operators=self.operators, **ends)
        codes = [_table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code) for code in self.codes]
        builder = flatbuffers.Builder()
        model = _table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=self.buffers)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())


def write(weights: Sequence[tuple[Floats, Floats]], ranges: Sequence[Range]) -> bytes:
    """The network with each layer's (matrix, bias).

    `ranges` holds the span of the input, then of each convolution's output and each residual sum.
    """
    graph, spans = _Graph(), iter(ranges)
    shape, span = [64, BANDS // BAND_GROUP, BAND_GROUP], next(spans)
    x = graph.apply("QUANTIZE", [graph.activation(shape, None)], graph.activation(shape, span))
    for layer, (matrix, bias) in zip(LAYERS, weights, strict=True):
        if layer.inputs != shape[2]:
            shape = [shape[0], 1, layer.inputs]
            target = graph.constant(np.array([1, -1, 1, layer.inputs], np.int32))
            x = graph.apply("RESHAPE", [x, target], graph.activation(shape, span))
        codes, scales = quantise(matrix)
        scales = np.maximum(scales, 1e-7)
        bias_scales = scales * graph.tensors[x].quantization.scale
        kernel = graph.constant(codes.reshape(layer.outputs, *layer.kernel, layer.inputs), scales)
        offset = graph.constant(np.rint(bias / bias_scales).astype(np.int32), bias_scales)
        shape, span = [shape[0] // layer.stride[0], shape[1] // layer.stride[1], layer.outputs], next(spans)
        y = graph.apply(
            "CONV_2D",
            [x, kernel, offset],
            graph.activation(shape, span),
            "Conv2DOptions",
            padding=schema.Padding.SAME,
            strideH=layer.stride[0],
            strideW=layer.stride[1],
            dilationHFactor=layer.dilation,
            fusedActivationFunction=schema.ActivationFunctionType.RELU if layer.relu else 0,
        )
        if layer.residual:
            span = next(spans)
            y = graph.apply("ADD", [x, y], graph.activation(shape, span), "AddOptions", potScaleInt16=False)
        x = y
    graph.apply("DEQUANTIZE", [x], graph.activation(shape, None))
    return graph.packed()


def read(content: bytes) -> list[tuple[Floats, Floats]]:
    """Each layer's (matrix, bias) in a file that `write` made."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]

    def values(index: int, dtype: type) -> Floats:
        scales = graph.tensors[index].quantization.scale
        codes = model.buffers[graph.tensors[index].buffer].data.view(dtype).reshape(len(scales), -1)
        return (codes * scales[:, None]).astype(np.float32)

    convolutions = [op.inputs for op in graph.operators if len(op.inputs) == 3]
    return [(values(kernel, np.int8), values(bias, np.int32)[:, 0]) for _, kernel, bias in convolutions]
