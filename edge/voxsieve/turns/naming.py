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
from voxsieve.turns.clusters import Voices

LOWEST = -12.0  # A lower margin, or none, counts as this.
_LONGEST_LEAD = 6.0
_POOLED_WEIGHT = 15.0  # No query on a voice hears more of it than this.
_HALF_HEARD = 2.5  # The weight at which half of a mean's square is noise.

VOICE_WEIGHTS = {"margin": 0.56, "absent": -0.87, "behind": -0.16, "speech": -1.53, "one": 2.95}
STRETCH_WEIGHTS = {"margin": 0.52, "lead": 0.15, "likeness": 7.25, "heard": -1.57, "one": 0.0}
SURE = (
    0.67  # The product of the two chances that a name needs. The fit counts a guest's name many times over.
)

Margins = Mapping[str, float]
_Table = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Hearing:
    """Some stretches in order, and all the voices that have been heard up to their end."""

    stretches: Voices
    margins: Sequence[Margins]  # Of each stretch's own query. Empty where it was too short for one.
    turns: Indices  # Of each stretch, counted from 0. Neighbours of one voice share a number.
    groups: Indices  # Each stretch's row in `voices`, whose mean includes it.
    voices: Voices
    pooled: Sequence[Margins]  # Of the queries on each voice.
    members: int  # In the gallery.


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
        names = sorted({name for margins in (*hearing.margins, *hearing.pooled) for name in margins})
        own, pooled = _table(hearing.margins, names), _table(hearing.pooled, names)
        together = (own + pooled[hearing.groups]) / 2
        rows, best = np.arange(len(own)), together.argmax(axis=1)
        leading = pooled.argmax(axis=1)[:, None] == np.arange(len(names))
        surest = np.where(leading, pooled, LOWEST).max(
            axis=0
        )  # For each member, of the voices that they lead.
        present, margin = _chance(2 * surest), pooled[hearing.groups, best]
        voice = {
            "margin": margin,
            # A guest is taken only for a member who has not been found in another voice.
            "absent": np.log(1 - (present.sum() - present[best]) / hearing.members),
            "behind": np.maximum(surest[best] - margin, 0),
            # With more speech, a member's margin would have been higher.
            "speech": np.log(np.minimum(hearing.voices.weights[hearing.groups], _POOLED_WEIGHT)),
            "one": np.ones(len(own)),
        }
        likeness, heard = _likeness_to_members(hearing, leading * _chance(1.5 * (pooled + 1)), best)
        stretch = {
            "margin": own[rows, best],
            "lead": _leads(own, best).clip(-_LONGEST_LEAD, _LONGEST_LEAD),
            "likeness": likeness,
            "heard": heard,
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


def _likeness_to_members(hearing: Hearing, shares: _Table, members: Indices) -> tuple[Floats, Floats]:
    """How like each stretch's turn is to the rest of that member's speech here, and how well both were heard.

    `shares` (voices, members) say how far each voice counts as each member's. Within a recording the room and
    the microphone are the same, so this tells like voices apart where the enrolment cannot.
    """
    voices, stretches = hearing.voices, hearing.stretches
    centre = voices.centre()
    turns = stretches.merged(hearing.turns)[hearing.turns]
    own, own_weights = turns.means - centre, shares[hearing.groups, members] * turns.weights
    weights = shares.T * voices.weights
    rest = (weights @ (voices.means - centre))[members] - own_weights[:, None] * own
    rest_weights = np.maximum(weights.sum(axis=1)[members] - own_weights, 0)
    heard = turns.weights / (turns.weights + _HALF_HEARD) * rest_weights / (rest_weights + _HALF_HEARD)
    lengths = np.linalg.norm(own, axis=1) * np.linalg.norm(rest, axis=1)
    return (own * rest).sum(axis=1) / (lengths + 1e-6) * np.sqrt(heard), heard


def _table(margins: Sequence[Margins], names: Sequence[str]) -> _Table:
    return np.array([[max(one.get(name, LOWEST), LOWEST) for name in names] for one in margins])


def _leads(table: _Table, columns: Indices) -> _Table:
    """Of each row's value in that column over its others."""
    chosen = columns[:, None] == np.arange(table.shape[1])
    return table[chosen] - np.where(chosen, -np.inf, table).max(axis=1)


def _chance(log_odds: _Table) -> _Table:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
