"""What one effort takes at each length of speech, and the deadline that a query is held to with it."""

import time
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from voxsieve.audio.samples import FRAMES_PER_S
from voxsieve.laps import Pace

STEP_FRAMES = 36  # Speech is bought in whole length steps of the shipped embedder: a part costs as much.
# Where the cost is measured. No query gets less than the first: on one step, more strangers pass.
STEPS = (2, 5, 10, 25)
_SPARE = 1.15  # An excerpt is this much longer than the speech wanted, since some of it is pauses.
_WINDOW_S = 0.02


def audio_seconds(steps: int) -> float:
    return steps * STEP_FRAMES / FRAMES_PER_S * _SPARE + _WINDOW_S


class Curves(NamedTuple):
    """CPU milliseconds at each of `STEPS`. None of them falls."""

    whole: Sequence[float]
    before_speech: Sequence[float]  # Until speech has been detected.
    after_speech: Sequence[float]
    after_embedder: Sequence[float]
    majority: Sequence[float]  # The check on a match in a long clip. The others leave it out.

    def with_majority(self) -> "Curves":
        whole, speech, embedder = (
            [ms + more for ms, more in zip(curve, self.majority, strict=True)]
            for curve in (self.whole, self.after_speech, self.after_embedder)
        )
        return self._replace(whole=whole, after_speech=speech, after_embedder=embedder)


class Costs(NamedTuple):
    cold: Curves  # With nothing in the CPU's caches, as nearly every real query arrives.
    warm: Curves  # Right after another query.


def _along(x: float, xs: Sequence[float], ys: Sequence[float]) -> float:
    """Linear between the points and beyond them, and level before them."""
    at = min(bisect_right(xs, x), len(xs) - 1)
    return ys[at - 1] + (ys[at] - ys[at - 1]) * (x - xs[at - 1]) / (xs[at] - xs[at - 1]) if at else ys[0]


def steps_within(ms: float, curve: Sequence[float]) -> int:
    """At least the first of `STEPS`. Past the last, the fixed costs are taken to grow too, for a margin."""
    return int(min(STEPS[-1] * ms / curve[-1], 1e9) if ms >= curve[-1] else _along(ms, curve, STEPS))


class Deadline(Pace):
    """Looks at the clock between the stages of one query. One that is slow so far is taken to stay so."""

    def __init__(
        self, started_s: float, allowed_ms: float, curves: Curves, audio_s: float, may_decimate: bool
    ) -> None:
        """`started_s` is by `time.thread_time`, and `audio_s` is the length of what will be analysed."""
        self._end_s, self._started_s, self._curves = started_s + allowed_ms / 1000, started_s, curves
        self._steps, self._may_decimate, self._slowness = audio_s / audio_seconds(1), may_decimate, 1.0

    def speech_frames(self, found: int) -> int:
        now_s, curves = time.thread_time(), self._curves
        expected_ms = _along(self._steps, STEPS, curves.before_speech)
        self._slowness = max(1.0, 1000 * (now_s - self._started_s) / expected_ms)
        steps = steps_within(1000 * (self._end_s - now_s) / self._slowness, curves.after_speech)
        kept = min(found, steps * STEP_FRAMES)
        self._steps = kept / STEP_FRAMES
        return kept

    def is_late(self) -> bool:
        needed_ms = self._slowness * _along(self._steps, STEPS, self._curves.after_embedder)
        return self._may_decimate and time.thread_time() + needed_ms / 1000 > self._end_s
