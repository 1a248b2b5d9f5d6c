"""The `voxsieve` command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import voxsieve
from voxsieve.cli import main


@pytest.fixture
def run(capfd):
    def command(*words):
        status = main([str(word) for word in words])
        out, err = capfd.readouterr()
        return status, [json.loads(line) for line in out.splitlines()] if "--json" in words else out, err

    return command


@pytest.fixture
def john(demo_clips):
    return demo_clips / "probe" / "john" / "1.opus"


def test_the_demo_names_members_and_turns_the_stranger_away(run):
    status, records, err = run("demo", "--json")
    assert (status, "synthetic" in err) == (0, True)
    assert [record["name"] for record in records[2:]] == [*["john"] * 2, *["ljspeech"] * 2, *[None] * 3]


def test_a_session(run, tmp_path, demo_clips, john, monkeypatch):
    monkeypatch.setenv("VOXSIEVE_GALLERY", str(tmp_path / "a" / "home.vox"))
    stranger = demo_clips / "stranger" / "1.opus"
    status, out, _ = run("enroll", "Jöhn", *demo_clips.glob("enroll/john/*"))
    assert (status, "more would help" in out) == (0, True)
    assert run("identify", john)[1].startswith(f"{john}: Jöhn (confidence ")
    status, records, _ = run("identify", john, stranger, "--json")
    assert (status, [(r["status"], r["name"]) for r in records]) == (
        1,
        [("match", "Jöhn"), ("unknown", None)],
    )
    assert [run("verify", "Jöhn", clip)[0] for clip in (john, stranger)] == [0, 1]
    assert (
        run("identify", john, "--order", 64, "--decimate", "fixed:2", "--json")[1][0]["plan"]["order"] == 64
    )
    assert "strangers expected" in run("calibrate", stranger.parent)[1]
    assert "this site's" in run("info")[1]
    assert run("export", tmp_path / "out")[0] == 0
    assert run("remove", "Jöhn")[0] == 0
    assert run("list", "--json")[:2] == (0, [])
    assert run("import", tmp_path / "out.npz", "--gallery", tmp_path / "board.vox")[0] == 0
    assert [record["name"] for record in run("list", "--json", "--gallery", tmp_path / "board.vox")[1]] == [
        "Jöhn"
    ]


def test_one_bad_file_does_not_stop_the_others(run, demo_file, john):
    status, records, err = run("identify", "gone\x1b[2J.wav", john, "--json", "--gallery", demo_file)
    assert (status, [record["name"] for record in records]) == (2, ["john"])
    assert "gone\\x1b[2J.wav" in err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("enroll x gone.wav --gallery new.vox", "No such file"),
        ("enroll x empty.wav --gallery new.vox", "is empty"),
        ("enroll x silence.wav --gallery new.vox", "no speech"),
        ("enroll x --gallery new.vox", "recordings or --mic"),
        ("import silence.wav --gallery new.vox", "No such file"),
        ("list --gallery new.vox", "no gallery"),
        ("identify silence.wav --gallery new.vox", "no gallery"),
        ("enroll john nan.wav --replace --gallery demo.vox", "NaN"),
        ("identify demo.vox --gallery demo.vox", "not audio"),
        ("identify silence.wav --shortlist 0 --gallery demo.vox", "shortlist"),
        ("verify nobody silence.wav --gallery demo.vox", "nobody"),
        ("remove nobody --gallery demo.vox", "nobody"),
        ("calibrate silence.wav --gallery demo.vox", "no speech"),
        ("export gone/out --gallery demo.vox", "cannot write"),
        ("list --gallery silence.wav", "not a voxsieve gallery"),
        ("list --gallery .", "not a voxsieve gallery"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(run, demo_file, tmp_path, monkeypatch, words, cause):
    monkeypatch.chdir(tmp_path)
    Path("empty.wav").touch()
    soundfile.write("silence.wav", np.zeros(64000), 16000)
    soundfile.write("nan.wav", np.full(64000, np.nan), 16000, "FLOAT")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = run(*words.split())
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_folders_stand_for_their_recordings(run, demo_clips, tmp_path):
    gallery = ["--gallery", tmp_path / "new.vox"]
    assert run("enroll", "john", demo_clips / "enroll" / "john", *gallery)[0] == 0
    assert run("identify", demo_clips / "probe" / "john", *gallery)[0] == 0
    status, records, _ = run("verify", "john", demo_clips / "probe", "--json", *gallery)
    found = [(Path(record["audio"]).parent.name, record["name"]) for record in records]
    assert (status, found) == (1, [*[("john", "john")] * 2, *[("ljspeech", None)] * 2])
    status, out, err = run("verify", "john", tmp_path, demo_clips / "probe" / "john", *gallery)
    assert (status, len(out.splitlines()), "holds no recordings" in err) == (2, 2, True)


def test_options_stand_anywhere(run, demo_file, john):
    assert run("enroll", "john", "--replace", john, "--gallery", demo_file, john)[0] == 0
    assert len(run("--gallery", demo_file, "--json", "identify", john, "--top", 1, john)[1]) == 2
    assert "'-x'" in run("remove", "--gallery", demo_file, "--", "-x")[2]


def test_a_file_that_ends_early_gets_a_result_and_one_warning(run, john, tmp_path):
    soundfile.write(tmp_path / "cut.wav", np.tile(soundfile.read(john)[0], 2), 16000)
    os.truncate(tmp_path / "cut.wav", 44 + 5 * 32000)
    status, _, err = run("enroll", "john", tmp_path / "cut.wav", "--gallery", tmp_path / "new.vox")
    assert (status, err.count("truncated or damaged: 5.0 s of 7.3 s could be read")) == (0, 1)


def test_running_out_of_memory_is_an_error_and_not_a_mismatch(run, demo_file, john, monkeypatch):
    monkeypatch.setattr(voxsieve.Gallery, "identify", lambda *_, **__: np.empty(1 << 58))
    status, out, err = run("identify", john, "--gallery", demo_file)
    assert (status, out, err.count("\n"), "out of memory" in err) == (2, "", 1, True)


def test_export_works_where_no_folder_can_be_opened_as_on_windows(run, demo_file, tmp_path, monkeypatch):
    def open_files_only(path, *arguments, real=os.open, **options):
        if Path(path) == tmp_path:
            raise PermissionError(13, "Permission denied")
        return real(path, *arguments, **options)

    monkeypatch.setattr(os, "open", open_files_only)
    assert run("export", tmp_path / "out", "--gallery", demo_file)[0] == 0
    assert {path.name for path in tmp_path.glob("out.*")} == {"out.npz", "out.bits"}


def test_bench_reports_each_stage(run, demo_file):
    status, (report,), _ = run("bench", "--json", "--gallery", demo_file)
    assert (status, report["speakers"]) == (0, 2)
    assert {"features", "embedder", "UBM", "pre-screen", "rescoring"} < set(report["stages_ms"])


def python(code, *words, **options):
    return subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, **options)


@pytest.mark.parametrize("words", [["--help"], ["list"], ["remove", "john"]])
def test_light_commands_import_neither_numba_nor_litert(demo_file, words):
    code = """import atexit, sys; from voxsieve.cli import main
atexit.register(lambda: print("heavy:", {"numba", "ai_edge_litert"} & set(sys.modules))); sys.exit(main())"""
    done = python(code, *words, env=os.environ | {"VOXSIEVE_GALLERY": str(demo_file)})
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, b"heavy: set()")


MAIN = "import sys; from voxsieve.cli import main; sys.exit(main())"


def test_a_name_prints_in_an_encoding_that_lacks_it(demo_gallery, demo_clips):
    demo_gallery.enroll("王芳", demo_clips / "stranger")
    done = python(
        MAIN, "list", "--gallery", demo_gallery.path, env=os.environ | {"PYTHONIOENCODING": "latin-1"}
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, rb"\u738b\u82b3")


def test_audio_on_standard_input_and_a_silent_standard_error(demo_file, john):
    done = python(MAIN, "verify", "john", "-", "--gallery", demo_file, input=john.read_bytes())
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not shutil.which("unshare"), reason="needs unshare")
def test_queries_work_where_nothing_is_writable(demo_file, john, tmp_path):
    """Package, gallery and home are mounted read-only. The kernels come from the package's cache."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("this system allows no mount namespace")
    assert python(MAIN, "warm").returncode == 0
    script = """for d in "$1" "$2"; do mount --bind "$d" "$d" && mount -o remount,bind,ro "$d" || exit 9; done
shift 2; exec "$@" """
    code = """import sys; from voxsieve.cli import main; from voxsieve.frontend.spectrum import _powers
status = main(); print("compiled:", len(_powers.stats.cache_misses)); sys.exit(status)"""
    folders = [Path(voxsieve.__file__).parent, tmp_path]
    command = [sys.executable, "-c", code, "identify", john, "--budget-ms", "1000", "--gallery", demo_file]
    environment = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *folders, *command], capture_output=True, env=environment
    )
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, [b"compiled: 0"]), done.stderr
