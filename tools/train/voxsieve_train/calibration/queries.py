"""The queries that trials give: probes put to random households of each size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Indices
from voxsieve.model.calibration import FEATURES, Calibration
from voxsieve.search.decision import Verdicts
from voxsieve_train.calibration.trials import Trials

SIZES, MIXED_SIZES = (1, 2, 5, 16, 50), (2, 5)
_STRANGERS, _MEMBERS, _HOUSEHOLDS = 4000, 200, 400  # Drawn for each set, condition and size.
_MIXED_ALLOWANCE = 2.0
_RARE = 0.3  # The weight of naming the members of mixed or large households.


@dataclass(frozen=True, eq=False)
class Queries:
    """One set's queries under one condition, to households of one size."""

    trials: Trials
    mixed: bool  # One member is the set's own, and the others enrolled elsewhere.
    strangers: Verdicts
    members: Verdicts
    right: NDArray[np.bool_]  # Whether each member is their query's best.

    @property
    def allowance(self) -> float:
        """The multiple of the stranger rate that these may admit."""
        if self.mixed:
            return _MIXED_ALLOWANCE
        stakes = self.trials.stakes
        return stakes.allowance_alone if self.members.speakers == 1 else stakes.allowance

    @property
    def importance(self) -> float:
        """The weight of naming these members."""
        if self.mixed:
            return _RARE
        return self.trials.stakes.importance * (_RARE if self.members.speakers > 5 else 1.0)


def draw(trials: Trials, calibration: Calibration, rng: np.random.Generator) -> Iterator[Queries]:
    """Only the calibration's scores matter here, not its tests."""
    features, own = trials.features.reshape(-1, len(FEATURES)), trials.own
    (probes, speakers), same = trials.same.shape, trials.same.ravel()
    known, truth = trials.same[:, :own].nonzero()

    # A third of the households are of like voices, as of one sex.
    scores = calibration.scores(features).reshape(probes, speakers)[:, :own]
    scores = scores - scores.mean(axis=1, keepdims=True)
    scores -= scores.mean(axis=0)
    order = rng.random((_HOUSEHOLDS, own))
    order[::3] += (scores.T @ scores)[rng.integers(own, size=len(order[::3]))] < 0
    local, lent = order.argsort(axis=1), own + rng.random((_HOUSEHOLDS, speakers - own)).argsort(axis=1)

    def verdicts(probe: Indices, homes: Indices, member_counts: int) -> Verdicts:
        rows = probe[:, None] * speakers + homes
        return Verdicts.of(
            calibration, features, rows[same[rows].sum(axis=1) == member_counts], homes.shape[1]
        )

    kinds = [(False, local[:, :size]) for size in SIZES if size <= max(1, own // 2)]
    kinds += [(True, np.hstack([local[:, :1], lent[:, : n - 1]])) for n in MIXED_SIZES if n <= lent.shape[1]]
    for mixed, homes in kinds if len(known) else ():
        strangers = verdicts(rng.integers(probes, size=_STRANGERS), rng.choice(homes, _STRANGERS), 0)
        picks, joined = rng.integers(len(known), size=_MEMBERS), rng.choice(homes, _MEMBERS)
        absent = (joined != truth[picks, None]).all(axis=1)
        joined[absent, 0] = truth[picks[absent]]
        members = verdicts(known[picks], joined, 1)
        if len(strangers.rankings) and len(members.rankings):
            yield Queries(trials, mixed, strangers, members, same[members.rankings[:, 0]])
