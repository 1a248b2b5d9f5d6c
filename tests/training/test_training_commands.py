"""From a small synthetic corpus to a model that a gallery can use."""

import shutil

import numpy as np
import pytest

from voxsieve import Gallery, model_file
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve.settings import PRESETS
from voxsieve_train import background, build
from voxsieve_train.cli import main
from voxsieve_train.corpus import read_corpus
from voxsieve_train.store import Voice, decode


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, demo_clips):
    folder = tmp_path_factory.mktemp("corpus")
    shutil.copytree(demo_clips / "enroll", folder, dirs_exist_ok=True)
    shutil.copytree(demo_clips / "stranger", folder / "cori")
    (folder / "cori" / "broken.wav").write_text("not audio")
    return folder


def train(*words):
    return main([*map(str, words), "--jobs", "1"])


def first_candidates(model, tmp_path, demo_clips):
    with Gallery(tmp_path / f"{model.stem}.vox", create=True, model=model) as gallery:
        for voice in demo_clips.glob("enroll/*"):
            gallery.enroll(voice.name, voice.iterdir())
        results = [gallery.identify(clip) for clip in sorted(demo_clips.glob("probe/*/*"))]
        assert not any(map(gallery.identify, demo_clips.glob("stranger/*")))
    return [result.candidates[0].name for result in results]


RIGHT = ["john", "john", "ljspeech", "ljspeech"]


@pytest.mark.parametrize("preset", PRESETS)
def test_ubm_gives_a_complete_model(corpus, tmp_path, demo_clips, capsys, preset):
    assert (
        train("ubm", corpus, "--out", tmp_path / "m.npz", "--components", 16, "--preset", preset, "-v", 200)
        == 0
    )
    err = capsys.readouterr().err
    assert "broken.wav" in err
    assert "9 done, 1 skipped" in err
    model = model_file.load(tmp_path / "m.npz")
    assert (model.gmm.order, model.front, model.match.reliable_bits) == (16, PRESETS[preset].front, 200)
    assert first_candidates(tmp_path / "m.npz", tmp_path, demo_clips) == RIGHT
    assert {path.name for path in tmp_path.iterdir()} == {"m.npz", "m.vox"}


def test_training_repeats_and_replaces_nothing_unasked(corpus, tmp_path, capsys):
    command = ["ubm", corpus, "--out", tmp_path / "m.npz", "--components", 16, "--iterations", 2]
    assert train(*command) == 0
    first = (tmp_path / "m.npz").read_bytes()
    assert train(*command, "--seed", 1) == 2
    assert "exists" in capsys.readouterr().err
    assert train(*command, "--force") == 0
    assert (tmp_path / "m.npz").read_bytes() == first


def test_too_little_speech_for_the_order_is_refused(corpus, tmp_path, capsys):
    assert train("ubm", corpus, "--out", tmp_path / "m.npz", "--components", 2048) == 2
    assert "lower --components" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_speakers_share_and_the_frames_are_capped(corpus, tmp_path):
    voices = decode(read_corpus(corpus), tmp_path, 1)

    def frames(**options):
        return len(background.sample_frames(voices, background.Recipe(PRESETS["default"], **options)))

    assert 300 < frames(speaker_cap_s=2) <= 600 < 3000 < frames()
    assert 700 < frames(frames=1000) <= 1000


def test_a_weight_for_nobody_is_refused(corpus, tmp_path, capsys):
    assert train("ubm", corpus, "--out", tmp_path / "m.npz", "--weight", "nobody=3") == 2
    assert "'nobody'" in capsys.readouterr().err


def test_a_site_needs_enough_speakers(corpus, tmp_path, capsys):
    assert train("ubm", corpus, "--out", tmp_path / "m.npz", "--calibrate-on", "jo") == 2
    assert "start with 'jo', and there are 1" in capsys.readouterr().err


def test_without_a_corpus_a_site_comes_from_the_other_voices(corpus, tmp_path, demo_clips, capsys):
    sets = "--calibration", demo_clips / "enroll", demo_clips / "probe"
    assert (
        train("calibrate", *sets, "--voices", corpus, "--out", tmp_path / "m.npz", "--calibrate-on", "jo")
        == 2
    )
    assert "start with 'jo', and there are 1" in capsys.readouterr().err


def test_a_site_enrols_and_probes_with_different_speech(tmp_path):
    seconds = np.repeat(np.arange(50, dtype=np.int16), RATE)
    seconds.tofile(tmp_path / "pcm")
    voices = [Voice(tmp_path / "pcm", 0, len(seconds), f"{p}{i}") for p in ("ar", "cv") for i in range(21)]
    site = build.site(voices, "ar")
    assert len(site.enroll) == len(site.probe) == 21
    assert [len(clip) for clip in site.probe["0"]] == [4 * RATE] * 4
    assert site.enroll["0"][0].max() < site.probe["0"][0].min()


def test_whitening_shrinks_only_what_many_voices_share():
    pytest.importorskip("torch")
    from voxsieve_train.neural.export import _whitening

    rng = np.random.default_rng(0)
    voices = rng.normal(size=(3000, 1, 192))
    voices[..., 0] += rng.choice([-5, 5], (3000, 1))  # As sex does.
    gains = np.diag(_whitening(list(voices), 3000)[1])
    assert gains[0] < 0.3 and gains[1:].min() > 0.98
    assert np.linalg.eigvalsh(_whitening(list(rng.normal(size=(10, 1, 192))), 10)[1])[0] > 0.75


def test_muon_follows_pytorchs():
    torch = pytest.importorskip("torch")
    from voxsieve_train.neural.muon import Muon

    torch.manual_seed(0)
    start = torch.randn(20, 8)
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimisers = (
        Muon([ours], 0.1, torch.float32),
        torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    )
    optimisers[0].param_groups[0]["lr"] = 0.01
    for _ in range(3):
        ours.grad = torch.randn_like(start)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()


def test_calibrate_on_two_corpora(tmp_path, demo_clips):
    assert (
        train(
            "calibrate",
            "--calibration",
            demo_clips / "enroll",
            demo_clips / "probe",
            "--out",
            tmp_path / "m.npz",
        )
        == 0
    )
    assert first_candidates(tmp_path / "m.npz", tmp_path, demo_clips) == RIGHT


def test_the_int8_network_follows_the_float_one(demo_clips):
    torch = pytest.importorskip("torch")
    from voxsieve_train.neural.export import from_embedder

    model = model_file.load("default")
    logs, speech = model.features.front.log_powers(read(demo_clips / "probe" / "john" / "1.opus").samples)
    bands = model.features.front.bands(logs, speech.frames)[:192]
    with torch.no_grad():
        expected = from_embedder(model.embedder).eval()(torch.from_numpy(bands)[None])[0][0].numpy()
    assert model.embedder(bands)[0] @ expected / np.linalg.norm(expected) > 0.995


def test_the_quick_convolution_has_the_right_gradient():
    torch = pytest.importorskip("torch")
    from voxsieve_train.neural.layout import LAYERS
    from voxsieve_train.neural.network import _Patches

    torch.manual_seed(0)
    for layer in LAYERS:
        x = torch.randn(1, 8, 4, 1, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(_Patches.apply, (x, layer))


def test_fine_tuning_and_training_from_nothing(corpus, tmp_path, demo_clips, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("voxsieve_train.neural.train.BATCH", 8)
    monkeypatch.setattr("voxsieve_train.neural.export.COHORT", 32)
    monkeypatch.setattr("voxsieve_train.neural.blend._BATCHES", 2)
    tuning = [
        "embedder",
        corpus,
        "--steps",
        3,
        "--learning-rate",
        1,
        "--weight",
        "j=2",
        "--work",
        tmp_path / "t",
    ]
    assert train(*tuning, "--out", tmp_path / "tuned.npz") == 0
    assert first_candidates(tmp_path / "tuned.npz", tmp_path, demo_clips) == RIGHT
    tuned, shipped = (model_file.load(name).embedder for name in (tmp_path / "tuned.npz", "default"))
    assert not np.array_equal(tuned.network, shipped.network)

    # A long run moves back towards its start. The checkpoint gives it the same three steps.
    with monkeypatch.context() as patch:
        patch.setattr("voxsieve_train.neural.train.LONG_RUN", 3)
        assert train(*tuning, "--out", tmp_path / "blend.npz") == 0
    assert first_candidates(tmp_path / "blend.npz", tmp_path, demo_clips) == RIGHT
    moved = model_file.load(tmp_path / "blend.npz").embedder.centres - shipped.centres
    assert np.allclose(moved, 0.6 * (tuned.centres - shipped.centres), atol=1e-6)
    assert np.abs(moved).max() > 1e-4

    command = [
        "model",
        corpus,
        "--out",
        tmp_path / "new.npz",
        "--steps",
        60,
        "--components",
        16,
        "--work",
        tmp_path / "w",
    ]
    assert train(*command) == 0
    assert first_candidates(tmp_path / "new.npz", tmp_path, demo_clips) == RIGHT
    first = (tmp_path / "new.npz").read_bytes()
    monkeypatch.setattr("torch.Tensor.backward", None)  # The checkpoint holds every step.
    assert train(*command, "--force") == 0
    assert (tmp_path / "new.npz").read_bytes() == first
