"""The first paper's Tables 1 and 2 and Figure 3: the bits alone, and as a pre-screen for the LLR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxsieve.arrays import Floats, Indices
from voxsieve.audio.samples import RATE, Audio
from voxsieve.model.extractor import Features
from voxsieve.model.model import Model
from voxsieve.search.index import Index, Speaker
from voxsieve.search.llr import llr
from voxsieve.search.rescoring import Probe
from voxsieve.settings import MatchSettings
from voxsieve.speakers import enrolment
from voxsieve.speakers.voiceprint import measure
from voxsieve_train.batch import in_parallel
from voxsieve_train.evaluation import metrics
from voxsieve_train.evaluation.metrics import RANKS, Reals
from voxsieve_train.evaluation.scores import columns_of
from voxsieve_train.report.sections import Line, Plot, Section, Table
from voxsieve_train.sweeps import workload
from voxsieve_train.sweeps.setting import Setting, require_trials
from voxsieve_train.sweeps.workload import SHORTLISTS

PLOTS = ("cmc", "shortlist")
_PAPER_V = {64: (1024, 1512, 1768), 128: (1768, 2512, 3096), 256: (1768, 2512, 3096)}
_TIMED = 2  # The pre-screen that is timed: as printed, with the largest v.
_TIMED_PROBES = 40
_CMC_RANKS = 30


@dataclass(frozen=True, eq=False)
class _Screen:
    label: str
    model: Model
    speakers: list[Speaker]


@dataclass(frozen=True, eq=False)
class _Outcome:
    """One order's ranks of the right speaker."""

    order: int
    everybody: Reals
    bits: dict[str, Reals]  # By pre-screen.
    two_stage: dict[str, list[float]]  # Rank-1 in percent, at each of SHORTLISTS.


def _screens(model: Model) -> list[_Screen]:
    """The printed pre-screen with each v and with none, then the default. Other orders scale 256's v."""
    order, match = model.gmm.order, model.match
    sizes = _PAPER_V.get(order) or [v * order // 256 for v in _PAPER_V[256]]
    settings = {f"v = {v}": replace(match, reliable_bits=v) for v in sizes}
    settings["No mask"] = replace(match, reliable_bits=0)
    settings["Two-sided"] = replace(match, prescreen="two-sided", reliable_bits=MatchSettings().reliable_bits)
    return [_Screen(label, replace(model, match=chosen), []) for label, chosen in settings.items()]


def run(setting: Setting) -> list[Section]:
    models = setting.models(with_population=True)
    by_order, names = [_screens(model) for model in models], []
    for name, heard in setting.heard(models):
        names.append(name)
        for screens, own in zip(by_order, heard, strict=True):
            for screen in screens:
                screen.speakers.append(Speaker(name, *enrolment.combine(screen.model, own)))

    enrolled, speakers, features, timed = set(names), [], [], []
    for i, (speaker, samples) in enumerate(setting.probe_samples()):
        if speaker in enrolled:
            speakers.append(speaker)
            features.append(models[0].features(samples))
        if i % -(-len(setting.probes) // _TIMED_PROBES) == 0:
            timed.append(Audio(samples, RATE))
    require_trials(enrolled, set(speakers))

    truth = columns_of(speakers, names)
    outcomes = [_outcome(screens, features, truth, setting.recipe.jobs) for screens in by_order]
    counts = Table("Closed set", ("Speakers", "Probes"), [(len(names), len(truth))])
    costs = workload.tables([(s[_TIMED].model, s[_TIMED].speakers) for s in by_order], timed)
    return [
        counts,
        *map(_table_1, outcomes),
        *map(_table_2, outcomes),
        *costs,
        *_plots(outcomes[-1], len(names)),
    ]


def _outcome(screens: Sequence[_Screen], probes: Sequence[Features], truth: Indices, jobs: int) -> _Outcome:
    model, indexes = screens[0].model, [Index.of(screen.model, screen.speakers) for screen in screens]
    everybody = np.arange(indexes[0].size)
    templates = indexes[0].templates(everybody.tolist())[1]

    def compare(features: Features) -> Floats:
        """The LLR, then each pre-screen's similarity, of every speaker."""
        if features.speech_s < model.calibration.settings.least_speech_s:
            return np.full((1 + len(indexes), len(everybody)), -np.inf, np.float32)
        probe = Probe.of(model, *measure(model, features), features)
        similarities = [index.screen.similarities(probe.bits(index.model), everybody) for index in indexes]
        return np.array(
            [llr(model.gmm, probe.alignment, templates["offsets"], templates["scales"]), *similarities]
        )

    ratios, *others = np.stack(list(in_parallel(compare, probes, f"order {model.gmm.order}", jobs)), axis=1)
    bits = {screen.label: found for screen, found in zip(screens, others, strict=True)}
    return _Outcome(
        model.gmm.order,
        metrics.ranks(ratios, truth),
        {label: metrics.ranks(found, truth) for label, found in bits.items()},
        {label: [rank_1(ratios, found, truth, size) for size in SHORTLISTS] for label, found in bits.items()},
    )


def rank_1(ratios: Floats, similarities: Floats, truth: Indices, shortlist: int) -> float:
    """In percent, where the LLR ranks only the `shortlist` most similar speakers."""
    count, rescored = min(shortlist, ratios.shape[1]), np.full_like(ratios, -np.inf)
    slots = similarities.argpartition(-count, axis=1)[:, -count:]
    np.put_along_axis(rescored, slots, np.take_along_axis(ratios, slots, axis=1), axis=1)
    return 100 * float(np.mean(metrics.ranks(rescored, truth) == 1))


def _table_1(outcome: _Outcome) -> Table:
    columns = [
        (100 * metrics.cmc(found, RANKS)).tolist() for found in (outcome.everybody, *outcome.bits.values())
    ]
    return Table(
        f"Table 1: the bits alone, {outcome.order} Gaussians, %",
        ("Rank", "LLR", *outcome.bits),
        list(zip(RANKS, *columns, strict=True)),
    )


def _table_2(outcome: _Outcome) -> Table:
    return Table(
        f"Table 2: rank-1 in two stages, {outcome.order} Gaussians, %",
        ("l", *outcome.two_stage),
        list(zip(SHORTLISTS, *outcome.two_stage.values(), strict=True)),
    )


def _plots(outcome: _Outcome, speakers: int) -> Iterator[Plot]:
    at, title = range(1, min(speakers, _CMC_RANKS) + 1), f"{outcome.order} Gaussians"
    rankings = {**outcome.bits, "LLR of everybody": outcome.everybody}
    lines = [Line.of(label, at, 100 * metrics.cmc(found, at)) for label, found in rankings.items()]
    yield Plot(PLOTS[0], f"Figure 3: the bits alone, {title}", "Rank", "Identified, %", lines)
    rates = {**outcome.two_stage, "LLR of everybody": [lines[-1].y[0]] * len(SHORTLISTS)}
    lines = [Line.of(label, SHORTLISTS, found) for label, found in rates.items()]
    yield Plot(PLOTS[1], f"Figure 3: two stages, {title}", "Shortlist l", "Rank-1, %", lines)
