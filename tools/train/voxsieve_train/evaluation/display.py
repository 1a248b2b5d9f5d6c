"""An evaluation as tables, plots and rows of scores."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve_train.evaluation import metrics
from voxsieve_train.evaluation.households import NOBODY
from voxsieve_train.evaluation.identification import Evaluation
from voxsieve_train.evaluation.metrics import RANKS, TARGET_PRIOR, Det
from voxsieve_train.evaluation.scores import Scores
from voxsieve_train.evaluation.verification import Verification
from voxsieve_train.report.output import ScoreRow
from voxsieve_train.report.sections import Cell, Line, Plot, Section, Table, percent

_RANKINGS = {"shortlist": "Shortlist, rescored", "everybody": "Scoring everybody", "bits": "Bits only"}
_CMC_RANKS, _CONFUSIONS, _BINS = 50, 20, 60


def identification_tables(evaluation: Evaluation) -> list[Table]:
    figures = evaluation.figures()
    namings = [(size, *map(percent, astuple(naming))) for size, naming in evaluation.households.items()]
    overview: list[tuple[str, Cell]] = [
        ("Speakers", figures["speakers"]),
        ("Probes", figures["probes"]),
        ("Probes of strangers", figures["stranger_probes"]),
        ("Probes without enough speech", figures["probes_without_speech"]),
        ("Shortlist recall, %", percent(figures["shortlist_recall"])),
        *_errors(evaluation.det),
        ("Median CPU time of a query, ms", figures["query_ms"]),
    ]
    return [
        Table("Overview", ("Figure", "Value"), overview, decimals=3),
        Table(
            "Identification, %",
            ("Ranking", *(f"Rank-{at}" for at in RANKS)),
            [(title, *map(percent, figures["rank"][key].values())) for key, title in _RANKINGS.items()],
            "Members' probes whose speaker is among the first candidates, with no threshold.",
        ),
        Table(
            "Households, %",
            ("Size", "Named", "Misnamed", "Strangers"),
            [*namings, (f"all {figures['speakers']}", *map(percent, astuple(evaluation.gallery)))],
            "Members' probes that got the right name or another member's, and other probes that got any.",
            decimals=2,
        ),
    ]


def identification_details(evaluation: Evaluation) -> Iterator[Section]:
    scores = evaluation.scores
    yield _confusions(scores)
    if len(scores.ranks["bits"]):
        at = list(range(1, min(len(scores.names), _CMC_RANKS) + 1))
        lines = [Line.of(title, at, 100 * metrics.cmc(scores.ranks[k], at)) for k, title in _RANKINGS.items()]
        yield Plot("cmc", "Cumulative match (CMC)", "Rank", "Identified, %", lines)
    yield from _error_plots(
        evaluation.det, scores.values, metrics.same_speaker(scores.truth, len(scores.names))
    )


def identification_rows(scores: Scores) -> Iterator[ScoreRow]:
    for label, truth, values in zip(scores.labels, scores.truth, scores.values, strict=True):
        for column, value in enumerate(values.tolist()):
            yield label, scores.names[column], column == int(truth), value


def verification_tables(verification: Verification) -> list[Table]:
    figures = verification.figures()
    if verification.trials[0].same is None:
        counts = [("Trials", figures["trials"]), ("Trials skipped", figures["skipped_trials"])]
        return [Table("Trials without labels", ("Figure", "Value"), counts)]
    rows: list[tuple[str, Cell]] = [
        ("Trials", figures["trials"]),
        ("Target trials", figures["target_trials"]),
        ("Trials skipped", figures["skipped_trials"]),
        *_errors(verification.det),
        ("Target trials accepted, %", percent(figures["targets_accepted"])),
        ("Other trials accepted, %", percent(figures["others_accepted"])),
    ]
    return [Table("Verification", ("Figure", "Value"), rows, decimals=3)]


def verification_details(verification: Verification) -> Iterator[Section]:
    if verification.trials[0].same is not None:
        yield from _error_plots(verification.det, verification.scores, verification.same)


def verification_rows(verification: Verification) -> Iterator[ScoreRow]:
    for trial, value in zip(verification.trials, verification.scores.tolist(), strict=True):
        yield trial.probe.label, trial.claimed, trial.same, value


def _errors(det: Det | None) -> list[tuple[str, Cell]]:
    return [
        ("EER, %", percent(det.eer) if det else None),
        (f"minDCF, prior {TARGET_PRIOR}", det.min_dcf if det else None),
    ]


def _error_plots(det: Det | None, values: Floats, same: NDArray[np.bool_]) -> Iterator[Section]:
    if det:
        curve = Line.of("Every threshold", 100 * det.false_alarms, 100 * det.misses)
        equal = Line.of(f"EER {100 * det.eer:.2f}%", [100 * det.eer], [100 * det.eer])
        yield Plot("det", "Detection errors (DET)", "False alarms, %", "Misses, %", [curve, equal], "probit")
    scored, lines = np.isfinite(values), []
    edges = np.histogram_bin_edges(values[scored], _BINS)
    for title, chosen in (("Same speaker", same), ("Another speaker", ~same)):
        if len(kind := values[chosen & scored]):
            shares = 100 * np.histogram(kind, edges)[0] / len(kind)
            lines.append(Line.of(title, (edges[1:] + edges[:-1]) / 2, shares))
    if lines:
        yield Plot("scores", "Scores", "Score", "Comparisons of each kind, %", lines)


def _confusions(scores: Scores) -> Table:
    best, spoken = scores.values.argmax(axis=1), Counter(scores.speakers)
    first: Counter[tuple[str, str]] = Counter()
    named: Counter[tuple[str, str]] = Counter()
    for row, (speaker, truth, answer) in enumerate(
        zip(scores.speakers, scores.truth, scores.named, strict=True)
    ):
        if answer not in (NOBODY, truth):
            first[speaker, scores.names[answer]] += 1
            named[speaker, scores.names[answer]] += 1
        elif truth not in (NOBODY, best[row]) and np.isfinite(scores.values[row, truth]):
            first[speaker, scores.names[best[row]]] += 1
    pairs = sorted(first, key=lambda pair: (-first[pair], -named[pair], pair))[:_CONFUSIONS]
    return Table(
        "Most often confused",
        ("Speaker", "Taken for", "Ranked first", "Wrongly named", "Of probes"),
        [(*pair, first[pair], named[pair], spoken[pair[0]]) for pair in pairs],
        "In the whole gallery. A stranger is listed only where they got a name.",
    )
