"""Times the stages of a query, for `voxsieve bench` and the benchmarks."""

import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from voxsieve.audio.samples import Audio, to_mono
from voxsieve.model.statistics import Statistics
from voxsieve.options import SHORTLIST, STRANGER_RATE
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Roster
from voxsieve.search.query import FULL_EFFORT
from voxsieve.search.rescoring import Probe, evidence
from voxsieve.speakers.voiceprint import measure

Value = TypeVar("Value")


class Stopwatch:
    def __init__(self) -> None:
        self._times: dict[str, list[float]] = defaultdict(list)

    def __call__(self, label: str, work: Callable[..., Value], *args: Any) -> Value:
        start = time.thread_time()
        value = work(*args)
        self._times[label].append(1000 * (time.thread_time() - start))
        return value

    def medians_ms(self) -> dict[str, float]:
        return {label: float(np.median(times)) for label, times in self._times.items()}


def stages_ms(roster: Roster, clips: Sequence[Audio]) -> dict[str, float]:
    """The median CPU time of each stage, over clips that hold speech."""
    model, timed = roster.model, Stopwatch()

    def decide(names: list[str], rows: Any) -> object:
        return Verdict(model.calibration, names, rows, roster.size).identify(STRANGER_RATE, 5)

    prints = [measure(model, model.features(to_mono(clip)))[0] for clip in clips]
    for clip, voiceprint in zip(clips, prints, strict=True):
        features = timed("features", model.features, timed("audio", to_mono, clip))
        if model.embedder:
            timed("embedder", model.embedder, features.bands)
        frames, _ = timed(
            "decimation", FULL_EFFORT.decimation, features.cepstra, model.gmm.precisions, bool(model.embedder)
        )
        alignment = timed("UBM", model.gmm.align, frames, model.match.best_gaussians)
        timed("statistics", Statistics.of, model.gmm, alignment)
        probe = timed("compensation", Probe.of, model, voiceprint, alignment, len(features.bands))
        slots = timed(
            "pre-screen", roster.screen.shortlist, timed("bits", roster.probe_bits, probe), SHORTLIST
        )
        names, templates = timed("templates", roster.templates, slots.tolist())
        rows = timed("rescoring", evidence, model, probe, templates)
        timed("decision", decide, names, rows)
    return timed.medians_ms()


def peak_memory_mb() -> float:
    """Of this process. On Linux, `ru_maxrss` would include the peak of the process that started it."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
