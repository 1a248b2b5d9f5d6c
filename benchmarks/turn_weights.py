"""Fit the weights of two rules to a model, on the tuning half of each set.

python benchmarks/turn_weights.py SPEECH naming     turns/naming.py, and what `diarize` names at each `SURE`
python benchmarks/turn_weights.py SPEECH majority   search/majority.py, and the long clips that pass it
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

import sets
import turns
from scenes import Scene
from voxsieve import Audio, model_file
from voxsieve.audio.samples import RATE
from voxsieve.audio.sources import opened
from voxsieve.model.model import Model
from voxsieve.options import QueryOptions
from voxsieve.results import Result
from voxsieve.search import majority, query
from voxsieve.search.index import Index, Speaker
from voxsieve.speakers import enrolment
from voxsieve.turns import MAX_DIARIZED_S, naming, roster
from voxsieve.turns.diarization import Diarizer, Stretch, turns_of
from voxsieve.turns.stretches import Cutter, Span

SETS = (*turns.MEETING_SETS, "phones")
# For each kind of meeting, what naming a second gains if it is the member's, and costs if it is a guest's.
STAKES = {
    **{"5 + 1": (1, 20), "4 + 3 once": (1, 15), "4 + 2": (1, 7), "3 + 3": (1, 7)},
    **{"2 + 4": (1, 4), "1 + 5": (1, 3), "0 + 6": (1, 4), "1 + 1": (4, 10)},
}
OTHER_MEMBER_COST = 2
# The seconds of the member, of a stranger and of a budget's excerpt, and what passing the clip is worth.
MIXES = [
    *((14, 0, None, 2), (8, 0, None, 1), (6, 0, None, 1), (14, 0, 3.0, 1), (10, 4, None, 0.3)),
    *((4, 10, None, -10), (3, 5, None, -30), (5, 9, None, -10), (8, 20, None, -6), (4, 10, 3.0, -6)),
]


@dataclass(frozen=True)
class Trial:
    kind: str
    corpus: str
    scene: Scene
    members: Sequence[str]
    spans: list[Span]
    speakers: list[roster.Speaker]
    hearing: naming.Hearing


def gatherings(
    corpus: turns.Corpus, rng: np.random.Generator
) -> Iterator[tuple[Scene, dict[str, list[str]]]]:
    """Scenes, each with the galleries that hear it. A gallery may hold people who are not there."""
    names = rng.permutation(corpus.names).tolist()
    households = {"5 + 1": names[:5], "4 + 2": [*names[1:5], names[6]], "3 + 3": names[:3] + names[6:8]}
    households |= {"0 + 6": names[6:11], "1 + 5": names[:1], "2 + 4": names[2:4]}
    yield corpus.meeting(names[:5], names[5:6], rng), households
    names = rng.permutation(names).tolist()
    yield corpus.meeting(names[:4], names[4:7], rng, guest_turns=1), {"4 + 3 once": names[:4]}
    yield corpus.meeting(names[7:8], names[8:9], rng), {"1 + 1": [names[7], *names[9:12]]}


def asked(index: Index, audio: Audio, options: QueryOptions) -> Result:
    return query.answer(index.model, audio, lambda: nullcontext(index), options=options)


def enrol(model: Model, corpus: turns.Corpus) -> dict[str, Speaker]:
    def speaker(name: str) -> Speaker:
        analysed = [enrolment.analyse(model, Audio(clip, RATE)) for clip in corpus.clips(name, "enroll")]
        return Speaker(name, *enrolment.combine(model, analysed))

    return {name: speaker(name) for name in corpus.names}


def trials(args: argparse.Namespace, model: Model, name: str) -> Iterator[Trial]:
    corpus, rng = turns.Corpus(args, name), np.random.default_rng(0)
    enrolled = enrol(model, corpus)
    for _ in range(args.meetings):
        for scene, households in gatherings(corpus, rng):
            with opened(Audio(scene.samples, RATE), None, MAX_DIARIZED_S) as voice:
                (block,) = Cutter(model, voice).blocks()
            silent = Scene(np.broadcast_to(np.float32(0), len(scene.samples)), scene.turns)  # Spares memory.
            for kind, members in households.items():
                ask = partial(asked, Index.of(model, [enrolled[one] for one in members]))
                hearing = Diarizer(model, len(members), ask, QueryOptions()).hearing(block)
                yield Trial(kind, name, silent, members, block.spans, block.speakers, hearing)


def examples(trial: Trial) -> tuple[NDArray, ...]:
    """For each stretch with a query: both models' inputs, and what a name for it would gain and cost."""
    case, spans = naming.Case.of(trial.hearing), np.array(trial.spans)
    starts, ends, speakers = map(np.array, zip(*trial.scene.turns, strict=True))
    shared = (np.minimum(spans[:, 1:], ends) - np.maximum(spans[:, :1], starts)).clip(0)
    gains = (shared * (np.array(case.names)[:, None] == speakers)).sum(axis=1)
    guests = shared @ ~np.isin(speakers, trial.members)
    gain, cost = STAKES[trial.kind]
    costs = cost * guests + OTHER_MEMBER_COST * (shared.sum(axis=1) - gains - guests)
    inputs = (np.column_stack(list(one.values())) for one in (case.voice, case.stretch))
    return tuple(
        one[list(map(bool, trial.hearing.margins))] for one in (*inputs, gain * gains, costs.clip(0))
    )


def fit(found: Sequence[Trial]) -> None:
    """Put the likeliest weights in place of those in `naming`."""
    voice, stretch, gains, costs = map(np.concatenate, zip(*map(examples, found), strict=True))

    def loss(weights: NDArray) -> tuple[float, NDArray]:
        first, second = expit(voice @ weights[: voice.shape[1]]), expit(stretch @ weights[voice.shape[1] :])
        chance = (first * second).clip(1e-12, 1 - 1e-12)
        slopes = costs * chance / (1 - chance) - gains
        gradient = np.concatenate([slopes * (1 - first) @ voice, slopes * (1 - second) @ stretch])
        return -(gains @ np.log(chance) + costs @ np.log1p(-chance)) / gains.sum(), gradient / gains.sum()

    tables = naming.VOICE_WEIGHTS, naming.STRETCH_WEIGHTS
    best = minimize(loss, [weight for table in tables for weight in table.values()], jac=True)
    weights = iter(best.x.round(2).tolist())
    for table in tables:
        table.update({name: next(weights) for name in table})
    print(f"Loss {best.fun:.4f}", *tables, sep="\n")


def report(model: Model, found: Sequence[Trial]) -> None:
    sums: dict[str, dict[str, NDArray]] = defaultdict(lambda: defaultdict(lambda: np.zeros((4, 2))))
    for trial in found:
        names, asked = (
            naming.names(trial.hearing, model.calibration.settings),
            map(bool, trial.hearing.margins),
        )
        stretches = list(map(Stretch, trial.spans, trial.speakers, names, asked))
        named = [
            (one.start_s, one.end_s, one.name) for one in turns_of(stretches, len(trial.scene.samples) / RATE)
        ]
        sums[trial.kind][trial.corpus] += turns.shares(trial.scene, named, trial.members)
    sets.header(f"SURE = {naming.SURE}: members' time / guests' turns named", SETS)
    for kind, row in sums.items():
        shares = [summed[:, 0] / summed[:, 1].clip(1) for summed in row.values()]
        sets.row(kind, [f"{share[0]:.1f} / {share[3]:.1f}" for share in shares])


def fit_naming(args: argparse.Namespace, model: Model) -> None:
    found = [trial for name in SETS for trial in trials(args, model, name)]
    fit(found)
    for naming.SURE in (0.6, 0.65, 0.7):
        report(model, found)


def long_clips(args: argparse.Namespace, model: Model, name: str) -> Iterator[tuple[int, list[float] | None]]:
    """Each clip's place in `MIXES`, and its measures if it matches and is checked."""
    corpus, rng = turns.Corpus(args, name), np.random.default_rng(0)
    enrolled = enrol(model, corpus)
    for _ in range(2 * args.meetings):
        *members, stranger = rng.permutation(corpus.names)[:6].tolist()
        index = Index.of(model, [enrolled[one] for one in members])
        for at, (own_s, other_s, excerpt_s, _) in enumerate(MIXES):
            own, other = corpus.clips(members[0]), corpus.clips(stranger, "enroll")
            audio = Audio(turns.mixed(own, own_s, other, other_s, rng), RATE)
            probe = query.analyse(model, audio, query.Effort(audio_s=excerpt_s))
            matches = query.decide(query.compare(index, probe), probe, claimed=members[0])
            checked = matches and majority.applies(probe, audio, excerpt_s)
            measures = majority.measures(probe, enrolled[members[0]].template)
            yield at, [values[0] for values in measures.values()] if checked else None


def fit_majority(args: argparse.Namespace, model: Model) -> None:
    found = {name: list(long_clips(args, model, name)) for name in (*SETS, "books")}
    mixes, inputs = map(np.array, zip(*(one for own in found.values() for one in own if one[1]), strict=True))
    worths = np.array([worth for *_, worth in MIXES])[mixes]
    best = minimize(
        lambda weights: abs(worths) @ np.logaddexp(0, -np.sign(worths) * (inputs @ weights)) / len(worths),
        list(majority.WEIGHTS.values()),
    )
    print(dict(zip(majority.WEIGHTS, best.x.round(1).tolist(), strict=True)))
    sets.header(
        "Checked / passed, %",
        [f"{own} + {other} s{', excerpt' * bool(part)}" for own, other, part, _ in MIXES],
    )
    for name, own in found.items():
        shares = [(bool(one), bool(one and best.x @ one > 0)) for _, one in own]
        means = 100 * np.reshape(shares, (-1, len(MIXES), 2)).mean(axis=0)
        sets.row(name, [f"{matched:.1f} / {passed:.1f}" for matched, passed in means])


def main() -> None:
    rules = {"naming": fit_naming, "majority": fit_majority}
    parser = sets.parser(__doc__)
    parser.add_argument("rule", choices=rules)
    parser.add_argument("--meetings", type=int, default=80, help="of each set and kind")
    args = parser.parse_args(namespace=argparse.Namespace(tuning=True))
    rules[args.rule](args, model_file.load(args.model))


if __name__ == "__main__":
    main()
