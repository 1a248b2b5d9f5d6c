"""Chooses the effort that a budget allows.

It gives things up in the order in which they cost least accuracy: the audio beyond a few seconds, then the
GMM's frames and order and the shortlist, and last the rest of the audio.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from voxsieve.audio.samples import FRAMES_PER_S, Audio
from voxsieve.budget.costs import STEP_FRAMES, Costs, Curves, Deadline, audio_seconds, steps_within
from voxsieve.errors import OptionError
from voxsieve.frontend.decimation import Decimation, parse
from voxsieve.laps import UNHURRIED, Pace
from voxsieve.options import SHORTLIST, QueryOptions
from voxsieve.search.index import FEWEST_FRAMES
from voxsieve.search.majority import LONG_S
from voxsieve.search.query import Effort
from voxsieve.speakers.lower_order import MIN_ORDER

_MOST_PLANS = 256
_PLANNED, _DEADLINE = 0.94, 0.98  # Shares of a budget. The rest is for noise.
# The call around a query is not in the profile. Like the shortest query it is mostly Python, so it is taken
# to cost this share of one.
_AROUND = 0.2
_FLOOR = 1.5  # Times the shortest query's median. That has nothing left to give up when it is slow.
_FEWEST_FRAMES = 40  # Below this, a lower order beats fewer frames.
_EMBEDDER_FRAMES = 4  # For each frame of the GMM, under a budget in Gaussians × frames.


@dataclass(frozen=True)
class _Rung:
    decimation: Decimation
    shortlist: int
    order_divisor: int
    worth_s: float  # Where the budget buys less audio than this, the next rung is better.


_RUNGS = (
    _Rung(parse(None), SHORTLIST, 1, 3.5),
    _Rung(Decimation(step=4, most=FEWEST_FRAMES - 1), 8, 4, 0.0),  # Too few frames for a probe's bits.
)

CostsOf = Callable[[Effort], Costs]


class _Choice(NamedTuple):
    effort: Effort
    curves: Curves
    worth_s: float


class Schedule:
    """What a budget in milliseconds buys. That depends on a recording's length, and on the CPU's caches."""

    def __init__(self, options: QueryOptions, order: int, costs: CostsOf, long: bool) -> None:
        """`long` clips may need the check that most of their speech is the member's."""
        assert options.budget_ms is not None
        self.quickest_ms = math.inf
        self._cold: list[_Choice] = []
        self._warm: list[_Choice] = []
        for rung, effort in zip(_RUNGS, rungs(options, order), strict=True):
            measured = costs(effort)
            self.quickest_ms = min(self.quickest_ms, measured.warm.whole[0])
            for choices, curves in zip((self._cold, self._warm), measured, strict=True):
                curves = curves.with_majority() if long else curves
                allowed_ms = _PLANNED * options.budget_ms - _AROUND * curves.whole[0]
                if allowed_ms >= curves.whole[0] or rung is _RUNGS[-1]:
                    steps = steps_within(allowed_ms, curves.whole)
                    choices.append(_Choice(with_steps(effort, steps), curves, rung.worth_s))
            if self._cold and (self._cold[-1].effort.audio_s or 0) >= rung.worth_s:
                break
        if options.budget_ms < min(self.quickest_ms, floor := floor_ms(options, order, costs)):
            raise OptionError(
                f"a budget of {options.budget_ms:g} ms is below this machine's floor of {floor:g} ms"
            )

    def choice(self, seconds: float, warm: bool = False) -> _Choice:
        choices = self._warm if warm else self._cold
        for choice in choices:
            if (choice.effort.audio_s or 0) >= min(choice.worth_s, seconds):
                return choice
        return choices[-1]


class Planner:
    """Gives each query its effort. It asks for a cost profile only under a budget in milliseconds."""

    def __init__(self, order: int, costs_of: Callable[[Audio], CostsOf]) -> None:
        self._order, self._costs_of = order, costs_of
        self._schedules: dict[object, Schedule] = {}
        self._ended_s = -math.inf

    def forget(self) -> None:
        """For when the costs have changed."""
        self._schedules.clear()

    def effort(self, options: QueryOptions, audio: Audio) -> Effort:
        """For a query that nobody holds to the clock."""
        return self.begin(options, audio)[0]

    def begin(self, options: QueryOptions, audio: Audio) -> tuple[Effort, Pace]:
        if options.budget_ms is None:
            return untimed(options, self._order), UNHURRIED
        started_s, seconds = time.thread_time(), audio.seconds
        key = options, audio.form, (long := seconds > LONG_S)
        if (schedule := self._schedules.get(key)) is None:
            if len(self._schedules) >= _MOST_PLANS:
                self.forget()
            self._schedules[key] = schedule = Schedule(options, self._order, self._costs_of(audio), long)
            started_s = time.thread_time()
        # Nothing can have emptied the caches in less time than the quickest query takes.
        warm = 1000 * (time.monotonic() - self._ended_s) < schedule.quickest_ms
        effort, curves, _ = schedule.choice(seconds, warm)
        allowed_ms, audio_s = _DEADLINE * options.budget_ms, min(seconds, effort.audio_s or seconds)
        return effort, Deadline(started_s, allowed_ms, curves, audio_s, options.decimate is None)

    def end(self) -> None:
        self._ended_s = time.monotonic()


def rungs(options: QueryOptions, order: int) -> list[Effort]:
    """Each rung's effort. What the user chose stays as it is."""
    return [
        Effort(
            parse(options.decimate) if options.decimate else rung.decimation,
            options.shortlist or max(rung.shortlist, options.top),
            options.order or min(order, max(MIN_ORDER, order // rung.order_divisor)),
        )
        for rung in _RUNGS
    ]


def with_steps(effort: Effort, steps: int) -> Effort:
    return replace(effort, audio_s=audio_seconds(steps), speech_frames=steps * STEP_FRAMES)


def floor_ms(options: QueryOptions, order: int, costs: CostsOf) -> float:
    """The smallest budget that holds however a query arrives."""
    return math.ceil(100 * _FLOOR * costs(rungs(options, order)[-1]).cold.whole[0]) / 100


@lru_cache(64)
def _asked(decimate: str | None, shortlist: int, order: int | None) -> Effort:
    return Effort(parse(decimate), shortlist, order)


def untimed(options: QueryOptions, order: int) -> Effort:
    """The effort that the options ask for, within `budget_gaussian_frames`. It is the same everywhere."""
    budget = options.budget_gaussian_frames
    effort = _asked(options.decimate, options.shortlist or max(SHORTLIST, options.top), options.order)
    if budget is None:
        return effort
    order = options.order or order
    while options.order is None and budget // order < _FEWEST_FRAMES and order // 2 >= MIN_ORDER:
        order //= 2
    frames = budget // order
    if frames < _FEWEST_FRAMES // 2:
        floor = order * (_FEWEST_FRAMES // 2)
        raise OptionError(f"a budget of {budget} Gaussians × frames is below the floor of {floor}")
    decimation = replace(effort.decimation, most=min(frames, effort.decimation.most))
    return Effort(decimation, effort.shortlist, order, min(frames, 10**9) * _EMBEDDER_FRAMES / FRAMES_PER_S)
