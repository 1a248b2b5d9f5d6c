"""How far each 20 ms frame of a stream stands above the room's noise.

This is all that runs while a room is empty, so it takes the stream as it comes, with no resampler or FFT:
sums of neighbouring samples bring the rate near 8 kHz, and four resonators split that into octaves.
The noise in each octave is its least smoothed power over the last few seconds. A sound that holds steady,
such as a fan that has just started, becomes the noise sooner.
"""

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.memory import empty, zeros

FRAME_S = 0.02
_WORKING_RATE = 8000
_CENTRES_HZ = (300.0, 650.0, 1350.0, 2700.0)
_BANDS = len(_CENTRES_HZ)
_QUALITY = 1.4
_MEMORY_FRAMES = 125
_STEADY_FRAMES = 25
_STEADY_DB = 5.5  # Speech varies more than this over so many frames, even in a reverberant room.
_SMOOTHING = 0.4  # The newest frame's share in the smoothed power.
_SILENT_POWER = 1e-11  # Far under one step of 16-bit audio. Such a frame says nothing about the room.


class NoiseFloor:
    """Follows one channel, which it is given in whole frames."""

    def __init__(self, rate: float) -> None:
        self._step = max(1, int(rate // _WORKING_RATE))
        self.frame_length = self._step * round(FRAME_S * rate / self._step)  # In samples.
        angles = 2 * np.pi * np.minimum(np.array(_CENTRES_HZ) * self._step / rate, 0.4)
        damping = np.sin(angles) / (2 * _QUALITY)
        self._resonators = np.array([damping / self._step, 2 * np.cos(angles), damping - 1]) / (1 + damping)
        self._delays = np.zeros((4, _BANDS))
        self._history = np.full((_BANDS, _MEMORY_FRAMES), np.inf)
        self._slot = 0

    def measure(self, samples: Floats) -> NDArray[np.float64]:
        """Two rows of decibels: each frame's height over the noise, and its level."""
        powers = _band_powers(samples, self.frame_length, self._step, self._resonators, self._delays)
        if self._history[0, self._slot] == np.inf:  # A first look, in case the stream opens in mid-sentence.
            _, self._slot = _compare(powers, self._history, self._slot)
        decibels, self._slot = _compare(powers, self._history, self._slot)
        return decibels


@kernel
def _band_powers(
    samples: Floats,
    frame_length: int,
    step: int,
    resonators: NDArray[np.float64],
    delays: NDArray[np.float64],
) -> NDArray[np.float64]:
    """(frames, bands)."""
    powers = zeros((len(samples) // frame_length, _BANDS), np.float64)
    count = frame_length // step
    sums = empty((count,), np.float64)
    for frame in range(len(powers)):
        block = samples[frame * frame_length : (frame + 1) * frame_length]
        sums[:] = 0.0
        for offset in range(step):
            for at in range(count):
                sums[at] += block[np.uint64(at * step + offset)]
        for band in range(_BANDS):
            gain, first, second = resonators[:, band]
            x1, x2, y1, y2 = delays[:, band]
            power = 0.0
            for x in sums:
                y1, y2 = first * y1 + (gain * (x - x2) + second * y2), y1
                x1, x2 = x, x1
                power += y1 * y1
            if power < _SILENT_POWER:  # Or the ringing would fade into slow denormal numbers.
                y1 = y2 = 0.0
            delays[0, band], delays[1, band], delays[2, band], delays[3, band] = x1, x2, y1, y2
            powers[frame, band] = power / count
    return powers


@kernel
def _compare(
    powers: NDArray[np.float64], history: NDArray[np.float64], slot: int
) -> tuple[NDArray[np.float64], int]:
    decibels = zeros((2, len(powers)), np.float64)
    for frame in range(len(powers)):
        total, ratio = 0.0, 1.0
        for band in range(_BANDS):
            total += powers[frame, band]
        decibels[1, frame] = 10 * np.log10(total + _SILENT_POWER)
        if total < _SILENT_POWER:
            continue
        previous, slot = slot, (slot + 1) % _MEMORY_FRAMES
        for band in range(_BANDS):
            power, before = powers[frame, band] + _SILENT_POWER, history[band, previous]
            history[band, slot] = before + _SMOOTHING * (power - before) if before < np.inf else power
        _absorb_steady_sound(history, slot)
        for band in range(_BANDS):
            noise = np.inf
            for past in history[band]:
                noise = min(noise, past)
            ratio *= max(1.0, powers[frame, band] / noise)
        decibels[0, frame] = 10 * np.log10(ratio) / _BANDS
    return decibels, slot


@inline
def _absorb_steady_sound(history: NDArray[np.float64], slot: int) -> None:
    """If the newest frames are steady, forget the quieter ones before them."""
    spread = 1.0
    for band in range(_BANDS):
        least, most = np.inf, 0.0
        for age in range(_STEADY_FRAMES):
            least, most = min(least, history[band, slot - age]), max(most, history[band, slot - age])
        spread *= most / least
    if spread < 10 ** (_STEADY_DB * _BANDS / 10):
        for band in range(_BANDS):
            for age in range(_STEADY_FRAMES, _MEMORY_FRAMES):
                history[band, slot - age] = np.inf
