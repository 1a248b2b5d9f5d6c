"""Exports, damaged files, newer versions, and the files of each version that must open for ever."""

import contextlib
import io
import json
import shutil
import sqlite3
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxsieve import Gallery, VoxsieveError, model_file
from voxsieve.audio.decode import read_demo
from voxsieve.errors import FormatError, GalleryError, WriteError
from voxsieve.storage import export

V1 = Path(__file__).parent / "formats" / "1"


@pytest.fixture(scope="module")
def john(demo_clips):
    """The very samples that the stored scores came from: decoders of Opus differ slightly."""
    return read_demo(demo_clips / "probe" / "john" / "1.opus")


def test_an_export_imports_with_the_same_answers(demo_gallery, demo_clips, tmp_path):
    demo_gallery.calibrate(demo_clips.glob("stranger/*"))
    assert demo_gallery.export(tmp_path / "v1.2") == 2
    with Gallery(tmp_path / "board.vox", create=True) as board:
        assert board.import_from(tmp_path / "v1.2.npz") == ["john", "ljspeech"]
        assert board.speakers() == demo_gallery.speakers()
        for clip in [*demo_clips.glob("probe/*/*"), *demo_clips.glob("stranger/*")]:
            for shortlist in (1, 2):
                assert board.identify(clip, shortlist=shortlist) == demo_gallery.identify(
                    clip, shortlist=shortlist
                )


def test_an_export_takes_at_most_16_kb_a_speaker(demo_gallery, tmp_path):
    def size(stem):
        demo_gallery.export(tmp_path / stem)
        return sum(path.stat().st_size for path in export.paths(tmp_path / stem))

    with_both = size("both")
    demo_gallery.remove("john")
    assert 0 < with_both - size("one") <= 16000


def test_the_bit_file_is_as_documented(demo_gallery, tmp_path):
    demo_gallery.export(tmp_path / "out")
    content = (tmp_path / "out.bits").read_bytes()
    *fields, model_crc, crc = struct.unpack_from("<8s6I", content)
    assert fields == [b"VOXSBITS", 1, 2, 512, 256 * 48]
    assert len(content) == 32 + 2 * (512 + 2 * 256 * 48) // 8
    assert crc == zlib.crc32(content[32:] + content[:28])
    with np.load(tmp_path / "out.npz") as members:
        assert model_crc == zlib.crc32(members["model"])
        assert json.loads(members["names"].tobytes()) == ["john", "ljspeech"]
    assert np.unpackbits(np.frombuffer(content[-1536:], np.uint8)).sum() == 4096


def test_nothing_is_replaced_unasked(demo_gallery, tmp_path, demo_file):
    (tmp_path / "mine.bits").write_text("mine")
    with pytest.raises(WriteError, match="exists"):
        demo_gallery.export(tmp_path / "mine")
    assert (tmp_path / "mine.bits").read_text() == "mine"
    demo_gallery.export(tmp_path / "mine", replace=True)
    demo_gallery.remove("john")
    with pytest.raises(GalleryError, match="'ljspeech' is enrolled already"):
        demo_gallery.import_from(tmp_path / "mine.npz")
    assert demo_gallery.names() == ["ljspeech"]  # Not even john, who came first.
    demo_gallery.import_from(tmp_path / "mine.npz", replace=True)
    assert demo_gallery.names() == ["john", "ljspeech"]


def test_an_export_of_another_model_or_with_another_bit_file_is_refused(demo_gallery, tmp_path):
    with pytest.raises(GalleryError, match="another model"):
        demo_gallery.import_from(V1 / "export.npz")
    demo_gallery.export(tmp_path / "out")
    shutil.copy(V1 / "export.bits", tmp_path / "out.bits")
    with pytest.raises(FormatError, match="another export"):
        demo_gallery.import_from(tmp_path / "out.npz", replace=True)


def test_files_of_version_1_open_whole(tmp_path, demo_clips, john):
    """These files are never made again: they stand for what users have stored."""
    expected = json.loads((V1 / "scores.json").read_text())
    with (
        Gallery(shutil.copy(V1 / "gallery.vox", tmp_path)) as old,
        Gallery(tmp_path / "new.vox", create=True, model=V1 / "model.npz") as new,
    ):
        new.import_from(V1 / "export.npz")
        for gallery in (old, new):
            assert {c.name: c.score for c in gallery.identify(john).candidates} == pytest.approx(
                expected, abs=0.01
            )
            assert gallery.identify(john, shortlist=1).candidates[0].name == "john"
            assert gallery.enroll("john", john).speech_s > gallery.speakers()["Zoë"]


def rewritten(content, change):
    """An archive with valid checksums, after `change` has had its members."""
    with np.load(io.BytesIO(content)) as archive:
        members = dict(archive)
    change(members)
    np.savez(file := io.BytesIO(), **members)
    return file.getvalue()


def with_header(content, **fields):
    def change(members):
        header = json.loads(members["header"].tobytes()) | fields
        members["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)

    return rewritten(content, change)


def read_export(folder, npz=None, bits=None):
    for content, name in ((npz, "export.npz"), (bits, "export.bits")):
        (folder / name).write_bytes((V1 / name).read_bytes() if content is None else content)
    with export.Export(folder / "export") as opened:
        return [(s.name, s.template.tobytes(), s.bits.tobytes()) for s in opened.speakers()]


def test_a_file_from_a_newer_version_says_so(tmp_path, demo_file):
    with contextlib.closing(sqlite3.connect(demo_file)) as db:
        db.execute("PRAGMA user_version = 3")
    bits = (V1 / "export.bits").read_bytes()
    for attempt in (
        lambda: Gallery(demo_file),
        lambda: model_file.from_bytes(with_header((V1 / "model.npz").read_bytes(), version=3), "m"),
        lambda: read_export(tmp_path, npz=with_header((V1 / "export.npz").read_bytes(), version=3)),
        lambda: read_export(tmp_path, bits=bits[:8] + b"\2" + bits[9:]),
    ):
        with pytest.raises(VoxsieveError, match="newer voxsieve"):
            attempt()


def test_a_file_that_is_no_gallery_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, but long enough to have a header" * 9)
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE recipes (name)")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(GalleryError, match="not a voxsieve gallery"):
            Gallery(path, create=True)
        assert path.read_bytes() == before


def test_a_member_that_claims_to_be_huge_is_refused_unread():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("header.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "|u1", "fortran_order": False, "shape": (10**12,)}
        )
    with pytest.raises(FormatError, match="limit"):
        model_file.from_bytes(file.getvalue(), "bomb.npz")


@st.composite
def damaged(draw, name):
    content = bytearray((V1 / name).read_bytes())
    last = len(content) - 1
    place = st.integers(0, last) | st.integers(0, 200) | st.integers(max(0, last - 1500), last)
    for at, value in draw(st.lists(st.tuples(place, st.integers(1, 255)), min_size=1, max_size=4)):
        content[at] ^= value
    return bytes(content[: draw(st.none() | st.none() | place)])


@given(damaged("model.npz"))
def test_a_damaged_model_is_reported_or_unharmed(content):
    with contextlib.suppress(FormatError):
        assert model_file.to_bytes(model_file.from_bytes(content, "m")) == model_file.to_bytes(
            model_file.load(V1 / "model.npz")
        )


@given(npz=st.none() | damaged("export.npz"), bits=st.none() | damaged("export.bits"))
def test_a_damaged_export_is_reported_or_unharmed(tmp_path_factory, npz, bits):
    folder = tmp_path_factory.mktemp("export")
    with contextlib.suppress(FormatError):
        assert read_export(folder, npz, bits) == read_export(folder)


@given(content=damaged("gallery.vox"))
def test_a_damaged_gallery_is_reported_or_unharmed(tmp_path_factory, john, content):
    path = tmp_path_factory.mktemp("gallery") / "g.vox"
    path.write_bytes(content)
    expected = json.loads((V1 / "scores.json").read_text())
    with contextlib.suppress(GalleryError), Gallery(path) as gallery:
        assert {c.name: c.score for c in gallery.identify(john).candidates} == pytest.approx(
            expected, abs=0.01
        )


CHANGES = st.sampled_from(
    [
        *(
            lambda a: a[:0],
            lambda a: a[:-1],
            lambda a: a[..., :-1],
            lambda a: a[None],
            lambda a: a.astype(np.float64),
        ),
        *(
            lambda a: a * 0,
            lambda a: -a,
            lambda a: a[::-1],
            lambda a: np.full_like(a, 100),
            lambda a: (a + np.nan).astype(np.float32),
        ),
    ]
)


@given(index=st.integers(0, 99), change=CHANGES)
def test_a_well_formed_model_with_wrong_content_is_refused_or_usable(tmp_path_factory, john, index, change):
    def spoil(members):
        name = sorted(members)[index % len(members)]
        members[name] = change(members[name])

    content = rewritten((V1 / "model.npz").read_bytes(), spoil)
    with (
        contextlib.suppress(VoxsieveError),
        Gallery(tmp_path_factory.mktemp("g") / "g", create=True, model=content) as gallery,
    ):
        gallery.enroll("john", [john, john])
        assert gallery.identify(john).status in ("match", "unknown")


@given(index=st.integers(0, 99), change=CHANGES)
def test_a_well_formed_export_with_wrong_content_is_refused_or_usable(tmp_path_factory, index, change):
    def spoil(members):
        name = sorted(members)[index % len(members)]
        members[name] = change(members[name])

    with contextlib.suppress(FormatError):
        assert (
            len(
                read_export(
                    tmp_path_factory.mktemp("export"), rewritten((V1 / "export.npz").read_bytes(), spoil)
                )
            )
            == 2
        )
