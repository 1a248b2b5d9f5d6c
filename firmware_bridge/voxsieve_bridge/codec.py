"""Audio as it crosses the line: 16-bit PCM, G.711 µ-law or IMA ADPCM."""

import warnings

import numpy as np
from numpy.typing import NDArray

from voxsieve_bridge.protocol import Source

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import audioop  # From Python 3.13 on, the audioop-lts package provides it.

_WIDTH = 2
_PEAK = 0.9
_MAX_GAIN = 100.0
_BLOCK, _CLICK_BLOCKS = 320, 10  # A click fills fewer than this many blocks of 20 ms.


def encode(samples: NDArray[np.float32], source: Source) -> bytes:
    """One mono recording, with full scale at 1. Quiet audio is raised first, clear of the codec's noise."""
    if not len(samples):
        return b""
    pcm = np.clip(np.rint(samples * (32768 * _gain(samples))), -32768, 32767).astype("<i2").tobytes()
    if source == Source.ULAW:
        return bytes(audioop.lin2ulaw(pcm, _WIDTH))
    if source == Source.ADPCM:
        return bytes(audioop.lin2adpcm(pcm, _WIDTH, None)[0])
    return pcm


def _gain(samples: NDArray[np.float32]) -> float:
    """Bring the peak near full scale; but clip a click, if the speech would stay 20 dB under it."""
    peaks = np.sort(np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), _BLOCK)))
    peak, sustained = float(peaks[-1]), float(peaks[-min(_CLICK_BLOCKS, len(peaks))])
    ceiling = min(peak, 10 * sustained) or peak
    return _PEAK / max(ceiling, _PEAK / _MAX_GAIN)


class Decoder:
    """Decodes one recording from pieces of any length."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._adpcm_state: tuple[int, int] | None = None

    def decode(self, piece: bytes) -> bytes:
        """The next bytes of 16-bit PCM."""
        if self._source == Source.ULAW:
            return bytes(audioop.ulaw2lin(piece, _WIDTH))
        if self._source == Source.ADPCM:
            piece, self._adpcm_state = audioop.adpcm2lin(piece, _WIDTH, self._adpcm_state)
        return piece
