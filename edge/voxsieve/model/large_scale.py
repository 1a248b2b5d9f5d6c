"""What a large model's cosines are worth, measured on the demo's synthetic voices when a gallery takes it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.decode import read_demo
from voxsieve.audio.rooms import coloured_noise, room_response, with_noise
from voxsieve.audio.samples import RATE
from voxsieve.model.large import unit
from voxsieve_models import DEMO

_VOICES = ("enroll/john", "enroll/ljspeech", "stranger")
_SPEEDS = (0.84, 1.0, 1.19)  # Each makes another speaker of a voice.
_CLIP_S = 3
# `same`, `different` and `spread` of 3D-Speaker's CAM++ for Chinese and English ("advanced"), whose scale
# the rule is written in. Its exports differ in their bytes, so it is known by these.
_CAMPPLUS = (0.560, -0.131, 0.177)
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Scale:
    """Cosines are taken without two directions: what all voices share, and what a telephone's band adds."""

    common: Floats
    band: Floats
    same: float  # The mean cosine of one speaker, through two channels.
    different: float  # That of two speakers, through one.
    spread: float  # Its standard deviation.

    @classmethod
    def measure(cls, embed: Callable[[Floats], Floats]) -> "Scale":
        enrolled, *heard = np.array([[embed(clip) for clip in clips] for clips in _reference()]).swapaxes(
            0, 1
        )
        clean, narrow, _ = heard
        common = unit(clean.mean(axis=0))
        band = unit(_without(unit(_without(narrow, common)).mean(axis=0), common))
        unscaled = cls(common, band, 1, 0, 0)
        voice = np.arange(len(clean)) // len(_SPEEDS)
        same = [unscaled.split(one)[0] @ unscaled.split(enrolled)[0].T for one in heard]
        others = [(rest := unscaled.split(one)[0]) @ rest.T for one in heard]
        different = np.array(others)[:, voice[:, None] != voice]
        same_mean = np.mean([one.diagonal() for one in same])
        return cls(common, band, float(same_mean), float(different.mean()), float(different.std()))

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Scale":
        common, band = np.array([fields["common"], fields["band"]], np.float32)
        numbers = [float(fields[name]) for name in ("same", "different", "spread")]
        if common.ndim != 1 or not (np.abs([*common, *band, *numbers]) < 1.01).all():
            raise ValueError("the scale of its large model is out of range")
        return cls(common, band, *numbers)

    def fields(self) -> dict[str, Any]:
        return {name: np.round(np.float64(value), 5).tolist() for name, value in asdict(self).items()}

    @cached_property
    def known(self) -> bool:
        """Whether this is the model that the rule was measured with."""
        return np.allclose((self.same, self.different, self.spread), _CAMPPLUS, rtol=0, atol=_TOLERANCE)

    @property
    def _gain(self) -> float:
        return (_CAMPPLUS[0] - _CAMPPLUS[1]) / max(self.same - self.different, 0.05)

    @property
    def excess_spread(self) -> float:
        """How much more than CAM++'s its cosines of different speakers scatter, on CAM++'s scale."""
        return max(0.0, self.spread * self._gain - _CAMPPLUS[2])

    @property
    def weight(self) -> float:
        """What a difference between its cosines is worth, beside one between CAM++'s."""
        return (_CAMPPLUS[2] / (_CAMPPLUS[2] + self.excess_spread)) ** 2

    def split(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Unit vectors without the two directions, and how far each lay along the band's."""
        rest = unit(_without(embeddings, self.common))
        return unit(_without(rest, self.band)), rest @ self.band

    def compare(self, probe: Floats, centres: Floats) -> tuple[Floats, Floats]:
        """The cosine with each centre, on CAM++'s scale; and how much of a narrow band the two share."""
        (mine, my_band), (theirs, their_band) = self.split(probe), self.split(centres)
        cosines = theirs @ mine
        if not self.known:
            cosines = _CAMPPLUS[1] + (cosines - self.different) * self._gain
        return cosines, np.maximum(my_band * their_band, 0)


def _without(vectors: Floats, direction: Floats) -> Floats:
    return vectors - (vectors @ direction)[..., None] * direction


def _reference() -> list[list[Floats]]:
    """For each speaker: a clip to enrol; and another as it is, through a telephone's band, and in a room."""
    import soxr

    rng = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    size = 1 << 16
    room, noise = np.fft.rfft(room_response(rng, 0.5, -4), size) / 4, coloured_noise(rng, 2 * RATE, 1)
    hz = np.fft.rfftfreq(size, 1 / RATE)
    speakers = []
    for voice in _VOICES:
        clips = [read_demo(DEMO / voice / f"{number}.opus").samples for number in (2, 1)]
        for speed in _SPEEDS:
            enrolled, clean = (soxr.resample(clip, RATE * speed, RATE)[: _CLIP_S * RATE] for clip in clips)
            spectra = np.fft.rfft(clean, size) * np.array([(hz >= 300) & (hz <= 3400), room])
            narrow, echoing = np.fft.irfft(spectra)[:, : len(clean)].astype(np.float32)
            speakers.append(
                [enrolled, clean, np.round(narrow * 2**15) / 2**15, with_noise(echoing, noise, 15)]
            )
    return speakers
