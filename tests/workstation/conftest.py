import json

import numpy as np
import pytest
import soundfile

from voxsieve import model_file
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve_train.cli import main

SPEEDS = (0.8, 0.9, 1.0, 1.15)


@pytest.fixture(scope="session")
def model():
    return model_file.load("default")


@pytest.fixture(scope="session")
def voices(demo_clips, tmp_path_factory):
    """Folder corpora `enroll` and `probe` of eight speakers: the two synthetic voices at four speeds."""
    root = tmp_path_factory.mktemp("voices")
    for clip in (*demo_clips.glob("enroll/*/[12].opus"), *demo_clips.glob("probe/*/*.opus")):
        samples = read(clip).samples
        for speed in SPEEDS:
            path = root / clip.parts[-3] / f"{clip.parts[-2]}-{speed}" / f"{clip.stem}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            times = np.arange(0, len(samples) - 1, speed)
            soundfile.write(path, np.interp(times, np.arange(len(samples)), samples), RATE)
    return root


@pytest.fixture
def run(capsys):
    """Runs `voxsieve-train` and returns its status, its output (parsed under --json) and its messages."""

    def run(*args):
        status = main([*map(str, args), "--jobs", "2"])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in args and out else out, err

    return run
