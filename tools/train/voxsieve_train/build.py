"""Whole models: each part trained in turn, and the decision fitted last."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from voxsieve.audio.samples import RATE, to_mono
from voxsieve.commands.console import note
from voxsieve.errors import OptionError
from voxsieve.frontend.features import front_end
from voxsieve.model.embedder import Embedder
from voxsieve.model.model import Model
from voxsieve.settings import FrontEndSettings
from voxsieve_train import background
from voxsieve_train.augment.augmenter import Augmenter
from voxsieve_train.background import Recipe
from voxsieve_train.batch import skipping_bad
from voxsieve_train.calibration import fit, trials
from voxsieve_train.calibration.trials import Clips, SpeakerSet
from voxsieve_train.corpus import CorpusError, read_corpus
from voxsieve_train.store import Voice

_LEAST_SAMPLES = 6 * RATE  # Of a speaker in the calibration.
_MOST_USABLE, _MOST_OF_A_SITE = 240, 56
_FEWEST_HELD_OUT, _HELD_OUT_SHARE = 20, 0.25


def usable(voices: Sequence[Voice]) -> list[Voice]:
    """The voices that a calibration can use: those with the most speech, if there is enough."""
    longest = sorted(voices, key=lambda voice: -voice.length)[:_MOST_USABLE]
    found = [voice for voice in longest if voice.length >= _LEAST_SAMPLES]
    if len(found) < 2:
        raise CorpusError(
            f"a model needs at least two speakers with {_LEAST_SAMPLES // RATE} s of speech each"
        )
    return found


def split(voices: Sequence[Voice], seed: int) -> tuple[list[Voice], list[Voice]]:
    """(training, calibration) voices. They differ, unless the corpus is too small to spare any."""
    candidates = usable(voices)
    count = int(_HELD_OUT_SHARE * len(candidates))
    if count < _FEWEST_HELD_OUT:
        note("the corpus is too small to hold speakers out, so the threshold gets a wide safety margin")
        return list(voices), candidates
    held_out = {candidates[i] for i in np.random.default_rng(seed).permutation(len(candidates))[:count]}
    return [v for v in voices if v not in held_out], [v for v in voices if v in held_out]


def weighted(voices: Sequence[Voice], weights: Sequence[tuple[str, int]]) -> Sequence[Voice]:
    """The voices, with the weight of the last prefix that each one's name starts with."""
    for prefix, weight in weights:
        if not any(voice.speaker.startswith(prefix) for voice in voices):
            raise OptionError(f"--weight: no training speaker's name starts with {prefix!r}")
        voices = [replace(v, weight=weight) if v.speaker.startswith(prefix) else v for v in voices]
    return voices


def site(voices: Sequence[Voice], prefix: str) -> SpeakerSet:
    """A calibration set of the training speakers whose names start so."""
    own = [voice for voice in voices if voice.speaker.startswith(prefix)]
    if len(own) < _FEWEST_HELD_OUT:
        raise OptionError(
            f"--calibrate-on needs {_FEWEST_HELD_OUT} training speakers whose names start with {prefix!r}, "
            f"and there are {len(own)}"
        )
    return SpeakerSet.of(prefix, usable(own)[:_MOST_OF_A_SITE])


def gmm_model(voices: Sequence[Voice], population: Sequence[Voice], recipe: Recipe) -> Model:
    """A model around the recipe's embedder, if it has one. It is not yet calibrated."""
    gmm = background.fit_gmm(voices, recipe)
    mean = background.population_mean(gmm, population, recipe)
    nap = background.nap_basis(gmm, voices, recipe)
    return Model(
        recipe.preset.front, recipe.preset.match, gmm, mean, nap, recipe.embedder, fit.uncalibrated()
    )


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("flatbuffers")):
        raise OptionError('training an embedder needs PyTorch; in the checkout, run: pip install ".[torch]"')


def trained_embedder(
    front: FrontEndSettings,
    start: Embedder | None,
    voices: Sequence[Voice],
    augmenter: Augmenter,
    steps: int,
    rate: float,
    work: Path,
    seed: int,
    jobs: int,
) -> Embedder:
    """A new embedder, or `start` trained further. `rate` is a share of a new network's learning rate."""
    import torch
    from joblib import effective_n_jobs

    from voxsieve_train.neural import blend, export, train
    from voxsieve_train.neural.examples import Examples
    from voxsieve_train.neural.network import Network

    torch.set_num_threads(effective_n_jobs(jobs))
    torch.manual_seed(seed)
    network = export.from_embedder(start) if start else Network()
    run = repr(
        (front, steps, rate, seed, [voice.weight for voice in voices], voices[0].path.name)
    ).encode() + (start.network.tobytes() if start else b"")
    checkpoint = work / f"embedder-{sha256(run).hexdigest()[:12]}.pt"
    train.train(network, Examples(voices, front_end(front), augmenter, seed), steps, checkpoint, rate, start)
    if start and steps >= train.LONG_RUN:
        blend.blend(network, export.from_embedder(start), Examples(voices, front_end(front), augmenter, seed))
    embedder = export.to_embedder(network, voices, front_end(front), augmenter, seed)
    if start and len(voices) < len(start.cohort):  # A site's few voices make a poor cohort.
        return replace(embedder, cohort=start.cohort)
    return embedder


def read_set(enroll: Path, probe: Path, jobs: int) -> SpeakerSet:
    """A calibration set from two corpora of the same speakers. It is held in memory."""

    def clips(corpus: Path) -> Clips:
        found: dict[str, list] = {}
        for recording, samples in skipping_bad(
            lambda r: to_mono(r.read()), read_corpus(corpus), "recordings", jobs
        ):
            found.setdefault(recording.speaker, []).append(samples)
        return found

    return SpeakerSet("/".join(probe.parts[-2:]), clips(enroll), clips(probe))


def calibrated(
    model: Model, sets: Sequence[SpeakerSet], augmenter: Augmenter, seed: int, jobs: int, unseen: bool = True
) -> Model:
    """`unseen` says that training heard none of the sets' speakers."""
    model = replace(model, calibration=fit.uncalibrated())  # The trials must have the new fit's settings.
    collected = list(trials.collect(model, sets, augmenter, seed, jobs))
    return replace(model, calibration=fit.fit(collected, unseen))
