"""The costly part of the analysis, done once for each frame: its spectrum, and the embedder's output.

Changes of voice are found from these, and any stretch of them gives the features for a query.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import FRAMES_PER_S, Audio, to_mono
from voxsieve.model.embedder import Embedder
from voxsieve.model.extractor import Embedded
from voxsieve.model.model import Model
from voxsieve.search import query

_LEVEL_S = 2.0  # The level is removed over this long, since the embedder was trained on short clips.
_QUIET = 0.7  # A frame this much of the way from the peak down to the noise, in decibels, is in a pause.
_CONTEXT = 4  # An output depends on about so many on each side, so they are run again where audio is added.

_Times = NDArray[np.float64]
_Outputs = tuple[Floats, _Times, NDArray[np.bool_]]  # `outputs`, `middles` and `loud`.


@dataclass(frozen=True, eq=False)
class Frames:
    """Of some audio, for a model with an embedder. Times are in seconds from the start of the stream."""

    model: Model
    powers: Floats  # (frames, padded bands) from the filter bank.
    times: _Times  # At which each frame starts.
    outputs: Floats  # The embedder's: one for every few frames of speech.
    middles: _Times  # The time of each output's middle frame.
    loud: NDArray[np.bool_]  # Whether each output lies outside the pauses.

    @classmethod
    def of(cls, model: Model, audio: Audio, start_s: float = 0.0, known: "Frames | None" = None) -> "Frames":
        """Of up to about ten seconds that begin at `start_s`. What is `known` of their start is reused."""
        front = model.features.front
        known = known.between(start_s, start_s + audio.seconds) if known and known.model is model else None
        if known and known.times[0] - start_s > known.output_s:
            known = None
        next_s = known.times[-1] + 1 / FRAMES_PER_S if known else start_s
        rest = audio.samples[round((next_s - start_s) * audio.rate) :]
        if known and len(rest) < known.output_s * audio.rate:
            return known
        powers = front.bank.powers(to_mono(Audio(rest, audio.rate)))
        times = next_s + np.arange(len(powers)) / FRAMES_PER_S
        if known:
            powers, times = np.concatenate([known.powers, powers]), np.concatenate([known.times, times])
        return cls(model, powers, times, *_embedded(model, powers, times, known))

    @classmethod
    def joined(cls, parts: Sequence["Frames"]) -> "Frames":
        """Of parts that hold speech, in order."""
        arrays = zip(
            *((one.powers, one.times, one.outputs, one.middles, one.loud) for one in parts), strict=True
        )
        return cls(parts[0].model, *map(np.concatenate, arrays))

    def __len__(self) -> int:
        return len(self.times)

    @property
    def embedder(self) -> Embedder:
        assert self.model.embedder
        return self.model.embedder

    @property
    def output_s(self) -> float:
        """The speech that one output stands for."""
        return _frames_an_output(self.model) / FRAMES_PER_S

    @property
    def talker_share(self) -> float:
        """The embedder's estimate of how much of the sound is somebody's speech."""
        return float(self.embedder.pool(self.outputs[self.loud])[2].mean())

    def between(self, start_s: float, end_s: float) -> "Frames":
        own, out = (slice(*times.searchsorted((start_s, end_s))) for times in (self.times, self.middles))
        return Frames(
            self.model,
            self.powers[own],
            self.times[own],
            self.outputs[out],
            self.middles[out],
            self.loud[out],
        )

    def probed(self, audio: Audio) -> Audio:
        """The audio that these are the frames of, with its probe if it has speech enough for one."""
        extractor = self.model.features
        logs, speech = extractor.front.logs(self.powers.copy())
        if not (len(self.outputs) and speech.seconds):
            return audio
        rows = len(self.outputs) * self.embedder.settings.stride
        following = self.middles.searchsorted(self.times[speech.frames])
        features = extractor.features(logs, speech, Embedded(self.outputs, rows, following))
        try:
            return query.probed(self.model, audio, features)
        except query.NoProbe:
            return audio


def _frames_an_output(model: Model) -> int:
    assert model.embedder
    return model.front.embedder_half_hops * model.embedder.settings.stride // 2


def _embedded(model: Model, powers: Floats, times: _Times, known: Frames | None) -> _Outputs:
    """The embedder runs only on the speech that follows the known outputs, with some before it as context."""
    front, embedder, span = model.features.front, model.embedder, _frames_an_output(model)
    assert embedder
    logs, speech = front.logs(powers.copy())
    earlier: _Outputs = np.zeros((0, sum(embedder.centres.shape)), np.float32), times[:0], np.zeros(0, bool)
    covered = 0  # Frames of speech that the outputs which are kept stand for.
    if known and len(known.outputs) > _CONTEXT:
        earlier = known.outputs[:-_CONTEXT], known.middles[:-_CONTEXT], known.loud[:-_CONTEXT]
        covered = int(times[speech.frames].searchsorted(earlier[1][-1])) + span - span // 2
    done, skipped = divmod(covered, span)  # Without the skipped frames, the next output is a whole one.
    frames, first = speech.frames[skipped:], max(0, done - _CONTEXT)
    if len(frames) < max(first + 2, done + 1) * span:
        return (known.outputs, known.middles, known.loud) if known else earlier

    bands, stride = front.bands(logs, frames), embedder.settings.stride
    bands -= _moving_mean(bands.mean(axis=1), round(_LEVEL_S * FRAMES_PER_S / span) * stride)[:, None]
    outputs = embedder.frames(bands[first * stride :])[done - first : len(frames) // span - first]
    spanned = frames[done * span :][: len(outputs) * span].reshape(-1, span)
    quiet = -front.settings.floor_db * np.log(10) / 10 - _QUIET * speech.snr
    middles = times[spanned[:, span // 2]]
    loud = logs[spanned, front.settings.filters + 1].max(axis=1) > quiet
    if not covered:
        return outputs, middles, loud
    return np.vstack([earlier[0], outputs]), np.append(earlier[1], middles), np.append(earlier[2], loud)


def _moving_mean(values: Floats, length: int) -> Floats:
    """Over `length` values around each, or the first or last so many."""
    length = min(length, len(values))
    sums = np.concatenate([[0], values.cumsum()], dtype=np.float32)
    first = (np.arange(len(values)) - length // 2).clip(0, len(values) - length)
    return (sums[first + length] - sums[first]) / np.float32(length)
