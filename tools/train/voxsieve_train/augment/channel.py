"""One recording set-up: a room, a microphone, what else is audible there, a band and a codec."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE
from voxsieve_train.augment import codecs
from voxsieve_train.augment.sounds import KNOTS_HZ

_BLOCK = 2560  # Transforms are a multiple of this long, which keeps them quick at every tenth of speed.


@dataclass(frozen=True, eq=False)
class Sound:
    samples: Floats
    snr_db: float  # The talker's level over this sound's.

    def under(self, talker: Floats, samples: Floats) -> Floats:
        """Some of this sound's `samples`, scaled to their level beside `talker`."""
        ratio = (talker @ talker / len(talker)) / (samples @ samples / len(samples) + 1e-20)
        return samples * np.float32(np.sqrt(ratio) * 10 ** (-self.snr_db / 20))


@dataclass(frozen=True, eq=False)
class Channel:
    """Recordings that pass through the same channel share a set-up. The default changes nothing."""

    room: Floats | None = None
    gains: Floats | None = None  # The microphone's response at `KNOTS_HZ`.
    backgrounds: tuple[Sound, ...] = ()  # Each recording gets another stretch of these.
    chime: Sound | None = None  # Stands before each recording, exactly the same.
    band_hz: tuple[float, float] | None = None
    codec: codecs.Codec = codecs.unchanged

    def __call__(self, samples: Floats, rng: np.random.Generator, speed: float = 1.0) -> Floats:
        """`samples` as heard through the channel. A `speed` (in tenths) also shifts the voice."""
        return self.recorded(*self.sources(samples, rng, speed), rng)

    def sources(self, samples: Floats, rng: np.random.Generator, speed: float = 1.0) -> tuple[Floats, Floats]:
        """The talker and everything else, as they reach the microphone."""
        talker = filtered(samples, self.room, self.gains, speed)
        lead = len(self.chime.samples) if self.chime else 0
        rest = np.zeros(lead + len(talker), np.float32)
        for sound in self.backgrounds:
            rest += sound.under(talker, stretch(sound.samples, len(rest), rng))
        if self.chime:
            rest[:lead] += self.chime.under(talker, self.chime.samples)
            talker = np.pad(talker, (lead, 0))
        return talker, rest

    def recorded(self, talker: Floats, rest: Floats, rng: np.random.Generator) -> Floats:
        heard = talker + rest
        if self.band_hz:
            size = _size(len(heard))
            spectrum = fft.rfft(heard, size)
            low, high = (int(edge * size / RATE) for edge in self.band_hz)
            spectrum[:low] *= np.linspace(0, 1, low, dtype=np.float32) ** rng.choice([2, 4, 8, 60])
            spectrum[high:] = 0
            heard = fft.irfft(spectrum, size)[: len(heard)]
        return self.codec(heard * np.float32(0.5 / (np.abs(heard).max() + 1e-20)), rng)


def _size(length: int) -> int:
    return _BLOCK * fft.next_fast_len(-(-length // _BLOCK), real=True)


def filtered(samples: Floats, room: Floats | None, gains: Floats | None, speed: float = 1.0) -> Floats:
    """`samples` at `speed`, through a room's response and a microphone's."""
    if room is None and gains is None and speed == 1:
        return samples
    length = int(len(samples) / speed)
    size = _size(length)
    spectrum = np.zeros(size // 2 + 1, np.complex64)
    kept = fft.rfft(samples, round(size * speed))[: len(spectrum)]
    spectrum[: len(kept)] = kept
    if room is not None:
        spectrum *= fft.rfft(room, size)
    if gains is not None:
        spectrum[:-1] *= np.repeat(gains[:-1], np.diff(np.rint(KNOTS_HZ * size / RATE).astype(int)))
    return fft.irfft(spectrum, size)[:length]


def stretch(samples: Floats, length: int, rng: np.random.Generator) -> Floats:
    """`length` samples from a random place on. A shorter sound is looped."""
    if len(samples) < length:
        return np.resize(np.roll(samples, rng.integers(len(samples))), length)
    start = rng.integers(len(samples) - length + 1)
    return samples[start : start + length]
