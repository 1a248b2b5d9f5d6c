"""Runs every kernel once, so that each is compiled or loaded before a user waits for it."""

from contextlib import suppress

from voxsieve.audio.decode import read_demo
from voxsieve.errors import TooLittleSpeechError
from voxsieve.frontend.decimation import Decimation
from voxsieve.model.model import Model
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.prescreen import FINALISTS
from voxsieve.speakers import enrolment
from voxsieve.turns import changes
from voxsieve.turns.segmenter import Segmenter
from voxsieve_models import DEMO

CLIP = DEMO / "enroll" / "ljspeech" / "1.opus"


def warm(model: Model) -> None:
    Segmenter()
    changes.warm()
    audio = read_demo(CLIP)
    with suppress(query.NoProbe, TooLittleSpeechError):
        probe = query.analyse(model, audio, query.Effort(Decimation(threshold=0.1, most=40), audio_s=3.0))
        speaker = Speaker("", *enrolment.combine(model, [enrolment.analyse(model, audio)]))
        index = Index.of(model, [speaker] * 3)
        index.screen.reserve(FINALISTS + 1)  # As in a large gallery.
        query.decide(query.compare(index, probe, 2), probe)
