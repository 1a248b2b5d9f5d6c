"""Every probe against every speaker."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.sources import QUERIED_S
from voxsieve.gallery.large_model import LargeModel
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.search.index import Speaker
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import Clip, CorpusError
from voxsieve_train.evaluation import metrics
from voxsieve_train.evaluation.bench import Bench
from voxsieve_train.evaluation.households import NOBODY, Compared, Naming, tally
from voxsieve_train.evaluation.metrics import Reals

RANKINGS = ("shortlist", "everybody", "bits")
MAX_COMPARISONS = 200_000_000


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows are probes, and columns are speakers sorted by name."""

    names: list[str]
    labels: list[str]  # Of the probes.
    speakers: list[str]  # Who spoke each probe.
    truth: Indices  # That speaker's column, or NOBODY.
    values: Floats  # -inf for a probe without speech.
    ranks: dict[str, Reals]  # Of each member's probe, by RANKINGS; inf where the speaker is no candidate.
    named: Indices  # The column that the whole gallery named, or NOBODY.
    query_ms: Reals  # CPU time; NaN without speech.
    households: dict[int, Naming]  # By size.
    # By size: the share of strangers' probes that `verify` accepts, over a claim to be each member.
    false_claims: dict[int, float | None]


def columns_of(speakers: Sequence[str], names: Sequence[str]) -> Indices:
    """Each of `speakers` as an index into `names`, or NOBODY."""
    column = {name: i for i, name in enumerate(names)}
    return np.array([column.get(speaker, NOBODY) for speaker in speakers], np.intp)


def require_size(probes: int, speakers: int) -> None:
    if probes * speakers > MAX_COMPARISONS:
        raise CorpusError(
            f"{probes:,} probes against {speakers:,} speakers is past the limit of {MAX_COMPARISONS:,} "
            "comparisons; use fewer probes, or a trial list"
        )


def score(
    model: Model,
    speakers: Sequence[Speaker],
    probes: Sequence[Clip],
    options: QueryOptions,
    sizes: Sequence[int],
    jobs: int = -1,
    large: LargeModel | None = None,
) -> Scores:
    """A probe that cannot be read is named and left out. `sizes` are those of the households."""
    require_size(len(probes), len(speakers))
    speakers = sorted(speakers, key=attrgetter("name"))
    bench, names = Bench(model, speakers, options, large), [speaker.name for speaker in speakers]
    truth, index = columns_of([probe.speaker for probe in probes], names), bench.index
    values, answers = np.full((len(probes), len(names)), -np.inf, np.float32), [""] * len(probes)
    ranks, query_ms = np.full((len(probes), len(RANKINGS)), np.inf), np.full(len(probes), np.nan)

    def fill(row: int) -> list[tuple[Indices, Floats]]:
        """Fill the probe's row, and return the answers of the households of each size."""
        if (analysed := bench.analyse(probes[row].read(QUERIED_S))) is None:
            return [
                (np.full(len(names) // size, NOBODY), np.zeros(len(names) // size, np.float32))
                for size in sizes
            ]
        result, cpu_s = bench.identify(analysed)
        answers[row], query_ms[row] = result.name or "", 1000 * cpu_s
        features, shortlist = bench.features(analysed), analysed.effort.shortlist
        values[row], second = model.calibration.scores(features), bench.second_opinion(analysed)
        similarities = index.screen.similarities(analysed.probe.bits(index.model), np.arange(len(names)))
        rescored, slots = np.full_like(similarities, -np.inf), index.shortlist(analysed.probe, shortlist)
        rescored[slots] = values[row, slots]
        ranks[row] = metrics.ranks(np.array([rescored, values[row], similarities]), truth[[row]])
        compared = Compared(model.calibration, features, similarities, analysed.mostly, second)
        return [compared.answers(size, shortlist, options) for size in sizes]

    rows, counts = [], np.zeros((len(sizes), 5), np.intp)
    claims = np.zeros(len(sizes))
    for row, answered in skipping_bad(fill, range(len(probes)), "probes", jobs):
        rows.append(row)
        for i, size in enumerate(sizes):
            named, accepted = answered[i]
            counts[i] += tally(named, size, int(truth[row]))
            claims[i] += accepted[np.arange(len(named)) != truth[row] // size].sum()
    if not rows:
        raise CorpusError("no probe could be read")
    return Scores(
        names,
        [probes[row].label for row in rows],
        [probes[row].speaker for row in rows],
        truth[rows],
        values[rows] if len(rows) < len(probes) else values,
        dict(zip(RANKINGS, ranks[rows][truth[rows] != NOBODY].T, strict=True)),
        columns_of(answers, names)[rows],
        query_ms[rows],
        dict(zip(sizes, map(Naming.of, counts), strict=True)),
        {size: float(claims[i] / counts[i, -1]) if counts[i, -1] else None for i, size in enumerate(sizes)},
    )
