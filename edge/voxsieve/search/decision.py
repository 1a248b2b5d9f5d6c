"""From the comparisons of one probe to a name, or to the reason why there is none."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats, Indices
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.memory import empty
from voxsieve.model.calibration import Calibration
from voxsieve.options import STRANGER_RATE
from voxsieve.results import Candidate, Reason

Decision = tuple[str | None, tuple[Candidate, ...], Reason | None]  # The name, the candidates, the reason.


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The rule of the decision, for any number of queries to galleries of one size."""

    calibration: Calibration
    features: Floats  # (comparisons, FEATURES)
    rankings: Indices  # (queries, speakers scored): rows of `features`, best first.
    scores: Floats  # In the shape and order of `rankings`.
    speakers: int
    site_offset: float = 0.0

    @classmethod
    def of(cls, calibration: Calibration, features: Floats, rows: Indices, speakers: int) -> "Verdicts":
        """`rows` lists, for each query, the rows of `features` that it compared."""
        scores = calibration.scores(features)
        rankings = np.take_along_axis(rows, (-scores[rows]).argsort(kind="stable"), 1)
        return cls(calibration, features, rankings, scores[rankings], speakers)

    def margins(self, rate: float) -> Floats:
        """Each query's best speaker passes from 0 up."""
        margins = self.calibration.margins(self.features, self.rankings, self.speakers, rate)
        return margins - np.float32(self.site_offset) if self.site_offset else margins

    def clear(self, members_only: bool = False) -> NDArray[np.bool_]:
        """Whether each query's best speaker leads the second by enough."""
        settings = self.calibration.settings
        least = settings.too_close_for_members if members_only else settings.too_close
        return _lead_by(self.scores, float(least))

    def named(self, rate: float, members_only: bool = False) -> NDArray[np.bool_]:
        """Whether `identify` names each query's best speaker."""
        return self.clear(True) if members_only else self.clear() & (self.margins(rate) >= 0)

    def claim_margins(self, rank: int, rate: float) -> Floats:
        """For the claim that the speaker of that rank spoke: it holds alone, or as `identify` would."""
        alone = self.calibration.margins(self.features, self.rankings[:, rank : rank + 1].copy(), 1, rate)
        behind = self.scores[:, 0] - self.scores[:, rank]
        return np.maximum(alone - np.float32(self.site_offset), self.margins(rate) - behind)

    def contested(self, rank: int) -> NDArray[np.bool_]:
        """Whether the voice is clearly more like another member's than like that of this rank."""
        return self.scores[:, 0] - self.scores[:, rank] >= self.calibration.settings.too_close

    def verified(self, rank: int, rate: float, members_only: bool = False) -> NDArray[np.bool_]:
        """Whether `verify` accepts each query's claim to be the speaker of that rank."""
        return ~self.contested(rank) & (members_only or self.claim_margins(rank, rate) >= 0)


@kernel
def _lead_by(scores: Floats, least: float) -> NDArray[np.bool_]:
    leads = empty((len(scores),), np.bool_)
    for q in range(len(scores)):
        leads[q] = scores.shape[1] == 1 or scores[q, 0] - scores[q, 1] >= np.float32(least)
    return leads


class Verdict:
    """The decision on one probe, from its comparisons with some of a gallery's `speakers`."""

    def __init__(
        self,
        calibration: Calibration,
        names: list[str],
        features: Floats,
        speakers: int,
        site_offset: float = 0.0,
    ) -> None:
        scores: list[float] = calibration.scores(features).tolist()
        rows = sorted(range(len(scores)), key=scores.__getitem__, reverse=True)
        self.names = [names[row] for row in rows]  # These two are best first.
        self.scores = [scores[row] for row in rows]
        ranked = np.array([rows], np.intp), np.array([self.scores], np.float32)
        self.rule = Verdicts(calibration, features, *ranked, speakers, site_offset)
        self._margins: dict[tuple[float, str | None], float] = {}  # A query asks for its own twice.

    def margin(self, stranger_rate: float, claimed: str | None = None) -> float:
        """The best speaker passes from 0 up, or the claim to be that speaker does."""
        if (key := (stranger_rate, claimed)) not in self._margins:
            if claimed is None:
                margins = self.rule.margins(stranger_rate)
            else:
                margins = self.rule.claim_margins(self.names.index(claimed), stranger_rate)
            self._margins[key] = float(margins[0])
        return self._margins[key]

    def without(self, name: str) -> "Verdict | None":
        """The decision if that speaker were not enrolled; None if nobody else was compared."""
        rule, ranks = self.rule, [rank for rank, other in enumerate(self.names) if other != name]
        names, speakers = [self.names[rank] for rank in ranks], rule.speakers - len(self.names) + len(ranks)
        features = rule.features[rule.rankings[0, ranks]]
        return Verdict(rule.calibration, names, features, speakers, rule.site_offset) if ranks else None

    def under(self, rule: Verdicts) -> "Verdict":
        """The decision by another rule, which may rank the same comparisons differently."""
        other, names = copy.copy(self), dict(zip(self.rule.rankings[0].tolist(), self.names, strict=True))
        other.rule, other.scores, other._margins = rule, rule.scores[0].tolist(), {}
        other.names = [names[row] for row in rule.rankings[0].tolist()]
        return other

    def _confidences(self, member: float) -> list[float]:
        """`member`, the chance that a member spoke, shared among the speakers by their scores."""
        odds = [math.exp(score - self.scores[0]) for score in self.scores]
        scale = member / sum(odds)
        return [scale * one for one in odds]

    def identify(self, stranger_rate: float, top: int, members_only: bool = False) -> Decision:
        member = 1.0 if members_only else self.rule.calibration.confidence(self.margin(STRANGER_RATE))
        candidates = tuple(map(Candidate, self.names[:top], self.scores, self._confidences(member)))
        if not members_only and self.margin(stranger_rate) < 0:
            return None, candidates, "no_match"
        clear = self.rule.clear(members_only)[0]
        return (self.names[0], candidates, None) if clear else (None, candidates, "too_close")

    def verify(self, name: str, stranger_rate: float, members_only: bool = False) -> Decision:
        rule, rank = self.rule, self.names.index(name)
        member = rule.calibration.confidence(self.margin(STRANGER_RATE, name))
        candidates = (
            Candidate(name, self.scores[rank], self._confidences(1.0 if members_only else member)[rank]),
        )
        if rule.verified(rank, stranger_rate, members_only)[0]:
            return name, candidates, None
        other = rule.contested(rank)[0] and (members_only or self.margin(stranger_rate) >= 0)
        return None, candidates, "other_member" if other else "no_match"
