"""Fixtures and streams for the tests of live audio and of the link, from the synthetic demo clips."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono

COMMANDS = Path(sys.executable).parent


@pytest.fixture(scope="session")
def voices(demo_clips):
    """`names`; and by name, the `enrolment` files, a `probe_file`, and that `probe`'s samples."""
    names = sorted(folder.name for folder in (demo_clips / "enroll").iterdir())
    files = {name: min((demo_clips / "probe" / name).glob("*.opus")) for name in names}
    return SimpleNamespace(
        names=names,
        enrolment={name: sorted((demo_clips / "enroll" / name).glob("*.opus")) for name in names},
        probe_file=files,
        probe={name: to_mono(read(path)) for name, path in files.items()},
        stranger=to_mono(read(min((demo_clips / "stranger").glob("*.opus")))),
    )


@pytest.fixture
def gallery(demo_gallery):
    return demo_gallery


def conversation(clips, *, gap_s=2.0, noise=1e-4):
    """The clips with pauses around them, over white noise; and each clip's start and end in seconds."""
    gap = np.zeros(round(gap_s * RATE), np.float32)
    ends = np.cumsum([len(gap) + len(clip) for clip in clips]) / RATE
    samples = np.concatenate([part for clip in clips for part in (gap, clip)] + [gap])
    samples += noise * np.random.default_rng(0).standard_normal(len(samples), np.float32)
    return samples, [(end - len(clip) / RATE, end) for clip, end in zip(clips, ends, strict=True)]


def monologue(voices, name):
    """A speaker's enrolment clips, three times over."""
    return conversation([to_mono(read(path)) for path in voices.enrolment[name]] * 3, gap_s=1.0)[0]
