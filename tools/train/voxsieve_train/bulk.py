"""Enrols a whole corpus, one speaker at a time, as a gallery would."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from tqdm import tqdm

from voxsieve.audio.samples import Audio
from voxsieve.audio.sources import ENROLLED_S
from voxsieve.commands.console import note
from voxsieve.errors import BadNameError, TooLittleSpeechError
from voxsieve.gallery import enrolment_checks
from voxsieve.gallery.additions import Enroller, WithPieces
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.names import checked, checked_new
from voxsieve.speakers.enrolment import Analysed
from voxsieve.speakers.learning import Speaker
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import Clip, CorpusError

Output = TypeVar("Output")


def _aside(text: str) -> None:
    """A note that keeps clear of the progress bar."""
    with tqdm.external_write_mode():
        note(text)


def enrol(
    model: Model, clips: Sequence[Clip], jobs: int = -1, large: LargeModel | None = None
) -> Iterator[Speaker]:
    """The speakers, sorted by name. Every recording counts as its label says, as an evaluation needs."""
    return enrol_with(Enroller(model, large=large), clips, jobs, check=False)


def enrol_with(
    enroller: Enroller, clips: Sequence[Clip], jobs: int = -1, *, check: bool
) -> Iterator[Speaker]:
    """`check` warns as a gallery does, and leaves out what is clearly another person's speech."""

    def vet(name: str, outputs: list[WithPieces]) -> list[WithPieces]:
        kept = _of_one_voice(enroller.model, checked_new(name), [one for one, _ in outputs])
        return [output for output in outputs if output[0] in kept]

    for name, outputs in by_speaker(
        enroller.analyse, lambda out: out[0], clips, jobs, vet if check else None
    ):
        yield enroller.addition(outputs).added_to(name, None)


def _of_one_voice(model: Model, name: str, analysed: list[Analysed]) -> list[Analysed]:
    while (found := enrolment_checks.other_voice(model, analysed))[1]:
        for one in found[0]:
            _aside(f"left out: {name}: {one.label} sounds like another person than the rest")
        analysed = [one for one in analysed if one not in found[0]]
    for warning in (*enrolment_checks.clipping(analysed), *enrolment_checks.doubts(found[0])):
        _aside(f"warning: {name}: {warning}")
    return analysed


def by_speaker(
    analyse: Callable[[Audio], Output],
    analysed_in: Callable[[Output], Analysed],
    clips: Sequence[Clip],
    jobs: int,
    vet: Callable[[str, list[Output]], list[Output]] | None = None,
) -> Iterator[tuple[str, list[Output]]]:
    """Each speaker's recordings, analysed. Whom a gallery would refuse is named and skipped."""
    clips, kept = sorted(clips, key=attrgetter("speaker")), 0
    done = skipping_bad(lambda clip: analyse(clip.read(ENROLLED_S)), clips, "recordings to enrol", jobs)
    for speaker, group in groupby(done, lambda pair: pair[0].speaker):
        outputs = [output for _, output in group]
        try:
            name = checked(speaker)
            outputs = vet(name, outputs) if vet else outputs
            enrolment_checks.require_enough([analysed_in(output) for output in outputs])
        except (BadNameError, TooLittleSpeechError) as error:
            _aside(f"skipped: the speaker {speaker}: {error}")
            continue
        kept += 1
        yield name, outputs
    if not kept:
        raise CorpusError("no speaker of the corpus could be enrolled")
    note(f"speakers: {kept} enrolled, {len({clip.speaker for clip in clips}) - kept} skipped")
