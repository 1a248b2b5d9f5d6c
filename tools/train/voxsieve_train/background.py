"""The GMM side of a model: the background model, the population mean, and the NAP basis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, padded, quantise
from voxsieve.audio.samples import HOP, RATE
from voxsieve.frontend.features import front_end
from voxsieve.model.embedder import Embedder
from voxsieve.model.extractor import Extractor
from voxsieve.model.gmm import Gmm
from voxsieve.model.nap import NapBasis
from voxsieve.model.statistics import Statistics
from voxsieve.settings import Preset
from voxsieve_train import em
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.batch import in_parallel, progress
from voxsieve_train.corpus import CorpusError
from voxsieve_train.store import Voice

_PIECE = 5 * RATE  # Samples that are normalised together, about as in a query.
_SHARED_VOICE = 0.4
_LEAST_FRAMES = 10  # For each Gaussian.
_POPULATION_SAMPLES = 30 * RATE
_NAP_PASSES, _NAP_GROUPS, _GROUP = 3, 1500, 4


@dataclass(frozen=True)
class Recipe:
    preset: Preset
    order: int = 256
    iterations: int = 20
    frames: int = 500_000  # The most that EM sees, which bounds its memory.
    speaker_cap_s: float = 60.0  # The most speech that one speaker gives.
    nap_rank: int = 32
    augmenter: Augmenter | None = None
    seed: int = 0
    jobs: int = -1
    embedder: Embedder | None = None  # It chooses the frames that the GMM gets.

    @property
    def features(self) -> Extractor:
        return Extractor(front_end(self.preset.front), self.embedder)

    def cepstra(self, samples: Floats, rng: np.random.Generator, simulated_share: float) -> Floats:
        if self.augmenter and rng.random() < simulated_share:
            samples = self.augmenter.channel(rng, _PIECE)(samples, rng)
        return self.features(samples).cepstra

    def supervector(self, gmm: Gmm, cepstra: Floats) -> Floats:
        match = self.preset.match
        return Statistics.of(gmm, gmm.align(cepstra, match.best_gaussians)).supervector(match.relevance)


def sample_frames(voices: Sequence[Voice], recipe: Recipe) -> Floats:
    """At most `recipe.frames` padded frames in random order, with each speaker's share capped."""
    lengths = [min(voice.length, int(recipe.speaker_cap_s * RATE)) for voice in voices]
    share = recipe.frames * HOP / np.dot(lengths, [voice.weight for voice in voices])

    def frames_of(index: int) -> Floats:
        rng, voice = np.random.default_rng([recipe.seed, 0, index]), voices[index]
        pieces = max(1, round(lengths[index] / _PIECE))
        starts = np.arange(pieces) * (voice.length // pieces)
        samples = (voice.samples(int(start), max(1, lengths[index] // pieces)) for start in starts)
        cepstra = np.concatenate([recipe.cepstra(piece, rng, 0.5) for piece in samples])
        return cepstra[rng.random(len(cepstra)) < share * voice.weight]

    frames, count = np.empty((recipe.frames, padded(recipe.preset.front.dimensions)), np.float32), 0
    for found in in_parallel(frames_of, range(len(voices)), "features", recipe.jobs):
        kept = found[: len(frames) - count]
        frames[count : count + len(kept)], count = kept, count + len(kept)
    rows = frames[:count].view(f"V{frames.strides[0]}").ravel()
    np.random.default_rng(recipe.seed).shuffle(rows)
    return frames[:count]


def fit_gmm(voices: Sequence[Voice], recipe: Recipe) -> Gmm:
    frames = sample_frames(voices, recipe)
    if len(frames) < _LEAST_FRAMES * recipe.order:
        raise CorpusError(
            f"{len(frames)} frames of speech are too few for {recipe.order} Gaussians; "
            "add recordings, or lower --components"
        )
    steps = em.fit(
        frames, recipe.preset.front.dimensions, recipe.order, recipe.iterations, recipe.seed, recipe.jobs
    )
    *_, (gmm, _) = progress(steps, "EM", len(em.orders(recipe.order, recipe.iterations)))
    return gmm


def population_mean(gmm: Gmm, voices: Sequence[Voice], recipe: Recipe) -> Floats:
    """μ: the mean of the speakers' supervectors."""

    def supervector(voice: Voice) -> Floats:
        samples = voice.samples(0, min(voice.length, _POPULATION_SAMPLES))
        return recipe.supervector(gmm, recipe.features(samples).cepstra)

    summed = sum(
        in_parallel(supervector, voices, "population mean", recipe.jobs), np.zeros(gmm.centres.shape)
    )
    return (summed / len(voices)).astype(np.float32)


def nap_basis(gmm: Gmm, voices: Sequence[Voice], recipe: Recipe) -> NapBasis:
    """The main directions in which a speaker's supervector moves with the words and the channel.

    A part of the variation between speakers counts too (`_SHARED_VOICE`), so that what very many voices
    share does not make strangers look alike. Subspace iteration on fresh samples finds the directions
    without holding the samples or their covariance.
    """
    size, rank = gmm.centres.size, recipe.nap_rank
    if not rank:
        return NapBasis(*quantise(np.zeros((0, size))))
    voices = [voice for voice in voices if voice.length > 1.5 * _PIECE] or voices
    groups = min(_NAP_GROUPS, 8 * len(voices))
    odds = np.cumsum([min(voice.length, _GROUP * _PIECE) * voice.weight for voice in voices])
    basis = np.random.default_rng(recipe.seed).standard_normal((size, 3 * rank), np.float32)

    def deviations(draw: int) -> Floats:
        rng = np.random.default_rng([recipe.seed, 1, draw])
        voice = voices[int(odds.searchsorted(rng.random() * odds[-1]))]
        starts = (rng.integers(voice.length) + np.arange(_GROUP) * voice.length // _GROUP) % voice.length
        pieces = (recipe.cepstra(voice.samples(int(start), _PIECE), rng, 0.6) for start in starts)
        scaled = (
            np.array([recipe.supervector(gmm, piece) for piece in pieces]) * np.sqrt(gmm.weights)[:, None]
        )
        return (scaled - (1 - _SHARED_VOICE) * scaled.mean(axis=0)).reshape(_GROUP, size)

    for turn in range(_NAP_PASSES):
        image, held = np.zeros_like(basis), []
        draws = range(turn * groups, (turn + 1) * groups)
        for done, rows in enumerate(in_parallel(deviations, draws, f"NAP {turn + 1}", recipe.jobs), 1):
            held.append(rows)
            if len(held) == 16 or done == groups:
                block, held = np.concatenate(held), []
                image += block.T @ (block @ basis)
        basis = np.linalg.svd(image, full_matrices=False)[0]
    return NapBasis(*quantise(basis.T[:rank]))
