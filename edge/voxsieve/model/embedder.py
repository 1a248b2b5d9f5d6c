"""The small neural network: int8 frame layers on LiteRT, pooling around learned centres, a projection."""

import threading
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from voxsieve.arrays import Bytes, Floats, padded
from voxsieve.errors import FormatError
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import mean_of, project
from voxsieve.kernels.simd import LANES, exp, load, splat, store, total
from voxsieve.quiet import quiet

POOLING_PRIOR = 0.5  # Damps centres with few frames: this share of the mean count is added to each.
_STRIDE = 4  # Frames that go in for each one that comes out.
LENGTH_STEP = 24  # Rows are repeated up to a multiple of this, or a few dropped, so that lengths recur.
_NETWORKS = 3
_MOST_FRAMES = 504  # Longer speech goes through in parts, which bounds the working memory.


class _Network:
    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        try:
            with quiet():
                self._interpreter = Interpreter(model_content=content, num_threads=1)
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise FormatError(f"the model's embedder is damaged: {str(error).splitlines()[0]}") from error
        details = self._interpreter.get_input_details()[0]
        self._input, self._shape = details["index"], details["shape"].tolist()
        self._output = self._interpreter.get_output_details()[0]["index"]

    def __call__(self, bands: Floats) -> Floats:
        if len(bands) != self._shape[1]:
            self._shape[1] = len(bands)
            self._interpreter.resize_tensor_input(self._input, self._shape)
            self._interpreter.allocate_tensors()
        self._interpreter.set_tensor(self._input, bands.reshape(self._shape))
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output)[0, :, 0]


@dataclass(frozen=True, eq=False)
class Embedder:
    network: Bytes  # A .tflite file. Each output frame holds a weight for each centre, then the values.
    centres: Floats  # (centres, values)
    projection: Bytes  # (size, centres × values)
    projection_steps: Floats  # (size,)
    bias: Floats  # (size,)
    planes: Bytes  # (code bits, size): the side of each that an embedding lies on is one bit of its code.
    cohort: Bytes  # (voices, size): other people's embeddings, times 127.
    not_speech: Floats  # (size,) where sounds other than speech land.
    _networks: dict[int, _Network] = field(default_factory=dict, init=False, repr=False)
    _lock: Any = field(default_factory=threading.Lock, init=False, repr=False)

    @cached_property
    def _content(self) -> bytes:
        return self.network.tobytes()

    def _frames(self, bands: Floats) -> Floats:
        """Resizing a network costs a sixth of running it, so a few are kept at their lengths."""
        networks, length = self._networks, len(bands)
        network = networks.pop(length, None)
        if network is None:
            network = (
                _Network(self._content) if len(networks) < _NETWORKS else networks.pop(next(iter(networks)))
            )
        networks[length] = network
        return network(bands)

    def __call__(self, bands: Floats) -> tuple[Floats, float]:
        """The unit-length embedding of (frames, bands), and the log of the length that it had."""
        counts = np.zeros(len(self.centres), np.float32)
        sums = np.zeros(self.centres.shape, np.float32)
        length = padded(-(-len(bands) // -(-len(bands) // _MOST_FRAMES)), LENGTH_STEP)
        with self._lock:
            for start in range(0, len(bands), length):
                part = bands[start : start + length]
                whole = part.take(
                    np.arange(padded(max(1, len(part) - _STRIDE), LENGTH_STEP)), axis=0, mode="wrap"
                )
                _pool(self._frames(whole)[: len(part) // _STRIDE], counts, sums)
        return _embedding(counts, sums, self.centres, self.projection, self.projection_steps, self.bias)

    def fits(self, bands: int) -> bool:
        """Whether the network takes that many bands, and gives what the pooling expects."""
        try:
            shape = self._frames(np.zeros((LENGTH_STEP, bands), np.float32)).shape
            return shape[0] == LENGTH_STEP // _STRIDE and shape[1] - sum(self.centres.shape) in (0, 1)
        except (ValueError, RuntimeError, IndexError):
            return False


@kernel
def _pool(frames: Floats, counts: Floats, sums: Floats) -> None:
    """Share each frame's values among the centres by the softmax of its weights."""
    shares = np.empty(len(counts), np.float32)
    for t in range(len(frames)):
        summed = splat(0.0)
        for k in range(0, len(counts), LANES):
            store(shares, (k,), exp(load(frames, (t, k))))
            summed = summed + load(shares, (k,))
        scale = np.float32(1) / total(summed)
        if frames.shape[1] > len(counts) + sums.shape[1]:
            scale /= np.float32(1) + np.exp(-frames[t, -1])
        for centre in range(len(counts)):
            share = shares[centre] * scale
            counts[centre] += share
            for column in range(0, sums.shape[1], LANES):
                values = load(frames, (t, len(counts) + column))
                store(sums, (centre, column), load(sums, (centre, column)) + values * splat(share))


@kernel
def _embedding(
    counts: Floats, sums: Floats, centres: Floats, projection: Bytes, steps: Floats, bias: Floats
) -> tuple[Floats, float]:
    prior = POOLING_PRIOR * mean_of(counts) + 1e-9
    for k in range(len(counts)):
        for column in range(0, sums.shape[1], LANES):
            residual = load(sums, (k, column)) - load(centres, (k, column)) * splat(counts[k])
            store(sums, (k, column), residual * splat(1 / (counts[k] + prior)))
    embedding = project(projection, sums.reshape(-1))
    square = np.float32(1e-20)
    for i in range(len(embedding)):
        embedding[i] = embedding[i] * steps[i] + bias[i]
        square += embedding[i] * embedding[i]
    for i in range(len(embedding)):
        embedding[i] /= np.sqrt(square)
    return embedding, np.log(square) / 2
