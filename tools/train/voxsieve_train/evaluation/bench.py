"""An index that many threads can put probes to, with the effort that the query options ask for."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.budget import planner
from voxsieve.budget.profile import Profile
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.search.query import Effort
from voxsieve.search.rescoring import Probe, rescore
from voxsieve.speakers.lower_order import at_order
from voxsieve.speakers.template import Templates


@dataclass(frozen=True, eq=False)
class TimedProbe:
    probe: Probe
    effort: Effort
    cpu_s: float


def check(model: Model, options: QueryOptions) -> None:
    """Refuse an order, a decimation or a repeatable budget that cannot be used, before any long work."""
    at_order(model, planner.untimed(options, model.gmm.order).order)


class Bench:
    def __init__(self, model: Model, speakers: Sequence[Speaker], options: QueryOptions) -> None:
        self.index, self._options = Index.of(model, speakers), options
        self._lock = threading.Lock()  # An index's caches serve one thread at a time.
        self._planner = planner.Planner(model.gmm.order, lambda audio: Profile(self.index, audio.form))
        self._templates: dict[int | None, Templates] = {}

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
        return TimedProbe(probe, effort, time.thread_time() - start)

    def features(self, analysed: TimedProbe, slots: list[int] | slice = slice(None)) -> Floats:
        """What `Index.rescore` gives for `slots`, without its copying or a wait for other threads."""
        return rescore(analysed.probe, self._templates[analysed.effort.order][slots])

    def identify(self, analysed: TimedProbe) -> tuple[Result, float]:
        """The runtime's answer, and the whole query's CPU seconds."""
        with self._lock:
            start = time.thread_time()
            verdict = query.compare(self.index, analysed.probe, analysed.effort.shortlist)
            result = query.decide(verdict, analysed.probe, self._options)
            return result, analysed.cpu_s + time.thread_time() - start
