"""Audio as people have it: the same speaker is named, or the message names the cause."""

import shutil
import subprocess

import numpy as np
import pytest

from audio_forms import FORMS, LOSSY_FORMS
from voxsieve import Audio
from voxsieve.audio.decode import read
from voxsieve.errors import AudioError


@pytest.fixture(scope="module")
def samples(demo_clips):
    return read(demo_clips / "probe" / "john" / "1.opus").samples


@pytest.mark.parametrize("form", FORMS)
def test_the_same_speaker_is_named(demo_gallery, samples, tmp_path, form):
    assert demo_gallery.identify(FORMS[form](samples, tmp_path)).name == "john"


@pytest.mark.parametrize("form", LOSSY_FORMS)
def test_poor_audio_lets_no_stranger_in(demo_gallery, demo_clips, samples, tmp_path, form):
    assert demo_gallery.identify(LOSSY_FORMS[form](samples, tmp_path)).candidates[0].name == "john"
    for clip in demo_clips.glob("stranger/*"):
        assert not demo_gallery.identify(LOSSY_FORMS[form](read(clip).samples, tmp_path))


def test_arrays_of_any_type_and_layout_score_alike(demo_gallery, samples):
    frozen = samples.copy()
    frozen.flags.writeable = False
    pair = np.column_stack([samples, samples])
    arrays = [
        *(
            frozen,
            samples.astype(">f8"),
            samples * 1e30,
            np.repeat(samples, 2)[::2],
            pair,
            pair.T,
            samples[None],
        ),
        *(
            (samples * 32767).astype(np.int16),
            (samples * 2**31).astype(np.int32),
            (samples * 32767 + 32768).astype(np.uint16),
        ),
    ]
    expected = demo_gallery.identify(Audio(samples, 16000)).candidates[0].score
    scores = [demo_gallery.identify(Audio(array, np.int64(16000))).candidates[0].score for array in arrays]
    assert scores == pytest.approx([expected] * len(arrays), abs=0.3)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("options", ["-f wav", "-f mp3", "-f ogg", "-f opus"])
def test_what_ffmpeg_pipes_is_read_whole(demo_clips, samples, tmp_path, options):
    command = ["ffmpeg", "-i", demo_clips / "probe" / "john" / "1.opus", *options.split(), "-"]
    (tmp_path / "piped").write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    assert read(tmp_path / "piped").seconds == pytest.approx(len(samples) / 16000, abs=0.2)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("channels", [1, 2])
def test_samples_that_are_not_finite(demo_gallery, samples, bad, channels):
    spoilt = np.tile(samples[:, None], channels)
    spoilt[1001] = bad
    with pytest.raises(AudioError, match="NaN or infinite"):
        demo_gallery.identify(Audio(spoilt, 16000))


@pytest.mark.parametrize(
    ("shape", "rate", "cause"),
    [
        ((0,), 16000, "no samples"),
        ((9, 9, 9), 16000, "one or two axes"),
        ((999,), 16, "limits are 4000"),
        ((999,), float("nan"), "limits are 4000"),
        ((999,), "16000", "number of Hz"),
        ((999, 33), 16000, "limit is 32"),
        ((3601 * 16000,), 16000, "limit of 3600 s"),
    ],
)
def test_audio_past_a_limit_is_refused(shape, rate, cause):
    with pytest.raises(AudioError, match=cause):
        Audio(np.broadcast_to(np.float32(0), shape), rate)


def test_a_folder_stands_for_its_recordings(demo_gallery, demo_clips, tmp_path):
    folder = demo_clips / "enroll" / "john"
    assert demo_gallery.enroll("john", folder, replace=True) == demo_gallery.enroll(
        "john", sorted(folder.iterdir()), replace=True
    )
    (tmp_path / "empty").mkdir()
    with pytest.raises(AudioError, match="holds no recordings"):
        demo_gallery.enroll("john", [folder, tmp_path / "empty"])
