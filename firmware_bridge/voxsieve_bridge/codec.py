"""Audio as it crosses the line: 16-bit PCM, G.711 µ-law, IMA ADPCM or Opus.

ADPCM's noise is white, and drowns the weak high bands that tell voices apart. Shaped ADPCM is pre-emphasised
before it is encoded. Undoing that on the board moves the noise down to where speech is strong.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError
from voxsieve_bridge.protocol import Source

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import audioop  # From Python 3.13 on, the audioop-lts package provides it.

_WIDTH = 2
_PART_S = 5  # Audio is encoded this much at a time, and each part of Opus is an Ogg file of its own.
_LENGTH_BYTES = 2
_OPUS_COMPRESSION = 1 - (32 - 6) / 250  # libsndfile's scale runs from 256 down to 6 kbit/s.
_EMPHASIS = 7 / 8
_DE_EMPHASIS = _EMPHASIS ** np.arange(96)  # The inverse filter's response, until it is under one step.
_PEAK = 0.9
_MAX_GAIN = 100.0
_BLOCK, _CLICK_BLOCKS = 320, 10  # A click fills fewer than this many blocks of 20 ms.


def encode(samples: NDArray[np.float32], source: Source) -> Iterator[bytes]:
    """One mono recording at `RATE`, a part at a time. Quiet audio is raised clear of the codec's noise."""
    if not len(samples):
        return
    gain, adpcm_state = _gain(samples), None
    if source == Source.SHAPED_ADPCM:
        samples = samples - np.float32(_EMPHASIS) * np.pad(samples[:-1], (1, 0))
    for at in range(0, len(samples), _PART_S * RATE):
        pcm = _to_pcm(samples[at : at + _PART_S * RATE] * gain)
        if source == Source.ULAW:
            yield audioop.lin2ulaw(pcm, _WIDTH)
        elif source in (Source.ADPCM, Source.SHAPED_ADPCM):
            part, adpcm_state = audioop.lin2adpcm(pcm, _WIDTH, adpcm_state)
            yield part
        else:
            yield _to_opus(pcm) if source == Source.OPUS else pcm


def _to_pcm(samples: NDArray[np.floating]) -> bytes:
    return np.clip(np.rint(samples * 32768), -32768, 32767).astype("<i2").tobytes()


def _to_opus(pcm: bytes) -> bytes:
    import soundfile

    file = io.BytesIO()
    soundfile.write(
        file, np.frombuffer(pcm, "<i2"), RATE, "OPUS", format="OGG", compression_level=_OPUS_COMPRESSION
    )
    return len(file.getvalue()).to_bytes(_LENGTH_BYTES, "little") + file.getvalue()


def _from_opus(part: bytes, rate: int) -> bytes:
    import soundfile

    with suppress(soundfile.LibsndfileError):
        if part.startswith(b"OggS") and part[28:].startswith(b"OpusHead"):  # No other decoder faces the line.
            with soundfile.SoundFile(io.BytesIO(part)) as sound:
                if (sound.channels, sound.samplerate) == (1, rate) and sound.frames <= _PART_S * rate:
                    return _to_pcm(sound.read(dtype="float32"))
    raise AudioError(f"each part of Opus must be an Ogg file with at most {_PART_S} s of mono at {rate} Hz")


def _gain(samples: NDArray[np.float32]) -> float:
    """Bring the peak near full scale; but clip a click, if the speech would stay 20 dB under it."""
    peaks = np.sort(np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), _BLOCK)))
    peak, sustained = float(peaks[-1]), float(peaks[-min(_CLICK_BLOCKS, len(peaks))])
    ceiling = min(peak, 10 * sustained) or peak
    return _PEAK / max(ceiling, _PEAK / _MAX_GAIN)


class Decoder:
    """Decodes one recording from pieces of any length."""

    def __init__(self, source: Source, rate: int) -> None:
        self._source, self._rate = source, rate
        self._waiting = b""  # The start of a part of Opus.
        self._adpcm_state: tuple[int, int] | None = None
        self._earlier = np.zeros(len(_DE_EMPHASIS) - 1)

    def decode(self, piece: bytes) -> bytes:
        """The next bytes of 16-bit PCM."""
        if self._source == Source.ULAW:
            return bytes(audioop.ulaw2lin(piece, _WIDTH))
        if self._source in (Source.ADPCM, Source.SHAPED_ADPCM):
            piece, self._adpcm_state = audioop.adpcm2lin(piece, _WIDTH, self._adpcm_state)
        if self._source == Source.SHAPED_ADPCM and piece:
            samples = np.concatenate([self._earlier, np.frombuffer(piece, "<i2") / 32768])
            self._earlier = samples[-len(self._earlier) :]
            return _to_pcm(np.convolve(samples, _DE_EMPHASIS, "valid"))
        return self._whole_parts(piece) if self._source == Source.OPUS else piece

    def _whole_parts(self, piece: bytes) -> bytes:
        pcm, data = b"", self._waiting + piece
        while len(data) >= (end := _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")):
            pcm += _from_opus(data[_LENGTH_BYTES:end], self._rate)
            data = data[end:]
        self._waiting = data
        return pcm
