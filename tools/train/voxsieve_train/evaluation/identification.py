"""The figures of a gallery and its probes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from voxsieve.model import Model
from voxsieve.options import QueryOptions
from voxsieve.roster import Speaker
from voxsieve_train.corpus import Clip
from voxsieve_train.evaluation import metrics
from voxsieve_train.evaluation.households import Naming, answers
from voxsieve_train.evaluation.metrics import RANKS, Det, Reals
from voxsieve_train.evaluation.scores import NOBODY, Scores, score

HOUSEHOLDS = (1, 5, 20)
_DEFAULTS = QueryOptions()


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: Scores
    ranks: dict[str, Reals]  # Of each member's probe, by "shortlist", "everybody" and "bits".
    det: Det | None  # Over every comparison.
    households: dict[int, Naming]  # By size; a size above the gallery's is left out.
    gallery: Naming  # With everybody in one household.

    def rank(self, ranking: str, at: int = 1) -> float | None:
        """The share of members' probes whose speaker is among the first `at`."""
        return metrics.share(self.ranks[ranking] <= at)

    def figures(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        scores, times = self.scores, self.scores.query_ms[~np.isnan(self.scores.query_ms)]
        return {
            "speakers": len(scores.names),
            "probes": len(scores.truth),
            "stranger_probes": int((scores.truth == NOBODY).sum()),
            "probes_without_speech": len(scores.truth) - len(times),
            "rank": {ranking: {at: self.rank(ranking, at) for at in RANKS} for ranking in self.ranks},
            "shortlist_recall": metrics.share(np.isfinite(self.ranks["shortlist"])),
            "eer": self.det and self.det.eer,
            "min_dcf": self.det and self.det.min_dcf,
            "households": {size: asdict(naming) for size, naming in self.households.items()},
            "gallery": asdict(self.gallery),
            "query_ms": float(np.median(times)) if len(times) else None,
        }


def evaluate(
    model: Model,
    speakers: Iterable[Speaker],
    probes: Sequence[Clip],
    *,
    options: QueryOptions = _DEFAULTS,
    households: Sequence[int] = HOUSEHOLDS,
    jobs: int = -1,
) -> Evaluation:
    """Put the probes to speakers from `bulk.enrol`. Probes of anybody else are strangers'."""
    scores = score(model, list(speakers), probes, options, jobs)
    truth, count, member = scores.truth, len(scores.names), scores.truth != NOBODY
    ranks = {
        "shortlist": scores.shortlist_ranks[member],
        "everybody": metrics.ranks(scores.log_odds, truth)[member],
        "bits": metrics.ranks(scores.similarities, truth)[member],
    }
    namings = {
        size: Naming.of(
            truth, answers(scores, size, model.calibration.threshold(options.stranger_rate, size))
        )
        for size in sorted(households)
        if size <= count
    }
    det = Det.of(scores.log_odds, metrics.same_speaker(truth, count))
    return Evaluation(scores, ranks, det, namings, Naming.of(truth, [(range(count), scores.named)]))
