"""What both sweeps start from: a paper's model at each order, and its speakers and probes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from voxsieve.arrays import Floats
from voxsieve.audio.samples import to_mono
from voxsieve.model.model import Model
from voxsieve.speakers import enrolment
from voxsieve.speakers.enrolment import Analysed
from voxsieve_train import bulk
from voxsieve_train.background import Recipe
from voxsieve_train.batch import skipping_bad
from voxsieve_train.build import gmm_model
from voxsieve_train.corpus import Clip, CorpusError
from voxsieve_train.store import Voice


@dataclass(frozen=True)
class Setting:
    voices: Sequence[Voice]  # To train on.
    enroll: Sequence[Clip]
    probes: Sequence[Clip]  # Sorted by speaker.
    recipe: Recipe  # Its order is replaced by each of `orders`.
    orders: Sequence[int]  # Ascending.

    def models(self, *, with_population: bool) -> list[Model]:
        """A model of each order. Only the bits need μ."""
        population = self.voices if with_population else self.voices[:1]
        recipes = [replace(self.recipe, order=order, nap_rank=0) for order in self.orders]
        # The highest goes first, so that too little speech shows at once.
        return [gmm_model(self.voices, population, recipe) for recipe in reversed(recipes)][::-1]

    def heard(self, models: Sequence[Model]) -> Iterator[tuple[str, list[Sequence[Analysed]]]]:
        """Each speaker's recordings as each model hears them. A recording is decoded once."""
        for name, rows in bulk.by_speaker(
            lambda audio: [enrolment.analyse(model, audio) for model in models],
            lambda row: row[0],
            self.enroll,
            self.recipe.jobs,
        ):
            yield name, list(zip(*rows, strict=True))

    def probe_samples(self) -> Iterator[tuple[str, Floats]]:
        """(speaker, samples) of each probe that can be read."""
        for clip, samples in skipping_bad(
            lambda c: to_mono(c.read()), self.probes, "probes", self.recipe.jobs
        ):
            yield clip.speaker, samples


def require_trials(enrolled: set[str], probed: set[str]) -> None:
    if len(enrolled) < 2 or not enrolled & probed:
        raise CorpusError("a sweep needs two enrolled speakers, and a probe of one of them")
