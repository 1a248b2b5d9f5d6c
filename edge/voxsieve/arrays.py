"""The array types of the runtime, and the padding that its vector kernels rely on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats: TypeAlias = NDArray[np.float32]
Bytes: TypeAlias = NDArray[np.int8]
Shorts: TypeAlias = NDArray[np.int16]
Words: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.intp]

ALIGN = 16  # Values. A multiple of every machine's vector, so that stored shapes do not depend on it.
_LINE_BYTES = 64


def padded(length: int, multiple: int = ALIGN) -> int:
    return -(-length // multiple) * multiple


def pad_rows(array: NDArray[Any], fill: float = 0.0) -> Floats:
    """A float32 copy whose last axis is `padded` long."""
    result = np.full((*array.shape[:-1], padded(array.shape[-1])), fill, np.float32)
    result[..., : array.shape[-1]] = array
    return result


def aligned(length: int, dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts at a cache line, so that no vector straddles two."""
    size = length * np.dtype(dtype).itemsize
    room = np.empty(size + _LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % _LINE_BYTES :][:size].view(dtype)


def spread(count: int, among: int) -> Indices:
    """`count` evenly spaced indices below `among`."""
    return np.arange(among // 2, count * among, among) // count


def quantise(rows: NDArray[Any], levels: int = 127) -> tuple[Bytes, Floats]:
    """(codes, steps) with `rows ≈ codes * steps[:, None]`, and codes within ±`levels`."""
    steps = (np.abs(rows).max(axis=1, initial=0) / levels).astype(np.float32)
    return np.rint(rows / np.maximum(steps, 1e-30)[:, None]).astype(np.int8, order="C"), steps
