"""Which channel of a recording to use: the first that holds clear speech.

A mix would cancel channels in opposite phase, and comb-filter those of an array. The loudest channel may be
hiss or hum, and the cleanest is often the last of an array, which carries what the loudspeaker plays.
"""

from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, spread
from voxsieve.errors import AudioError

GLIMPSES = 64  # A channel is judged from this many short windows; from more only if the clip is long.
_GLIMPSE_S = 0.04  # Two periods of mains hum, so that hum has the same power in every glimpse.
_WORKING_RATE = 8000  # Samples are skipped down to about this rate. Aliasing does not hide a voice.
_BAND = slice(8, 136)  # 200 to 3,400 Hz, in bins of 25 Hz.
_VOICED_FLATNESS = 0.3  # Hiss has a spectral flatness of 0.56, and a click of 1.
_DEAD = 1e-9  # Power this far under the loudest glimpse is digital silence, not the noise.
_LOUD_GLIMPSES = 2  # The voice's level is that which so many reach.
_CLEAR = 10**0.6  # Speech rises this far over the noise, as a ratio of powers.
_FAINT = 10**2.5  # Speech that rises less may be the other channel's crosstalk.
_CROSSTALK_LOSS = 10.0  # Crosstalk rises this many times less than its source.
_CROSSTALK_CORRELATION = 0.9


def check_channel(label: str, channel: object, count: int) -> None:
    if isinstance(channel, bool) or not (isinstance(channel, Integral) and 0 <= int(channel) < count):
        raise AudioError(f"{label} has no channel {channel!r}; it has {count}, counted from 0")


def speech_channel(samples: NDArray[Any], rate: float, glimpses: int | None = None) -> int | None:
    """The first channel of (time, channels) with clear speech, if any. `glimpses` fixes the cost."""
    step = max(1, int(rate // _WORKING_RATE))
    length = round(_GLIMPSE_S * rate / step)
    count = len(samples) // (length * step)
    if count <= _LOUD_GLIMPSES:
        return None
    windows = samples[: count * length * step : step].reshape(count, length, -1)
    chosen = spread(min(count, glimpses or max(GLIMPSES, count // 4)), count)
    with np.errstate(all="ignore"):  # Samples that are not finite are refused later.
        for channel in range(samples.shape[1]):
            rise, levels = _rise(windows[chosen, :, channel])
            if not rise > _CLEAR:
                continue
            if (channel, samples.shape[1]) == (0, 2) and rise < _FAINT:  # An unconnected input picks some up.
                other_rise, other_levels = _rise(windows[chosen, :, 1])
                if other_rise > _CROSSTALK_LOSS * rise:
                    return int(np.corrcoef(levels, other_levels)[0, 1] > _CROSSTALK_CORRELATION)
            return channel
    return None


def _rise(glimpses: NDArray[Any]) -> tuple[float, Floats]:
    """The power of the loud voiced glimpses over that of the quiet ones; and each glimpse's power."""
    floats = glimpses.astype(np.float32, copy=False)
    floats = floats * (_window(floats.shape[1]) / np.abs(floats).max())
    powers = np.abs(np.fft.rfft(floats, norm="ortho")[:, _BAND]) ** 2
    voiced = np.exp(np.log(powers).mean(axis=1)) < _VOICED_FLATNESS * powers.mean(axis=1)
    levels = powers @ np.arange(_BAND.start, _BAND.start + powers.shape[1], dtype=np.float32)  # Less rumble.
    alive = np.sort(levels[levels > _DEAD * levels.max()])
    if not len(alive):
        return 0.0, levels
    return float(np.sort(levels * voiced)[-_LOUD_GLIMPSES] / alive[len(alive) // 8]), levels


@cache
def _window(length: int) -> Floats:
    return np.hanning(length + 1)[:-1].astype(np.float32)
