"""The figures of a gallery and its probes."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.search.index import Speaker
from voxsieve_train.corpus import Clip
from voxsieve_train.evaluation import metrics
from voxsieve_train.evaluation.households import NOBODY, Naming, tally
from voxsieve_train.evaluation.metrics import RANKS, Det
from voxsieve_train.evaluation.scores import RANKINGS, Scores, score

HOUSEHOLDS = (1, 5, 20)
_DEFAULTS = QueryOptions()


@dataclass(frozen=True, eq=False)
class Evaluation:
    scores: Scores
    det: Det | None  # Over every comparison.
    gallery: Naming  # With everybody in one household.

    @property
    def households(self) -> dict[int, Naming]:
        """By size; a size above the gallery's is left out."""
        return self.scores.households

    def rank(self, ranking: str, at: int = 1) -> float | None:
        """The share of members' probes whose speaker is among the first `at`, by one of RANKINGS."""
        return metrics.share(self.scores.ranks[ranking] <= at)

    def figures(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        scores, times = self.scores, self.scores.query_ms[~np.isnan(self.scores.query_ms)]
        return {
            "speakers": len(scores.names),
            "probes": len(scores.truth),
            "stranger_probes": int((scores.truth == NOBODY).sum()),
            "probes_without_speech": len(scores.truth) - len(times),
            "rank": {ranking: {at: self.rank(ranking, at) for at in RANKS} for ranking in RANKINGS},
            "shortlist_recall": metrics.share(np.isfinite(scores.ranks["shortlist"])),
            "eer": self.det and self.det.eer,
            "min_dcf": self.det and self.det.min_dcf,
            "households": {size: asdict(naming) for size, naming in self.households.items()},
            "false_claims": scores.false_claims,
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
    large: LargeModel | None = None,
) -> Evaluation:
    """Put the probes to speakers from `bulk.enrol`. Probes of anybody else are strangers'."""
    speakers = list(speakers)
    sizes = [size for size in sorted(set(households)) if size <= len(speakers)]
    scores = score(model, speakers, probes, options, sizes, jobs, large)
    det = Det.of(scores.values, metrics.same_speaker(scores.truth, len(speakers)))
    tallies = [
        tally(scores.named[[row]], len(speakers), truth) for row, truth in enumerate(scores.truth.tolist())
    ]
    return Evaluation(scores, det, Naming.of(np.sum(tallies, axis=0)))
