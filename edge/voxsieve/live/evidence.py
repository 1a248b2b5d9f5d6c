"""Lets the evidence of short turns add up, where they follow each other and are of one voice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, Audio, to_mono
from voxsieve.model.model import Model
from voxsieve.results import Result
from voxsieve.turns.clusters import likeness
from voxsieve.turns.segmenter import Segment

_GAP_S = 5.0  # Turns further apart are judged alone.
_SHORT_S = 3.0  # So is a turn with more speech.
_EARLIER_S = 4.0  # The most audio that is added.
_SAME, _SAME_AFTER_A_NAME = 0.2, 0.45  # Likenesses.
_POSSIBLE, _POSSIBLE_AFTER_A_NAME = 0.2, 0.55  # The confidence that a turn needs on its own.


@dataclass(frozen=True)
class _Run:
    """The latest turns of one voice."""

    samples: Floats
    end_s: float
    name: str | None


class Evidence:
    def __init__(self, ask: Callable[[Audio], Result], model: Callable[[], Model]) -> None:
        self._ask, self._model = ask, model
        self._runs: dict[tuple[int, bool], _Run] = {}  # A television's turns do not break a near voice's run.

    def add(self, segment: Segment, alone: Result) -> Result:
        """The result for a turn, given what it got alone."""
        samples, result, kind = to_mono(segment.audio), alone, (segment.channel, segment.near)
        run = self._runs.get(kind)
        if run and segment.start_s - run.end_s < _GAP_S and self._may_follow(run, samples, alone):
            samples = np.concatenate([run.samples, samples])
            together = self._ask(Audio(samples, RATE, label=segment.audio.label))
            if not alone.candidates or (together and together.name == alone.candidates[0].name):
                result = alone if together.status == "no_speech" else together
        self._runs[kind] = _Run(samples[-round(_EARLIER_S * RATE) :], segment.end_s, result.name)
        return result

    def _may_follow(self, run: _Run, samples: Floats, alone: Result) -> bool:
        """A member's speech would carry anybody's few words to a match, so those must fit the name alone."""
        if alone or alone.speech_s >= _SHORT_S or alone.reason == "nobody_enrolled":
            return False
        if not alone.candidates:  # Too short to score: it can only join more of the kind.
            return run.name is None and len(run.samples) < RATE
        best = alone.candidates[0]
        least, same = (_POSSIBLE, _SAME) if run.name is None else (_POSSIBLE_AFTER_A_NAME, _SAME_AFTER_A_NAME)
        if run.name not in (None, best.name) or best.confidence < least:
            return False
        model = self._model()
        return model.embedder is not None and likeness(model, run.samples, samples) >= same
