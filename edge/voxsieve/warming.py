"""Runs every kernel once, so that each is compiled or loaded before a user waits for it."""

from voxsieve import enrolment, query
from voxsieve.audio import read
from voxsieve.decimation import Decimation
from voxsieve.evidence import Probe
from voxsieve.model import Model
from voxsieve.prescreen import FINALISTS
from voxsieve.roster import Roster, Speaker
from voxsieve.segmenter import Segmenter
from voxsieve_models import DEMO

CLIP = DEMO / "enroll" / "ljspeech" / "1.opus"


def warm(model: Model) -> None:
    Segmenter()
    audio = read(CLIP)
    probe = query.analyse(model, audio, query.Effort(Decimation(threshold=0.1)))
    if isinstance(probe, Probe):
        speaker = Speaker("", *enrolment.combine(model, [enrolment.hear(model, audio)]))
        roster = Roster.of(model, [speaker] * 3)
        roster.screen.reserve(FINALISTS + 1)  # As in a large gallery.
        for shortlist in (1, 2):  # An array of one template has another type for numba than a longer one.
            query.search(roster, probe, shortlist)
