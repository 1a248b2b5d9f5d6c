"""Households: each group of speakers is enrolled alone, and every probe is put to it."""

from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.search.decision import Calibration, Verdict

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
    member = 0 <= truth // size < len(named)
    own = named[truth // size] if member else NOBODY
    right, answered = member and own == truth, int(own != NOBODY)
    admitted = np.count_nonzero(named != NOBODY) - answered
    return np.array([right, answered - right, member, admitted, len(named) - member], np.intp)


@dataclass(frozen=True, eq=False)
class Compared:
    """One probe against every speaker. A row depends on its template alone, so it serves any household."""

    calibration: Calibration
    names: list[str]
    evidence: Floats
    scores: Floats
    similarities: Floats  # Of the bits.

    def named(self, size: int, shortlist: int, stranger_rate: float) -> Indices:
        """Whom `query.search` would name in each household, or NOBODY. The speakers left over are in none."""
        homes = np.arange(len(self.names) // size * size).reshape(-1, size)
        if shortlist < size:
            homes = np.take_along_axis(
                homes, self.similarities[homes].argpartition(-shortlist)[:, -shortlist:], 1
            )
        homes = np.take_along_axis(homes, (-self.scores[homes]).argsort(kind="stable"), 1)
        named = np.full(len(homes), NOBODY, np.intp)
        for home, ranking in enumerate(homes):
            # Nearly every household meets a stranger, and a margin costs less than a verdict.
            if self.calibration.margin(self.evidence, ranking, size, stranger_rate) >= 0:
                verdict = Verdict(
                    self.calibration, [self.names[i] for i in ranking], self.evidence[ranking], size
                )
                if verdict.identify(stranger_rate, 1)[0] is not None:
                    named[home] = ranking[0]
        return named
