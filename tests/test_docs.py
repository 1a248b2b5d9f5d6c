"""The manual's examples run as written, and its links lead somewhere.

Examples that need a microphone or a serial port are covered in tests/live and tests/bridge.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

from voxsieve.audio.decode import read

ROOT = Path(__file__).resolve().parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "models" / "voxsieve_models" / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
]
RUNNABLE = (
    "README.md",
    "docs/commands.md",
    "docs/python.md",
    "docs/fleets.md",
    "docs/diarize.md",
    "docs/budgets.md",
    "docs/training.md",
    "docs/evaluation.md",
)
# These install the project, or need a corpus of real size.
NOT_HERE = re.compile(r"python3 -m venv|voxsieve-train sweep|vox1/")


@pytest.fixture
def folder(tmp_path, demo_clips):
    """The files that the examples name, made of the demo's synthetic voices."""
    clips = {"who.flac": "probe/ljspeech/1"}
    clips |= {
        f"{letter}{i}.wav": f"enroll/{voice}/{i}"
        for letter, voice in (("a", "ljspeech"), ("b", "john"))
        for i in (1, 2)
    }
    for name, clip in clips.items():
        soundfile.write(tmp_path / name, read(demo_clips / f"{clip}.opus").samples, 16000)
    meeting = [read(tmp_path / name).samples for name in ("b1.wav", "a1.wav", "b2.wav")]
    soundfile.write(tmp_path / "meeting.wav", np.concatenate(meeting), 16000)
    for name, source in (("strangers", "stranger"), ("staff", "enroll"), ("later", "probe")):
        shutil.copytree(demo_clips / source, tmp_path / name)
    return tmp_path


@pytest.mark.parametrize("page", RUNNABLE)
def test_the_examples_run(page, folder):
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )
    assert blocks
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_DATA_HOME": str(folder)}
    for language, code in blocks:
        # A failure before `&&` would not stop the script.
        lines = (line.replace(" && ", "; ") for line in code.splitlines() if not NOT_HERE.search(line))
        command = [sys.executable, "-c", code] if language == "python" else ["bash", "-ec", "\n".join(lines)]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
