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
from voxsieve.settings import EmbedderSettings

_NETWORKS = 3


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
    settings: EmbedderSettings
    # A .tflite file. Each output frame holds a weight for each centre and the values. One more output, if
    # there is one, is the log odds that the frame is the talker's speech.
    network: Bytes
    centres: Floats  # (centres, values)
    projection: Bytes  # (size, centres × values)
    projection_scales: Floats  # (size,)
    bias: Floats  # (size,)
    planes: Bytes  # (code bits, size): the side of each that an embedding lies on is one bit of its code.
    cohort: Bytes  # (voices, size): other people's embeddings, times 127.
    not_speech: Floats  # (size,) the mean embedding of sounds other than speech.
    _networks: dict[int, _Network] = field(default_factory=dict, init=False, repr=False)
    _lock: Any = field(default_factory=threading.Lock, init=False, repr=False)

    @cached_property
    def _content(self) -> bytes:
        return self.network.tobytes()

    def _run(self, bands: Floats) -> Floats:
        """Resizing a network costs a sixth of running it, so a few are kept at their lengths."""
        networks, length = self._networks, len(bands)
        network = networks.pop(length, None)
        if network is None:
            network = (
                _Network(self._content) if len(networks) < _NETWORKS else networks.pop(next(iter(networks)))
            )
        networks[length] = network
        return network(bands)

    def frames(self, bands: Floats) -> Floats:
        """The network's output for (rows, bands): one frame for each whole `stride` of rows."""
        stride, step, outputs = self.settings.stride, self.settings.length_step, []
        parts = -(-len(bands) // self.settings.most_rows)
        length = padded(-(-len(bands) // parts), step)
        with self._lock:
            for start in range(0, len(bands), length):
                part = bands[start : start + length]
                # Rows are repeated up to a multiple of the step, or at most one stride of them is dropped.
                whole = part.take(np.arange(padded(max(1, len(part) - stride), step)), axis=0, mode="wrap")
                outputs.append(self._run(whole)[: len(part) // stride])
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def pool(self, frames: Floats) -> tuple[Floats, Floats, Floats]:
        """Each centre's count and sum of values, which add over frames, and each frame's talker share."""
        return _pool(frames, *self.centres.shape)

    def project(self, counts: Floats, sums: Floats) -> tuple[Floats, float]:
        """The unit-length embedding of pooled frames, and the log of the norm that it had."""
        prior = float(self.settings.pooling_prior)
        return _embedding(
            counts, sums, prior, self.centres, self.projection, self.projection_scales, self.bias
        )

    def __call__(self, bands: Floats) -> tuple[Floats, float, Floats]:
        """The unit-length embedding of (rows, bands), its log norm, and each output frame's talker share."""
        counts, sums, talker = self.pool(self.frames(bands))
        return *self.project(counts, sums), talker

    def fits(self, bands: int) -> bool:
        """Whether the network takes that many bands, and gives what the pooling expects."""
        rows = self.settings.length_step
        try:
            frames, width = self._run(np.zeros((rows, bands), np.float32)).shape
        except (ValueError, RuntimeError, IndexError):
            return False
        return frames == rows // self.settings.stride and width - sum(self.centres.shape) in (0, 1)


@kernel
def _pool(frames: Floats, centres: int, values: int) -> tuple[Floats, Floats, Floats]:
    """Share each frame's values among the centres by the softmax of its weights, times its talker share."""
    counts, sums = np.zeros(centres, np.float32), np.zeros((centres, values), np.float32)
    shares, talker = np.empty(centres, np.float32), np.empty(len(frames), np.float32)
    for t in range(len(frames)):
        summed = splat(0.0)
        for k in range(0, centres, LANES):
            store(shares, (k,), exp(load(frames, (t, k))))
            summed = summed + load(shares, (k,))
        talker[t] = 1 / (1 + np.exp(-frames[t, -1])) if frames.shape[1] > centres + values else 1
        scale = talker[t] / total(summed)
        for centre in range(centres):
            share = shares[centre] * scale
            counts[centre] += share
            for column in range(0, values, LANES):
                added = load(frames, (t, centres + column)) * splat(share)
                store(sums, (centre, column), load(sums, (centre, column)) + added)
    return counts, sums, talker


@kernel
def _embedding(
    counts: Floats,
    sums: Floats,
    prior: float,
    centres: Floats,
    projection: Bytes,
    scales: Floats,
    bias: Floats,
) -> tuple[Floats, float]:
    added, means = prior * mean_of(counts) + 1e-9, np.empty_like(sums)
    for k in range(len(counts)):
        for column in range(0, sums.shape[1], LANES):
            residual = load(sums, (k, column)) - load(centres, (k, column)) * splat(counts[k])
            store(means, (k, column), residual * splat(1 / (counts[k] + added)))
    embedding = project(projection, means.reshape(-1))
    square = np.float32(1e-20)
    for i in range(len(embedding)):
        embedding[i] = embedding[i] * scales[i] + bias[i]
        square += embedding[i] * embedding[i]
    for i in range(len(embedding)):
        embedding[i] /= np.sqrt(square)
    return embedding, np.log(square) / 2
