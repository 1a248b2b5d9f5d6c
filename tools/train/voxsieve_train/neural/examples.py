"""Batches of freshly augmented speech for the embedder."""

from collections.abc import Sequence

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.features import HALF_HOPS, FrontEnd
from voxsieve_train.augment import Augmenter
from voxsieve_train.store import Voice

SPEEDS = (0.8, 0.9, 1.0, 1.1, 1.2)  # Each makes a new speaker of every voice.
FRAMES = 176
_SAMPLES = 15360  # For each half hop: enough for FRAMES rows of speech and a few pauses.
_NOT_SPEECH_SHARE = 0.015
_POOL = 4096
_FRESH_SHARE = 0.6  # The rest of a batch comes from the pool of recent examples, with new masks.


class Examples:
    """Class 0 is not speech; each voice has one further class for each speed."""

    def __init__(self, voices: Sequence[Voice], front: FrontEnd, augmenter: Augmenter, seed: int) -> None:
        self._voices, self._front, self._augmenter = voices, front, augmenter
        self._rng = np.random.default_rng(seed)
        self._odds = np.cumsum([voice.length**0.6 for voice in voices])
        self._pool: list[tuple[Floats, int]] = []
        self.half_hops = HALF_HOPS
        self.classes = 1 + len(voices) * len(SPEEDS)

    def _fresh(self) -> tuple[Floats, int]:
        rng, length = self._rng, _SAMPLES * self.half_hops
        while True:
            label, speed = 0, 1.0
            if rng.random() < _NOT_SPEECH_SHARE:
                samples = self._augmenter.not_speech(rng, length)
            else:
                index = int(self._odds.searchsorted(rng.random() * self._odds[-1]))
                variant, voice = int(rng.integers(len(SPEEDS))), self._voices[index]
                label, speed = 1 + index * len(SPEEDS) + variant, SPEEDS[variant]
                samples = voice.samples(int(rng.integers(voice.length)), int(length * speed))
            logs, speech = self._front.log_powers(self._augmenter.channel(rng)(samples, rng, speed))
            if len(speech.frames) > FRAMES // 3:
                frames = np.resize(speech.frames, FRAMES * self.half_hops // 2)
                return self._front.bands(logs, frames, self.half_hops), label

    def batch(self, size: int, masked: bool = True) -> tuple[Floats, Indices]:
        """(size, FRAMES, bands) inputs and their classes."""
        rng = self._rng
        reused = int(size * (1 - _FRESH_SHARE)) if len(self._pool) > _POOL else 0
        chosen = [self._pool.pop(rng.integers(len(self._pool))) for _ in range(reused)]
        fresh = [self._fresh() for _ in range(size - reused)]
        self._pool += fresh[: reused or size]
        bands = np.stack([example for example, _ in chosen + fresh])
        for example in bands if masked else ():
            band, frame = rng.integers(bands.shape[2]), rng.integers(FRAMES)
            example[:, band : band + rng.integers(9)] = 0
            example[frame : frame + rng.integers(12)] = 0
        return bands, np.array([label for _, label in chosen + fresh])
