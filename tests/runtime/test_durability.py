"""Kills, full disks, concurrency and privacy. Children are forked, so they start with warm kernels."""

import contextlib
import os
import random
import resource
import shutil
import signal
import sqlite3
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from voxsieve import Audio, Gallery, VoxsieveError, model_file
from voxsieve.audio.decode import read
from voxsieve.storage.database import Entry
from voxsieve.storage.export import Export

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(scope="module")
def clip(demo_clips):
    return Audio(read(demo_clips / "stranger" / "1.opus").samples, 16000)


@pytest.fixture
def export(demo_file, tmp_path, clip):
    """An export of two speakers, `p` and `q`, who are not in `demo_file`."""
    with Gallery(tmp_path / "source.vox", create=True) as gallery:
        for name in "pq":
            gallery.enroll(name, clip)
        gallery.calibrate([read(path) for path in demo_paths()])
        gallery.export(tmp_path / "source")
    return tmp_path / "source.npz"


def demo_paths():
    from voxsieve_models import DEMO

    return sorted(DEMO.glob("enroll/john/*"))


def forked(work):
    """Run `work` in a child. Its exit status is 0, or 2 after an error of ours, or 1 after any other."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        work()
        status = 0
    except VoxsieveError:
        status = 2
    finally:
        os._exit(status)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def whole(path):
    """The gallery's names, once SQLite and every checksum have found it sound."""
    with Gallery(path) as gallery, gallery._handle.reading() as store:
        names = [name for name, slot, _ in store.speakers() if store.entry(slot, speech=True)]
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return set(names)


def exported(stem):
    with Export(stem) as opened:
        return {speaker.name for speaker in opened.speakers()}


def test_200_kills_lose_no_confirmed_speaker(demo_file, tmp_path, clip, export):
    rng, model = random.Random(0), model_file.load("default")
    with Gallery(demo_file) as gallery:
        gallery.export(tmp_path / "out")
    model_file.save(model, tmp_path / "model.npz")
    before, interrupted = whole(demo_file), 0
    for turn in range(200):
        added, (hear, tell) = f"new {turn}", os.pipe()
        removed = min(before - {"john", "ljspeech", "p", "q"}, default=None)
        action, after = rng.choice(
            [
                (lambda g, name=added: g.enroll(name, clip), before | {added}),
                (lambda g, name=removed: name and g.remove(name), before - {removed}),
                (lambda g: g.import_from(export, replace=True), before | {"p", "q"}),
                (lambda g: g.export(tmp_path / "out", replace=True), before),
                (lambda g: g.reset_calibration(), before),
                (lambda g: model_file.save(model, tmp_path / "model.npz"), before),
            ]
        )

        def work(action=action, tell=tell):
            with Gallery(demo_file) as gallery:
                gallery.info()
                os.write(tell, b"s")
                action(gallery)
                os.write(tell, b"d")

        pid = forked(work)
        os.close(tell)
        assert os.read(hear, 1) == b"s"
        time.sleep(0.0002 * 400 ** rng.random())  # From 0.2 to 80 ms.
        os.kill(pid, signal.SIGKILL)
        assert status_of(pid) in (0, -signal.SIGKILL)
        confirmed = os.read(hear, 1) == b"d"
        os.close(hear)
        interrupted += not confirmed
        now = whole(demo_file)
        assert now == after or (now == before and not confirmed)
        assert exported(tmp_path / "out") >= {"john", "ljspeech"}
        assert model_file.load(tmp_path / "model.npz").gmm.order == model.gmm.order
        before = now
    assert interrupted


V1 = Path(__file__).parent / "formats" / "1"
CHANGES = {
    "confirm": lambda g, clip: g.confirm(g.identify(clip), "john"),
    "undo": lambda g, clip: g.undo("john"),
    "rename": lambda g, clip: g.rename("john", "jo"),
    "merge": lambda g, clip: g.merge("john", "ljspeech"),
    "discard": lambda g, clip: g.discard_audio(),
    "upgrade": lambda g, clip: g.upgrade(V1 / "model.npz"),
    "sync": lambda g, clip: g.import_from(V1 / "export.npz", sync=True),
    "migrate": lambda g, clip: g.remove("john"),
}


@pytest.fixture(scope="module")
def keeping_file(tmp_path_factory, demo_clips):
    path = tmp_path_factory.mktemp("keeping") / "keeping.vox"
    with Gallery(path, create=True, keep_audio=True) as gallery:
        for name, number in (("ljspeech", 1), ("john", 1), ("john", 2)):
            gallery.enroll(name, demo_clips / "enroll" / name / f"{number}.opus")
    return path


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_is_cut_off_leaves_the_old_state_or_the_new(
    keeping_file, tmp_path, clip, change, fault
):
    """A limit on the size of files cuts it off: by a signal that kills in mid-write, or by an error."""
    source, path = V1 / "gallery.vox" if change == "migrate" else keeping_file, tmp_path / "copy.vox"

    def state():
        with Gallery(path) as gallery:
            return whole(path), gallery.info()

    def work(limit):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fault == "kill" else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with Gallery(path) as gallery:
            CHANGES[change](gallery, clip)

    shutil.copyfile(source, path)
    old, size = state(), path.stat().st_size
    with Gallery(path) as gallery:
        CHANGES[change](gallery, clip)
    new, statuses = state(), []
    for limit in (0, 10_000, size // 2, size - 60_000, size - 4096, size, 3 * size):
        shutil.copyfile(source, path)
        statuses.append(status_of(forked(lambda limit=limit: work(limit))))
        assert state() == (old if statuses[-1] else new)
    assert (old != new, set(statuses)) == (True, {0, -signal.SIGXFSZ if fault == "kill" else 2})


@pytest.mark.parametrize("step", range(4))
def test_an_export_that_stops_between_its_two_files_is_the_old_or_the_new_one(demo_file, tmp_path, step):
    def work():
        calls = iter(range(9))

        def stopping(call):
            return lambda *args, **kwargs: os._exit(0) if next(calls) == step else call(*args, **kwargs)

        kind = type(tmp_path)
        kind.replace, kind.unlink = stopping(kind.replace), stopping(kind.unlink)
        with Gallery(demo_file) as gallery:
            gallery.export(tmp_path / "out", replace=True)

    with Gallery(demo_file) as gallery:
        gallery.export(tmp_path / "out")
        gallery.remove("john")
    for _ in range(2):  # The second run meets what the first left.
        assert status_of(forked(work)) == 0
        assert exported(tmp_path / "out") in ({"ljspeech"}, {"john", "ljspeech"})


@pytest.mark.parametrize(
    "action", ["create", "enroll", "add", "remove", "import", "export", "calibrate", "model"]
)
def test_a_disk_that_fills_at_each_step_leaves_the_old_state_or_the_new(
    demo_file, tmp_path, clip, export, action
):
    """The full disk is simulated by a limit on the size of files."""
    path, model, old = tmp_path / "copy.vox", model_file.load("default"), {"john", "ljspeech"}
    change, new = {
        "create": (lambda g: Gallery(tmp_path / "fresh.vox", create=True).close(), old),
        "enroll": (lambda g: g.enroll("new", clip), old | {"new"}),
        "add": (lambda g: g.enroll("john", clip, force=True), old),
        "remove": (lambda g: g.remove("john"), {"ljspeech"}),
        "import": (lambda g: g.import_from(export), old | {"p", "q"}),
        "export": (lambda g: g.export(export, replace=True), old),
        "calibrate": (lambda g: g.calibrate([clip] * 3), old),
        "model": (lambda g: model_file.save(model, tmp_path / "model.npz"), old),
    }[action]
    size, statuses = demo_file.stat().st_size, []
    for limit in [*range(0, 40000, 8192), size // 2, *range(size - 40960, size + 49152, 4096), 2 * size]:
        shutil.copy(demo_file, path)

        def work(limit=limit):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
            with Gallery(path) as gallery:
                change(gallery)

        statuses.append(status_of(forked(work)))
        assert whole(path) == (old if statuses[-1] else new)
        if statuses[-1]:
            assert path.read_bytes() == demo_file.read_bytes()
        assert exported(export) == (old if action == "export" and 0 in statuses else {"p", "q"})
    assert (set(statuses), statuses[0], statuses[-1]) == ({0, 2}, 2, 0)
    assert not list(tmp_path.glob(".voxsieve-*"))


def test_processes_share_a_gallery_and_see_each_others_changes(tmp_path, clip, demo_file):
    path = tmp_path / "shared.vox"

    def work(name):
        with Gallery(path, create=True) as gallery:
            gallery.enroll(name, clip)
            gallery.enroll("everybody", clip)

    assert [status_of(pid) for pid in [forked(lambda name=name: work(name)) for name in "abcd"]] == [0] * 4
    with Gallery(path) as one, Gallery(path) as other:
        assert one.speakers()["everybody"] == pytest.approx(4 * one.speakers()["a"], abs=0.1)
        assert len(one.identify(clip, top=9).candidates) == 5
        for name in ("a", "b", "c", "d", "everybody"):
            other.remove(name)
        other.enroll("john", demo_paths())  # Into a slot whose last template `one` has cached.
        assert one.identify(clip).status == "unknown"
        assert one.identify(demo_paths()[0]).name == "john"


def test_threads_share_one_gallery_object(demo_gallery, clip):
    john, barrier = read(demo_paths()[0]), threading.Barrier(4)

    def work(index):
        barrier.wait()
        for _ in range(5):
            demo_gallery.enroll(f"t{index}", clip)
            assert demo_gallery.identify(john).name == "john"
            demo_gallery.remove(f"t{index}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert demo_gallery.names() == ["john", "ljspeech"]


def test_galleries_and_exports_are_private(demo_file, tmp_path):
    umask = os.umask(0)
    try:
        with Gallery(tmp_path / "new" / "g.vox", create=True) as gallery:
            gallery.export(tmp_path / "new" / "out")
    finally:
        os.umask(umask)
    assert {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "new").iterdir()
    } == dict.fromkeys(["g.vox", "out.npz", "out.bits"], 0o600)


def test_a_removed_speaker_leaves_no_byte_behind(demo_gallery, demo_file, clip):
    rng, handle, secrets = random.Random(0), demo_gallery._handle, {}
    with handle.reading() as store:
        sizes = [len(store.read(0, table)[1]) for table in ("screens", "templates")]
    with handle.writing() as store:
        for i in range(300):
            name, blobs = f"secret-{rng.random()}", [rng.randbytes(size) for size in (*sizes, 2000 + 37 * i)]
            store.put(name, Entry(i, *blobs), undoable=True)
            secrets[name] = [
                name.encode(),
                *(blob[at : at + 16] for blob in blobs for at in (0, 1500, len(blob) - 16)),
            ]
    removed = rng.sample(sorted(secrets), 60)
    for name in removed:
        demo_gallery.remove(name)
    content = demo_file.read_bytes()
    assert not [name for name in removed for secret in secrets[name] if secret in content]
    assert all(name.encode() in content for name in secrets.keys() - removed)
    assert [path.name for path in demo_file.parent.iterdir()] == [demo_file.name]
