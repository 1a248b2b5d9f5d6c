"""Households: each group of speakers is enrolled alone, and every probe is put to it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Indices
from voxsieve.decision import identified, ranked
from voxsieve_train.evaluation.scores import NOBODY, Scores


@dataclass(frozen=True)
class Naming:
    """Shares from 0 to 1; None where no probe is of that kind."""

    named: float | None  # Members' probes that got the right name.
    misnamed: float | None  # Members' probes that got another member's.
    strangers: float | None  # Other probes that got any name.

    @classmethod
    def of(cls, truth: Indices, groups: Iterable[tuple[range, Indices]]) -> "Naming":
        """`groups` holds each household's columns, and the column that it named for each probe."""
        right = wrong = admitted = members = others = 0
        for columns, answers in groups:
            member, answered = (truth >= columns.start) & (truth < columns.stop), answers != NOBODY
            right += int((member & (answers == truth)).sum())
            wrong += int((member & answered & (answers != truth)).sum())
            admitted += int((~member & answered).sum())
            members, others = members + int(member.sum()), others + int((~member).sum())
        counts = (right, members), (wrong, members), (admitted, others)
        return cls(*(count / whole if whole else None for count, whole in counts))


def answers(scores: Scores, size: int, threshold: float) -> Iterator[tuple[range, Indices]]:
    """What `query.search` would answer in each household of `size`. The speakers left over are in none.

    A score depends on its own template alone, so the whole gallery's scores serve every household.
    """
    for start in range(0, len(scores.names) - size + 1, size):
        group = slice(start, start + size)
        named = np.full(len(scores.truth), NOBODY, np.intp)
        for row in (scores.log_odds[:, group].max(axis=1) >= np.float64(threshold)).nonzero()[0]:
            count = scores.shortlists[row]
            slots = (
                np.arange(size)
                if count >= size
                else scores.similarities[row, group].argpartition(-count)[-count:]
            )
            slots += start
            names = [scores.names[slot] for slot in slots]
            candidates = ranked(names, scores.log_odds[row, slots], size, 2)
            if identified(candidates, threshold):
                named[row] = slots[names.index(candidates[0].name)]
        yield range(start, start + size), named
