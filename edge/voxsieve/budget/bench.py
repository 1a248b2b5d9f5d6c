"""Times the query and its stages, for `voxsieve bench` and the benchmarks."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from voxsieve.audio.samples import Audio
from voxsieve.laps import Lap

Value = TypeVar("Value")


class Stopwatch:
    def __init__(self) -> None:
        self._times: dict[str, list[float]] = defaultdict(list)

    def __call__(self, label: str, work: Callable[..., Value], *args: Any) -> Value:
        start = time.thread_time()
        value = work(*args)
        self.add(label, time.thread_time() - start)
        return value

    def add(self, label: str, seconds: float) -> None:
        self._times[label].append(1000 * seconds)

    def medians_ms(self) -> dict[str, float]:
        return {label: float(np.median(times)) for label, times in self._times.items()}


def stages_ms(ask: Callable[[Audio, Lap], object], clips: Sequence[Audio]) -> dict[str, float]:
    """The median CPU time of each stage that `ask` reports."""
    timed = Stopwatch()
    laps: list[tuple[str, float]] = []
    for clip in clips:
        laps[:] = [("", time.thread_time())]
        ask(clip, lambda stage: laps.append((stage, time.thread_time())))
        spent: dict[str, float] = defaultdict(float)
        for (_, start), (stage, end) in pairwise(laps):
            spent[stage] += end - start
        for stage, seconds in spent.items():
            timed.add(stage, seconds)
    return timed.medians_ms()


def peak_memory_mb() -> float:
    """Of this process; NaN on Windows. Linux's `ru_maxrss` would include the peak of the parent process."""
    if sys.platform == "linux":
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    if sys.platform == "win32":
        return float("nan")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
