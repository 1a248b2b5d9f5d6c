"""Energy-based speech detection. Every threshold is relative, so a recording's level does not matter."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.frontend.spectrum import BIN_HZ, PRE_EMPHASIS
from voxsieve.kernels.jit import kernel

# Levels are powers, and these are their ratios.
_CLICK = 10**1.8  # Frames this far above the peak are dropped.
_DEAD = 1e-9  # Frames this far below the peak are digital silence, and say nothing about the noise.
_STEADY = 10**0.55  # A peak this close to the noise is a hum, a hiss or a tone.
_CLEAR_OVER_NOISE, _CLEAR_UNDER_PEAK = 10**0.6, 10**-3.5
_FAINT_OVER_NOISE, _FAINT_UNDER_PEAK = 10**0.1, 10**-4.5
_FAINTEST = 1e-9  # Below the rounding noise of 16-bit samples.
_PEAK_FRAMES = 20  # The peak is the level that this many frames reach: a click is shorter.
_REACH = 20  # Faint frames count within this many frames of clear ones.


@dataclass(frozen=True, eq=False)
class Speech:
    frames: Indices
    seconds: float  # Faint frames count only in proportion to the clear ones.
    peak: float
    clarity: float  # The log of the peak over the noise.


_NONE = Speech(np.empty(0, np.intp), 0.0, 0.0, 0.0)


def speech_filter() -> Floats:
    """(bins,) weights of the band whose power tells speech from pauses, with pre-emphasis half undone."""
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(-1j * np.pi * BIN_HZ / BIN_HZ[-1]))
    return (((BIN_HZ >= 180) & (BIN_HZ <= 3400)) / emphasis).astype(np.float32)


def detect(levels: Floats) -> Speech:
    """Find the speech, from each frame's `speech_filter` power."""
    levels = levels.copy()
    frames, counted, peak, clarity = _detect(levels, np.sort(levels))
    return Speech(frames, counted / FRAMES_PER_S, peak, clarity) if len(frames) else _NONE


@kernel
def _detect(levels: Floats, ordered: Floats) -> tuple[Indices, float, float, float]:
    frames = np.empty(len(levels), np.intp)
    peak = float(ordered[-min(_PEAK_FRAMES, len(levels) // 2 + 1)]) if len(levels) else 0.0
    if peak < _FAINTEST:
        return frames[:0], 0.0, peak, 0.0
    dead = 0
    while ordered[dead] < peak * _DEAD:
        dead += 1
    noise = ordered[dead + (len(levels) - dead) // 10]
    if peak < noise * _STEADY:
        return frames[:0], 0.0, peak, 0.0
    clear = max(peak * _CLEAR_UNDER_PEAK, min(noise * _CLEAR_OVER_NOISE, np.sqrt(noise * peak)))
    faint = max(peak * _FAINT_UNDER_PEAK, noise * _FAINT_OVER_NOISE)
    count, clear_count, last_clear = 0, 0, -3 * _REACH
    for ahead in range(len(levels) + _REACH):
        if ahead < len(levels) and clear < levels[ahead] < peak * _CLICK:
            clear_count, last_clear = clear_count + 1, ahead
        frame = ahead - _REACH
        if frame >= 0 and frame - last_clear <= _REACH and faint < levels[frame] < peak * _CLICK:
            frames[count] = frame
            count += 1
    return (
        frames[:count],
        min(count, 1.5 * clear_count),
        peak,
        np.log(peak / max(noise, peak * _FAINT_UNDER_PEAK)),
    )
