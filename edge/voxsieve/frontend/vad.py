"""Energy-based speech detection. Every threshold is relative, so a recording's level does not matter."""

from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.frontend.spectrum import BIN_HZ
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import nth_smallest
from voxsieve.kernels.memory import empty
from voxsieve.settings import VadSettings

_FAINTEST = 1e-9  # A power below the rounding noise of 16-bit samples.


class Speech(NamedTuple):
    frames: Indices
    seconds: float  # Faint frames count only in proportion to the clear ones.
    peak: float
    snr: float  # The natural log of the peak power over the noise's.

    def first(self, count: int) -> "Speech":
        if count >= len(self.frames):
            return self
        return Speech(self.frames[:count], self.seconds * count / len(self.frames), self.peak, self.snr)


_NONE = Speech(np.empty(0, np.intp), 0.0, 0.0, 0.0)


class Vad:
    def __init__(self, settings: VadSettings, pre_emphasis: float) -> None:
        s = settings
        emphasis = np.abs(1 - pre_emphasis * np.exp(-1j * np.pi * BIN_HZ / BIN_HZ[-1]))
        # (bins,) weights of the speech band, with pre-emphasis half undone.
        self.filter = (((s.low_hz <= BIN_HZ) & (s.high_hz >= BIN_HZ)) / emphasis).astype(np.float32)
        over_noise = s.steady_db, s.clear_over_noise_db, s.faint_over_noise_db
        under_peak = s.click_db, s.silence_db, s.clear_under_peak_db, s.faint_under_peak_db
        ratios = 10 ** (np.array([*over_noise, *under_peak]) / 10)
        self._rules = ratios, s.peak_frames, s.noise_percentile, s.reach_frames, float(s.faint_share)

    def __call__(self, powers: Floats, column: int) -> Speech:
        """Find the speech. That column of `powers` holds each frame's power in `filter`."""
        frames, counted, peak, snr = _detect(powers, column, *self._rules)
        return Speech(frames, counted / FRAMES_PER_S, peak, snr) if len(frames) else _NONE


@kernel
def _detect(
    powers: Floats,
    column: int,
    ratios: Floats,
    peak_frames: int,
    percentile: int,
    reach: int,
    faint_share: float,
) -> tuple[Indices, float, float, float]:
    steady, clear_over_noise, faint_over_noise = ratios[0], ratios[1], ratios[2]
    click, silence, clear_under_peak, faint_under_peak = ratios[3], ratios[4], ratios[5], ratios[6]
    frames, levels = empty((len(powers),), np.intp), empty((len(powers),), np.float32)
    for t in range(len(powers)):
        levels[t] = powers[t, column]
    loudest = min(peak_frames, len(levels) // 2 + 1)
    peak = float(nth_smallest(levels, len(levels) - loudest)) if len(levels) else 0.0
    if peak < _FAINTEST:
        return frames[:0], 0.0, peak, 0.0
    silent = 0
    for t in range(len(levels)):
        silent += levels[t] < peak * silence
    noise = float(nth_smallest(levels, silent + (len(levels) - silent) * percentile // 100))
    if peak < noise * steady:
        return frames[:0], 0.0, peak, 0.0
    clear = max(peak * clear_under_peak, min(noise * clear_over_noise, np.sqrt(noise * peak)))
    faint = max(peak * faint_under_peak, noise * faint_over_noise)
    count, clear_count, last_clear = 0, 0, -3 * reach
    for ahead in range(len(levels) + reach):
        if ahead < len(levels) and clear < levels[ahead] < peak * click:
            clear_count, last_clear = clear_count + 1, ahead
        frame = ahead - reach
        if frame >= 0 and frame - last_clear <= reach and faint < levels[frame] < peak * click:
            frames[count] = frame
            count += 1
    snr = np.log(peak / max(noise, peak * faint_under_peak))
    return frames[:count], min(count, (1 + faint_share) * clear_count), peak, snr
