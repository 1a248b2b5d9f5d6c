"""Batches of freshly augmented speech for the embedder."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.samples import HOP, RATE
from voxsieve.frontend.features import FrontEnd
from voxsieve_train.augment import pitch
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.augment.channel import filtered
from voxsieve_train.neural.layout import SETTINGS
from voxsieve_train.store import Voice

SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.2)  # Each makes a new speaker of every voice.
ROWS = 200  # 3 s of speech.
_SAMPLES = 61440  # Enough for those rows and a few pauses.
_LEAST_SAMPLES = 6 * RATE
_FULL_SAMPLES = 60 * RATE  # A voice is drawn more often the longer it is, up to this.
_NOT_SPEECH_SHARE = 0.015
# The share of examples at another pitch, and the deviation in semitones of all of it and of its contour.
_PITCH_SHARE, _PITCH_OFFSET, _PITCH_CONTOUR = 0.4, 1.8, 1.0
_PAUSE = 10**-3.5  # Of the talker's peak power. A frame this faint counts half as the talker's.
_POOL = 4096
_FRESH_SHARE = 0.5  # The rest of a batch comes from the pool of recent examples.


class Batch(NamedTuple):
    bands: Floats  # (examples, ROWS, bands)
    classes: Indices
    talker: Floats  # (examples, ROWS / stride): the talker's share of each output frame's power.


def _frame_powers(samples: Floats) -> Floats:
    """With the lowest notes damped, since a rumble hides little of a voice."""
    hops = (samples[1:] - np.float32(0.8) * samples[:-1])[: (len(samples) - 1) // HOP * HOP].reshape(-1, HOP)
    return np.einsum("ij,ij->i", hops, hops)[1:]


class Examples:
    """Class 0 is not speech; each voice has one further class for each speed."""

    def __init__(self, voices: Sequence[Voice], front: FrontEnd, augmenter: Augmenter, seed: int) -> None:
        self._voices = [voice for voice in voices if voice.length >= _LEAST_SAMPLES] or voices
        self._front, self._augmenter = front, augmenter
        self._rng = np.random.default_rng(seed)
        self._odds = np.cumsum([min(voice.length, _FULL_SAMPLES) * voice.weight for voice in self._voices])
        self._pool: list[tuple[Floats, int, Floats]] = []
        self.classes = 1 + len(self._voices) * len(SPEEDS)

    def resume(self, step: int) -> None:
        """Draw other examples than a run from the start did."""
        self._rng = np.random.default_rng([step, int(self._rng.integers(1 << 32))])

    def of_each_class(self) -> Iterator[Floats]:
        """The bands of a few seconds of each class as it was recorded, in the order of their numbers."""

        def bands(samples: Floats) -> Floats:
            logs, speech = self._front.log_powers(samples)
            return self._front.bands(
                logs, speech.frames if len(speech.frames) > ROWS else np.arange(len(logs))
            )

        yield bands(self._augmenter.not_speech(self._rng, _LEAST_SAMPLES))
        for voice in self._voices:
            pieces = (voice.samples(i * voice.length // 4, _LEAST_SAMPLES // 4) for i in range(4))
            samples = np.concatenate(list(pieces))
            yield from (bands(filtered(samples, None, None, speed)) for speed in SPEEDS)

    def _fresh(self) -> tuple[Floats, int, Floats]:
        rng = self._rng
        while True:
            channel = self._augmenter.channel(rng, _SAMPLES)
            if rng.random() < _NOT_SPEECH_SHARE:
                label, channel = 0, replace(channel, backgrounds=())
                talker, rest = channel.sources(self._augmenter.not_speech(rng, _SAMPLES), rng)
                talker, rest = np.zeros_like(talker), talker + rest
            else:
                index = int(self._odds.searchsorted(rng.random() * self._odds[-1]))
                variant, voice = int(rng.integers(len(SPEEDS))), self._voices[index]
                label, speed = 1 + index * len(SPEEDS) + variant, SPEEDS[variant]
                samples = voice.samples(int(rng.integers(voice.length)), round(_SAMPLES * speed))
                if rng.random() < _PITCH_SHARE:
                    semitones = rng.normal(0, _PITCH_OFFSET) + rng.normal(0, _PITCH_CONTOUR, 4)
                    samples = pitch.shifted(samples, semitones.clip(-7, 7).astype(np.float32))
                talker, rest = channel.sources(samples, rng, speed)
            logs, speech = self._front.log_powers(channel.recorded(talker, rest, rng))
            if len(speech.frames) > ROWS // 2:
                frames = np.resize(speech.frames, ROWS * self._front.settings.embedder_half_hops // 2)
                own, other = (
                    _frame_powers(source)[frames].reshape(ROWS // SETTINGS.stride, -1).mean(axis=1)
                    for source in (talker, rest)
                )
                return (
                    self._front.bands(logs, frames),
                    label,
                    own / (own + other + _PAUSE * own.max() + 1e-20),
                )

    def batch(self, size: int, masked: bool = True) -> Batch:
        rng = self._rng
        reused = int(size * (1 - _FRESH_SHARE)) if len(self._pool) > _POOL else 0
        chosen = [self._pool.pop(rng.integers(len(self._pool))) for _ in range(reused)]
        fresh = [self._fresh() for _ in range(size - reused)]
        self._pool += fresh[: reused or size]
        batch = Batch(*map(np.array, zip(*chosen, *fresh, strict=True)))
        for example in batch.bands[::2] if masked else ():
            band, row = rng.integers(example.shape[1]), rng.integers(ROWS)
            example[:, band : band + rng.integers(9)] = 0
            example[row : row + rng.integers(8)] = 0
        return batch
