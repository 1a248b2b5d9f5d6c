"""The first channel with clear speech is used, in files and in live audio."""

import numpy as np
import pytest
import soundfile
import soxr

from live.voices import conversation
from voxsieve import Audio, Listener
from voxsieve.audio.channels import speech_channel
from voxsieve.audio.decode import read_demo
from voxsieve.audio.excerpt import excerpt
from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError
from voxsieve.live.recorder import Recorder


@pytest.fixture(scope="module")
def john(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus").samples


@pytest.fixture(scope="module")
def other(demo_clips):
    return read_demo(demo_clips / "probe" / "ljspeech" / "1.opus").samples


def hiss(x, level, seed=1):
    return level * np.random.default_rng(seed).standard_normal(len(x), np.float32)


def cycles(x, hz):
    return np.arange(len(x)) * hz / RATE


BESIDE = {
    "silence": lambda x: 0 * x,
    "an offset": lambda x: 0 * x + 0.2,
    "hiss": lambda x: hiss(x, 0.2),
    "hiss that starts late": lambda x: hiss(x, 0.2) * (cycles(x, 1) > 1),
    "hum": lambda x: 0.5 * np.sin(2 * np.pi * cycles(x, 60)),
    "buzz": lambda x: 0.3 * (cycles(x, 49.9) % 1),
    "crackle": lambda x: hiss(x, 1e-3) + 0.5 * (hiss(x, 1, 2) > 3.4),
    "bursts of static": lambda x: hiss(x, 0.1) * (cycles(x, 1) % 1 < 0.4) + hiss(x, 1e-3, 2),
    "crosstalk": lambda x: x / 50 + hiss(x, 1e-3),
}


def array_of(voice, playback):
    """Five quiet, noisy microphones, then the loudspeaker's own signal."""
    return np.column_stack([*(voice / 20 + hiss(voice, 1e-4, seed) for seed in range(5)), playback])


def names(utterances):
    return [each.result.candidates[0].name for each in utterances]


@pytest.mark.parametrize("rate", [RATE, 44100])
@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("beside", BESIDE)
def test_the_voice_is_found_on_either_side(john, beside, side, rate):
    pair = soxr.resample(np.roll(np.column_stack([john, BESIDE[beside](john)]), side, axis=1), RATE, rate)
    assert speech_channel(pair, rate) == speech_channel((pair * 9999).astype(np.int16), rate) == side


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("beside", BESIDE)
def test_a_stream_gives_what_the_voice_alone_would(demo_gallery, john, other, beside, side):
    talk, _ = conversation([john, other])
    pair = np.roll(np.column_stack([talk, BESIDE[beside](talk)]), side, axis=1)
    alone = list(Listener(demo_gallery).listen([talk]))
    assert names(alone) == ["john", "ljspeech"]
    assert list(Listener(demo_gallery, RATE, 2).listen([pair])) == alone


@pytest.mark.parametrize("size", [97, 4001, 10**7])
def test_an_array_never_names_its_playback_once_somebody_has_spoken(demo_gallery, john, other, size):
    talk = np.pad(conversation([john, john], gap_s=9)[0][7 * RATE :], (0, 99))
    array = array_of(talk, np.resize(other, len(talk)))
    heard = list(Listener(demo_gallery, RATE, 6).listen(np.split(array, range(size, len(talk), size))))
    assert names(heard) == ["john", "john"]
    assert heard == list(Listener(demo_gallery).listen([array[:, 0]]))


def test_a_stream_longer_than_the_ring_is_the_same_in_any_chunks(demo_gallery, john):
    talk, spans = conversation([john] * 6)
    pair = np.column_stack([hiss(talk, 0.1), talk])
    whole = list(Listener(demo_gallery, RATE, 2).listen([pair]))
    assert len(whole) == len(spans)
    assert list(Listener(demo_gallery, RATE, 2).listen(np.array_split(pair, 1777))) == whole


def test_the_recorder_keeps_no_playback(demo_gallery, john, other):
    talk, _ = conversation([0 * other, john])
    recorder = Recorder(demo_gallery, RATE, 6)
    recorder.feed(array_of(talk, np.resize(conversation([other])[0], len(talk))))
    assert recorder.audio().seconds < len(john) / RATE + 0.3
    assert demo_gallery.identify(recorder.audio()).candidates[0].name == "john"


def test_an_array_names_the_voice_unless_a_channel_is_given(demo_gallery, john, other, tmp_path):
    array = array_of(john, np.resize(other, len(john)))
    soundfile.write(tmp_path / "array.wav", array, RATE)
    for source in (tmp_path / "array.wav", Audio(array, RATE), Audio(array.T, RATE)):
        found = [demo_gallery.identify(source, channel=n).candidates[0].name for n in (None, 0, 5)]
        assert found == ["john", "john", "ljspeech"]
        for channel in (6, -1, 0.0, True):
            with pytest.raises(AudioError, match="no channel"):
                demo_gallery.identify(source, channel=channel)
    assert names(Listener(demo_gallery, RATE, 6, channel=5).listen([array])) == ["ljspeech"]
    with pytest.raises(AudioError, match="no channel 2"):
        Listener(demo_gallery, RATE, 2, channel=2)


def test_a_little_speech_in_a_long_recording_is_found(john, other):
    voice = np.pad(john, 60 * RATE)
    assert speech_channel(array_of(voice, np.resize(other, len(voice))), RATE) == 0


def test_an_excerpt_is_of_the_voice(john):
    voice = np.tile(np.pad(john, RATE), 10)
    part = excerpt(Audio(np.column_stack([hiss(voice, 0.3), voice]), RATE), 2)
    np.testing.assert_array_equal(part.samples, excerpt(Audio(voice, RATE), 2).samples)
