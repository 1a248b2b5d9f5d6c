"""Synthetic sounds and responses: wake chimes, tones and microphones."""

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE

KNOTS_HZ = 700 * np.expm1(np.linspace(0, np.log1p(RATE / 2 / 700), 96))
_RIPPLES = np.arange(1, 13)
_RIPPLE_SHAPES = np.cos(np.outer(_RIPPLES, np.linspace(0, np.pi, len(KNOTS_HZ))))


def band_pass(rng: np.random.Generator) -> Floats:
    """A telephone's band at `KNOTS_HZ`, with the sloping edges of an analogue filter."""
    low, high, power = rng.uniform(200, 350), rng.uniform(3000, 3800), 2 * rng.integers(4, 9)
    return (((1 + (low / (KNOTS_HZ + 10)) ** power) * (1 + (KNOTS_HZ / high) ** power)) ** -0.5).astype(
        np.float32
    )


def microphone(rng: np.random.Generator) -> Floats:
    """A smooth random response at `KNOTS_HZ`, often without its lowest or highest notes."""
    gains = 10 ** (rng.normal(0, 4 / _RIPPLES**0.7) @ _RIPPLE_SHAPES / 20)
    if rng.random() < 0.3:
        gains /= np.sqrt(1 + (rng.uniform(60, 300) / (KNOTS_HZ + 10)) ** 4)
    if rng.random() < 0.15:
        gains /= np.sqrt(1 + (KNOTS_HZ / rng.uniform(4500, 7500)) ** 24)
    return gains.astype(np.float32)


def chime(rng: np.random.Generator) -> Floats:
    """One to four notes of a bell, a beeper or a glide, within a second."""
    length, notes = int(rng.uniform(0.15, 0.9) * RATE), int(rng.integers(1, 5))
    count = int(rng.integers(1, 7))
    partials = np.arange(1, count + 1) ** (1.0 if rng.random() < 0.6 else rng.uniform(1.1, 1.6))
    decay_per_s, glide = rng.choice([0, rng.uniform(3, 25)]), rng.choice([0, 0, rng.uniform(-0.6, 1.5)])
    base_hz, rolloff, chord = 200 * 12 ** rng.random(), rng.uniform(0.5, 2.5), rng.random() < 0.2
    sound = np.zeros(length, np.float32)
    for note in range(notes):
        start = 0 if chord else note * length // notes
        time_s = (
            np.arange(length - start if decay_per_s or chord else length // notes, dtype=np.float32) / RATE
        )
        pitch_hz = base_hz * 2 ** (rng.integers(-5, 8) / 12)
        phase = np.float32(2 * np.pi * pitch_hz) * time_s * (1 + np.float32(glide / 2) * time_s)
        envelope = np.exp(np.float32(-decay_per_s) * time_s) * np.minimum(
            1, 150 * np.minimum(time_s, time_s[::-1])
        )
        for partial in partials[partials * pitch_hz < 7500].astype(np.float32):
            sound[start : start + len(time_s)] += np.sin(phase * partial) * envelope / partial**rolloff
    return sound


def tone(rng: np.random.Generator, contour: Floats) -> Floats:
    """A sine or a sawtooth, whose pitch is steady or follows `contour`."""
    pitch_hz = 60 * (2500 / 60) ** rng.random() * (1 + rng.choice([0, 0.5]) * contour)
    phase = (np.cumsum(pitch_hz) / RATE % 1).astype(np.float32)
    return np.sin(2 * np.pi * phase) if rng.random() < 0.5 else phase - 0.5
