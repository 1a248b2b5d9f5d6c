"""From recordings to a speaker's template and bits."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Words
from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.rooms import MAX_RESPONSE, coloured_noise, room_response, with_noise
from voxsieve.audio.samples import FRAMES_PER_S, RATE, Audio, to_mono
from voxsieve.errors import TooLittleSpeechError
from voxsieve.model.extractor import Features
from voxsieve.model.gmm import Alignment
from voxsieve.model.model import Model
from voxsieve.model.statistics import Statistics
from voxsieve.settings import SimulatedRoom
from voxsieve.speakers import bits, template
from voxsieve.speakers.template import Templates
from voxsieve.speakers.voiceprint import Voiceprint, is_speech, measure

_BLOCK = 1 << 15
_LEAST_S = 0.2  # Of speech in a recording.
_KEPT_FRAMES = 400  # Of a recording's alignment: enough to compare it with others by LLR.


@dataclass(frozen=True, eq=False)
class Analysed:
    """One recording, ready to add to a speaker, and to compare with others."""

    label: str
    voiceprint: Voiceprint  # With the simulated copies blended in.
    clipped: float  # The share of samples at the recording's extremes.
    observations: Sequence[Floats]  # Supervectors of its parts, for the pre-screen as printed.
    # The recording itself, as `Probe.of` takes it. Only some frames are kept.
    as_probe: tuple[Voiceprint, Alignment, Features]


def analyse(model: Model, audio: Audio) -> Analysed:
    """Measure one recording. One without speech is refused."""
    samples = to_mono(audio)
    features = model.features(samples)
    if features.speech_s < _LEAST_S:
        raise TooLittleSpeechError(f"{audio.label} holds no speech")
    if not is_speech(model, features):
        raise TooLittleSpeechError(f"{audio.label} holds sound, but no speech")
    voiceprint, alignment = measure(model, features)
    alignment = alignment.thinned(_KEPT_FRAMES)
    as_probe = voiceprint, alignment, replace(features, cepstra=alignment.frames)
    if model.match.simulated_copies:
        short = excerpt(Audio(samples, RATE), model.match.copy_s)
        voiceprint = _with_copies(model, voiceprint, short.samples.ravel())
    observations = []
    if model.match.prescreen == "printed":
        for part in np.array_split(
            features.cepstra, max(2, len(features.cepstra) // (model.match.observation_s * FRAMES_PER_S))
        ):
            statistics = Statistics.of(model.gmm, model.gmm.align(part, model.match.best_gaussians))
            observations.append(statistics.supervector(model.match.relevance))
    raw = audio.samples
    clipped = (np.count_nonzero(raw == raw.max()) + np.count_nonzero(raw == raw.min())) / raw.size
    return Analysed(audio.label, voiceprint, float(clipped), observations, as_probe)


@cache
def _rooms(rooms: tuple[SimulatedRoom, ...]) -> list[tuple[NDArray, Floats, float]]:
    """Each room's spectrum at `_BLOCK`, its noise, and the noise's level."""
    rng = np.random.RandomState(0)  # Unlike Generator's, its stream is the same in every NumPy.
    return [
        (
            np.fft.rfft(room_response(rng, room.decay_s, room.direct_db), _BLOCK),
            coloured_noise(rng, 2 * RATE, room.noise_slope),
            room.snr_db,
        )
        for room in rooms
    ]


def _with_copies(model: Model, clean: Voiceprint, samples: Floats) -> Voiceprint:
    """Blend in the recording as heard through simulated rooms. Its frame count stays the same."""
    step = _BLOCK - MAX_RESPONSE  # Overlap-save convolution.
    stretched = np.pad(samples, (MAX_RESPONSE, -len(samples) % step))
    spectra = np.fft.rfft(sliding_window_view(stretched, _BLOCK)[::step], norm="ortho")
    copies = []
    for room, noise, snr_db in _rooms(model.match.rooms):
        echoing: NDArray = np.fft.irfft(spectra * room, norm="ortho")[:, MAX_RESPONSE:].ravel()[
            : len(samples)
        ]
        features = model.features(with_noise(echoing, noise, snr_db))
        if features.speech_s >= _LEAST_S and len(features.cepstra):
            copies.append(measure(model, features)[0])
    if not copies:
        return clean
    copy, share = reduce(operator.add, copies), model.match.copy_share
    weight = share * clean.statistics.counts.sum() / copy.statistics.counts.sum()
    statistics = clean.statistics * (1 - share) + copy.statistics * weight
    embedding = clean.embedding + (copy.embedding - clean.embedding) * share
    return Voiceprint(statistics, embedding, clean.ltas, clean.quality, clean.speech_s)


def pooled(recordings: Sequence[Analysed]) -> tuple[Voiceprint, list[Floats]]:
    """The voiceprint of all the recordings, and their observations."""
    whole = reduce(operator.add, (one.voiceprint for one in recordings))
    return whole, [part for one in recordings for part in one.observations]


def combine(model: Model, recordings: Sequence[Analysed]) -> tuple[Templates, Words]:
    """A new speaker's template and bits."""
    whole, observations = pooled(recordings)
    supervector = whole.statistics.supervector(model.match.relevance)
    words = bits.of_speaker(model, supervector, whole.statistics.counts, whole.embedding, observations)
    return template.pack(model, whole), words
