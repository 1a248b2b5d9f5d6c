"""Every probe against every speaker."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.model import Model
from voxsieve.options import QueryOptions
from voxsieve.roster import Speaker
from voxsieve_train.batch import skipping_bad
from voxsieve_train.corpus import Clip, CorpusError
from voxsieve_train.evaluation.bench import Bench
from voxsieve_train.evaluation.metrics import Reals

NOBODY = -1
MAX_COMPARISONS = 200_000_000  # About 4 GB of memory.


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows are probes, and columns are speakers sorted by name. A probe without speech scores -inf."""

    names: list[str]
    labels: list[str]  # Of the probes.
    speakers: list[str]  # Who spoke each probe.
    truth: Indices  # That speaker's column, or NOBODY.
    log_odds: Floats
    similarities: Floats  # Of the bits.
    shortlists: Indices  # How many speakers each query may rescore.
    shortlist_ranks: Reals  # Of the right speaker among those rescored; inf where the pre-screen missed them.
    named: Indices  # The column that the whole gallery named, or NOBODY.
    query_ms: Reals  # CPU time; NaN without speech.


def columns_of(speakers: Sequence[str], names: Sequence[str]) -> Indices:
    """Each of `speakers` as an index into `names`, or NOBODY."""
    column = {name: index for index, name in enumerate(names)}
    return np.array([column.get(speaker, NOBODY) for speaker in speakers], np.intp)


def require_size(probes: int, speakers: int) -> None:
    if probes * speakers > MAX_COMPARISONS:
        raise CorpusError(
            f"{probes:,} probes against {speakers:,} speakers is past the limit of {MAX_COMPARISONS:,} "
            "comparisons; use fewer probes, or a trial list"
        )


def score(
    model: Model, speakers: Sequence[Speaker], probes: Sequence[Clip], options: QueryOptions, jobs: int = -1
) -> Scores:
    """A probe that cannot be read is named and left out."""
    require_size(len(probes), len(speakers))
    speakers = sorted(speakers, key=attrgetter("name"))
    bench, names, everybody = (
        Bench(model, speakers, options),
        [s.name for s in speakers],
        np.arange(len(speakers)),
    )
    truth = columns_of([probe.speaker for probe in probes], names)
    log_odds, similarities = np.full((2, len(probes), len(names)), -np.inf, np.float32)
    shortlists, answers = np.zeros(len(probes), np.intp), [""] * len(probes)
    shortlist_ranks, query_ms = np.full(len(probes), np.inf), np.full(len(probes), np.nan)

    def fill(row: int) -> None:
        if (analysed := bench.analyse(probes[row].read())) is None:
            return
        result, cpu_s = bench.identify(analysed)
        answers[row], query_ms[row], shortlists[row] = (
            result.name or "",
            1e3 * cpu_s,
            analysed.effort.shortlist,
        )
        log_odds[row] = bench.log_odds(analysed)
        similarities[row] = bench.roster.screen.similarities(
            bench.roster.probe_bits(analysed.probe), everybody
        )
        slots = bench.roster.shortlist(analysed.probe, analysed.effort.shortlist)
        if truth[row] in slots:
            shortlist_ranks[row] = np.count_nonzero(log_odds[row, slots] >= log_odds[row, truth[row]])

    rows = [row for row, _ in skipping_bad(fill, range(len(probes)), "probes", jobs)]
    if not rows:
        raise CorpusError("no probe could be read")
    kept = rows if len(rows) < len(probes) else slice(None)
    return Scores(
        names,
        [probes[row].label for row in rows],
        [probes[row].speaker for row in rows],
        truth[kept],
        log_odds[kept],
        similarities[kept],
        shortlists[kept],
        shortlist_ranks[kept],
        columns_of(answers, names)[kept],
        query_ms[kept],
    )
