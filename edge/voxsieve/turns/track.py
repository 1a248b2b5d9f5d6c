"""A voice over time: the embedding of some speech, taken apart into steps that add up to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.model.embedder import Embedder
from voxsieve.model.model import Model

_OUTPUTS_A_STEP = 2  # Of the embedder, which gives one every 60 ms.
_LEVEL_S = 2.0  # The embedder was trained on examples about this long, each at one level.
_QUIET = 0.7  # A frame this much of the way from the peak down to the noise, in decibels, is in a pause.
_LEAST_TALKER_SHARE = 0.2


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
    def joined(cls, tracks: Sequence["Track"]) -> "Track":
        return cls(*(np.concatenate([vars(track)[part] for track in tracks]) for part in vars(tracks[0])))

    @classmethod
    def of(cls, model: Model, samples: Floats, start_s: float = 0.0) -> "Track":
        """Of up to about ten seconds of mono samples, for a model with an embedder."""
        front, embedder = model.features.front, model.embedder
        assert embedder
        logs, speech = front.log_powers(samples)
        span = front.settings.embedder_half_hops * embedder.settings.stride // 2  # Frames an output.
        if len(speech.frames) < 2 * span:
            return _empty(model)
        bands = front.bands(logs, speech.frames)
        rows = round(_LEVEL_S * FRAMES_PER_S * 2 / front.settings.embedder_half_hops)
        outputs = embedder.frames(bands - _moving_mean(bands.mean(axis=1), rows)[:, None])
        frames = speech.frames[: min(len(outputs), len(speech.frames) // span) * span].reshape(-1, span)

        levels = logs[:, front.settings.filters + 1][frames].max(axis=1)
        quiet = -front.settings.floor_db * np.log(10) / 10 - _QUIET * speech.snr
        steps = _steps(frames[:, span // 2].tolist(), (levels > quiet).tolist(), span)
        if not steps:
            return _empty(model)
        pooled = [embedder.pool(outputs[first:end])[:2] for first, end in steps]
        counts, sums = (np.array(part) for part in zip(*pooled, strict=True))
        first, end = np.array(steps).T
        middles = frames[:, span // 2] / FRAMES_PER_S + start_s
        times = (
            np.column_stack([middles[first], middles[end - 1]]) + np.array([-1, 1]) * span / 2 / FRAMES_PER_S
        )
        seconds = np.float32(span / FRAMES_PER_S)
        track = cls(_shares(embedder, counts, sums) * seconds, counts.sum(axis=1) * seconds, times)
        return track[counts.sum(axis=1) >= _LEAST_TALKER_SHARE * (end - first)]


def _empty(model: Model) -> Track:
    return Track(np.zeros((0, model.embedding_size), np.float32), np.zeros(0, np.float32), np.zeros((0, 2)))


def _moving_mean(values: Floats, length: int) -> Floats:
    """Over `length` values around each, or the first or last so many."""
    length = min(length, len(values))
    sums = np.concatenate([[0], values.cumsum()], dtype=np.float32)
    first = (np.arange(len(values)) - length // 2).clip(0, len(values) - length)
    return (sums[first + length] - sums[first]) / np.float32(length)


def _steps(places: list[int], loud: list[bool], span: int) -> list[list[int]]:
    """[first, end] of the outputs in each step. Quiet ones are left out, and no step spans a pause."""
    steps: list[list[int]] = []
    for at, place in enumerate(places):
        if not loud[at]:
            continue
        joins = steps and steps[-1][1] == at and place - places[at - 1] < 2 * span
        if joins and at - steps[-1][0] < _OUTPUTS_A_STEP:
            steps[-1][1] += 1
        else:
            steps.append([at, at + 1])
    return steps


def _shares(embedder: Embedder, counts: Floats, sums: Floats) -> Floats:
    """Each step's part of the embedding. Pooling is linear once each centre's whole count is known."""
    totals = counts.sum(axis=0)
    scales = totals.sum() / (totals + embedder.settings.pooling_prior * totals.mean() + 1e-9)
    residuals = (sums - counts[:, :, None] * embedder.centres) * scales[:, None]
    return (
        residuals.reshape(len(sums), -1) @ _projection(embedder) + counts.sum(axis=1)[:, None] * embedder.bias
    )


@lru_cache(1)
def _projection(embedder: Embedder) -> Floats:
    return np.ascontiguousarray((embedder.projection * embedder.projection_scales[:, None]).T)
