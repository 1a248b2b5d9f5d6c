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
