"""Band powers of each frame: the one spectrum that speech detection, cepstra and the embedder share.

Framing, window, FFT and filters run as one kernel with a frame in each vector lane, so a batch of
frames never leaves the first-level cache.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from voxsieve.arrays import ALIGN, Floats, Indices, padded
from voxsieve.audio.samples import HOP, RATE
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, everywhere, load, prefetch, splat, store, transpose

FFT_SIZE = 512
BIN_HZ = np.arange(FFT_SIZE // 2 + 1) * (RATE / FFT_SIZE)

_HALF = FFT_SIZE // 2
_ANGLES = 2 * np.pi * np.arange(FFT_SIZE) / FFT_SIZE
_TWIDDLES = np.stack([np.cos(_ANGLES), -np.sin(_ANGLES)], axis=1).astype(np.float32)
_DIGIT_REVERSED = np.arange(_HALF).reshape(4, 4, 4, 4).T.ravel()


def triangles(count: int, low_hz: float, high_hz: float, scale: Literal["mel", "linear"]) -> Floats:
    """(count, bins) weights of triangular filters, evenly spaced on the scale."""
    axis = np.concatenate([[low_hz, high_hz], BIN_HZ])
    if scale == "mel":
        axis = np.log1p(axis / 700)
    centres, spacing = np.linspace(axis[0], axis[1], count + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(axis[2:] - centres[1:-1, None]) / spacing).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Filters over the FFT's bins, with the span of bins that each one covers."""

    weights: Floats  # (padded bands, bins + 1): the kernel takes two bins at a time.
    spans: Indices  # (padded bands, 2)
    window: Floats
    pre_emphasis: float

    @classmethod
    def of(cls, filters: Floats, window_samples: int, pre_emphasis: float) -> "FilterBank":
        weights = np.zeros((padded(len(filters)), len(BIN_HZ) + 1), np.float32)
        weights[: len(filters), :-1] = filters
        used = weights > 0
        ends = np.where(used.any(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1), 0)
        window = np.hamming(window_samples).astype(np.float32)
        return cls(weights, np.stack([used.argmax(axis=1), ends], axis=1), window, float(pre_emphasis))

    def powers(self, samples: Floats) -> Floats:
        """(frames, padded bands) powers of mono float32 samples. Frames lie wholly inside the clip."""
        return _powers(samples, self.window, self.pre_emphasis, self.weights, self.spans)


@inline
def _frame(samples: Floats, first: int, rows: int, window: Floats, emphasis: float, z: Floats) -> None:
    """Fill `z` with frames less their means, pre-emphasised and windowed: one frame a lane."""
    mean = splat(0.0)
    for n in range(0, len(window), LANES):
        transpose(samples, (first * HOP + n,), HOP, rows, z, (n, 0))
        block = load(z, (n, 0))
        for i in range(1, LANES):
            block = block + load(z, (n + i, 0))
        mean = mean + block
    mean = mean * splat((1 - emphasis) / len(window))
    previous = load(z, (0, 0))
    for n in range(len(window)):
        sample = load(z, (n, 0))
        store(z, (n, 0), (sample - previous * splat(emphasis) - mean) * splat(window[n]))
        previous = sample
    for n in range(len(window), FFT_SIZE):
        store(z, (n, 0), splat(0.0))


@inline
def _put(z: Floats, row: int, real: Floats, imaginary: Floats, turn: int, turned: bool) -> None:
    if turned:
        cos, sin = splat(_TWIDDLES[np.uintp(turn), 0]), splat(_TWIDDLES[np.uintp(turn), 1])
        real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos
    store(z, (row, 0), real)
    store(z, (row + 1, 0), imaginary)


@inline
def _radix4_pass(z: Floats, gap: int) -> None:
    """One decimation-in-frequency pass over complex values stored as pairs of rows, `gap` rows apart."""
    turned = gap > 2  # The last pass has no twiddles.
    for offset in range(0, gap, 2):
        turn = offset * (FFT_SIZE // (4 * gap))
        for a in range(offset, FFT_SIZE, 4 * gap):
            b, c, d = a + gap, a + 2 * gap, a + 3 * gap
            ar, ai, cr, ci = load(z, (a, 0)), load(z, (a + 1, 0)), load(z, (c, 0)), load(z, (c + 1, 0))
            pr, pi, mr, mi = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = load(z, (b, 0)), load(z, (b + 1, 0)), load(z, (d, 0)), load(z, (d + 1, 0))
            qr, qi, nr, ni = br + dr, bi + di, br - dr, bi - di
            store(z, (a, 0), pr + qr)
            store(z, (a + 1, 0), pi + qi)
            _put(z, b, mr + ni, mi - nr, turn, turned)
            _put(z, c, pr - qr, pi - qi, 2 * turn, turned)
            _put(z, d, mr - ni, mi + nr, 3 * turn, turned)


@inline
def _real_power(z: Floats, power: Floats) -> None:
    """Four times the power spectrum of the real frames, from the half-length complex transform in `z`."""
    for k in range(_HALF // 2 + 1):
        a, b = 2 * _DIGIT_REVERSED[k], 2 * _DIGIT_REVERSED[(_HALF - k) & (_HALF - 1)]
        ar, ai, br, bi = load(z, (a, 0)), load(z, (a + 1, 0)), load(z, (b, 0)), load(z, (b + 1, 0))
        even_r, even_i, odd_r, odd_i = ar + br, ai - bi, ai + bi, br - ar
        cos, sin = splat(_TWIDDLES[k, 0]), splat(_TWIDDLES[k, 1])
        tr, ti = odd_r * cos - odd_i * sin, odd_r * sin + odd_i * cos
        ur, ui, vr, vi = even_r + tr, even_i + ti, even_r - tr, even_i - ti
        store(power, (k, 0), ur * ur + ui * ui)
        store(power, (_HALF - k, 0), vr * vr + vi * vi)


@inline
def _fetch(rows: Floats, start: int, count: int) -> None:
    """Writing to lines that are not in the cache would take as long as the transform."""
    for at in range(start, start + count, ALIGN):
        prefetch(rows, (0, at))


@kernel
def _powers(samples: Floats, window: Floats, emphasis: float, weights: Floats, spans: Indices) -> Floats:
    frames = (len(samples) - len(window)) // HOP + 1 if len(samples) >= len(window) else 0
    result = empty((frames + LANES, len(weights)), np.float32)
    z, power = empty((FFT_SIZE, LANES), np.float32), zeros((_HALF + 2, LANES), np.float32)
    for first in range(0, frames, LANES):
        _frame(samples, first, frames - first, window, emphasis, z)
        _fetch(result, first * len(weights), LANES * len(weights))
        _radix4_pass(z, FFT_SIZE // 4)  # Written out, so that each gap is a constant for LLVM. For numba,
        _radix4_pass(z, FFT_SIZE // 16)  # a quotient is none, so it compiles the pass only once.
        _radix4_pass(z, FFT_SIZE // 64)
        _radix4_pass(z, FFT_SIZE // 256)
        _real_power(z, power)
        for group in range(0, len(weights), LANES):
            for band in range(group, group + LANES):
                even = odd = splat(0.0)
                for k in range(spans[band, 0], spans[band, 1], 2):
                    even = even + load(power, (k, 0)) * everywhere(weights, (band, k))
                    odd = odd + load(power, (k + 1, 0)) * everywhere(weights, (band, k + 1))
                store(z, (band - group, 0), (even + odd) * splat(0.25))
            transpose(z, (0, 0), LANES, LANES, result, (first, group))
    return result[:frames]
