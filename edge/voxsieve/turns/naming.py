"""Which member spoke each stretch of a recording.

A name needs two things: the stretch's voice is the member's, and the stretch is no like voice that strayed
into it. Each has a logistic model, which benchmarks/turn_weights.py fits. Margins are log odds above the
threshold for the caller's stranger rate.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.settings import DecisionSettings

LOWEST = -12.0  # A lower margin, or none, counts as this.
_LONGEST_LEAD = 6.0
_HALF_HEARD = 2.5  # The weight at which speech counts as half heard.

VOICE_WEIGHTS = {"margin": 0.56, "behind": -0.23, "speech": -1.08, "one": 3.46}
STRETCH_WEIGHTS = {"margin": 0.59, "lead": 0.11, "heard": 3.06, "one": 0.41}
SURE = 0.7  # The product of the two chances that a name needs. The fit counts a guest's name many times over.

Margins = Mapping[str, float]
_Table = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Hearing:
    """Some stretches in order, and all the voices that have been heard up to their end."""

    margins: Sequence[Margins]  # Of each stretch's own query. Empty where it was too short for one.
    weights: Floats  # Of each stretch, as `Voices` has them: about its seconds of speech.
    turns: Indices  # Of each stretch, counted from 0. Neighbours of one voice share a number.
    voices: Indices  # Of each stretch: its place in the next three, which include it.
    voice_margins: Sequence[Margins]  # Of the queries on each voice's pooled speech.
    voice_query_s: Sequence[float]  # The speech that each of those queries heard.
    voice_weights: Floats


@dataclass(frozen=True, eq=False)
class Case:
    """For each stretch: the likeliest member, and what speaks for them."""

    names: list[str]
    leads: _Table  # Over the next member, by the stretch and its voice together.
    voice: dict[str, _Table]  # The inputs of the two models.
    stretch: dict[str, _Table]

    @classmethod
    def of(cls, hearing: Hearing) -> "Case":
        """At least one stretch must have margins."""
        names = sorted({name for margins in (*hearing.margins, *hearing.voice_margins) for name in margins})
        own, pooled = _table(hearing.margins, names), _table(hearing.voice_margins, names)
        together = (own + pooled[hearing.voices]) / 2
        rows, best = np.arange(len(own)), together.argmax(axis=1)
        leading = pooled.argmax(axis=1)[:, None] == np.arange(len(names))
        # For each member, the best margin of the voices that they lead.
        surest = np.where(leading, pooled, LOWEST).max(axis=0)
        margin = pooled[hearing.voices, best]
        voice = {
            "margin": margin,
            # A voice that fits the member less well than another voice does is a like guest's.
            "behind": np.maximum(surest[best] - margin, 0),
            # With more speech, a member's margin would have been higher.
            "speech": np.log1p(hearing.voice_query_s)[hearing.voices],
            "one": np.ones(len(own)),
        }
        vouched = leading * _chance(1.5 * (pooled + 1))  # How far each voice counts as each member's.
        stretch = {
            "margin": own[rows, best],
            "lead": _leads(own, best).clip(-_LONGEST_LEAD, _LONGEST_LEAD),
            "heard": _heard(hearing, vouched.T[best]),
            "one": np.ones(len(own)),
        }
        return cls([names[at] for at in best], _leads(together, best), voice, stretch)

    def chances(self) -> _Table:
        voice, stretch = (
            _chance(np.sum([weight * inputs[name] for name, weight in weights.items()], axis=0))
            for inputs, weights in ((self.voice, VOICE_WEIGHTS), (self.stretch, STRETCH_WEIGHTS))
        )
        return voice * stretch


def names(hearing: Hearing, settings: DecisionSettings, members_only: bool = False) -> list[str | None]:
    """Each stretch's member, if they are sure enough. One that was too short for a query gets none."""
    asked = np.array([bool(margins) for margins in hearing.margins])
    if not asked.any():
        return [None] * len(asked)
    case = Case.of(hearing)
    least_lead = settings.too_close_for_members if members_only else settings.too_close
    named = asked & (case.leads >= least_lead) & (members_only or case.chances() >= SURE)
    return [name if sure else None for name, sure in zip(case.names, named, strict=True)]


def _heard(hearing: Hearing, shares: _Table) -> _Table:
    """From 0 to 1: how much has been heard both of each stretch's turn and of its member outside that turn.

    `shares` (stretches, voices) say how far each voice counts as that member's.
    """
    turn = np.bincount(hearing.turns, hearing.weights)[hearing.turns]
    rest = (shares @ hearing.voice_weights - shares[np.arange(len(turn)), hearing.voices] * turn).clip(0)
    return turn / (turn + _HALF_HEARD) * rest / (rest + _HALF_HEARD)


def _table(margins: Sequence[Margins], names: Sequence[str]) -> _Table:
    return np.array([[max(one.get(name, LOWEST), LOWEST) for name in names] for one in margins])


def _leads(table: _Table, columns: Indices) -> _Table:
    """Of each row's value in that column over its others."""
    chosen = columns[:, None] == np.arange(table.shape[1])
    return table[chosen] - np.where(chosen, -np.inf, table).max(axis=1)


def _chance(log_odds: _Table) -> _Table:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
