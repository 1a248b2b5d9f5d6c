"""Ranks, the detection error trade-off, and the figures that are read from them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxsieve.arrays import Floats, Indices

Reals: TypeAlias = NDArray[np.float64]
RANKS = (1, 2, 5, 10)
TARGET_PRIOR = 0.01  # Of minDCF, whose two costs are equal.


def share(flags: ArrayLike) -> float | None:
    """The share of flags that are set, or None where there are none to count."""
    return float(np.mean(np.asarray(flags))) if np.size(flags) else None


def ranks(scores: Floats, truth: Indices) -> Reals:
    """Each row's rank of the column `truth`, from 1. A tie counts against it, and -inf is never found."""
    own = scores[np.arange(len(scores)), truth]
    return np.where(own > -np.inf, (scores >= own[:, None]).sum(axis=1), np.inf)


def cmc(found: Reals, at: ArrayLike) -> Reals:
    """The share of the ranks `found` that are at most each of `at`."""
    return np.sort(found).searchsorted(np.asarray(at), "right") / len(found)


def same_speaker(truth: Indices, speakers: int) -> NDArray[np.bool_]:
    """(probes, speakers): which comparisons are target trials."""
    return truth[:, None] == np.arange(speakers)


@dataclass(frozen=True, eq=False)
class Det:
    """The corners of the error trade-off, from accepting every trial to accepting none."""

    misses: Reals
    false_alarms: Reals

    @classmethod
    def of(cls, scores: Floats, same: NDArray[np.bool_]) -> "Det | None":
        """None where either kind of trial is missing."""
        targets, others = np.sort(scores[same]), np.sort(scores[~same])
        if not (len(targets) and len(others)):
            return None
        corners = np.unique(targets)

        def below(ordered: Floats) -> Reals:
            """The share under a threshold just below, and then just above, each target score."""
            sides = ordered.searchsorted(corners, "left"), ordered.searchsorted(corners, "right")
            return np.concatenate([[0], np.column_stack(sides).ravel() / len(ordered), [1]])

        return cls(below(targets), 1 - below(others))

    @property
    def eer(self) -> float:
        """Where the curve, straight between its corners, has as many misses as false alarms."""
        return float(np.interp(0, self.misses - self.false_alarms, self.misses))

    @property
    def min_dcf(self) -> float:
        """The lowest detection cost at any threshold, over the cost of accepting nobody."""
        return float((self.misses + self.false_alarms * (1 - TARGET_PRIOR) / TARGET_PRIOR).min())
