"""From evidence to log odds, and from log odds to a name or to none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.jit import kernel
from voxsieve.results import Candidate

RATE_DECADES = np.arange(0, 8.25, 0.25)  # Thresholds are listed for false-match rates of 10 to minus these.
TOO_CLOSE = 1.0  # Log odds between the best two, below which neither is named.


@dataclass(frozen=True, eq=False)
class Calibration:
    """Log odds are `[scores, 1] @ weights @ [circumstances, 1]`: the circumstances set each score's worth."""

    weights: Floats
    limits: Floats  # (2, circumstances): the span that the fit saw. Values beyond it count as its ends.
    thresholds: Floats  # For one comparison, at `RATE_DECADES`, in the worst condition that the fit saw.
    members: Floats  # (101,) percentiles of the log odds that enrolled speakers got in the fit.

    def log_odds(self, evidence: Floats) -> Floats:
        return _log_odds(evidence, self.weights, self.limits)

    @cached_property
    def _table(self) -> list[float]:
        return self.thresholds.tolist()

    def threshold(self, stranger_rate: float, speakers: int) -> float:
        """The log odds that a stranger's best of `speakers` comparisons passes at most that often."""
        position = -math.log10(-math.expm1(math.log1p(-stranger_rate) / speakers)) / RATE_DECADES[1]
        below = min(int(position), len(self._table) - 2)
        low, high = self._table[below : below + 2]
        return float(low + (position - below) * (high - low))

    def stranger_rate(self, threshold: float, speakers: int) -> float:
        """The inverse of `threshold`."""
        return float(1 - (1 - 10 ** -np.interp(threshold, self.thresholds, RATE_DECADES)) ** speakers)

    def member_rate(self, threshold: float) -> float:
        """The share of the fit's enrolled speakers that passed `threshold`."""
        return float(np.interp(threshold, self.members, np.linspace(1, 0, len(self.members))))


def ranked(names: Sequence[str], log_odds: Floats, speakers: int, top: int) -> list[Candidate]:
    """The best `top` candidates. Confidence takes a stranger to be as likely as all the members together."""
    scores, stranger = log_odds.tolist(), math.log(speakers)
    highest = max(stranger, *scores)
    odds = [math.exp(score - highest) for score in scores]
    whole = sum(odds) + math.exp(stranger - highest)
    order = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
    return [Candidate(names[i], scores[i], odds[i] / whole) for i in order[:top]]


def identified(candidates: Sequence[Candidate], threshold: float) -> bool:
    """Whether the first candidate is named."""
    clear = len(candidates) == 1 or candidates[0].score - candidates[1].score >= TOO_CLOSE
    return clear and candidates[0].score >= threshold


def verified(claimed: Candidate, best: Candidate, threshold: float) -> bool:
    """Whether a claim holds. It fails where the voice is clearly more like another member's."""
    return claimed.score >= threshold and best.score - claimed.score < TOO_CLOSE


@kernel
def _log_odds(evidence: Floats, weights: Floats, limits: Floats) -> Floats:
    scores, circumstances = len(weights) - 1, limits.shape[1]
    result = np.zeros(len(evidence), np.float32)
    for i in range(len(evidence)):
        for k in range(scores + 1):
            worth = np.float64(weights[k, circumstances])
            for j in range(circumstances):
                worth += weights[k, j] * min(max(evidence[i, scores + j], limits[0, j]), limits[1, j])
            result[i] += worth * evidence[i, k] if k < scores else worth
    return result
