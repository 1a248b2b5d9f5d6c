"""The small neural network: int8 frame layers, pooling around learned centres, a projection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxsieve.arrays import Bytes, Floats, padded
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import mean_of, project
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, exp, load, splat, store, total
from voxsieve.model.network import Network, network_of
from voxsieve.settings import EmbedderSettings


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

    @cached_property
    def _run(self) -> Network:
        return network_of(self.network.tobytes())

    @cached_property
    def _projecting(self) -> tuple[float, Floats, Bytes, Floats, Floats]:
        prior = float(self.settings.pooling_prior)
        return prior, self.centres, self.projection, self.projection_scales, self.bias

    def frames(self, bands: Floats) -> Floats:
        """The network's output for (rows, bands): one frame for each whole `stride` of rows."""
        step, most = self.settings.length_step, self.settings.most_rows
        length = padded(-(-len(bands) // -(-len(bands) // most)), step)
        if length < len(bands):
            return np.concatenate(
                [self._part(bands[at : at + length]) for at in range(0, len(bands), length)]
            )
        return self._part(bands)

    def _part(self, bands: Floats) -> Floats:
        """Rows are repeated up to a multiple of the step, or at most one stride of them is dropped."""
        stride, rows = self.settings.stride, len(bands)
        whole = _repeated(bands, padded(max(1, rows - stride), self.settings.length_step))
        return self._run(whole)[: rows // stride]

    def pool(self, frames: Floats) -> tuple[Floats, Floats, Floats]:
        """Each centre's count and sum of values, which add over frames, and each frame's talker share."""
        return _pool(frames, *self.centres.shape)

    def project(self, counts: Floats, sums: Floats) -> tuple[Floats, float]:
        """The unit-length embedding of pooled frames, and the log of the norm that it had."""
        return _embedding(counts, sums, *self._projecting)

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
def _repeated(rows: Floats, count: int) -> Floats:
    result = empty((count, rows.shape[1]), np.float32)
    for t in range(count):
        for column in range(0, rows.shape[1], LANES):
            store(result, (t, column), load(rows, (t % len(rows), column)))
    return result


@kernel
def _pool(frames: Floats, centres: int, values: int) -> tuple[Floats, Floats, Floats]:
    """Share each frame's values among the centres by the softmax of its weights, times its talker share."""
    counts, sums = zeros((centres,), np.float32), zeros((centres, values), np.float32)
    shares, talker = empty((centres,), np.float32), empty((len(frames),), np.float32)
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
    """It projects each centre's mean value less the centre, drawn towards 0 where that has few frames."""
    added, means = prior * mean_of(counts) + 1e-9, empty((sums.size,), np.float32)
    for k in range(len(counts)):
        for column in range(0, sums.shape[1], LANES):
            residual = load(sums, (k, column)) - load(centres, (k, column)) * splat(counts[k])
            store(means, (k * sums.shape[1] + column,), residual * splat(1 / (counts[k] + added)))
    embedding, square = project(projection, means), np.float32(1e-20)
    for i in range(len(embedding)):
        embedding[i] = embedding[i] * scales[i] + bias[i]
        square += embedding[i] * embedding[i]
    for i in range(len(embedding)):
        embedding[i] /= np.sqrt(square)
    return embedding, np.log(square) / 2
