import base64
import csv
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from sklearn.metrics import roc_curve

from voxsieve import Gallery
from voxsieve.audio.decode import read


@pytest.fixture
def both(voices):
    return "--enroll", voices / "enroll", "--probe", voices / "probe"


def score_rows(folder):
    with (folder / "scores.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_bulk_enrolment_answers_as_one_made_on_the_board(run, demo_clips, demo_gallery, tmp_path):
    status, out, _ = run("enroll", demo_clips / "enroll", "--out", tmp_path / "all", "--json")
    assert (status, out["speakers"]) == (0, 2)
    assert {(tmp_path / name).stat().st_mode & 0o077 for name in ("all.npz", "all.bits")} == {0}
    with Gallery(tmp_path / "board.vox", create=True) as gallery:
        gallery.import_from(tmp_path / "all.npz")
        for clip in demo_clips.glob("probe/*/*.opus"):
            assert gallery.identify(clip) == demo_gallery.identify(clip)


def test_a_long_file_gives_in_bulk_what_it_gives_a_gallery(run, demo_clips, tmp_path, monkeypatch):
    for module in ("voxsieve.audio.sources", "voxsieve_train.bulk"):
        monkeypatch.setattr(f"{module}.ENROLLED_S", 6.0)
    (folder := tmp_path / "corpus" / "john").mkdir(parents=True)
    soundfile.write(folder / "1.wav", [*read(demo_clips / "enroll/john/1.opus").samples] * 4, 16000)
    assert run("enroll", folder.parent, "--out", tmp_path / "all")[0] == 0
    with Gallery(tmp_path / "board.vox", create=True) as gallery:
        assert gallery.enroll("john", folder).speech_s <= 6
        digest = gallery.info()["digest"]
        gallery.import_from(tmp_path / "all.npz", replace=True)
        assert gallery.info()["digest"] == digest


def test_bad_recordings_and_speakers_are_named_and_skipped(run, voices, tmp_path):
    corpus = tmp_path / "corpus"
    for name in ("good", "bell\a"):
        shutil.copytree(voices / "enroll/john-1.0", corpus / name)
    (corpus / "good/3.wav").write_text("not audio")
    (corpus / "brief").mkdir()
    soundfile.write(corpus / "brief/1.wav", read(corpus / "good/1.wav").samples[:32000], 16000)
    status, out, err = run("enroll", corpus, "--out", tmp_path / "all", "--json")
    assert (status, out["speakers"]) == (0, 1)
    assert "3.wav is not audio" in err
    assert re.search("the speaker brief: .* too little", err)
    assert "\a" not in err
    assert "5 done, 1 skipped" in err
    assert "1 enrolled, 2 skipped" in err


def test_an_enrolment_of_nobody_writes_nothing(run, tmp_path):
    (tmp_path / "t.csv").write_text("speaker,path\nal,missing.wav\n")
    status, _, err = run("enroll", tmp_path / "t.csv", "--out", tmp_path / "all")
    assert status == 2
    assert err.endswith("no speaker of the corpus could be enrolled\n")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize("name", ["all.bits", "scores.csv"])
def test_nothing_is_replaced_unasked(run, demo_clips, tmp_path, name):
    enroll, probe = demo_clips / "enroll", demo_clips / "probe"
    command = {
        "all.bits": ("enroll", enroll, "--out", tmp_path / "all"),
        "scores.csv": ("evaluate", "--enroll", enroll, "--probe", probe, "--report", tmp_path),
    }[name]
    (tmp_path / name).write_text("mine")
    status, _, err = run(*command)
    assert (status, err.count("\n"), (tmp_path / name).read_text()) == (2, 1, "mine")
    assert run(*command, "--force")[0] == 0
    assert (tmp_path / name).read_bytes() != b"mine"


def test_the_reports_scores_give_the_printed_eer_and_its_page_stands_alone(run, both, tmp_path):
    status, out, _ = run("evaluate", *both, "--households", "4,2", "--report", tmp_path / "r", "--json")
    assert (status, out["speakers"], list(out["households"])) == (0, 8, ["2", "4"])
    rows = score_rows(tmp_path / "r")
    assert len(rows) == 8 * 16
    false_alarms, hits, _ = roc_curve([int(r["target"]) for r in rows], [float(r["score"]) for r in rows])
    assert out["eer"] == pytest.approx(np.interp(0, false_alarms + hits - 1, false_alarms))
    page = (tmp_path / "r/report.html").read_text(encoding="utf-8")
    sources = re.findall('(?:src|href)="([^"]*)"', page)
    assert len(sources) == 3
    for source in sources:
        drawing = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(drawing).tag.endswith("svg")
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "r").iterdir()} == {0}


def test_names_stay_text_in_the_page_and_the_scores(run, voices, tmp_path):
    first, second = "<img src=x>", "=1+1, $x$ 李"
    for side, names in (("enroll", (first, second)), ("probe", (second, first))):  # Swapped, so confused.
        for name, voice in zip(names, ("john-1.0", "ljspeech-1.0"), strict=True):
            shutil.copytree(voices / side / voice, tmp_path / side / name)
    run("evaluate", "--enroll", tmp_path / "enroll", "--probe", tmp_path / "probe", "--report", tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert first not in page
    assert re.search(f"&lt;img src=x&gt;</td><td[^>]*>{re.escape(second)}</td><td>2</td>", page)
    assert {row["speaker"] for row in score_rows(tmp_path)} == {first, f"'{second}"}


def test_several_corpora_make_one_table_and_enrolled_probes_get_a_warning(run, demo_clips, both):
    status, out, err = run(
        "evaluate", *both, "--enroll", demo_clips / "probe", "--probe", demo_clips / "probe"
    )
    assert status == 0
    assert re.search(r"Speakers +10\n +Probes +20\n", out)
    assert "4 probes are also enrolled" in err


def test_a_trial_list_scores_as_verify_does(run, demo_clips, demo_gallery, tmp_path):
    probes = shutil.copytree(demo_clips / "probe", tmp_path / "probe")
    (probes / "john/bad.wav").touch()
    lines = [
        "john john/1 target",
        "john ljspeech/1 nontarget",
        "ljspeech john/1 nontarget",
        "john bad target",
    ]
    (tmp_path / "trials").write_text("\n".join(lines))
    arguments = "--enroll", demo_clips / "enroll", "--probe", probes, "--trials", tmp_path / "trials"
    status, out, _ = run("evaluate", *arguments, "--report", tmp_path, "--json")
    assert (status, out["trials"], out["target_trials"], out["skipped_trials"], out["eer"]) == (0, 3, 1, 1, 0)
    for row in score_rows(tmp_path):
        expected = demo_gallery.verify(row["speaker"], row["probe"]).candidates[0].score
        assert float(row["score"]) == pytest.approx(expected, abs=1e-4)


def test_a_list_without_labels_gets_scores_from_a_plain_folder(run, demo_clips, tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    for name, clip in {"a": "enroll/john/1", "b": "probe/john/1", "c": "probe/ljspeech/1"}.items():
        shutil.copy(demo_clips / f"{clip}.opus", folder / f"{name}.opus")
    (tmp_path / "trials").write_text("a.opus c\na.opus b\n")
    arguments = "--enroll", folder, "--probe", folder, "--trials", tmp_path / "trials"
    status, out, _ = run("evaluate", *arguments, "--report", tmp_path)
    other, same = (line.split() for line in out.splitlines())
    assert (status, other[:2], same[:2]) == (0, ["a.opus", "c"], ["a.opus", "b"])
    assert float(other[2]) < 0 < float(same[2])
    assert [(row["target"], float(row["score"])) for row in score_rows(tmp_path)] == [
        ("", pytest.approx(float(line[2]), abs=1e-5)) for line in (other, same)
    ]


@pytest.mark.parametrize(
    "option", [("--decimate", "half"), ("--order", "3"), ("--stranger-rate", "5"), ("--model", "missing")]
)
def test_a_bad_option_gets_one_line_before_any_work(run, both, option):
    status, out, err = run("evaluate", *both, *option)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert option[1] in err


WITHOUT_UNIX = """import os, sys, numba, joblib, soundfile
for module in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[module] = None
real = os.open
def refusing_folders(path, *rest, **named):
    if os.path.isdir(path) and sys._getframe(1).f_globals["__name__"] != "shutil":
        raise PermissionError(13, "Permission denied")
    return real(path, *rest, **named)
os.open = refusing_folders
from voxsieve_train.cli import main
sys.exit(main(sys.argv[1:]))"""


def test_bulk_enrolment_needs_nothing_that_windows_lacks(demo_clips, tmp_path):
    """A simulation. Libraries that choose their own back end are loaded first."""
    words = ["enroll", demo_clips / "enroll", "--out", tmp_path / "staff"]
    subprocess.run([sys.executable, "-c", WITHOUT_UNIX, *words], check=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["staff.bits", "staff.npz"]
