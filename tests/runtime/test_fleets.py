"""Kept speech, a change of model, and boards that follow a workstation."""

import io
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.decode import read_demo
from voxsieve.cli import main
from voxsieve.errors import GalleryError, WriteError
from voxsieve.speakers import kept_speech
from voxsieve.storage.directory import Site
from voxsieve.storage.export import Export
from voxsieve_train.cli import main as train

TINY = Path(__file__).parent / "formats" / "1" / "model.npz"


@pytest.fixture(scope="module")
def john(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus")


@pytest.fixture(scope="module")
def keeping_file(tmp_path_factory, demo_clips):
    path = tmp_path_factory.mktemp("keeping") / "keeping.vox"
    for voice in demo_clips.glob("enroll/*"):
        words = ["enroll", voice.name, voice, "--keep-audio", "--model", TINY, "--gallery", path]
        assert main(list(map(str, words))) == 0
    return path


@pytest.fixture
def keeping(keeping_file, tmp_path):
    """A gallery of a tiny model, with the speech of john and ljspeech."""
    with Gallery(shutil.copy(keeping_file, tmp_path)) as gallery:
        yield gallery


def kept(gallery, folder):
    gallery.export(folder / "kept", audio=True, replace=True)
    with Export(folder / "kept") as export:
        return {speaker.name: speaker.speech for speaker in export.speakers()}


def test_an_upgrade_enrols_everybody_again_from_kept_speech(keeping, demo_gallery, john, tmp_path):
    speech = kept(keeping, tmp_path)
    with Gallery(keeping.path) as service:
        assert service.identify(john).plan.order == 16
        assert keeping.upgrade() == 2
        result, direct = service.identify(john), demo_gallery.identify(john)
    assert (result.name, result.plan) == ("john", direct.plan)
    assert result.candidates[0].score == pytest.approx(direct.candidates[0].score, rel=0.15)
    assert keeping.speakers() == pytest.approx(demo_gallery.speakers(), abs=0.6)
    assert kept(keeping, tmp_path) == speech


def test_without_speech_an_upgrade_changes_nothing_and_names_who_is_missing(
    demo_gallery, demo_clips, tmp_path
):
    before = demo_gallery.path.read_bytes()
    assert b"OpusHead" not in before
    shutil.copytree(demo_clips / "enroll" / "john", tmp_path / "corpus" / "john")
    for corpus, missing in ((None, "'john', 'ljspeech';"), (tmp_path / "corpus", "of 'ljspeech';")):
        with pytest.raises(GalleryError, match=missing):
            demo_gallery.upgrade(TINY, corpus=corpus)
    assert demo_gallery.path.read_bytes() == before
    assert demo_gallery.upgrade(TINY, corpus=demo_clips / "enroll") == 2
    assert demo_gallery.info()["order"] == 16


def test_a_better_decision_needs_no_speech_and_ends_a_lowered_threshold(demo_gallery, demo_clips, john):
    model = model_file.load("default")
    stricter = replace(model.calibration, thresholds=model.calibration.thresholds + np.float32(100))
    content = model_file.to_bytes(replace(model, calibration=stricter))
    assert demo_gallery.calibrate(demo_clips / "stranger").offset < 0
    with Gallery(demo_gallery.path, model=content) as trying:
        assert (trying.identify(john).name, trying.info()["site_offset"]) == (None, 0)
    assert demo_gallery.identify(john)
    digest = demo_gallery.info()["digest"]
    assert demo_gallery.upgrade(content) == 0
    assert not demo_gallery.identify(john)
    assert (demo_gallery.info()["site_offset"], demo_gallery.info()["digest"]) == (0, digest)


def test_kept_speech_is_about_a_minute_without_long_pauses(keeping, john, tmp_path):
    first = kept(keeping, tmp_path)["john"]
    keeping.enroll("john", Audio(np.tile(np.pad(john.samples, (0, 80000)), 18) / 300, 16000))
    pieces = kept(keeping, tmp_path)["john"]
    samples = np.concatenate([soundfile.read(io.BytesIO(piece))[0] for piece in pieces])
    assert 50 < len(samples) / 16000 <= 60
    assert keeping.speech_seconds(Audio(samples, 16000)) > 35
    assert pieces[: len(first)] == first
    assert len(kept_speech.packed(pieces)) < 300_000


@pytest.mark.parametrize("erase", ["remove", "discard_audio", "merge"])
def test_erased_speech_leaves_no_byte_behind(keeping, john, tmp_path, erase):
    keeping.enroll("john", john)  # Now `undo` holds a copy too.
    speech = kept(keeping, tmp_path)["john"]
    secrets = [piece[at : at + 16] for piece in speech for at in range(1000, len(piece) - 16, 500)]
    assert sum(secret in keeping.path.read_bytes() for secret in secrets) > 0.9 * len(secrets)
    if erase == "merge":
        keeping.merge("john", "ljspeech")
        assert kept(keeping, tmp_path)["ljspeech"][-len(speech) :] == speech
    keeping.discard_audio() if erase == "discard_audio" else keeping.remove(keeping.names()[0])
    content = keeping.path.read_bytes()
    assert not [secret for secret in secrets if secret in content]


def test_an_export_holds_speech_only_if_asked(keeping, tmp_path, demo_gallery):
    for audio in (False, True):
        keeping.export(tmp_path / "out", audio=audio, replace=True)
        with np.load(tmp_path / "out.npz") as members:
            assert any(b"OpusHead" in member.tobytes() for member in members.values()) == audio
        with Gallery(tmp_path / f"{audio}.vox", create=True) as restored:
            restored.import_from(tmp_path / "out")
            assert restored.info()["speakers_with_audio"] == 2 * audio
    with pytest.raises(GalleryError, match="keeps no audio"):
        demo_gallery.export(tmp_path / "none", audio=True)


def test_sync_makes_a_board_equal_to_the_workstation(keeping, demo_clips, john, tmp_path, capsys):
    def ids(gallery):
        return gallery.info()["model_id"], gallery.info()["digest"]

    with Gallery(tmp_path / "board.vox", create=True) as board:
        board.enroll("visitor", demo_clips / "stranger")
        for change in (
            lambda: None,
            lambda: keeping.confirm(keeping.identify(john), "john"),
            lambda: keeping.rename("john", "jo"),
            lambda: keeping.upgrade(),
            lambda: keeping.remove("ljspeech"),
        ):
            change()
            assert ids(board) != ids(keeping)
            keeping.export(tmp_path / "out", replace=True)
            assert main(["import", str(tmp_path / "out.npz"), "--sync", "--gallery", str(board.path)]) == 0
            assert (ids(board), board.identify(john)) == (ids(keeping), keeping.identify(john))
        assert capsys.readouterr().out.endswith("removed ljspeech\n")


def test_a_sync_that_fails_removes_nobody(keeping, demo_gallery, tmp_path):
    keeping.export(tmp_path / "out")
    bits, before = tmp_path / "out.bits", demo_gallery.path.read_bytes()
    bits.write_bytes(bits.read_bytes()[:-1] + b"\x55")
    assert main(["import", str(tmp_path / "out.npz"), "--sync", "--gallery", str(demo_gallery.path)]) == 2
    assert demo_gallery.path.read_bytes() == before


def test_a_sync_keeps_a_boards_stricter_calibration_and_unchanged_speakers_speech(keeping, tmp_path):
    keeping.export(tmp_path / "out")
    keeping._handle.configure(site=Site(2.0))
    keeping.import_from(tmp_path / "out", sync=True)
    assert (keeping.info()["site_offset"], keeping.info()["speakers_with_audio"]) == (2, 2)


def test_bulk_enrolment_leaves_out_another_person_and_says_so(demo_clips, demo_gallery, tmp_path, capsys):
    corpus = Path(shutil.copytree(demo_clips / "enroll", tmp_path / "corpus"))
    shutil.copytree(demo_clips / "probe" / "ljspeech", corpus / "john" / "wrong")
    shutil.copytree(demo_clips / "stranger", corpus / "unknown")
    assert train(["enroll", str(corpus), "--out", str(tmp_path / "out"), "--keep-audio", "--jobs", "1"]) == 0
    notes = capsys.readouterr().err
    assert (notes.count("left out: john: "), "skipped: the speaker unknown" in notes) == (2, True)
    with Gallery(tmp_path / "new.vox", create=True) as gallery:
        gallery.import_from(tmp_path / "out")
        assert gallery.speakers() == demo_gallery.speakers()
        assert gallery.info()["speakers_with_audio"] == 2


@pytest.mark.parametrize("stem", ["", ".", "..", "./", ".npz"])
def test_an_export_to_a_folder_alone_is_refused(demo_gallery, tmp_path, monkeypatch, stem):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    with pytest.raises(WriteError, match="needs a name"):
        demo_gallery.export(stem)
    assert not list(folder.iterdir())
