"""From evidence to scores, and from scores to a name or to none.

No one threshold holds everywhere: a shared microphone, room or phrase lifts every score, and noise lowers
them. So each query gets a bar of its own, which predicts what a stranger would score here. It follows from
the circumstances of the probe and of the best speaker, and from how the runners-up scored.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import dot
from voxsieve.options import STRANGER_RATE
from voxsieve.results import Candidate

RATE_DECADES = np.arange(0, 8.25, 0.25)  # Thresholds are listed for stranger rates of 10 to minus these.
RIVALS = 4  # The runners-up that the bar looks at.
TOO_CLOSE = 0.7  # The score between the best two, below which neither is named.
# Past the nearest size that was fitted, the rivals carry most of a gallery's growth. This is the rest.
_GROWTH = 0.35


@dataclass(frozen=True, eq=False)
class Calibration:
    weights: Floats  # (evidence + 1,): a speaker's score is `weights @ [evidence, 1]`.
    limits: Floats  # (2, evidence): the span that the fit saw. Values beyond it count as its ends.
    sizes: Floats  # (sizes,) galleries that a bar was fitted for, from 1 up.
    # A bar is `units[0] + gains @ tanh(units[1:])`, where `units` is `bars[size]` times the context:
    # [the best's evidence, the rivals' mean evidence, 1].
    bars: Floats  # (sizes, 1 + bends, 2 × evidence + 1)
    gains: Floats  # (sizes, bends)
    thresholds: Floats  # (sizes, rates) on the best score less the bar, in the fit's worst condition.
    odds: Floats  # Slope and intercept: from the margin at 1% to the log odds that the best is right.
    members: Floats  # (101,) percentiles of that margin for the fit's enrolled speakers.

    def scores(self, evidence: Floats) -> Floats:
        """Each row's score. It does not depend on the other rows, and differences are log odds."""
        return _scores(evidence, self.weights, self.limits)

    def margin(self, evidence: Floats, ranking: Indices, speakers: int, stranger_rate: float) -> float:
        """How far the first of `ranking` is above what that share of strangers reaches in the gallery.

        `ranking` lists rows of `evidence`, best first.
        """
        size, threshold = _rule(self, speakers, min(len(ranking), 1 + RIVALS), stranger_rate)
        over = _over_bar(evidence, ranking, self.weights, self.limits, self.bars[size], self.gains[size])
        return over - threshold

    def confidences(self, scores: list[float], margin: float) -> list[float]:
        """The chance of each score's speaker, best first, where members and strangers speak equally often."""
        slope, intercept = self.odds.tolist()
        member = 0.5 + 0.5 * math.tanh((slope * margin + intercept) / 2)
        odds = [math.exp(score - scores[0]) for score in scores]
        scale = member / sum(odds)
        return [scale * one for one in odds]

    def stranger_rate(self, margin: float, speakers: int, at_rate: float) -> float:
        """The share of strangers that reaches `margin`, where `at_rate` of them reach 0."""
        rates = 10 ** -RATE_DECADES[1:]
        thresholds = [_rule(self, speakers, min(speakers, 1 + RIVALS), rate)[1] for rate in (at_rate, *rates)]
        return float(10 ** -np.interp(thresholds[0] + margin, thresholds[1:], RATE_DECADES[1:]))

    def member_rate(self, margin: float) -> float:
        """The share of the fit's enrolled speakers that reached `margin`."""
        return float(np.interp(margin, self.members, np.linspace(1, 0, len(self.members))))


class Verdict:
    """The decision on one probe, from the evidence for some of a gallery's `speakers`."""

    def __init__(
        self,
        calibration: Calibration,
        names: list[str],
        evidence: Floats,
        speakers: int,
        site_offset: float = 0.0,
    ) -> None:
        self._calibration, self._evidence = calibration, evidence
        self._speakers, self._site_offset = speakers, site_offset
        scores = calibration.scores(evidence)
        self._ranking = (-scores).argsort(kind="stable")
        self.names = [names[row] for row in self._ranking.tolist()]  # These two are best first.
        self.scores: list[float] = scores[self._ranking].tolist()

    def margin(self, stranger_rate: float) -> float:
        """The best speaker passes from 0 up."""
        over = self._calibration.margin(self._evidence, self._ranking, self._speakers, stranger_rate)
        return over - self._site_offset

    def identify(self, stranger_rate: float, top: int) -> tuple[str | None, tuple[Candidate, ...]]:
        """The name, if any, and the best `top` candidates."""
        clear = len(self.scores) == 1 or self.scores[0] - self.scores[1] >= TOO_CLOSE
        confidences = self._calibration.confidences(self.scores, self.margin(STRANGER_RATE))
        candidates = tuple(map(Candidate, self.names[:top], self.scores, confidences))
        return self.names[0] if clear and self.margin(stranger_rate) >= 0 else None, candidates

    def verify(self, stranger_rate: float) -> tuple[str | None, tuple[Candidate, ...]]:
        """As `identify`, for the claim that the speaker of the first row of evidence spoke.

        The claim holds if that speaker passes alone, or as the best of the gallery; each way gets half of
        the rate. It fails where the voice is clearly more like another member's.
        """
        rank = self._ranking.tolist().index(0)
        behind = self.scores[0] - self.scores[rank]

        def margin(rate: float) -> float:
            alone = self._calibration.margin(
                self._evidence, self._ranking[rank:][:1], 1, rate / min(2, self._speakers)
            )
            together = self.margin(min(rate * min(self._speakers / 2, 3), 0.5)) - behind
            return max(alone - self._site_offset, together)

        confidence = self._calibration.confidences([0.0], margin(STRANGER_RATE))[0] * math.exp(-behind)
        passed = behind < TOO_CLOSE and margin(stranger_rate) >= 0
        return self.names[rank] if passed else None, (
            Candidate(self.names[rank], self.scores[rank], confidence),
        )


@lru_cache(64)
def _rule(calibration: Calibration, speakers: int, scored: int, rate: float) -> tuple[int, float]:
    """Which size's bar holds, and the threshold on the best score less that bar."""
    sizes = calibration.sizes.tolist()
    if scored < min(speakers, 1 + RIVALS):  # Too few rivals: as many small galleries as make up this one.
        speakers, rate = scored, rate * scored / speakers
    size = bisect_right(sizes, speakers) - 1
    rate *= (sizes[size] / speakers) ** (_GROWTH if sizes[size] > RIVALS else 1)
    table, position = calibration.thresholds[size], -math.log10(rate) / RATE_DECADES[1]
    left = min(int(position), len(table) - 2)
    return size, float(table[left] + (position - left) * (table[left + 1] - table[left]))


@kernel
def _scores(evidence: Floats, weights: Floats, limits: Floats) -> Floats:
    result = np.empty(len(evidence), np.float32)
    for i in range(len(evidence)):
        score = np.float64(weights[-1])
        for j in range(evidence.shape[1]):
            score += weights[j] * min(max(evidence[i, j], limits[0, j]), limits[1, j])
        result[i] = score
    return result


@kernel
def _over_bar(
    evidence: Floats, ranking: Indices, weights: Floats, limits: Floats, bar: Floats, gains: Floats
) -> float:
    width, rivals = evidence.shape[1], min(len(ranking) - 1, RIVALS)
    context = np.zeros(2 * width + 1, np.float32)
    for rank in range(1 + rivals):
        for j in range(width):
            value = min(max(evidence[ranking[rank], j], limits[0, j]), limits[1, j])
            context[width + j if rank else j] += value / rivals if rank else value
    context[-1] = 1
    over = float(dot(weights[:width], context) + weights[width] - dot(bar[0], context))
    for bend in range(len(gains)):
        over -= gains[bend] * math.tanh(dot(bar[1 + bend], context))
    return over
