"""A roster that many threads can put probes to, with the effort that the query options ask for."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from voxsieve import model_file
from voxsieve.arrays import Floats
from voxsieve.audio.samples import Audio
from voxsieve.budget import planner
from voxsieve.budget.profile import Profile
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search import query
from voxsieve.search.index import Roster, Speaker
from voxsieve.search.query import Effort
from voxsieve.search.rescoring import Probe, evidence
from voxsieve.speakers.template import Templates


@dataclass(frozen=True, eq=False)
class Analysed:
    probe: Probe
    effort: Effort
    cpu_s: float


def check(model: Model, options: QueryOptions) -> None:
    """Refuse an order, a decimation or a repeatable budget that cannot be used, before any long work."""
    Roster.of(model, []).at_order(planner.untimed(options, model.gmm.order).order)


class Bench:
    def __init__(self, model: Model, speakers: Sequence[Speaker], options: QueryOptions) -> None:
        self.roster, self._options = Roster.of(model, speakers), options
        self._lock = threading.Lock()  # A roster's caches serve one thread at a time.
        self._planner = planner.Planner(
            model.gmm.order, lambda audio: Profile(self.roster, model_file.to_bytes(model), audio.form)
        )
        self._templates: dict[int | None, Templates] = {}

    def analyse(self, audio: Audio) -> Analysed | None:
        """None where the runtime would answer `no_speech` or `too_short`."""
        with self._lock:
            effort = self._planner.effort(self._options, audio)
            model = self.roster.at_order(effort.order)
            if effort.order not in self._templates:
                _, templates = self.roster.templates(range(self.roster.size), effort.order)
                self._templates[effort.order] = templates
        start = time.thread_time()
        probe = query.analyse(model, audio, effort)
        return Analysed(probe, effort, time.thread_time() - start) if isinstance(probe, Probe) else None

    def evidence(self, analysed: Analysed, slots: list[int] | slice = slice(None)) -> Floats:
        """What `query.compare` gives for `slots`, without its copying or a wait for other threads."""
        order = analysed.effort.order
        return evidence(self.roster.at_order(order), analysed.probe, self._templates[order][slots])

    def identify(self, analysed: Analysed) -> tuple[Result, float]:
        """The runtime's answer, and the whole query's CPU seconds."""
        with self._lock:
            start = time.thread_time()
            result = query.search(
                self.roster, analysed.probe, analysed.effort.shortlist, 1, self._options.stranger_rate
            )
            return result, analysed.cpu_s + time.thread_time() - start
