"""A query skips its transaction while the file is untouched, and still never answers from an old gallery."""

import pytest

from voxsieve import Gallery
from voxsieve.audio.decode import read_demo
from voxsieve.errors import GalleryError
from voxsieve.search.index import Index
from voxsieve.search.template_cache import TemplateCache
from voxsieve.storage import connection


@pytest.fixture
def john(demo_clips, demo_gallery, monkeypatch):
    """A clip that the gallery has answered, as if long after its last change."""
    monkeypatch.setattr(connection, "_TICK_NS", 0)
    monkeypatch.setattr(connection, "_COARSE_TICK_NS", 0)
    clip = read_demo(demo_clips / "probe" / "john" / "1.opus")
    assert demo_gallery.identify(clip).name == "john"
    return clip


def test_an_untouched_gallery_is_not_read_again(demo_gallery, john):
    statements = []
    demo_gallery._handle.engine().store._db.follow().set_trace_callback(statements.append)
    assert demo_gallery.identify(john).name == "john"
    assert statements == []
    assert demo_gallery.verify("john", john) and statements[0] == "BEGIN"


def test_warm_reads_every_template(demo_file, john):
    with Gallery(demo_file) as gallery:
        gallery.warm(shortlist=1)
        statements = []
        gallery._handle.engine().store._db.follow().set_trace_callback(statements.append)
        assert gallery.identify(john).name == "john" and statements == []


def test_the_cache_keeps_the_templates_that_were_used_last(demo_gallery):
    engine = demo_gallery._handle.engine()
    with engine.opened() as index:
        one, asked = index.templates([0])[1], []

    def read(slot):
        asked.append(slot)
        one["speech_s"] = slot
        return str(slot), one.tobytes()

    cache = TemplateCache(engine.model, read)
    cache.capacity = 3
    for slots in ([1, 2, 3], [1, 4], [2, 1], [5, 6, 7, 8, 9]):
        names, templates = cache(slots)
        assert names == list(map(str, slots)) and templates["speech_s"].tolist() == slots
    cache.drop([8])
    assert cache([7, 8, 9])[1]["speech_s"].tolist() == [7, 8, 9]
    assert asked == [1, 2, 3, 4, 2, 5, 6, 7, 8, 9, 8]


def test_a_change_by_another_program_is_seen_at_once(demo_gallery, john):
    with Gallery(demo_gallery.path) as other:
        other.rename("john", "jack")
    assert demo_gallery.identify(john).name == "jack"


def test_a_change_in_the_middle_of_a_search_starts_it_again(demo_gallery, john, monkeypatch):
    shortlist, changes = Index.shortlist, ["jack"]

    def interrupted(*args):
        if changes:
            with Gallery(demo_gallery.path) as other:
                other.rename("john", changes.pop())
        return shortlist(*args)

    monkeypatch.setattr(Index, "shortlist", interrupted)
    assert demo_gallery.verify("jack", john).name == "jack"


def test_a_ruined_file_is_reported_at_every_query(demo_gallery, john):
    demo_gallery.path.write_bytes(b"no gallery" * 999)
    for _ in range(2):
        with pytest.raises(GalleryError, match="not a voxsieve gallery"):
            demo_gallery.identify(john)


def test_a_closed_gallery_does_not_answer(demo_gallery, john):
    demo_gallery.close()
    with pytest.raises(GalleryError, match="closed"):
        demo_gallery.identify(john)
