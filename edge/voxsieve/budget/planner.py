"""Chooses the effort that a budget allows.

The rungs give things up in the order in which they cost least accuracy: the GMM's frames, then the
shortlist and the model's order, and last the audio that the embedder hears.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.audio.samples import FRAMES_PER_S, Audio
from voxsieve.errors import OptionError
from voxsieve.frontend.decimation import parse
from voxsieve.options import SHORTLIST, QueryOptions
from voxsieve.search.query import Effort
from voxsieve.speakers.lower_order import MIN_ORDER

# Excerpts fill whole length steps of the shipped embedder, since a part of one takes as long.
_STEP_S, _WINDOW_S = 0.36, 0.02
LENGTHS_S = tuple(steps * _STEP_S + _WINDOW_S for steps in (1, 2, 5, 10, 25))  # Where the cost is measured.
_MOST_PLANS = 256
_HEADROOM = 0.9  # The share of a budget that is planned for.
_FEWEST_FRAMES = 40  # Below this, a lower order beats fewer frames.
_EMBEDDER_FRAMES = 4  # For each frame of the GMM, under a budget in Gaussians × frames.


@dataclass(frozen=True)
class _Rung:
    decimate: str | None
    shortlist: int
    order_divisor: int
    worth_s: float  # Where the budget buys less audio than this, the next rung is better.


_RUNGS = (
    _Rung(None, SHORTLIST, 1, 8.0),
    _Rung("fixed:4", SHORTLIST, 1, 3.5),
    _Rung("fixed:4", 8, 4, LENGTHS_S[0]),
)

Costs = Callable[[Effort], list[float]]  # Milliseconds at `LENGTHS_S`.


class Planner:
    """Gives each query its effort. It asks for a cost profile only under a budget in milliseconds."""

    def __init__(self, order: int, costs_of: Callable[[Audio], Costs]) -> None:
        self._order, self._costs_of = order, costs_of
        self._plans: dict[object, Callable[[Audio], Effort]] = {}

    def forget(self) -> None:
        """For when the costs have changed."""
        self._plans.clear()

    def effort(self, options: QueryOptions, audio: Audio) -> Effort:
        if options.budget_ms is None:
            return untimed(options, self._order)
        key = options, audio.form
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= _MOST_PLANS:
                self.forget()
            plan = self._plans[key] = for_time(options, self._order, self._costs_of(audio))
        return plan(audio)


def rungs(options: QueryOptions, order: int) -> list[Effort]:
    """Each rung's effort. What the user chose stays as it is."""
    return [
        Effort(
            parse(options.decimate or rung.decimate),
            options.shortlist or max(rung.shortlist, options.top),
            options.order or min(order, max(MIN_ORDER, order // rung.order_divisor)),
        )
        for rung in _RUNGS
    ]


def floor_ms(options: QueryOptions, order: int, costs: Costs) -> float:
    """The smallest budget that `for_time` accepts."""
    return math.ceil(100 * min(costs(effort)[0] for effort in rungs(options, order)) / _HEADROOM) / 100


def for_time(options: QueryOptions, order: int, costs: Costs) -> Callable[[Audio], Effort]:
    """The efforts for `options.budget_ms`, which depend only on a recording's length."""
    assert options.budget_ms is not None
    allowed_ms, choices = _HEADROOM * options.budget_ms, []
    for rung, effort in zip(_RUNGS, rungs(options, order), strict=True):
        times = np.maximum.accumulate(costs(effort))
        if allowed_ms >= times[0]:
            beyond = max(0, allowed_ms - times[-1]) * LENGTHS_S[-1] / times[-1]
            seconds = float(np.interp(allowed_ms, times, LENGTHS_S) + beyond)
            seconds = (min(seconds, 1e9) - _WINDOW_S + 1e-6) // _STEP_S * _STEP_S + _WINDOW_S
            choices.append((rung.worth_s, seconds, replace(effort, audio_s=seconds)))
            if seconds >= rung.worth_s:
                break
    if not choices:
        floor = floor_ms(options, order, costs)
        raise OptionError(
            f"a budget of {options.budget_ms:g} ms is below this machine's floor of {floor:g} ms"
        )
    longest = max(choices, key=lambda choice: choice[1])[2]
    return lambda audio: next((e for worth_s, s, e in choices if s >= min(worth_s, audio.seconds)), longest)


def untimed(options: QueryOptions, order: int) -> Effort:
    """The effort that the options ask for, within `budget_gaussian_frames`. It is the same everywhere."""
    budget = options.budget_gaussian_frames
    effort = Effort(parse(options.decimate), options.shortlist or max(SHORTLIST, options.top), options.order)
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
