"""The front end: samples in, normalised cepstra and the embedder's log-mel bands out."""

from functools import cache

import numpy as np

from voxsieve.arrays import Floats, Indices, pad_rows, padded
from voxsieve.frontend.spectrum import BIN_HZ, FilterBank, triangles
from voxsieve.frontend.vad import Speech, Vad
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import mean_of, product
from voxsieve.kernels.matmul import STEP, panels
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, load, log, splat, sqrt, store
from voxsieve.settings import FrontEndSettings


class FrontEnd:
    """The tables that one set of settings needs. Get one from `front_end`."""

    def __init__(self, settings: FrontEndSettings) -> None:
        self.settings = settings
        self._vad = Vad(settings.vad, settings.pre_emphasis)
        count = settings.filters
        self._first_band = padded(count + 2)
        # Columns: the cepstral filters, the whole frame's energy, the speech band, then the embedder's.
        filters = np.zeros((self._first_band + settings.embedder_bands, len(BIN_HZ)), np.float32)
        filters[:count] = triangles(count, settings.low_hz, settings.high_hz, settings.scale)
        filters[count] = settings.energy
        filters[count + 1] = self._vad.filter
        filters[self._first_band :] = triangles(
            settings.embedder_bands, settings.embedder_low_hz, settings.embedder_high_hz, "mel"
        )
        self.bank = FilterBank.of(filters, settings.window_samples, settings.pre_emphasis)

        # Each order of deltas gets its own copy of the static columns, and its own taps along time.
        static = np.zeros((padded(count + 1, STEP), settings.cepstra + settings.energy))
        angles = np.outer(np.arange(count) + 0.5, np.arange(1, settings.cepstra + 1)) * np.pi / count
        static[:count, : settings.cepstra] = np.sqrt(2 / count) * np.cos(angles)
        static[count, settings.cepstra :] = 1
        self._cosines = panels(pad_rows(np.tile(static, 1 + settings.delta_orders)))
        taps, ramp = [np.ones(1)], np.arange(-settings.delta_reach, settings.delta_reach + 1)
        for _ in range(settings.delta_orders):
            taps = [
                *(np.pad(tap, settings.delta_reach) for tap in taps),
                np.convolve(taps[-1], ramp / (ramp @ ramp)),
            ]
        self._taps = pad_rows(np.repeat(np.transpose(taps), static.shape[1], axis=1))

    def log_powers(self, samples: Floats) -> tuple[Floats, Speech]:
        """Every frame's log band powers over the floor, and the frames that hold speech."""
        return self.logs(self.bank.powers(samples))

    def logs(self, powers: Floats) -> tuple[Floats, Speech]:
        """`log_powers` from the filter bank's powers, which it overwrites."""
        speech = self._vad(powers, self.settings.filters + 1)
        if speech.seconds:
            _log_over_floor(powers, speech.peak * 10 ** (self.settings.floor_db / 10))
        return powers, speech

    def cepstra(self, logs: Floats, frames: Indices) -> Floats:
        """Cepstra and deltas of the chosen frames, before normalisation."""
        return _cepstra(logs, self._cosines, self._taps, frames)

    def bands(self, logs: Floats, frames: Indices) -> Floats:
        """The embedder's input for the chosen frames.

        Only the level is removed. The long-term spectrum says much about a voice, and training under
        random microphones teaches the embedder which part of it to trust.
        """
        return _levelled(logs, frames, self._first_band, self.settings.embedder_half_hops)

    def normalised_cepstra(self, logs: Floats, frames: Indices) -> tuple[Floats, tuple[float, float]]:
        """The GMM's input for the chosen frames, and the log spreads that the cepstra and deltas had."""
        s, raw = self.settings, self.cepstra(logs, frames)
        spreads = _centre(raw, s.normalisation == "variance", s.cepstra, s.cepstra + s.energy)
        if s.normalisation == "warp":
            raw = _warped(raw, _normal_quantiles(min(len(raw), s.warp_frames)), s.dimensions)
        return raw, spreads

    def ltas(self, logs: Floats, frames: Indices) -> Floats:
        """The long-term average spectrum of the chosen frames: each filter's mean log power."""
        return _means(logs, frames, 0, self._first_band)[: self.settings.filters]


front_end = cache(FrontEnd)


@cache
def _normal_quantiles(count: int) -> Floats:
    from statistics import NormalDist

    return np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in range(count)], np.float32)


@kernel
def _log_over_floor(powers: Floats, floor: float) -> None:
    for i in range(0, powers.size, LANES):
        store(powers, (0, i), log(load(powers, (0, i)) * splat(1 / floor) + splat(1.0)))


@kernel
def _cepstra(logs: Floats, cosines: Floats, taps: Floats, frames: Indices) -> Floats:
    """Each column is filtered with its taps, at `frames` only. The first and last rows repeat outwards."""
    rows = product(logs, cosines)
    result, near = empty((len(frames), rows.shape[1]), np.float32), empty((len(taps),), np.intp)
    for i in range(len(frames)):
        for tap in range(len(taps)):
            near[tap] = min(max(frames[i] + tap - len(taps) // 2, 0), len(rows) - 1)
        for column in range(0, rows.shape[1], LANES):
            summed = splat(0.0)
            for tap in range(len(taps)):
                summed = summed + load(rows, (near[tap], column)) * load(taps, (tap, column))
            store(result, (i, column), summed)
    return result


@kernel
def _means(rows: Floats, frames: Indices, start: int, stop: int) -> Floats:
    means = zeros((stop - start,), np.float32)
    for column in range(0, stop - start if len(frames) else 0, LANES):
        summed = splat(0.0)
        for i in range(len(frames)):
            summed = summed + load(rows, (frames[i], start + column))
        store(means, (column,), summed * splat(1 / len(frames)))
    return means


@kernel
def _levelled(rows: Floats, frames: Indices, start: int, half_hops: int) -> Floats:
    """`rows[frames, start:]` less their mean, at every `half_hops / 2` frames by interpolation."""
    result = empty(((2 * len(frames) - 2) // half_hops + 1, rows.shape[1] - start), np.float32)
    level = splat(mean_of(_means(rows, frames, start, rows.shape[1])))
    for i in range(len(result)):
        before, after = frames[i * half_hops // 2], frames[(i * half_hops + 1) // 2]
        for column in range(0, result.shape[1], LANES):
            both = load(rows, (before, start + column)) + load(rows, (after, start + column))
            store(result, (i, column), both * splat(0.5) - level)
    return result


@kernel
def _centre(rows: Floats, unit_variance: bool, cepstra: int, first_delta: int) -> tuple[float, float]:
    """Subtract each column's mean in place, and divide by its deviation if asked.

    Returns the mean log deviation of the cepstra and of their deltas. Noise and echoes lower both.
    """
    logs, share = empty((rows.shape[1],), np.float32), splat(1 / max(len(rows), 1))
    for column in range(0, rows.shape[1], LANES):
        mean = square = splat(0.0)
        for i in range(len(rows)):
            mean = mean + load(rows, (i, column))
        mean = mean * share
        for i in range(len(rows)):
            square = square + (load(rows, (i, column)) - mean) * (load(rows, (i, column)) - mean)
        deviation = sqrt(square * share + splat(1e-8))
        store(logs, (column,), log(deviation))
        scale = splat(1.0) / deviation if unit_variance else splat(1.0)
        for i in range(len(rows)):
            store(rows, (i, column), (load(rows, (i, column)) - mean) * scale)
    return float(mean_of(logs[:cepstra])), float(mean_of(logs[first_delta : first_delta + cepstra]))


@kernel
def _warped(rows: Floats, quantiles: Floats, dimensions: int) -> Floats:
    """Feature warping: each value becomes the normal quantile of its rank in a sliding window."""
    result = np.zeros_like(rows)
    span = len(quantiles)
    for column in range(dimensions):
        values = rows[:, column].copy()
        for i in range(len(rows)):
            start = min(max(i - span // 2, 0), len(rows) - span)
            window, rank = values[start : start + span], 0
            for j in range(span):
                rank += window[j] < values[i]
            result[i, column] = quantiles[rank]
    return result
