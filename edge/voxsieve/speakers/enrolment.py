"""From recordings to a speaker's template and bits."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Words
from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.rooms import MAX_RESPONSE, coloured_noise, room_response, with_noise
from voxsieve.audio.samples import FRAMES_PER_S, RATE, Audio, to_mono
from voxsieve.errors import TooLittleSpeechError
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.speakers import bits, template
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import Voiceprint, measure

# Each copy's decay in s, direct path in dB, noise slope, and SNR in dB: a noisy desk, and two rooms.
_COPIES = ((0.15, 15.0, 1.0, 12.0), (0.4, -3.0, 2.0, 16.0), (0.6, -5.0, 1.0, 14.0))
_COPY_SHARE = 0.4  # Of a recording's weight.
_COPY_S = 30  # Copies are made of at most this much of a recording.
_BLOCK = 1 << 15
_LEAST_S = 0.2  # Of speech in a recording.
_OBSERVATION_S = 4


@dataclass(frozen=True, eq=False)
class Heard:
    """One recording, ready to add to a speaker."""

    label: str
    voiceprint: Voiceprint
    clipped: float  # The share of samples at the recording's extremes.
    observations: Sequence[Floats]  # Supervectors of its parts, for the pre-screen as printed.


def hear(model: Model, audio: Audio) -> Heard:
    """Measure one recording. One without speech is refused."""
    samples = to_mono(audio)
    features = model.features(samples)
    if features.speech_s < _LEAST_S:
        raise TooLittleSpeechError(f"{audio.label} holds no speech")
    voiceprint = measure(model, features)[0]
    if not voiceprint.is_speech(model):
        raise TooLittleSpeechError(f"{audio.label} holds sound, but no speech")
    if model.match.simulated_copies:
        voiceprint = _with_copies(model, voiceprint, excerpt(Audio(samples, RATE), _COPY_S).samples.ravel())
    observations = []
    if model.match.prescreen == "printed":
        for part in np.array_split(
            features.cepstra, max(2, len(features.cepstra) // (_OBSERVATION_S * FRAMES_PER_S))
        ):
            statistics = Statistics.of(model.gmm, model.gmm.align(part, model.match.best_gaussians))
            observations.append(statistics.supervector(model.match.relevance))
    raw = audio.samples
    clipped = (np.count_nonzero(raw == raw.max()) + np.count_nonzero(raw == raw.min())) / raw.size
    return Heard(audio.label, voiceprint, float(clipped), observations)


@cache
def _rooms() -> list[tuple[NDArray, Floats, float]]:
    """Each room's spectrum at `_BLOCK`, its noise, and the noise's level."""
    rng = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    return [
        (
            np.fft.rfft(room_response(rng, decay_s, direct_db), _BLOCK),
            coloured_noise(rng, 2 * RATE, slope),
            snr_db,
        )
        for decay_s, direct_db, slope, snr_db in _COPIES
    ]


def _with_copies(model: Model, clean: Voiceprint, samples: Floats) -> Voiceprint:
    """Blend in the recording as heard through simulated rooms. Its frame count stays the same."""
    step = _BLOCK - MAX_RESPONSE  # Overlap-save convolution.
    stretched = np.pad(samples, (MAX_RESPONSE, -len(samples) % step))
    spectra = np.fft.rfft(sliding_window_view(stretched, _BLOCK)[::step], norm="ortho")
    copies = []
    for room, noise, snr_db in _rooms():
        echoing: NDArray = np.fft.irfft(spectra * room, norm="ortho")[:, MAX_RESPONSE:].ravel()[
            : len(samples)
        ]
        features = model.features(with_noise(echoing, noise, snr_db))
        if features.speech_s >= _LEAST_S:
            copies.append(measure(model, features)[0])
    if not copies:
        return clean
    copy = reduce(operator.add, copies)
    weight = _COPY_SHARE * clean.statistics.counts.sum() / copy.statistics.counts.sum()
    statistics = clean.statistics * (1 - _COPY_SHARE) + copy.statistics * weight
    embedding = clean.embedding + (copy.embedding - clean.embedding) * _COPY_SHARE
    return Voiceprint(statistics, embedding, clean.colour, clean.quality, clean.speech_s)


def combine(
    model: Model, heard: Sequence[Heard], earlier: Templates | None = None
) -> tuple[Templates, Words]:
    """One template and its bits, from recordings and from the template that they add to."""
    voiceprints = [one.voiceprint for one in heard]
    observations = [part for one in heard for part in one.observations]
    if earlier is not None:
        voiceprints.append(template.unpack(model, earlier[0]))
        observations.append(voiceprints[-1].statistics.supervector(model.match.relevance))
    whole = reduce(operator.add, voiceprints)
    supervector = whole.statistics.supervector(model.match.relevance)
    words = bits.of_speaker(model, supervector, whole.statistics.counts, whole.embedding, observations)
    return template.pack(model, whole), words
