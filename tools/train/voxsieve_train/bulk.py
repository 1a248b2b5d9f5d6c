"""Enrols a whole corpus, one speaker at a time, as a gallery would."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import TypeVar

from tqdm import tqdm

from voxsieve.audio.samples import Audio
from voxsieve.commands.console import note
from voxsieve.errors import BadNameError, TooLittleSpeechError
from voxsieve.gallery import enrolment_checks
from voxsieve.model.model import Model
from voxsieve.names import checked
from voxsieve.search.index import Index, Speaker
from voxsieve.speakers import enrolment
from voxsieve.speakers.enrolment import Analysed
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import Clip, CorpusError

Output = TypeVar("Output")


def _aside(text: str) -> None:
    """A note that keeps clear of the progress bar."""
    with tqdm.external_write_mode():
        note(text)


def enrol(model: Model, clips: Sequence[Clip], jobs: int = -1, *, warn: bool = False) -> Iterator[Speaker]:
    """The speakers, sorted by name. `warn` names the recordings that are clipped or of another person."""
    nobody = Index.of(model, [])
    for name, analysed in by_speaker(partial(enrolment.analyse, model), lambda one: one, clips, jobs):
        for warning in enrolment_checks.warnings(nobody, name, analysed, None) if warn else ():
            _aside(f"warning: {name}: {warning}")
        yield Speaker(name, *enrolment.combine(model, analysed))


def by_speaker(
    analyse: Callable[[Audio], Output],
    analysed_in: Callable[[Output], Analysed],
    clips: Sequence[Clip],
    jobs: int,
) -> Iterator[tuple[str, list[Output]]]:
    """Each speaker's recordings, analysed. Whom a gallery would refuse is named and skipped."""
    clips, kept = sorted(clips, key=attrgetter("speaker")), 0
    done = skipping_bad(lambda clip: analyse(clip.read()), clips, "recordings to enrol", jobs)
    for speaker, group in groupby(done, lambda pair: pair[0].speaker):
        outputs = [output for _, output in group]
        try:
            name = checked(speaker)
            enrolment_checks.require_enough([analysed_in(output) for output in outputs])
        except (BadNameError, TooLittleSpeechError) as error:
            _aside(f"skipped: the speaker {speaker}: {error}")
            continue
        kept += 1
        yield name, outputs
    if not kept:
        raise CorpusError("no speaker of the corpus could be enrolled")
    note(f"speakers: {kept} enrolled, {len({clip.speaker for clip in clips}) - kept} skipped")
