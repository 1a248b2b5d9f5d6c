"""How far each 20 ms frame of a stream stands above the room's noise.

This is all that runs while a room is empty, so it takes the stream as it comes, with no resampler or FFT:
sums of neighbouring samples bring the rate near 8 kHz, and four resonators split that into octaves.
The noise in each octave is its least smoothed power over the last few seconds. A sound that holds steady,
such as a fan that has just started, becomes the noise sooner. Each octave has a lane of one vector.
"""

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import ALIGN, Floats, pad_rows
from voxsieve.kernels.jit import inline, kernel
from voxsieve.kernels.memory import empty
from voxsieve.kernels.simd import load, maximum, minimum, splat, store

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
_TINY = np.float32(1e-12)


class NoiseFloor:
    """Follows one channel, which it is given in whole frames."""

    def __init__(self, rate: float) -> None:
        self._step = max(1, int(rate // _WORKING_RATE))
        self.frame_length = self._step * round(FRAME_S * rate / self._step)  # In samples.
        angles = 2 * np.pi * np.minimum(np.array(_CENTRES_HZ) * self._step / rate, 0.4)
        damping = np.sin(angles) / (2 * _QUALITY)
        resonators = np.array([damping / self._step, 2 * np.cos(angles), damping - 1]) / (1 + damping)
        self._resonators = pad_rows(resonators)
        self._delays = np.zeros((2, ALIGN), np.float32)  # The resonators' last two outputs,
        self._inputs = np.zeros(2, np.float32)  # and their last two inputs.
        self._history = np.full((_MEMORY_FRAMES, ALIGN), np.inf, np.float32)
        self._slot = 0

    def measure(self, samples: Floats) -> NDArray[np.float64]:
        """Two rows of decibels: each frame's height over the noise, and its level."""
        powers = _band_powers(
            samples, self.frame_length, self._step, self._resonators, self._delays, self._inputs
        )
        if self._history[self._slot, 0] == np.inf:  # A first look, in case the stream opens in mid-sentence.
            _, self._slot = _compare(powers, self._history, self._slot)
        decibels, self._slot = _compare(powers, self._history, self._slot)
        return decibels


@kernel
def _band_powers(
    samples: Floats, frame_length: int, step: int, resonators: Floats, delays: Floats, inputs: Floats
) -> Floats:
    """(frames, padded bands)."""
    powers, count = empty((len(samples) // frame_length, ALIGN), np.float32), frame_length // step
    gain, first, second = load(resonators, (0, 0)), load(resonators, (1, 0)), load(resonators, (2, 0))
    y1, y2, x1, x2 = load(delays, (0, 0)), load(delays, (1, 0)), inputs[0], inputs[1]
    for frame in range(len(powers)):
        power = splat(0.0)
        for at in range(frame * frame_length, (frame + 1) * frame_length, step):
            x = np.float32(0)
            for offset in range(step):
                x += samples[np.uintp(at + offset)]
            # Without the tiny input, the ringing after a sound would fade into slow denormal numbers.
            y1, y2 = first * y1 + (gain * splat(x - x2 + _TINY) + second * y2), y1
            x1, x2 = x, x1
            power = power + y1 * y1
        store(powers, (frame, 0), power * splat(1 / count))
    store(delays, (0, 0), y1)
    store(delays, (1, 0), y2)
    inputs[0], inputs[1] = x1, x2
    return powers


@kernel
def _compare(powers: Floats, history: Floats, slot: int) -> tuple[NDArray[np.float64], int]:
    decibels, lanes = empty((2, len(powers)), np.float64), empty((1, ALIGN), np.float32)
    for frame in range(len(powers)):
        total, ratio = 0.0, 1.0
        for band in range(_BANDS):
            total += powers[frame, band]
        if total >= _SILENT_POWER:
            previous, slot = slot, (slot + 1) % _MEMORY_FRAMES
            for band in range(_BANDS):
                power, before = powers[frame, band] + _SILENT_POWER, history[previous, band]
                history[slot, band] = before + _SMOOTHING * (power - before) if before < np.inf else power
            _absorb_steady_sound(history, slot, lanes)
            noise = splat(np.inf)
            for past in range(_MEMORY_FRAMES):
                noise = minimum(noise, load(history, (past, 0)))
            store(lanes, (0, 0), load(powers, (frame, 0)) / noise)
            for band in range(_BANDS):
                ratio *= max(1.0, lanes[0, band])
        decibels[0, frame] = 10 * np.log10(ratio) / _BANDS
        decibels[1, frame] = 10 * np.log10(total + _SILENT_POWER)
    return decibels, slot


@inline
def _absorb_steady_sound(history: Floats, slot: int, lanes: Floats) -> None:
    """If the newest frames are steady, forget the quieter ones before them."""
    least, most, spread = splat(np.inf), splat(0.0), 1.0
    for age in range(_STEADY_FRAMES):
        power = load(history, ((slot - age) % _MEMORY_FRAMES, 0))
        least, most = minimum(least, power), maximum(most, power)
    store(lanes, (0, 0), most / least)
    for band in range(_BANDS):
        spread *= lanes[0, band]
    if spread < 10 ** (_STEADY_DB * _BANDS / 10):
        for age in range(_STEADY_FRAMES, _MEMORY_FRAMES):
            store(history, ((slot - age) % _MEMORY_FRAMES, 0), splat(np.inf))
