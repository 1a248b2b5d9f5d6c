"""Reads the int8 convolutions out of a `.tflite` file of the form that the trainer writes."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from flatbuffers import Table, encode, packer
from flatbuffers.number_types import Float32Flags, Int8Flags, Int32Flags, Int64Flags, Uint8Flags
from numpy.typing import NDArray

from voxsieve.arrays import Bytes, Floats

_ADD, _CONV_2D, _DEQUANTIZE, _RESHAPE, _QUANTIZE = 0, 3, 6, 22, 114  # The schema's numbers.
_INT8, _SAME, _NO_ACTIVATION, _RELU = 9, 0, 0, 1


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


class _Table:
    """A table of LiteRT's schema, whose fields go by number. The generated classes take 5 MB to load."""

    def __init__(self, content: bytes, reference: int) -> None:
        self._table = Table(content, reference + encode.Get(packer.uoffset, content, reference))

    def number(self, field: int, kind: Any = Int32Flags, default: int = 0) -> int:
        return self._table.GetSlot(4 + 2 * field, default, kind)

    def numbers(self, field: int, kind: Any = Int32Flags) -> NDArray[Any]:
        at = self._table.Offset(4 + 2 * field)
        return self._table.GetVectorAsNumpy(kind, at) if at else np.zeros(0)

    def table(self, field: int) -> "_Table":
        _expect(at := self._table.Offset(4 + 2 * field))
        return _Table(self._table.Bytes, self._table.Pos + at)

    def tables(self, field: int) -> list["_Table"]:
        _expect(at := self._table.Offset(4 + 2 * field))
        first = self._table.Vector(at)
        return [_Table(self._table.Bytes, first + 4 * i) for i in range(self._table.VectorLen(at))]


class _Tensor:
    def __init__(self, table: _Table, buffers: list[_Table]) -> None:
        self._table, self._buffer = table, buffers[table.number(2)]
        self.shape: list[int] = table.numbers(0).tolist()

    def quantisation(self) -> tuple[Floats, NDArray[np.int64]]:
        """The scales, and the zero points."""
        return self._table.table(4).numbers(2, Float32Flags), self._table.table(4).numbers(3, Int64Flags)

    def grid(self, activation: int = _NO_ACTIVATION) -> Grid:
        (step,), (zero,) = self.quantisation()
        _expect(self._table.number(1, Int8Flags) == _INT8 and 0 < step < np.inf and -128 <= zero < 128)
        _expect(activation in (_NO_ACTIVATION, _RELU))
        return Grid(float(step), 0.0 if activation == _RELU else float(-128 - zero), float(127 - zero))

    def constant(self, dtype: type) -> NDArray[Any]:
        _expect(not self.quantisation()[1].any())
        return self._buffer.numbers(0, Uint8Flags).view(dtype).reshape(self.shape)


def convolutions(content: bytes) -> list[Convolution]:
    """Raises `ValueError` for a network that is more than a chain of them."""
    model = _Table(content, 0)
    (graph,), buffers = model.tables(2), model.tables(4)
    codes = [table.number(0, Int8Flags) for table in model.tables(1)]
    tensors = [_Tensor(table, buffers) for table in graph.tables(0)]
    first, *operators, last = graph.tables(3)
    _expect((codes[first.number(0)], codes[last.number(0)]) == (_QUANTIZE, _DEQUANTIZE))
    layers: list[Convolution] = []
    (latest,), skipped = first.numbers(2), None
    for operator in operators:
        code, inputs, (output,) = codes[operator.number(0)], operator.numbers(1), operator.numbers(2)
        if code == _ADD:
            _expect({*inputs} == {skipped, latest})
            activation = operator.table(4).number(0, Int8Flags)
            layers[-1] = replace(layers[-1], residual=tensors[output].grid(activation))
        elif code == _CONV_2D:
            _expect(inputs[0] == latest)
            layers.append(_convolution(operator.table(4), *(tensors[i] for i in (*inputs, output))))
        else:
            _expect((code, inputs[0], tensors[output].grid()) == (_RESHAPE, latest, tensors[latest].grid()))
        latest, skipped = output, latest if code == _CONV_2D else None
    _expect(layers and last.numbers(1)[0] == latest)
    return layers


def _convolution(options: _Table, *tensors: _Tensor) -> Convolution:
    source, kernel, bias, output = tensors
    (_, _, positions, channels), weights = source.shape, kernel.constant(np.int8)
    padding, activation = options.number(0, Int8Flags), options.number(3, Int8Flags)
    across, along = options.number(4, default=1), options.number(5, default=1)  # The dilations.
    _expect(weights.shape[3:] == (channels,) and padding == _SAME and across == 1)
    scales = np.broadcast_to(kernel.quantisation()[0], len(weights))
    arrays = weights, scales, bias.constant(np.int32).reshape(len(weights))
    strides = options.number(2), options.number(1)
    return Convolution(*arrays, positions, strides, along, source.grid(), output.grid(activation))


def _expect(condition: Any) -> None:
    if not condition:
        raise ValueError("the network is no plain chain of int8 convolutions")
