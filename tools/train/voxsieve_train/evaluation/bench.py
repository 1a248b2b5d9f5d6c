"""An index that many threads can put probes to, with the effort that the query options ask for."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.budget import planner
from voxsieve.budget.profile import Profile
from voxsieve.gallery.large_model import LargeModel, Referee
from voxsieve.model.large import PITCH, SECONDS
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search import majority, query
from voxsieve.search.close_calls import Judge
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Index, Speaker
from voxsieve.search.query import Effort
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers.lower_order import at_order
from voxsieve.speakers.template import Templates
from voxsieve_train.evaluation.households import SecondOpinion


@dataclass(frozen=True, eq=False)
class TimedProbe:
    probe: Probe
    effort: Effort
    cpu_s: float
    mostly: NDArray[np.bool_]  # For each speaker, False where too little of a long clip is theirs for a name.
    heard: Floats | None = None  # By the large model. A query asks it only about a close call.
    heard_cpu_s: float = 0.0


def check(model: Model, options: QueryOptions) -> None:
    """Refuse an order, a decimation or a repeatable budget that cannot be used, before any long work."""
    at_order(model, planner.untimed(options, model.gmm.order).order)


class Bench:
    def __init__(
        self,
        model: Model,
        speakers: Sequence[Speaker],
        options: QueryOptions,
        large: LargeModel | None = None,
    ) -> None:
        self.index, self._options = Index.of(model, speakers), options
        self._lock = threading.Lock()  # An index's caches serve one thread at a time.
        self._planner = planner.Planner(model.gmm.order, lambda audio: Profile(self.index, audio.form))
        self._templates: dict[int | None, Templates] = {}
        self.referee: Referee | None = None
        if large and options.large_model:
            self._centres = np.array([speaker.large for speaker in speakers])
            self.referee = Referee(
                model,
                large,
                Judge(large.scale),
                lambda names: self._centres[[*map(self.index.slot_of, names)]],
            )

    def analyse(self, audio: Audio) -> TimedProbe | None:
        """None where the runtime would answer `no_speech` or `too_short`."""
        with self._lock:
            effort = self._planner.effort(self._options, audio)
            if effort.order not in self._templates:
                _, templates = self.index.templates(range(self.index.size), effort.order)
                self._templates[effort.order] = templates
        start = time.thread_time()
        try:
            probe = query.analyse(self.index.model, audio, effort)
        except query.NoProbe:
            return None
        end = time.thread_time()
        heard = self.referee.heard(audio, self._options, start) if self.referee else None
        heard_cpu_s, mostly = time.thread_time() - end, np.ones(self.index.size, bool)
        if not self._options.members_only and majority.applies(probe, audio, effort.audio_s):
            mostly = majority.holds(probe, self._templates[effort.order])
        return TimedProbe(probe, effort, end - start, mostly, heard, heard_cpu_s)

    def second_opinion(self, analysed: TimedProbe) -> SecondOpinion | None:
        """The large model's, for any household."""
        if not self.referee or (heard := analysed.heard) is None:
            return None
        judge = self.referee.judge
        return SecondOpinion(
            judge, *judge.compare(heard, self._centres), self._centres[:, PITCH], float(heard[SECONDS])
        )

    def reviewed(self, verdict: Verdict, analysed: TimedProbe, claimed: str | None = None) -> Verdict:
        """The same verdict, unless the large model is asked."""
        if (
            self.referee
            and analysed.heard is not None
            and self.referee.is_close(verdict, self._options, claimed)
        ):
            return self.referee.judged(verdict, analysed.heard)
        return verdict

    def features(self, analysed: TimedProbe, slots: list[int] | slice = slice(None)) -> Floats:
        """What `Index.rescore` gives for `slots`, without its copying or a wait for other threads."""
        return rescore(analysed.probe, self._templates[analysed.effort.order][slots])

    def identify(self, analysed: TimedProbe) -> tuple[Result, float]:
        """The runtime's answer, and the whole query's CPU seconds."""
        with self._lock:
            start = time.thread_time()
            small = query.compare(self.index, analysed.probe, analysed.effort.shortlist)
            result = query.decide(verdict := self.reviewed(small, analysed), analysed.probe, self._options)
            if result.name is not None and not analysed.mostly[self.index.slot_of(result.name)]:
                result = majority.withdrawn(result)
            cpu_s = analysed.cpu_s + (verdict is not small) * analysed.heard_cpu_s
            return result, cpu_s + time.thread_time() - start
