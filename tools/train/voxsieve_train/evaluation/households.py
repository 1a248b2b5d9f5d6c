"""Households: each group of speakers is enrolled alone, and every probe is put to it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.model.calibration import Calibration
from voxsieve.options import QueryOptions
from voxsieve.search.close_calls import Judge
from voxsieve.search.decision import Verdicts

NOBODY = -1


@dataclass(frozen=True)
class Naming:
    """Shares from 0 to 1; None where no probe is of that kind."""

    named: float | None  # Members' probes that got the right name.
    misnamed: float | None  # Members' probes that got another member's.
    strangers: float | None  # Other probes that got any name.

    @classmethod
    def of(cls, counts: Indices) -> "Naming":
        """From the sum of every probe's `tally`."""
        right, wrong, members, admitted, others = counts.tolist()
        pairs = (right, members), (wrong, members), (admitted, others)
        return cls(*(count / whole if whole else None for count, whole in pairs))


def tally(named: Indices, size: int, truth: int) -> Indices:
    """One probe's (right, wrong, as a member, admitted, as a stranger), from whom each household named."""
    own = np.arange(len(named)) == truth // size
    right, answered = np.sum(named[own] == truth), np.sum(named[own] != NOBODY)
    return np.array([right, answered - right, own.sum(), np.sum(named[~own] != NOBODY), np.sum(~own)])


@dataclass(frozen=True, eq=False)
class SecondOpinion:
    """A large model's comparison of one probe with every speaker."""

    judge: Judge
    cosines: Floats
    costs: Floats
    pitches_hz: Floats  # The speakers'.
    heard_s: float


@dataclass(frozen=True, eq=False)
class Compared:
    """One probe against every speaker. A row depends on its template alone, so it serves any household."""

    calibration: Calibration
    features: Floats
    similarities: Floats  # Of the bits.
    mostly: NDArray[np.bool_]  # Those who may be named; see `voxsieve.search.majority`.
    second: SecondOpinion | None = None

    def answers(self, size: int, shortlist: int, options: QueryOptions) -> tuple[Indices, Floats]:
        """Whom `identify` names in each household, or NOBODY; and the share of claims that `verify` accepts.

        The speakers left over are in no household.
        """
        homes = np.arange(len(self.features) // size * size).reshape(-1, size)
        if shortlist < size:
            nearest = self.similarities[homes].argpartition(-shortlist)[:, -shortlist:]
            homes = np.take_along_axis(homes, nearest, 1)
        verdicts = Verdicts.of(self.calibration, self.features, homes, size)
        rule = options.stranger_rate, options.members_only
        named, accepted = _answers(verdicts, *rule)
        if second := self.second:
            rows, pitches = verdicts.rankings, second.pitches_hz[verdicts.rankings]
            judged = second.judge(verdicts, second.cosines[rows], second.costs[rows], second.heard_s)
            named_then, accepted_then = _answers(judged, *rule)
            named = np.where(second.judge.is_close(verdicts, *rule, pitches[:, 0]), named_then, named)
            for rank in range(rows.shape[1]):
                close = second.judge.is_close(verdicts, *rule, pitches[:, rank], rank)
                accepted[close, rank] = accepted_then[judged.rankings == rows[:, rank, None]][close]
        named, accepted = (
            np.where(self.mostly[named], named, NOBODY),
            accepted & self.mostly[verdicts.rankings],
        )
        return named, accepted.sum(axis=1, dtype=np.float32) / np.float32(size)


def _answers(verdicts: Verdicts, rate: float, members_only: bool) -> tuple[Indices, NDArray[np.bool_]]:
    """Whom each query names, and for each rank whether a claim to be that speaker is accepted."""
    accepted = np.zeros(verdicts.rankings.shape, bool)
    for rank in range(verdicts.rankings.shape[1]):
        if verdicts.contested(rank).all():  # And so are all the later ranks.
            break
        accepted[:, rank] = verdicts.verified(rank, rate, members_only)
    return np.where(verdicts.named(rate, members_only), verdicts.rankings[:, 0], NOBODY), accepted
