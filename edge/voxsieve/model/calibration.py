"""What the scores are worth: the part of a model that decides.

No one threshold holds everywhere: a shared microphone, room or phrase lifts every score, and noise lowers
them. So the best speaker must pass a few linear tests, each of which weighs the scores, the quality of the
speech on both sides, how the runners-up scored, and the size of the gallery.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.linalg import dot
from voxsieve.kernels.memory import empty, zeros
from voxsieve.settings import DecisionSettings

SCORES = ("llr", "supervector", "embedding")
# The other four compare the Gaussians visited, the positions in the NAP basis, and the average spectra.
COMPARISONS = (*SCORES, "occupancy overlap", "nap cosine", "ltas distance", "treble distance")
QUALITY_MEASURES = (
    *("speech", "frames", "supervector norm", "occupancy", "cohort score", "treble level", "bass level"),
    *("snr", "cepstral spread", "delta spread", "ubm fit", "embedding norm"),
)
# One probe against one speaker.
FEATURES = (
    *COMPARISONS,
    *(f"{side} {measure}" for side in ("probe", "speaker") for measure in QUALITY_MEASURES),
    *("order", "talker share"),
)
# One query: the best speaker's features; the sums over k runners-up, and k itself, each over k + 1; log N.
CONTEXT = (*FEATURES, *(f"runners-up {name}" for name in COMPARISONS), "runners-up", "gallery size", "one")


@dataclass(frozen=True, eq=False)
class Calibration:
    settings: DecisionSettings
    weights: Floats  # (FEATURES + 1,): a speaker's score is `weights @ [features, 1]`.
    limits: Floats  # (2, FEATURES): the span that the fit saw. Values beyond it count as its ends.
    tests: Floats  # (tests, CONTEXT). A query's evidence is the least of `tests @ context`.
    rates: Floats  # Stranger rates, falling.
    thresholds: Floats  # The evidence that each rate needs, in the worst condition of the fit.
    odds: Floats  # Slope and intercept: from the margin at the default rate to the log odds of being right.
    members: Floats  # (101,) percentiles of that margin for the fit's enrolled speakers.

    def scores(self, features: Floats) -> Floats:
        """Each row's score. It does not depend on the other rows, and differences are log odds."""
        return _scores(features, self.weights, self.limits)

    def contexts(self, features: Floats, rankings: Indices, speakers: int) -> Floats:
        """(queries, CONTEXT). Each of `rankings` lists rows of `features`, best first, from one gallery."""
        return _contexts(features, rankings, self.limits, self.settings.runners_up, speakers)

    def margins(self, features: Floats, rankings: Indices, speakers: int, rate: float) -> Floats:
        """How far the first of each ranking is above what that share of strangers reaches."""
        scored = rankings.shape[1]
        if scored < min(speakers, 1 + self.settings.runners_up):
            # Too few runners-up are known: judge it as one of many small galleries, which share the rate.
            speakers, rate = scored, rate * scored / speakers
        return _margins(self.contexts(features, rankings, speakers), self.tests, self.threshold(rate))

    @lru_cache(64)  # noqa: B019
    def threshold(self, rate: float) -> float:
        """Beyond the listed rates, it goes on rising as between the last two."""
        decades, wanted, table = -np.log10(self.rates), -math.log10(rate), self.thresholds
        slope = (table[-1] - table[-2]) / (decades[-1] - decades[-2])
        return float(np.interp(wanted, decades, table) + slope * max(0, wanted - decades[-1]))

    def confidence(self, margin: float) -> float:
        """The chance that the best speaker spoke, where members and strangers speak equally often."""
        slope, intercept = self.odds.tolist()
        return 0.5 + 0.5 * math.tanh((slope * margin + intercept) / 2)

    def stranger_rate(self, margin: float, at_rate: float) -> float:
        """The share of strangers that reaches `margin`, where `at_rate` of them reach 0."""
        rates = np.geomspace(0.5, 1e-8, 32).tolist()
        thresholds = [self.threshold(rate) for rate in rates]
        return float(np.exp(np.interp(self.threshold(at_rate) + margin, thresholds, np.log(rates))))

    def member_rate(self, margin: float) -> float:
        """The share of the fit's enrolled speakers that reached `margin`."""
        return float(np.interp(margin, self.members, np.linspace(1, 0, len(self.members))))


@kernel
def _scores(features: Floats, weights: Floats, limits: Floats) -> Floats:
    result = empty((len(features),), np.float32)
    for i in range(len(features)):
        score = np.float64(weights[-1])
        for j in range(features.shape[1]):
            score += weights[j] * min(max(features[i, j], limits[0, j]), limits[1, j])
        result[i] = score
    return result


@kernel
def _contexts(
    features: Floats, rankings: NDArray[np.intp], limits: Floats, most: int, speakers: int
) -> Floats:
    contexts = zeros((len(rankings), len(CONTEXT)), np.float32)
    runners_up = min(rankings.shape[1] - 1, most)
    for q in range(len(rankings)):
        for rank in range(1 + runners_up):
            for j in range(len(COMPARISONS) if rank else len(FEATURES)):
                value = min(max(features[rankings[q, rank], j], limits[0, j]), limits[1, j])
                contexts[q, len(FEATURES) + j if rank else j] += value / (1 + runners_up) if rank else value
        contexts[q, -3], contexts[q, -2], contexts[q, -1] = (
            runners_up / (1 + runners_up),
            math.log(speakers),
            1,
        )
    return contexts


@kernel
def _margins(contexts: Floats, tests: Floats, threshold: float) -> Floats:
    margins = empty((len(contexts),), np.float32)
    for q in range(len(contexts)):
        least = dot(tests[0], contexts[q])
        for test in range(1, len(tests)):
            least = min(least, dot(tests[test], contexts[q]))
        margins[q] = least - threshold
    return margins
