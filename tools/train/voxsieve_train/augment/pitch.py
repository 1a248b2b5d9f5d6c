"""Changes a voice's pitch alone, by pitch-synchronous overlap-add (PSOLA).

Most training speakers were recorded once, at one pitch. On another day they would speak a few semitones
higher or lower with the same formants.
"""

import numpy as np
from numba import njit
from scipy.ndimage import median_filter

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.samples import HOP

_COARSE = 4  # Periods are first sought at this fraction of the sample rate.
_SHORTEST, _LONGEST, _WINDOW = 9, 64, 120  # In coarse samples: 444 to 62 Hz, over 30 ms.
_VOICED = 0.55  # The least correlation from one period to the next.
_OCTAVE_COST = 0.2  # Taken off the correlation at the longest lag, so that two periods lose to one.
_UNVOICED_STEP, _REACH = 80, 6  # Samples.
_RAMP = (np.sin(np.linspace(0, np.pi / 2, 1025)) ** 2).astype(np.float32)
_compiled = njit(fastmath={"contract", "reassoc"}, error_model="numpy", nogil=True)


def _periods(samples: Floats) -> Indices:
    """The pitch period in samples at each hop, or 0 where there is none."""
    whole = samples[: len(samples) // _COARSE * _COARSE]
    coarse = whole.reshape(-1, _COARSE) @ np.ones(_COARSE, np.float32)
    return median_filter(_best_lags(np.pad(coarse, (_WINDOW // 2 + _LONGEST // 2, 2 * _WINDOW))), 5)


def shifted(samples: Floats, semitones: Floats) -> Floats:
    """`semitones` is a contour of two or more points, spread evenly over the recording."""
    found = _periods(samples)
    contour = np.interp(np.linspace(0, len(semitones) - 1, len(found)), range(len(semitones)), semitones)
    return _overlap_add(samples, _marks(samples, found), np.where(found, 2 ** (contour / 12), 1))


@_compiled
def _dot(samples: Floats, first: int, second: int, length: int) -> np.float32:
    one, other, summed = samples[first : first + length], samples[second : second + length], np.float32(0)
    for i in range(len(other)):
        summed += one[i] * other[i]
    return summed


@_compiled
def _best_lags(coarse: Floats) -> Indices:
    hop = HOP // _COARSE
    lags = np.zeros(((len(coarse) - _WINDOW - _LONGEST) // hop,), np.intp)
    for frame in range(len(lags)):
        start, best = frame * hop, _VOICED - _OCTAVE_COST / 2
        power = _dot(coarse, start, start, _WINDOW)
        later = _dot(coarse, start + _SHORTEST, start + _SHORTEST, _WINDOW)
        for lag in range(_SHORTEST, _LONGEST):
            correlation = _dot(coarse, start, start + lag, _WINDOW) / np.sqrt(abs(power * later) + 1e-12)
            if correlation - _OCTAVE_COST * lag / _LONGEST > best:
                best, lags[frame] = correlation - _OCTAVE_COST * lag / _LONGEST, lag * _COARSE
            later += coarse[start + lag + _WINDOW] ** 2 - coarse[start + lag] ** 2
    return lags


@_compiled
def _repeat_lag(samples: Floats, at: int, period: int) -> int:
    """The lag near `period` after which the waveform around `at` repeats best."""
    start, best, found = at - period // 2, -np.inf, period
    for lag in range(period - _REACH, period + _REACH + 1):
        match = _dot(samples, start, start + lag, period)
        if match > best:
            best, found = match, lag
    return found


@_compiled
def _marks(samples: Floats, periods: Indices) -> Indices:
    """One place in each period: a voiced run's first peak, and then where that repeats."""
    marks, count, at, previous = np.zeros(len(samples) // 16 + 2, np.intp), 1, 0, 0
    while at + 2 * _LONGEST * _COARSE < len(samples):
        period = periods[at // HOP]
        if period == 0:
            at += _UNVOICED_STEP
        elif previous > 0 and at >= period:
            at += _repeat_lag(samples, at, period)
        else:
            at += period // 2 + np.abs(samples[at + period // 2 : at + period // 2 + period]).argmax()
        marks[count], count, previous = at, count + 1, period
    marks[count] = len(samples) - 1
    return marks[: count + 1]


@_compiled
def _overlap_add(samples: Floats, marks: Indices, ratios: Floats) -> Floats:
    """Lays the two periods around each mark down again, closer together or further apart."""
    result, at, i = np.zeros(samples.shape, np.float32), float(marks[1]), 1
    while len(marks) > 2 and at < len(samples):
        while i < len(marks) - 2 and marks[i] + marks[i + 1] < 2 * at:
            i += 1
        mark, centre, ratio = marks[i], int(at + 0.5), ratios[marks[i] // HOP]
        before, after, gain = mark - marks[i - 1], marks[i + 1] - mark, np.float32(ratio**-0.5)
        for n in range(max(-before, -centre), min(after, len(samples) - centre)):
            ramp = _RAMP[int(1024 * (1 + n / before if n < 0 else 1 - n / after))]
            result[centre + n] += gain * ramp * samples[mark + n]
        at += after / ratio
    return result
