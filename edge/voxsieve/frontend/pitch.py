"""How high a voice is, from the autocorrelation of its loudest frames."""

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE

_FRAME, _FFT = RATE // 25, 1024
_LOUDEST_SHARE = 0.3
_COMPRESSION = 2 / 3  # Of the magnitudes. Uncompressed, one harmonic at a formant outweighs the rest.
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_HZ = np.fft.rfftfreq(_FFT, 1 / RATE)
_HARMONICS = (_HZ >= 100) & (_HZ <= 2500)
_LAGS = np.arange(RATE // 500, RATE // 70)
# Half of the window's taper is undone. The rest favours the period over its multiples, which peak too.
_TAPER = np.sqrt(np.correlate(_WINDOW, _WINDOW, "full")[_FRAME - 1 + _LAGS])


def median_pitch_hz(samples: Floats) -> float:
    """Of speech at `RATE`, between 70 and 500 Hz."""
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    energies = frames.var(axis=1)
    loudest = frames[energies.argsort()[int((1 - _LOUDEST_SHARE) * len(frames)) :]]
    spectra = np.abs(np.fft.rfft(loudest * _WINDOW, _FFT)) ** _COMPRESSION
    correlations = np.fft.irfft(spectra * _HARMONICS)[:, _LAGS] / _TAPER
    return RATE / float(np.median(_LAGS[correlations.argmax(axis=1)]))
