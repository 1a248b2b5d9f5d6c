"""A voice over time: the embedding of some speech, taken apart into steps that add up to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.model.embedder import Embedder
from voxsieve.turns.frames import Frames

_OUTPUTS_A_STEP = 2  # Of the embedder, which gives one every 60 ms.
_LEAST_TALKER_SHARE = 0.2
_NEARBY = np.array([1, 2, 3, 2, 1], np.float32) / 9  # Weights of the steps around one.


@dataclass(frozen=True, eq=False)
class Track:
    """Steps of about 0.12 s of speech, in order. The sum of any stretch points along its embedding."""

    vectors: Floats  # (steps, embedding size)
    speech_s: Floats  # (steps,) the weight of each vector.
    times: NDArray[np.float64]  # (steps, 2): where each starts and ends, in seconds.

    def __len__(self) -> int:
        return len(self.speech_s)

    def __getitem__(self, steps: slice | NDArray) -> "Track":
        return Track(self.vectors[steps], self.speech_s[steps], self.times[steps])

    @classmethod
    def empty(cls, size: int) -> "Track":
        return cls(np.zeros((0, size), np.float32), np.zeros(0, np.float32), np.zeros((0, 2)))

    @classmethod
    def joined(cls, tracks: Sequence["Track"]) -> "Track":
        return cls(*(np.concatenate([vars(track)[part] for track in tracks]) for part in vars(tracks[0])))

    @classmethod
    def of(cls, frames: Frames) -> "Track":
        embedder, seconds = frames.embedder, np.float32(frames.output_s)
        steps = _steps(frames.middles.tolist(), frames.loud.tolist(), 1.9 * frames.output_s)
        if not steps:
            return cls.empty(len(embedder.bias))
        pooled = [embedder.pool(frames.outputs[first:end])[:2] for first, end in steps]
        counts, sums = (np.array(part) for part in zip(*pooled, strict=True))
        first, end = np.array(steps).T
        times = np.column_stack([frames.middles[first] - seconds / 2, frames.middles[end - 1] + seconds / 2])
        if not (talker := counts.sum(axis=1) >= _LEAST_TALKER_SHARE * (end - first)).any():
            return cls.empty(len(embedder.bias))
        counts, sums = counts[talker], sums[talker]
        return cls(_shares(embedder, counts, sums) * seconds, counts.sum(axis=1) * seconds, times[talker])


def _steps(middles: list[float], loud: list[bool], pause_s: float) -> list[list[int]]:
    """[first, end] of the outputs in each step. Quiet ones are left out, and no step spans a pause."""
    steps: list[list[int]] = []
    for at, middle in enumerate(middles):
        if not loud[at]:
            continue
        joins = steps and steps[-1][1] == at and middle - middles[at - 1] < pause_s
        if joins and at - steps[-1][0] < _OUTPUTS_A_STEP:
            steps[-1][1] += 1
        else:
            steps.append([at, at + 1])
    return steps


def _shares(embedder: Embedder, counts: Floats, sums: Floats) -> Floats:
    """Each step's part of the embedding. Pooling is linear once each centre's count is known.

    A centre is divided by its count in the steps nearby, as it would be in a short clip's embedding. By its
    count in the whole, a drawn-out vowel would outweigh the rest of its turn.
    """
    prior, reach = embedder.settings.pooling_prior * counts.mean() + 1e-9, len(_NEARBY) // 2
    padded = np.pad(counts, ((reach, reach), (0, 0)), "symmetric")
    scales = 1 / (sliding_window_view(padded, len(_NEARBY), axis=0) @ _NEARBY + prior)
    # In all they weigh as much against the bias as they do in the embedding.
    scales *= (
        counts.sum() * (counts / (counts.mean(axis=0) + prior)).mean(axis=0).sum() / (counts * scales).sum()
    )
    residuals = (sums - counts[:, :, None] * embedder.centres) * scales[:, :, None]
    return (
        residuals.reshape(len(sums), -1) @ _projection(embedder) + counts.sum(axis=1)[:, None] * embedder.bias
    )


@lru_cache(1)
def _projection(embedder: Embedder) -> Floats:
    return np.ascontiguousarray((embedder.projection * embedder.projection_scales[:, None]).T)
