"""Random rooms, noise, microphones, narrow band and codecs, so that training sees more than its corpus."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import fft

from voxsieve.arrays import Floats
from voxsieve.audio import RATE, full_scale, read, recordings_in, to_mono
from voxsieve.errors import OptionError
from voxsieve.simulate import MAX_RESPONSE, coloured_noise, room_response, with_noise

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # audioop-lts continues it on Python 3.13.
    import audioop

_BLOCK = 2560  # Transforms are a multiple of this long, which keeps them quick at every tenth of speed.
_KNOTS_HZ = 700 * np.expm1(np.linspace(0, np.log1p(RATE / 2 / 700), 96))
_SYNTHETIC_ROOMS = 400
_MAX_FILES, _MAX_NOISE_S = 500, 30


@dataclass(frozen=True, eq=False)
class Channel:
    """One room, microphone and noise. Recordings that pass through the same one share a set-up."""

    room: Floats | None
    gains: Floats  # The microphone's response at `_KNOTS_HZ`.
    noise: Floats | None
    snr_db: float
    narrow: bool
    codec: str

    def __call__(self, samples: Floats, rng: np.random.Generator, speed: float = 1.0) -> Floats:
        """`samples` as heard through the channel. A `speed` (in tenths) also shifts the voice."""
        length = int(len(samples) / speed)
        size = _BLOCK * fft.next_fast_len(-(-length // _BLOCK), real=True)
        spectrum = np.zeros(size // 2 + 1, np.complex64)
        kept = fft.rfft(samples, round(size * speed))[: len(spectrum)]
        spectrum[: len(kept)] = kept
        if self.room is not None:
            spectrum *= fft.rfft(self.room, size)
        edges = np.rint(_KNOTS_HZ * size / RATE).astype(int)
        spectrum[:-1] *= np.repeat(self.gains[:-1], np.diff(edges))
        heard = fft.irfft(spectrum, size)
        if self.noise is not None:
            start = rng.integers(max(1, len(self.noise) - size))
            heard = with_noise(heard, self.noise[start : start + size], self.snr_db)
        if self.narrow:
            spectrum = fft.rfft(heard)
            spectrum[int(rng.uniform(3400, 4000) * size / RATE) :] = 0
            heard = fft.irfft(spectrum, size)
        return _coded(heard[:length] * (0.5 / (np.abs(heard).max() + 1e-20)), self.codec)


def _coded(samples: Floats, codec: str) -> Floats:
    if codec == "none":
        return samples
    if codec == "clipped":
        return samples.clip(-0.15, 0.15)
    pcm = (samples * 32767).astype(np.int16).tobytes()
    if codec == "ulaw":
        pcm = audioop.ulaw2lin(audioop.lin2ulaw(pcm, 2), 2)
    else:
        pcm = audioop.adpcm2lin(audioop.lin2adpcm(pcm, 2, None)[0], 2, None)[0]
    return full_scale(np.frombuffer(pcm, np.int16))


def _recordings(folder: Path | None, most_samples: int) -> list[Floats]:
    if folder is None:
        return []
    paths = recordings_in(folder)
    if not paths:
        raise OptionError(f"{folder} holds no recordings")
    return [to_mono(read(path))[:most_samples] for path in paths[:: -(-len(paths) // _MAX_FILES)]]


class Augmenter:
    """Draws channels from synthetic rooms and noise, and from measured ones where folders are given."""

    def __init__(self, rooms: Path | None = None, noises: Path | None = None, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        starts = [(room, max(0, int(np.abs(room).argmax()) - 8)) for room in _recordings(rooms, 2 * RATE)]
        self._measured = [room[start : start + MAX_RESPONSE] for room, start in starts]
        self._synthetic = [
            room_response(rng, rng.uniform(0.15, 0.9), rng.uniform(-10, 8)) for _ in range(_SYNTHETIC_ROOMS)
        ]
        self._noises = [noise for noise in _recordings(noises, _MAX_NOISE_S * RATE) if noise.any()]
        self._noises += [coloured_noise(rng, 8 * RATE, slope) for slope in np.linspace(0, 2.5, 12)]

    def channel(self, rng: np.random.Generator, narrow_share: float = 0.06) -> Channel:
        rooms = self._measured if self._measured and rng.random() < 0.35 else self._synthetic
        return Channel(
            room=_pick(rng, rooms) if rng.random() < 0.55 else None,
            gains=_microphone(rng),
            noise=_pick(rng, self._noises) if rng.random() < 0.6 else None,
            snr_db=rng.uniform(7, 30),
            narrow=rng.random() < narrow_share,
            codec=str(rng.choice(["none", "ulaw", "adpcm", "clipped"], p=[0.88, 0.03, 0.06, 0.03])),
        )

    def not_speech(self, rng: np.random.Generator, length: int) -> Floats:
        """A noise, or a tone with harmonics, that swells and fades as speech does."""
        contour = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, 12), rng.random(12))
        if rng.random() < 0.6:
            noise = _pick(rng, self._noises)
            sound = np.resize(np.roll(noise, rng.integers(len(noise))), length)
        else:
            pitch_hz = rng.choice(np.geomspace(60, 2500, 200)) * (1 + rng.choice([0, 0.5]) * contour[::-1])
            phase = (np.cumsum(pitch_hz) / RATE % 1).astype(np.float32)
            sound = np.sin(2 * np.pi * phase) if rng.random() < 0.5 else phase - 0.5
        return (sound * contour ** rng.uniform(0.5, 4)).astype(np.float32)


def _pick(rng: np.random.Generator, choices: Sequence[Floats]) -> Floats:
    return choices[int(rng.integers(len(choices)))]


def _microphone(rng: np.random.Generator) -> Floats:
    """A smooth random response, often without its lowest or highest notes."""
    ripples = np.arange(1, 13)
    position = np.linspace(0, np.pi, len(_KNOTS_HZ))
    gains = 10 ** (rng.normal(0, 4 / ripples**0.7) @ np.cos(np.outer(ripples, position)) / 20)
    if rng.random() < 0.3:
        gains /= np.sqrt(1 + (rng.uniform(60, 300) / (_KNOTS_HZ + 10)) ** 4)
    if rng.random() < 0.15:
        gains /= np.sqrt(1 + (_KNOTS_HZ / rng.uniform(4500, 7500)) ** 24)
    return gains.astype(np.float32)
