"""A gallery's file is replaced, damaged, held or left half written, while a program has it open."""

import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from voxsieve import Gallery
from voxsieve.audio.decode import read
from voxsieve.errors import GalleryError, UnknownSpeakerError
from voxsieve.storage import connection

V1 = Path(__file__).parent / "formats" / "1"


@pytest.fixture(scope="module")
def john(demo_clips):
    return read(demo_clips / "probe" / "john" / "1.opus")


@pytest.fixture(scope="module")
def other_file(tmp_path_factory, demo_clips):
    """As many changes as the demo's gallery has had, and the same size, with cori in john's slot."""
    path = tmp_path_factory.mktemp("other") / "other.vox"
    with Gallery(path, create=True) as gallery:
        gallery.enroll("cori", demo_clips / "stranger")
        gallery.enroll("ljspeech", demo_clips / "enroll" / "ljspeech")
    return path


def moved(source, target):
    Path(shutil.copy(source, target.with_suffix(".new"))).replace(target)


@pytest.mark.parametrize("put", [shutil.copyfile, shutil.copy2, moved])
@pytest.mark.parametrize("settled", [False, True])
def test_the_next_call_uses_the_file_that_is_there(demo_gallery, other_file, john, put, settled, monkeypatch):
    if settled:  # As if the file had not been written a moment ago.
        monkeypatch.setattr(connection, "_TICK_NS", 0)
    assert demo_gallery.verify("john", john)
    put(other_file, demo_gallery.path)
    assert not demo_gallery.identify(john)
    for call in (lambda: demo_gallery.verify("john", john), lambda: demo_gallery.remove("john")):
        with pytest.raises(UnknownSpeakerError):
            call()
    assert demo_gallery.names() == ["cori", "ljspeech"]


def test_the_new_file_may_have_another_model_and_format(demo_gallery, enrolled_file, john):
    first = demo_gallery.identify(john)
    shutil.copyfile(V1 / "gallery.vox", demo_gallery.path)
    result = demo_gallery.identify(john)
    assert (result.plan.order, [c.name for c in result.candidates]) == (16, ["john", "Zoë"])
    with pytest.raises(GalleryError, match="not from a query to this gallery"):
        demo_gallery.confirm(first, "john")
    shutil.copyfile(enrolled_file, demo_gallery.path)
    assert demo_gallery.identify(john) == first


def test_a_file_that_is_gone_is_reported_until_it_is_back(demo_gallery, enrolled_file, john):
    assert demo_gallery.identify(john)
    demo_gallery.path.unlink()
    for call in (lambda: demo_gallery.identify(john), lambda: demo_gallery.enroll("john", john)):
        with pytest.raises(GalleryError, match="is gone"):
            call()
    assert not demo_gallery.path.exists()
    shutil.copy(enrolled_file, demo_gallery.path)
    assert demo_gallery.identify(john)


def test_a_relative_path_survives_a_change_of_folder(demo_file, monkeypatch):
    monkeypatch.chdir(demo_file.parent)
    with Gallery(demo_file.name) as gallery:
        monkeypatch.chdir("/")
        assert len(gallery) == 2


@pytest.mark.parametrize("version", [1, 2])
def test_a_flipped_bit_in_the_list_of_speakers_is_reported_or_harmless(tmp_path, version):
    path = Path(shutil.copy(V1 / "gallery.vox", tmp_path))
    with Gallery(path) as gallery:
        if version == 2:
            gallery.reset_calibration()
        names, content, reported = gallery.names(), path.read_bytes(), 0
    with closing(sqlite3.connect(path)) as db:
        sql = "SELECT rootpage FROM sqlite_master WHERE tbl_name IN ('slots', 'directory', 'settings')"
        starts = [4096 * (page - 1) for (page,) in db.execute(sql)]
    for at in (start + i for start in starts for i in range(4096) if i < 16 or content[start + i]):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        reported += 1
        with suppress(GalleryError), Gallery(path) as gallery:
            assert gallery.names() == names
            assert all(name in gallery for name in names)
            reported -= 1
    assert reported


@pytest.mark.parametrize("call", ["enroll", "calibrate"])
def test_nobody_waits_while_recordings_are_read(demo_gallery, demo_clips, john, call):
    def recordings():
        for path in sorted(demo_clips.glob("stranger/*")):
            with closing(sqlite3.connect(demo_gallery.path, timeout=0)) as db:
                db.execute("BEGIN EXCLUSIVE")
            assert pool.submit(demo_gallery.identify, john).result(timeout=20).name == "john"
            yield path

    pool = ThreadPoolExecutor(1)
    demo_gallery.warm()
    getattr(demo_gallery, call)(*["cori"] * (call == "enroll"), recordings())
    pool.shutdown()


def test_a_reader_who_cannot_take_back_a_cut_off_change_is_told_the_cure(demo_file, tmp_path, monkeypatch):
    """SQLite's read-only mode stands in for a user without write access."""
    left = tmp_path / "left.vox"
    with closing(sqlite3.connect(demo_file, isolation_level=None)) as db:
        db.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM templates; UPDATE model SET content = ''")
        for suffix in ("", "-journal"):  # The two files as a kill would leave them.
            shutil.copy(f"{demo_file}{suffix}", f"{left}{suffix}")
    with monkeypatch.context() as patch:
        connect = sqlite3.connect
        patch.setattr(sqlite3, "connect", lambda to, *a, **k: connect(to.replace("=rw", "=ro"), *a, **k))
        with pytest.raises(GalleryError, match=r"cut short.*`voxsieve list`"):
            Gallery(left)
    with Gallery(left) as gallery:
        assert gallery.info()["speakers"] == 2
    assert not os.path.lexists(f"{left}-journal")


def test_no_statement_needs_a_recent_sqlite(demo_file, john, monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(lambda sql: statements.append(sql[:200]))
        return db

    monkeypatch.setattr(sqlite3, "connect", traced)
    with Gallery(demo_file) as gallery:
        gallery.enroll("john", john)
    assert any(sql.startswith("UPDATE templates") for sql in statements)
    assert not [sql for sql in statements if "ON CONFLICT" in sql or "RETURNING" in sql]
