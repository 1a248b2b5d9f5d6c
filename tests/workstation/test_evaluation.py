from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest

from voxsieve import Audio
from voxsieve.budget import planner
from voxsieve.options import QueryOptions
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held, read_corpus
from voxsieve_train.evaluation.households import Naming
from voxsieve_train.evaluation.identification import evaluate


@pytest.fixture(scope="module")
def speakers(model, voices):
    """All but the last speaker, whose probes are therefore a stranger's."""
    return list(enrol(model, read_corpus(voices / "enroll"), 2))[:-1]


@pytest.fixture(scope="module")
def probes(voices):
    held = [Held(r.speaker, r.read()) for r in read_corpus(voices / "probe")]
    return [*held, Held(held[0].speaker, Audio(np.zeros(16000), 16000))]


def answers(model, speakers, probes, options):
    """What the runtime answers with only these speakers enrolled."""
    index, effort = Index.of(model, speakers), planner.untimed(options, model.gmm.order)
    for clip in probes:
        yield query.answer(
            index.model, clip.audio, lambda: nullcontext(index), effort, replace(options, top=10)
        )


@pytest.mark.parametrize(
    "options",
    [
        QueryOptions(),
        QueryOptions(shortlist=2, stranger_rate=0.5),
        QueryOptions(decimate="fixed:4", order=64),
    ],
)
def test_every_figure_is_what_the_runtime_answers(model, speakers, probes, options):
    evaluation = evaluate(model, speakers, probes, options=options, households=(1, 3, 7, 20), jobs=2)
    assert list(evaluation.households) == [1, 3, 7]
    assert evaluation.gallery == evaluation.households[7]
    for size, naming in evaluation.households.items():
        right, wrong, admitted = [], [], []
        for group in (speakers[i : i + size] for i in range(0, len(speakers) - size + 1, size)):
            for clip, result in zip(probes, answers(model, group, probes, options), strict=True):
                if clip.speaker in {speaker.name for speaker in group}:
                    right.append(result.name == clip.speaker)
                    wrong.append(result.name not in (None, clip.speaker))
                else:
                    admitted.append(bool(result))
        assert naming == Naming(np.mean(right), np.mean(wrong), np.mean(admitted))

    members = [clip for clip in probes if clip.speaker in {speaker.name for speaker in speakers}]
    everybody = QueryOptions(shortlist=7, decimate=options.decimate, order=options.order)
    for ranking, asked in (("shortlist", options), ("everybody", everybody)):
        lists = [[c.name for c in result.candidates] for result in answers(model, speakers, members, asked)]
        for at in (1, 2, 5):
            found = [clip.speaker in names[:at] for clip, names in zip(members, lists, strict=True)]
            assert evaluation.rank(ranking, at) == np.mean(found)


def test_strangers_and_silence_are_counted_and_the_shortlist_is_the_bits_best(model, speakers, probes):
    figures = evaluate(model, speakers, probes, options=QueryOptions(shortlist=2), jobs=1).figures()
    assert (figures["probes"], figures["stranger_probes"], figures["probes_without_speech"]) == (17, 2, 1)
    assert figures["rank"]["everybody"][10] == 14 / 15
    assert figures["shortlist_recall"] == figures["rank"]["bits"][2]


def test_strangers_alone_give_no_ranks_but_a_rate(model, speakers, probes):
    figures = evaluate(model, speakers[:1], probes[2:-1], jobs=1).figures()
    assert figures["rank"]["shortlist"][1] is figures["eer"] is figures["gallery"]["named"] is None
    assert 0 <= figures["gallery"]["strangers"] <= 1


def test_budgets_reach_the_queries(model, speakers, probes):
    def scores(**options):
        return evaluate(model, speakers, probes[:2], options=QueryOptions(**options), jobs=1).scores.values

    assert np.array_equal(scores(budget_ms=1e6), scores())
    assert not np.allclose(scores(budget_gaussian_frames=20_000), scores())


def test_real_speakers_are_found(model, speech):
    enrolled = enrol(model, read_corpus(speech / "eval/digits/enroll")[:32])
    evaluation = evaluate(model, enrolled, read_corpus(speech / "eval/digits/probe")[:24])
    assert evaluation.rank("shortlist") > 0.8
    assert evaluation.det.eer < 0.2
