"""The queries that trials give: probes put to households of each kind and size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.model.calibration import FEATURES, Calibration
from voxsieve.search.decision import Verdicts
from voxsieve_train.calibration.trials import Trials

# random: members and stranger are any speakers of the set.
# alike: all come from the third of the set that is most like one speaker, as people of one sex and age are.
# mixed: one member is the set's own, and the others enrolled elsewhere.
Kind = Literal["random", "alike", "mixed"]
SIZES: dict[Kind, tuple[int, ...]] = {"random": (1, 2, 5, 16, 50), "alike": (1, 5), "mixed": (2, 5)}
_STRANGERS, _MEMBERS, _HOUSEHOLDS = 4000, 200, 400  # Drawn for each set, condition, kind and size.
_FEWEST_ALIKE = 12
_ALIKE_ALLOWANCE = 2.0  # Times that of random households.
_MIXED_ALLOWANCE = 2.0
_RARE = 0.3  # The weight of naming members, except in small random households.


@dataclass(frozen=True, eq=False)
class Queries:
    """One set's queries under one condition, to households of one kind and size."""

    trials: Trials
    kind: Kind
    strangers: Verdicts
    members: Verdicts
    right: NDArray[np.bool_]  # Whether each member is their query's best.

    @property
    def allowance(self) -> float:
        """The multiple of the stranger rate that these may admit."""
        if self.kind == "mixed":
            return _MIXED_ALLOWANCE
        stakes = self.trials.stakes
        allowance = stakes.allowance_alone if self.members.speakers == 1 else stakes.allowance
        return allowance * (_ALIKE_ALLOWANCE if self.kind == "alike" else 1)

    @property
    def importance(self) -> float:
        """The weight of naming these members."""
        if self.kind != "random":
            return _RARE
        return self.trials.stakes.importance * (_RARE if self.members.speakers > 5 else 1.0)


def most_alike(scores: Floats) -> Indices:
    """For each speaker, the third of all whom the same probes favour. `scores` is (probes, speakers)."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    scores -= scores.mean(axis=0)
    return (-scores.T @ scores).argsort(axis=1)[:, : max(_FEWEST_ALIKE, scores.shape[1] // 3)]


def draw(trials: Trials, calibration: Calibration, rng: np.random.Generator) -> Iterator[Queries]:
    """Only the calibration's scores matter here, not its tests."""
    features, own = trials.features.reshape(-1, len(FEATURES)), trials.own
    (probes, speakers), same = trials.same.shape, trials.same.ravel()
    scores, counts = calibration.scores(features), trials.same.sum(axis=0)
    by_speaker, firsts = trials.same.T.nonzero()[1], counts.cumsum() - counts

    def shuffled(rows: Indices) -> Indices:
        return rng.permuted(rng.choice(rows, _HOUSEHOLDS), axis=1)

    def ask(homes: Indices, talkers: Indices, count: int) -> Verdicts:
        """Each query puts a probe of one of a household's `talkers` to it."""
        home = rng.integers(len(homes), size=count)
        talker = talkers[home, rng.integers(talkers.shape[1], size=count)]
        home, talker = home[counts[talker] > 0], talker[counts[talker] > 0]
        probe = by_speaker[firsts[talker] + rng.integers(counts[talker])]
        return Verdicts.of(calibration, features, probe[:, None] * speakers + homes[home], homes.shape[1])

    anyone, lent = shuffled(np.arange(own)[None]), shuffled(np.arange(own, speakers)[None])
    alike = shuffled(most_alike(scores.reshape(probes, speakers)[:, :own]))
    for kind, sizes in SIZES.items():
        people = alike if kind == "alike" else anyone
        for size in sizes:
            local = 1 if kind == "mixed" else size
            homes = np.hstack([people[:, :local], lent[:, : size - local]])
            if 2 * local > people.shape[1] or homes.shape[1] < size:
                continue
            strangers = ask(homes, people[:, local:], _STRANGERS)
            members = ask(homes, people[:, :local], _MEMBERS)
            if len(strangers.rankings) and len(members.rankings):
                yield Queries(trials, kind, strangers, members, same[members.rankings[:, 0]])
