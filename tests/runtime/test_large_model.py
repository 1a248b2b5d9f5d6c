"""A large model on the close calls. A tiny random network stands in for it; benchmarks measure a real one."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from voxsieve import Gallery, Listener, errors, model_file
from voxsieve.audio.decode import read_demo
from voxsieve.budget import large_cost
from voxsieve.cli import main
from voxsieve.frontend.pitch import median_pitch_hz
from voxsieve.model import large, large_scale
from voxsieve.model.calibration import COMPARISONS, FEATURES
from voxsieve.search import close_calls
from voxsieve.search.decision import Verdicts
from voxsieve.storage.export import Export
from voxsieve_train.cli import main as train

onnx = pytest.importorskip("onnx")
pytest.importorskip("sherpa_onnx")


def write_model(path, seed, metadata=True):
    """The mean over time of a random layer, as sherpa-onnx takes a 3D-Speaker model."""
    graph = """<ir_version: 8, opset_import: ["" : 13]>
    tiny (float[N, T, 80] x) => (float[N, 32] embedding) {
        mixed = MatMul(x, weights)
        active = Relu(mixed)
        embedding = ReduceMean<axes = [1], keepdims = 0>(active)
    }"""
    model = onnx.parser.parse_model(graph)
    weights = np.random.default_rng(seed).normal(size=(80, 32)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "weights"))
    if metadata:
        fields = {"framework": "3d-speaker", "language": "none", "sample_rate": "16000", "output_dim": "32"}
        onnx.helper.set_model_props(
            model, fields | {"normalize_samples": "1", "feature_normalize_type": "global-mean"}
        )
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("large") / "tiny.onnx", 0)


@pytest.fixture(scope="module")
def john(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus")


@pytest.fixture(scope="module")
def judged_file(tiny, demo_clips, tmp_path_factory):
    path = tmp_path_factory.mktemp("judged") / "judged.vox"
    for voice, options in (("john", ["--large-model", tiny]), ("ljspeech", [])):
        assert run("enroll", voice, demo_clips / "enroll" / voice, "--gallery", path, *options) == 0
    return path


@pytest.fixture
def gallery(judged_file, tmp_path):
    with Gallery(shutil.copy(judged_file, tmp_path)) as opened:
        yield opened


@pytest.fixture
def all_close(monkeypatch):
    monkeypatch.setattr(close_calls.Judge, "is_close", lambda _, small, *__: np.ones(len(small.scores), bool))


def run(*words):
    return main(list(map(str, words)))


def centres(gallery, folder):
    gallery.export(folder / "out", replace=True)
    with Export(folder / "out") as export:
        return {speaker.name: speaker.large.tolist() for speaker in export.speakers()}


def test_a_clear_call_is_answered_as_without_it_and_loads_nothing(gallery, demo_gallery, demo_clips, john):
    assert gallery.identify(john) == demo_gallery.identify(john)
    assert not gallery.identify(john).plan.large_model
    code = "import sys; from voxsieve.cli import main; sys.exit(main() or 'sherpa_onnx' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code, "identify", john.label, "--gallery", gallery.path], check=True
    )


def test_every_kind_of_query_can_ask_it(gallery, john, all_close, capsys):
    listener = Listener(gallery)
    (utterance,) = listener.feed(np.pad(john.samples, 16000)) + listener.flush()
    for result in (gallery.identify(john), gallery.verify("john", john), utterance.result):
        assert (result.plan.large_model, result.candidates[0].name) == (True, "john")
    assert gallery.identify(john, members_only=True).name == "john"
    assert not gallery.identify(john, budget_gaussian_frames=20000).plan.large_model
    for words, asked in (([], True), (["--no-large-model"], False)):
        run("identify", john.label, "--json", "--gallery", gallery.path, *words)
        assert json.loads(capsys.readouterr().out)["plan"]["large_model"] == asked


def test_a_budget_buys_as_much_of_the_speech_as_it_pays_for(gallery, john, all_close, monkeypatch):
    heard_s, raw = [], large.Extractor.raw
    monkeypatch.setattr(
        large_cost, "of", lambda *_: large_cost.Cost((5e3, 1e4, 2e4, 4e4, 8e4))
    )  # 10 s a second.
    monkeypatch.setattr(
        large.Extractor, "raw", lambda self, x: heard_s.append(len(x) / 16000) or raw(self, x)
    )
    asked = [gallery.identify(john, budget_ms=ms).plan.large_model for ms in (5e3, 2e4, 1e6)]
    assert asked == [False, True, True]
    assert heard_s == pytest.approx([1.7, john.seconds], abs=0.1)


def test_a_missing_or_different_file_is_an_error_until_it_is_found(tiny, demo_clips, john, tmp_path):
    place, path = shutil.copy(tiny, tmp_path), tmp_path / "board" / "g.vox"
    with Gallery(path, create=True, large_model=place) as gallery:
        gallery.enroll("john", demo_clips / "enroll" / "john")
        for spoil, cause in (
            (lambda: write_model(place, 1), "is not the large model"),
            ((tmp_path / tiny.name).unlink, "No such file"),
        ):
            spoil()
            for call in (lambda: gallery.identify(john), lambda: gallery.enroll("john", john)):
                with pytest.raises(errors.LargeModelError, match=cause):
                    call()
            assert cause in gallery.info()["large_model"]["fault"]
            assert gallery.identify(john, large_model=False).name == "john"
        beside = shutil.copy(tiny, path.parent)
        assert gallery.info()["large_model"]["path"] == beside
        assert run("configure", "--large-model", tiny, "--gallery", path) == 0
        assert gallery.info()["large_model"]["path"] == str(tiny)
        assert run("configure", "--drop-large-model", "--gallery", path) == 0
        assert (gallery.info()["large_model"], gallery.identify(john).name) == (None, "john")


def test_a_file_that_cannot_be_run_is_refused_and_leaves_no_gallery(tmp_path):
    for bad in (
        write_model(tmp_path / "bare.onnx", 0, metadata=False),
        tmp_path / "gone.onnx",
        tmp_path,
        True,
    ):
        with pytest.raises(errors.LargeModelError):
            Gallery(tmp_path / "g.vox", create=True, large_model=bad)
    assert not (tmp_path / "g.vox").exists()


def test_it_can_come_later_only_where_speech_is_kept(tiny, gallery, demo_file, demo_clips, tmp_path):
    before = demo_file.read_bytes()
    with pytest.raises(errors.LargeModelError, match="no speech is kept of 'john', 'ljspeech'"):
        Gallery(demo_file, large_model=tiny)
    assert demo_file.read_bytes() == before
    words = "upgrade", demo_clips / "enroll", "--keep-audio", "--large-model", tiny, "--gallery", demo_file
    assert run(*words) == 0
    with Gallery(demo_file) as later:
        found = centres(later, tmp_path)
        assert found["john"] == pytest.approx(centres(gallery, tmp_path)["john"], abs=0.05, rel=0.03)
        later.upgrade(corpus=demo_clips / "enroll")
        assert centres(later, tmp_path) == found


def test_confirm_undo_merge_and_remove_carry_it(gallery, john, all_close, tmp_path):
    first = centres(gallery, tmp_path)
    gallery.confirm(gallery.identify(john), "john")
    assert centres(gallery, tmp_path)["john"][-1] == pytest.approx(first["john"][-1] + john.seconds)
    gallery.undo("john")
    gallery.confirm(gallery.identify(john, large_model=False), "john")
    assert centres(gallery, tmp_path) == first
    gallery.merge("john", "ljspeech")
    both = np.array(list(first.values()))
    (merged,) = centres(gallery, tmp_path).values()
    assert merged == pytest.approx([*np.average(both[:, :-1], 0, both[:, -1]), both[:, -1].sum()], rel=1e-5)
    gallery.remove("ljspeech")
    assert np.float32(merged[:4]).tobytes() not in gallery.path.read_bytes()


def test_exports_and_bulk_enrolment_carry_it(
    gallery, demo_gallery, tiny, demo_clips, john, all_close, tmp_path
):
    words = "enroll", demo_clips / "enroll", "--out", tmp_path / "bulk", "--large-model", tiny, "--jobs", 1
    assert train(list(map(str, words))) == 0
    demo_gallery.export(tmp_path / "plain")
    with Gallery(tmp_path / "board.vox", create=True) as board:
        board.import_from(tmp_path / "bulk")
        assert (board.identify(john), board.info()["digest"]) == (
            gallery.identify(john),
            gallery.info()["digest"],
        )
        with pytest.raises(errors.LargeModelError, match="made without the large model"):
            board.import_from(tmp_path / "plain", replace=True)
    demo_gallery.import_from(tmp_path / "bulk", replace=True)
    assert not demo_gallery.identify(john).plan.large_model


def test_evaluate_gives_the_gallerys_answers(gallery, tiny, demo_clips, all_close, capsys):
    probes = sorted(demo_clips.glob("probe/*/*"))
    named = np.mean([gallery.identify(probe).name == probe.parent.name for probe in probes])
    words = "--enroll", demo_clips / "enroll", "--probe", demo_clips / "probe", "--large-model", tiny
    assert train(["evaluate", *map(str, words), "--households", "2", "--json", "--jobs", "1"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["gallery"]["named"] == figures["households"]["2"]["named"] == named


def test_calibrate_fits_its_threshold_too(gallery, demo_clips, all_close):
    strangers = sorted(demo_clips.glob("stranger/*"))
    assert gallery._handle.engine().referee().judge.site_offset is None
    gallery.calibrate(strangers)
    assert not any(map(gallery.identify, strangers))
    assert gallery._handle.engine().referee().judge.site_offset < 0


CAMPPLUS = large_scale.Scale(*np.eye(2, 8, dtype=np.float32), *large_scale._CAMPPLUS)


def small_verdicts(decades, snr=7.0):
    """Five speakers, of whom the first leads clearly, with a margin of that many decades."""
    calibration = model_file.load("default").calibration
    features = np.tile(calibration.limits.mean(axis=0), (5, 1))
    features[:, : len(COMPARISONS)] = 0
    features[:, [FEATURES.index("probe speech"), FEATURES.index("probe snr")]] = np.log(3), snr
    features[0, FEATURES.index("embedding")] = 0.1
    verdicts = Verdicts.of(calibration, features, np.arange(5)[None], 5)

    class Fixed(Verdicts):
        def margins(self, rate):
            return np.float32([(decades + np.log10(rate / 0.01)) * close_calls.decade(calibration)])

    return Fixed(*vars(verdicts).values())


def named(judge, cosines, band=0.0, pitch_hz=200, decades=-0.5, snr=7.0, rate=0.01):
    """Whom the judge names of five speakers with those cosines. `band` is each side's share of one."""
    cosines = np.array(cosines)
    rest = np.c_[cosines, np.diag(np.sqrt(1 - cosines**2))]
    centres, heard = (
        np.float32([[0, band, *one * np.sqrt(1 - band**2), pitch_hz, 4] for one in side])
        for side in (rest, np.eye(1, 6))
    )
    judged = judge(small_verdicts(decades, snr), *np.array(judge.compare(heard[0], centres))[:, None])
    return int(judged.rankings[0, 0]) if judged.named(rate)[0] else None


def test_the_rule_names_vetoes_and_changes_a_name():
    judge = close_calls.Judge(CAMPPLUS)
    assert named(judge, [0.48, 0, 0, 0, 0]) == 0
    assert named(judge, [0.1, 0, 0.8, 0, 0]) == 2
    assert named(judge, [0.2, 0, 0, 0, 0], decades=0.2) is None
    assert named(judge, [0.48, 0.3, 0.3, 0.3, 0.3]) is None
    assert named(replace(judge, site_offset=5.0), [0.48, 0, 0, 0, 0]) is None


@pytest.mark.parametrize(
    "doubt", [{"band": 0.5}, {"pitch_hz": 290}, {"decades": -2}, {"snr": 10.4}, {"rate": 0.001}], ids=str
)
def test_a_cosine_must_be_higher_where_strangers_reach_more(doubt):
    judge = close_calls.Judge(CAMPPLUS)
    assert [named(judge, [cosine, 0, 0, 0, 0], **doubt) for cosine in (0.48, 0.7)] == [None, 0]


@pytest.mark.parametrize("pitch_hz", [90, 130, 220, 260, 330])
@pytest.mark.parametrize("lowest_hz", [0, 300])
def test_the_pitch_is_found_in_noise_and_without_its_fundamental(pitch_hz, lowest_hz):
    time_s, rng = np.arange(20000) / 16000, np.random.default_rng(0)
    harmonics = [hz for hz in range(pitch_hz, 3400, pitch_hz) if hz > lowest_hz]
    voice = sum(np.sin(2 * np.pi * hz * time_s) / (1 + ((hz - 600) / 300) ** 2) for hz in harmonics)
    samples = voice * (time_s < 0.7) + rng.normal(0, 0.3 * voice.std(), len(voice))
    assert median_pitch_hz(samples.astype(np.float32)) == pytest.approx(pitch_hz, rel=0.02)


def test_an_unmeasured_model_only_gets_narrow_refusals_and_needs_more():
    known, unknown = close_calls.Judge(CAMPPLUS), close_calls.Judge(replace(CAMPPLUS, spread=0.3))
    for judge, expected in (
        (known, [False, True, True, True, False]),
        (unknown, [False, False, True, False, False]),
    ):
        assert [
            judge.is_close(small_verdicts(d), 0.01, False, np.array([150]))[0]
            for d in (-9, -1.3, -0.5, 0.1, 3)
        ] == expected
    assert named(unknown, [0.48, 0, 0, 0, 0]) is None


def test_a_narrow_pass_is_close_for_a_child_alone():
    judge, small = close_calls.Judge(CAMPPLUS), small_verdicts(0.25)
    assert [judge.is_close(small, 0.01, False, np.array([hz]))[0] for hz in (200, 300)] == [False, True]


def test_a_scale_sees_through_an_offset_and_a_band():
    """A model whose every embedding shares a large offset, and a second one for a narrow band."""
    rng, calls = np.random.default_rng(0), iter(range(36))
    voices, (offset, band) = large.unit(rng.normal(size=(11, 256))), large.unit(rng.normal(size=(2, 256)))

    def embedding(voice, narrow):
        return large.unit(3 * offset + voices[voice] + narrow * band + rng.normal(0, 0.03, 256))

    scale = large_scale.Scale.measure(lambda _: embedding((call := next(calls)) // 4, call % 4 == 2))
    centres = np.array([embedding(voice, True) for voice in (9, 10)])
    probe = embedding(9, True)
    cosines, shared = scale.compare(probe, centres)
    assert (centres @ probe).min() > 0.85
    assert (cosines[0] > 0.5, cosines[1] < 0.15, shared.min() > 0.2, scale.known) == (True, True, True, False)
