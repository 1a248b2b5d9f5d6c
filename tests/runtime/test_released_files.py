"""What release 0.1.0 stored, with its own model and with a user's, opens, answers and takes new speakers."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from voxsieve import Gallery, model_file
from voxsieve.audio.decode import read_demo
from voxsieve.cli import main
from voxsieve.errors import GalleryError
from voxsieve.storage import connection

FILES = Path(__file__).parent / "formats" / "1-released"
FACTS = json.loads((FILES / "facts.json").read_text())


@pytest.fixture(params=FACTS)
def kind(request):
    return request.param


def model_of(kind):
    with np.load(FILES / f"{kind}-export.npz") as members:
        return members["model"].tobytes()


@pytest.fixture
def old_file(kind, tmp_path):
    path = Path(shutil.copy(FILES / f"{kind}.vox", tmp_path))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE model SET content = ?", (model_of(kind),))
    return path


@pytest.fixture(scope="module")
def john(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus")


def scores(gallery, audio):
    return {candidate.name: candidate.score for candidate in gallery.identify(audio).candidates}


def test_a_gallery_answers_unchanged_and_is_migrated_by_its_first_change(old_file, kind, john, demo_clips):
    content = old_file.read_bytes()
    with Gallery(old_file) as gallery, Gallery(old_file) as other:
        before, info = scores(other, john), gallery.info()
        assert gallery.speakers() == FACTS[kind]["speakers"]
        assert (info["format"], info["model_id"]) == (1, FACTS[kind]["model_id"])
        assert max(before, key=before.get) == "john"
        if kind == "own":  # The shipped model's decision has been fitted again.
            assert before == pytest.approx(FACTS[kind]["scores"], abs=0.01)
        with pytest.raises(GalleryError):
            gallery.remove("nobody")
        assert old_file.read_bytes() == content

        gallery.enroll("cori", demo_clips / "stranger")
        assert {name: scores(other, john)[name] for name in before} == before
        gallery.undo("cori")
        assert other.info() == info | {"format": 2}
        assert gallery.confirm(other.identify(john), "john").speech_s > FACTS[kind]["speakers"]["john"]
        gallery.enroll("unknown", demo_clips / "probe" / "ljspeech")  # A name that a new speaker cannot have.
        gallery.rename("unknown", "linda")
        assert other.names() == ["john", "linda"]


def test_a_gallery_on_a_read_only_disk_answers(old_file, john, monkeypatch):
    """SQLite's read-only mode stands in for the disk, since root may write anywhere."""
    connect = sqlite3.connect
    monkeypatch.setattr(
        connection.sqlite3, "connect", lambda to, *a, **k: connect(to.replace("=rw", "=ro"), *a, **k)
    )
    with Gallery(old_file, create=True) as gallery:
        with pytest.raises(GalleryError, match="read-only"):
            gallery.remove("john")
        assert gallery.identify(john).candidates[0].name == "john"


def test_an_export_goes_into_a_new_or_empty_gallery(old_file, kind, john, tmp_path, demo_clips):
    export = FILES / f"{kind}-export.npz"
    assert main(["import", str(export), "--gallery", str(tmp_path / "new.vox")]) == 0
    with Gallery(tmp_path / "empty.vox", create=True) as empty:
        empty.enroll("gone", demo_clips / "stranger")
        empty.remove("gone")
        assert empty.import_from(export) == ["john", "unknown"]
        with Gallery(tmp_path / "new.vox") as new, Gallery(old_file) as old:
            for gallery in (empty, new):
                assert gallery.identify(john) == old.identify(john)
                assert gallery.info()["digest"] == old.info()["digest"]
                gallery.enroll("cori", demo_clips / "stranger")
                assert gallery.identify(demo_clips / "stranger" / "1.opus").candidates[0].name == "cori"


def test_a_gallery_whose_model_was_named_insists_on_it(tmp_path):
    Gallery(tmp_path / "g.vox", create=True, model=FILES / "own.npz").close()
    with Gallery(tmp_path / "g.vox") as gallery:
        with pytest.raises(GalleryError, match="another model"):
            gallery.import_from(FILES / "shipped-export.npz")
        assert gallery.import_from(FILES / "own-export.npz") == ["john", "unknown"]


def test_a_lowered_threshold_lapses_with_its_decision(old_file, kind):
    assert FACTS[kind]["site_offset"] < 0
    with Gallery(old_file) as gallery:
        assert gallery.info()["site_offset"] == 0


def test_info_says_when_the_model_is_older_than_the_shipped_one(old_file, kind, demo_clips, tmp_path, capsys):
    outdated = kind == "shipped" and model_of(kind) != model_file.content_of("default")
    assert main(["info", "--gallery", str(old_file)]) == 0
    assert ("voxsieve upgrade CORPUS" in capsys.readouterr().out) == outdated
    for name, voice in (("john", "john"), ("unknown", "ljspeech")):
        shutil.copytree(demo_clips / "enroll" / voice, tmp_path / "corpus" / name)
    assert main(["upgrade", str(tmp_path / "corpus"), "--gallery", str(old_file)]) == 0
    with Gallery(old_file) as gallery:
        assert gallery.info()["templates_id"] == model_file.load("default").templates_id
        assert not gallery.info()["model_outdated"]
        assert gallery.identify(demo_clips / "probe" / "john" / "1.opus").name == "john"
