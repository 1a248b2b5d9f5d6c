import numpy as np
import pytest

from voxsieve import Audio
from voxsieve.search import query
from voxsieve.search.index import Index, Speaker
from voxsieve.settings import PRESETS
from voxsieve.speakers import enrolment
from voxsieve_train import store
from voxsieve_train.background import Recipe
from voxsieve_train.corpus import read_corpus
from voxsieve_train.sweeps import speed_ups, two_stage, workload
from voxsieve_train.sweeps.setting import Setting


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture
def sweep(run, voices, work):
    corpora = "--train", voices / "enroll", "--enroll", voices / "enroll", "--probe", voices / "probe"
    return lambda paper, *more: run(
        "sweep", paper, *corpora, "--work", work, "--iterations", 2, "--json", *more
    )


def test_the_first_papers_tables_are_what_the_runtime_answers(sweep, voices, work, tmp_path):
    status, out, _ = sweep("two-stage", "--orders", "64", "--report", tmp_path)
    assert status == 0
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "cmc.svg", "shortlist.svg"}
    _, alone, staged, saved, _ = out["tables"]
    assert alone["columns"] == ["Rank", "LLR", "v = 1024", "v = 1512", "v = 1768", "No mask", "Two-sided"]
    assert {row[1] for row in saved["rows"]} == {"8", "3000 simulated"}
    assert staged["rows"][-1] == [100, *[alone["rows"][0][1]] * 5]  # That shortlist holds everybody.

    enroll, probes = read_corpus(voices / "enroll"), read_corpus(voices / "probe")
    setting = Setting(
        store.decode(enroll, work), enroll, probes, Recipe(PRESETS["two-stage"], iterations=2), [64]
    )
    (model,) = setting.models(with_population=True)  # Its v is above its 2,496 bits, so it has no mask.
    index = Index.of(model, [Speaker(n, *enrolment.combine(model, h[0])) for n, h in setting.heard([model])])
    for shortlist, reported in (
        (8, alone["rows"][0][1]),
        (1, alone["rows"][0][5]),
        (5, staged["rows"][0][4]),
    ):
        right = [
            query.compare(index, query.analyse(model, Audio(samples, 16000)), shortlist).names[0] == name
            for name, samples in setting.probe_samples()
        ]
        assert reported == pytest.approx(100 * np.mean(right))


def test_a_shortlist_can_both_lose_the_speaker_and_drop_a_rival():
    ratios, truth = np.array([[2.0, 3.0, 1.0]]), np.array([0])
    found = [two_stage.rank_1(ratios, np.array([[2.0, 1.0, 3.0]]), truth, size) for size in (1, 2, 3)]
    assert found == [0, 100, 0]


def test_the_workload_formula_gives_the_papers_speed_ups_from_its_costs():
    found = [workload.predicted(339, size, 42.1, 0.007, 0, 62.4) for size in workload.SHORTLISTS]
    assert found == pytest.approx([0.98, 0.965, 0.951, 0.906, 0.847, 0.774, 0.7], abs=0.002)


def test_the_second_papers_figures_score_the_frames_that_they_say(sweep):
    status, out, _ = sweep("speed-ups", "--orders", "16,32")
    assert status == 0
    assert tuple(plot["name"] for plot in out["plots"]) == speed_ups.PLOTS
    assert out["tables"][0]["title"] == "Joined probes: 8 target and 56 other trials"
    rows = {
        row[0]: dict(zip(("frames", "kept", "work", "ms", "eer"), row[1:], strict=True))
        for row in out["tables"][1]["rows"]
    }
    assert rows["fixed:1"]["eer"] == rows["order:32"]["eer"] == rows["adaptive:2000"]["eer"] < 25
    assert rows["fixed:4"]["kept"] == pytest.approx(25, abs=0.5)
    assert rows["adaptive:60"]["frames"] == rows["consecutive:60"]["frames"] == 60
    assert rows["variable:1.8"]["frames"] < rows["variable:1"]["frames"] < rows["fixed:1"]["frames"]
    assert rows["fixed:128"]["eer"] > rows["fixed:1"]["eer"]


@pytest.mark.parametrize(("orders", "message"), [("4096", "at most 2048"), ("16,2048", "too few for 2048")])
def test_an_order_that_cannot_be_trained_is_refused(sweep, orders, message):
    status, _, err = sweep("speed-ups", "--orders", orders)
    assert status == 2
    assert message in err
