"""Audio as people have it: the same speaker is named, or the message names the cause."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile
import soxr

from audio_forms import FORMS, LOSSY_FORMS
from voxsieve import Audio
from voxsieve.audio.decode import read
from voxsieve.errors import AudioError


@pytest.fixture(scope="module")
def samples(demo_clips):
    return read(demo_clips / "probe" / "john" / "1.opus").samples


def encoded(samples, kind, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, 16000, subtype, format=kind)
    return file.getvalue()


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


@pytest.mark.parametrize("claimed", [0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_wav_through_a_pipe_has_no_true_length(samples, monkeypatch, claimed):
    wav = bytearray(encoded(samples, "WAV"))
    wav[4:8] = wav[40:44] = struct.pack("<I", claimed)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(wav)))
    np.testing.assert_allclose(read("-").samples, samples, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        ("WAV", None),
        ("FLAC", None),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", None),
        ("NIST", None),
        ("AIFF", None),
    ],
)
@pytest.mark.parametrize("share", [0.0003, 0.6])
def test_a_truncated_file_says_so_and_nothing_else(
    samples, tmp_path, capfd, monkeypatch, kind, subtype, share
):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # As in the command; other tests leave threads.
    content = encoded(samples, kind, subtype)
    (tmp_path / "cut").write_bytes(content[: max(30, int(share * len(content)))])
    with pytest.raises(AudioError, match="truncated"):
        read(tmp_path / "cut")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"These are notes, not sounds.", "not audio.*ffmpeg"),
        (b"\0\0\0\x1cftypM4A " + bytes(99), "M4A.*ffmpeg"),
        (b"\x1a\x45\xdf\xa3" + bytes(99), "WebM.*ffmpeg"),
    ],
)
@pytest.mark.parametrize("name", ["x.wav", "x.raw"])
def test_an_unreadable_file_names_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(AudioError, match=cause):
        read(tmp_path / name)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_a_header_that_claims_no_data_names_a_cure_that_works(samples, tmp_path):
    wav = bytearray(encoded(samples, "WAV"))
    wav[4:8], wav[40:44] = struct.pack("<I", 36), bytes(4)
    (tmp_path / "INPUT").write_bytes(wav)
    with pytest.raises(AudioError, match="claims no audio") as refusal:
        read(tmp_path / "INPUT")
    subprocess.run(
        str(refusal.value).split("with: ")[1].split(), cwd=tmp_path, check=True, capture_output=True
    )
    assert len(read(tmp_path / "OUTPUT.wav").samples) == len(samples)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize("options", ["-f wav", "-f mp3", "-f ogg", "-f opus"])
def test_what_ffmpeg_pipes_is_read_whole(demo_clips, samples, tmp_path, options):
    command = ["ffmpeg", "-i", demo_clips / "probe" / "john" / "1.opus", *options.split(), "-"]
    (tmp_path / "piped").write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    assert read(tmp_path / "piped").seconds == pytest.approx(len(samples) / 16000, abs=0.2)


def test_a_missing_file_and_a_folder(tmp_path):
    for path, cause in ((tmp_path / "gone.wav", "No such file"), (tmp_path, "directory")):
        with pytest.raises(AudioError, match=cause):
            read(path)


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


def test_a_long_file_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    wav, size = bytearray(encoded(np.zeros(1), "WAV")), 2 * 16000 * 3700
    wav[4:8], wav[40:44] = struct.pack("<I", size + 36), struct.pack("<I", size)
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(wav)
        file.truncate(44 + size)
    monkeypatch.delattr(soundfile.SoundFile, "read")
    with pytest.raises(AudioError, match="limit of 3600 s"):
        read(tmp_path / "long.wav")


def test_part_of_a_file(samples, tmp_path):
    soundfile.write(tmp_path / "x.flac", soxr.resample(samples, 16000, 8000), 8000)
    np.testing.assert_array_equal(
        read(tmp_path / "x.flac", 1, 2.5).samples, read(tmp_path / "x.flac").samples[8000:20000]
    )
