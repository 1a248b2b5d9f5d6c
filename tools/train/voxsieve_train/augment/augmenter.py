"""Draws random channels, from synthetic rooms and sounds and from recorded ones where folders are given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.decode import read
from voxsieve.audio.rooms import MAX_RESPONSE, coloured_noise, room_response
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.audio.sources import recordings_in
from voxsieve.errors import OptionError
from voxsieve_train.augment import codecs, sounds
from voxsieve_train.augment.channel import Channel, Sound, filtered, stretch
from voxsieve_train.store import Voice

# The share of channels that have each thing.
_ROOM, _NOISE, _VOICES, _MUSIC, _CHIME, _NARROW = 0.6, 0.5, 0.22, 0.12, 0.06, 0.13
_SYNTHETIC_ROOMS = 1000
_MAX_FILES, _MAX_SOUND_S = 500, 60
_CODECS, _CODEC_EDGES = list(codecs.SHARES), np.cumsum(list(codecs.SHARES.values()))[:-1]


def _recordings(folder: Path | None, most_s: int = _MAX_SOUND_S) -> list[Floats]:
    if folder is None:
        return []
    paths = recordings_in(folder)
    if not paths:
        raise OptionError(f"{folder} holds no recordings")
    found = (to_mono(read(path))[: most_s * RATE].copy() for path in paths[:: -(-len(paths) // _MAX_FILES)])
    return [samples for samples in found if samples.any()]


def _pick(rng: np.random.Generator, choices: Sequence[Floats]) -> Floats:
    return choices[int(rng.integers(len(choices)))]


class Augmenter:
    """`noise` and `music` hold no speech; `ambience` may. Other people's speech is drawn from `voices`."""

    def __init__(
        self,
        rooms: Path | None = None,
        noise: Path | None = None,
        music: Path | None = None,
        ambience: Path | None = None,
        seed: int = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        starts = [(room, max(0, int(np.abs(room).argmax()) - 8)) for room in _recordings(rooms, 2)]
        self._measured = [room[start : start + MAX_RESPONSE] for room, start in starts]
        self._synthetic = [
            room_response(rng, rng.uniform(0.15, 0.9), rng.uniform(-12, 8)) for _ in range(_SYNTHETIC_ROOMS)
        ]
        self._noises = _recordings(noise) + [
            coloured_noise(rng, 8 * RATE, s) for s in np.linspace(0, 2.5, 12)
        ]
        self._ambience = _recordings(ambience) or self._noises
        self._music = _recordings(music) or [
            np.concatenate([sounds.chime(rng) for _ in range(12)]) for _ in range(8)
        ]
        self.voices: Sequence[Voice] = ()

    def channel(self, rng: np.random.Generator, length: int = 8 * RATE) -> Channel:
        """Other voices in it repeat after `length` samples."""
        backgrounds = []
        if rng.random() < _NOISE:
            backgrounds.append(Sound(self.noise(rng), rng.uniform(7, 30)))
        kind = rng.random()
        if kind < _MUSIC:
            backgrounds.append(Sound(self.music(rng), rng.uniform(5, 22)))
        elif kind < _MUSIC + _VOICES and self.voices:
            count = int(rng.choice([1, 1, 1, 2, 3, 4, 6]))
            backgrounds.append(Sound(self.babble(rng, count, length), rng.uniform(7, 22)))
        return Channel(
            room=self.room(rng) if rng.random() < _ROOM else None,
            gains=sounds.microphone(rng),
            backgrounds=tuple(backgrounds),
            chime=self.chime(rng) if rng.random() < _CHIME else None,
            band_hz=self.narrow_band(rng) if rng.random() < _NARROW else None,
            codec=_CODECS[_CODEC_EDGES.searchsorted(rng.random())],
        )

    def room(self, rng: np.random.Generator) -> Floats:
        return _pick(rng, self._measured if self._measured and rng.random() < 0.3 else self._synthetic)

    def noise(self, rng: np.random.Generator) -> Floats:
        return _pick(rng, self._ambience if rng.random() < 0.25 else self._noises)

    def music(self, rng: np.random.Generator) -> Floats:
        return _pick(rng, self._music)

    def babble(self, rng: np.random.Generator, count: int, length: int) -> Floats:
        """`count` voices at once, half of the time from across a room."""
        chosen = (self.voices[i] for i in rng.integers(len(self.voices), size=count))
        mixed = np.sum([voice.samples(int(rng.integers(voice.length)), length) for voice in chosen], axis=0)
        return filtered(mixed, self.room(rng), sounds.microphone(rng)) if rng.random() < 0.5 else mixed

    def chime(self, rng: np.random.Generator) -> Sound:
        """Synthetic notes, or a snatch of music or noise, and then a short pause."""
        if rng.random() < 0.65:
            samples = sounds.chime(rng)
        else:
            source = _pick(rng, self._music if rng.random() < 0.6 else self._noises)
            samples = stretch(source, int(rng.uniform(0.15, 0.8) * RATE), rng)
        samples = np.pad(samples, (0, int(rng.uniform(0, 0.15) * RATE)))
        return Sound(
            filtered(samples, self.room(rng) if rng.random() < 0.4 else None, None), rng.uniform(-12, 12)
        )

    @staticmethod
    def narrow_band(rng: np.random.Generator) -> tuple[float, float]:
        """A telephone's band, or all that a rate of 8 kHz holds."""
        return (
            (rng.uniform(200, 340), rng.uniform(3200, 3800))
            if rng.random() < 0.55
            else (0, rng.uniform(3600, 4000))
        )

    def not_speech(self, rng: np.random.Generator, length: int) -> Floats:
        """Music, chimes, or a noise or a tone that swells and fades as speech does."""
        kind = rng.random()
        if kind < 0.2:
            return stretch(self.music(rng), length, rng)
        if kind < 0.3:
            return np.resize(self.chime(rng).samples, length)
        contour = np.interp(np.linspace(0, 1, length), np.linspace(0, 1, 12), rng.random(12)).astype(
            np.float32
        )
        sound = (
            stretch(_pick(rng, self._noises), length, rng) if kind < 0.75 else sounds.tone(rng, contour[::-1])
        )
        return sound * contour ** np.float32(rng.uniform(0.5, 4))
