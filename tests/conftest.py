import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from voxsieve import Gallery
from voxsieve_models import DEMO

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SPEECH = Path(__file__).resolve().parents[2] / "shared" / "speech"


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test reads or writes the user's own gallery or cost profiles."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", os.fspath(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_CACHE_HOME", os.fspath(tmp_path_factory.mktemp("cache")))
        patch.delenv("VOXSIEVE_GALLERY", raising=False)
        yield


@pytest.fixture(scope="session")
def speech():
    if not SPEECH.is_dir():
        pytest.skip("needs real speech in ../shared/speech")
    return SPEECH


@pytest.fixture(scope="session")
def demo_clips():
    return DEMO


@pytest.fixture(scope="session")
def enrolled_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("enrolled") / "demo.vox"
    with Gallery(path, create=True) as gallery:
        for voice in sorted(DEMO.glob("enroll/*")):
            gallery.enroll(voice.name, sorted(voice.glob("*.opus")))
    return path


@pytest.fixture
def demo_file(enrolled_file, tmp_path):
    """A gallery of the test's own, with the synthetic voices john and ljspeech."""
    return Path(shutil.copy(enrolled_file, tmp_path / "demo.vox"))


@pytest.fixture
def demo_gallery(demo_file):
    with Gallery(demo_file) as gallery:
        yield gallery
