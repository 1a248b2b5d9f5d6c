"""Files as devices save them are read whole, or the message names the cause."""

import io
import struct
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from encoding import encoded, written
from voxsieve.audio import decode
from voxsieve.audio.audio_file import AudioFile
from voxsieve.audio.decode import read, read_demo
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.audio.sources import recordings_in
from voxsieve.errors import AudioError

pytestmark = pytest.mark.filterwarnings("error:.*truncated")


@pytest.fixture(scope="module")
def samples(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus").samples


def saved(samples, kind="WAV", subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()


def claiming(wav, size):
    return wav[:40] + struct.pack("<I", size) + wav[44:]


def s24_le(samples):
    """As `arecord -f S24_LE -c 2` saves one I²S microphone."""
    data = (np.column_stack([0 * samples, samples]) * 2**23).astype("<i4").tobytes()
    fields = struct.pack("<IHHIIHH4sI", 16, 1, 2, RATE, 8 * RATE, 8, 24, b"data", len(data))
    return b"RIFF" + struct.pack("<I", 36 + len(data)) + b"WAVEfmt " + fields + data


def without_end_flag(ogg):
    at = ogg.rindex(b"OggS")
    page = bytearray(ogg[at:])
    page[5], page[22:26], checksum = 0, bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    return ogg[:at] + page[:22] + struct.pack("<I", checksum) + page[26:]


def with_latin_1_tag(wav):
    return wav[:36] + b"LIST\x14\0\0\0INFOINAM\x08\0\0\0M\xfcller\0\0" + wav[36:]


def halves(first, second):
    return lambda x: first(x[: len(x) // 2]) + second(x[len(x) // 2 :])


def mp3(x, **options):
    return encoded(x, "mp3", "libmp3lame", **options)


def opus(x, **options):
    return encoded(x, "ogg", "libopus", **options)


def stereo(x):
    return np.column_stack([x, x])


KINDS = {
    "phone memo": lambda x: encoded(x, "ipod", "aac", rate=44100),
    "lossless memo": lambda x: encoded(x, "ipod", "alac"),
    "fragmented MP4": lambda x: encoded(x, "mp4", "aac", piped=True, movflags="frag_keyframe+empty_moov"),
    "bare AAC": lambda x: encoded(x, "adts", "aac"),
    "browser": lambda x: encoded(x, "webm", "libopus", rate=48000, piped=True),
    "WMA": lambda x: encoded(x, "asf", "wmav2", rate=44100, kbit_s=128),
    "eight planes": lambda x: encoded(np.tile(x[:, None], 8), "mp4", "aac", kbit_s=500),
    "voice note without an end flag": lambda x: without_end_flag(opus(x)),
    "Ogg from a broadcast": lambda x: opus(x, start_s=9000),
    "WebM from a broadcast": lambda x: encoded(x, "webm", "libopus", start_s=9000),
    "piped FLAC": lambda x: encoded(x, "flac", "flac", piped=True),
    "piped MP3 of variable rate": halves(*[lambda x, k=k: mp3(x, kbit_s=k, piped=True) for k in (160, 64)]),
    "joined MP3s": halves(mp3, mp3),
    "joined MP3s that differ": halves(mp3, lambda x: mp3(stereo(x), rate=44100)),
    "joined Oggs": halves(opus, opus),
    "joined Oggs that differ": halves(opus, lambda x: saved(stereo(x), "OGG")),
    "WAV whose size counts the header": lambda x: claiming(saved(x), 2 * len(x) + 44),
    **{f"WAV that claims {n:#x}": lambda x, n=n: claiming(saved(x), n) for n in (0, 2**31, 2**32 - 1)},
    "WAV with a Latin-1 tag": lambda x: with_latin_1_tag(saved(x)),
    "big-endian WAV": lambda x: saved(x, subtype="PCM_24", endian="BIG"),
    "arecord's S24_LE": s24_le,
    **{kind: lambda x, kind=kind: saved(x, kind) for kind in ("AIFF", "AU", "CAF", "RF64", "W64")},
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_read_whole_whatever_its_name(demo_gallery, samples, tmp_path, capfd, kind):
    audio = read(written(tmp_path / "clip.g722", KINDS[kind](samples)))
    assert capfd.readouterr().err == ""
    assert -0.05 < audio.seconds - len(samples) / RATE < 0.3
    assert np.std(to_mono(audio)) == pytest.approx(samples.std(), rel=0.15)
    assert demo_gallery.identify(audio).candidates[0].name == "john"


@pytest.mark.parametrize(
    "kind", ["arecord's S24_LE", "big-endian WAV", "WAV that claims 0x80000000", "piped FLAC"]
)
def test_lossless_kinds_are_exact_through_a_pipe(samples, monkeypatch, kind):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(KINDS[kind](samples))))
    np.testing.assert_allclose(to_mono(read("-")), samples, atol=1e-4)


SAVED = [("WAV", None), ("WAV", "IMA_ADPCM"), ("FLAC", None), ("OGG", "VORBIS"), ("OGG", "OPUS")]
SAVED += [("MP3", None), ("NIST", None), ("AIFF", None)]


@pytest.mark.parametrize(("kind", "subtype"), SAVED)
def test_a_file_that_ends_early_says_how_much_was_read(samples, tmp_path, kind, subtype):
    content = saved(samples, kind, subtype)
    with pytest.warns(UserWarning, match="truncated") as caught:
        audio = read(written(tmp_path / "cut", content[: len(content) * 2 // 3]))
    assert 1 < audio.seconds < 2.6 and f": {audio.seconds:.1f} s " in str(caught[0].message)
    with pytest.raises(AudioError, match=r"truncated|not audio"):
        read(written(tmp_path / "cut", content[:30]))


@pytest.mark.parametrize(("kind", "subtype"), SAVED)
def test_part_of_a_file(samples, tmp_path, kind, subtype):
    path = written(tmp_path / "x", saved(np.tile(samples, 3), kind, subtype))
    whole = read(path).samples
    np.testing.assert_allclose(read(path, 1, 2.5).samples, whole[16000:40000], atol=1e-3)
    np.testing.assert_allclose(read(path, 7.25).samples, whole[116000:], atol=1e-2)
    with pytest.raises(AudioError, match="no samples"):
        read(path, 20, 21)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"These are notes, not sounds.", "not audio.*ffmpeg"),
        (b"\0\0\0\x1cftypM4A " + bytes(99), "truncated or damaged"),
        (saved(np.zeros(0)), "no samples"),
        (saved(np.zeros(999), rate=1000), "limits are 4000"),
        (saved(np.zeros((999, 33))), "limit is 32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("name", ["x.wav", "x.raw"])
def test_an_unreadable_file_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(AudioError, match=cause):
        read(written(tmp_path / name, content))


def test_the_files_that_users_reported_give_their_speaker(demo_gallery, speech):
    paths = recordings_in(speech.parent / "inputs")
    if not paths:
        pytest.skip("needs the reported files in ../shared/inputs")
    for path in paths:
        result = demo_gallery.identify(path)
        assert (result.name, result.speech_s) == ("john", pytest.approx(3.1, abs=0.4)), path


def test_a_missing_file_and_a_folder(tmp_path):
    for path, cause in ((tmp_path / "gone.wav", "No such file"), (tmp_path, "directory")):
        with pytest.raises(AudioError, match=cause):
            read(path)


@pytest.mark.parametrize("name", ["list.m3u8", "list.wav"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:4,\nother.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(samples, tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "other.mp3", mp3(samples))
    with pytest.raises(AudioError, match="not audio"):
        read(written(tmp_path / name, text.encode()))
    with pytest.raises(AudioError, match="No such file"):
        read("concat:other.mp3|other.mp3")


@pytest.fixture(scope="module")
def brief_files(samples, tmp_path_factory):
    return tmp_path_factory.mktemp("damaged") / "x", [make(samples[:8000]) for make in KINDS.values()]


@pytest.mark.filterwarnings("ignore:.*truncated")
@given(
    st.integers(0, len(KINDS) - 1), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), max_size=6)
)
def test_a_damaged_file_gives_samples_or_an_error_of_ours(brief_files, index, changes):
    path, contents = brief_files
    content = bytearray(contents[index])
    for at, value in changes:
        content[at] = value
    try:
        assert read(written(path, content)).samples.dtype == np.float32
    except AudioError as error:
        assert str(path) in str(error)


def test_a_long_file_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    size = 2 * RATE * 3700
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(claiming(saved(np.zeros(1)), size))
        file.truncate(44 + size)
    monkeypatch.delattr("voxsieve.audio.audio_file.AudioFile.blocks")
    with pytest.raises(AudioError, match="limit of 3600 s"):
        read(tmp_path / "long.wav")


def test_a_long_file_that_states_no_length_is_refused_after_its_start(tmp_path, monkeypatch):
    minute = mp3(np.zeros(60 * RATE, np.float32), kbit_s=8, piped=True, id3v2_version="0")
    monkeypatch.setattr(decode, "_SHORT_BYTES", 1 << 20)
    monkeypatch.delattr(decode, "resampled")  # Which would get the rest.
    with pytest.raises(AudioError, match="limit of 3600 s"):
        read(written(tmp_path / "long.mp3", 61 * minute))


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_file_is_held_once_as_one_channel_and_blocks_are_not_held(samples, tmp_path, monkeypatch):
    voice = np.tile(np.repeat(samples, 3), 40)
    hiss = np.random.default_rng(0).uniform(-0.3, 0.3, len(voice))
    path = written(tmp_path / "long", saved(np.column_stack([hiss, voice]), rate=48000))
    expected = to_mono(read(path))
    monkeypatch.setattr(decode, "_SHORT_BYTES", 1 << 21)
    audio, peak = peak_bytes(lambda: read(path))
    np.testing.assert_allclose(audio.samples, expected, atol=1e-5)
    assert audio.rate == RATE and peak < 1.6 * expected.nbytes
    with AudioFile(path) as file:
        length, peak = peak_bytes(lambda: sum(map(len, file.blocks())))
    assert length == len(voice) and peak < 5e6


def test_samples_live_audio_and_warming_up_do_not_load_pyav(demo_file):
    code = """import io, sys, numpy as np, voxsieve.commands.listen, voxsieve.commands.record
import voxsieve_bridge.service
from voxsieve import Audio, Gallery, Listener
from voxsieve.live.pipe import Pipe
noise = np.random.default_rng(0).integers(-99, 99, (32000, 2), np.int16)
with Gallery(sys.argv[1]) as gallery:
    gallery.warm(budget_ms=1000)
    gallery.identify(Audio(noise, 16000))
    Listener(gallery).feed(Pipe(io.BytesIO(noise.tobytes())).read(9999))
print("av" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code, demo_file], capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr


def test_a_linear_wav_loads_no_ffmpeg(tmp_path):
    (tmp_path / "a.wav").write_bytes(saved(np.zeros(RATE)))
    code = "import sys; from voxsieve.audio.decode import read; read(sys.argv[1]); print('av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.wav"], text=True) == "False\n"
