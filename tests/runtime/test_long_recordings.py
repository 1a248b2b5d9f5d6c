import tracemalloc

import numpy as np
import pytest
import soundfile

from voxsieve import Audio
from voxsieve.audio import long_recordings, sources
from voxsieve.audio.decode import read, read_demo
from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError


@pytest.fixture(scope="module")
def john(demo_clips):
    return read_demo(demo_clips / "probe" / "john" / "1.opus").samples


def test_a_short_file_is_queried_whole(john, tmp_path):
    soundfile.write(tmp_path / "a.wav", john, RATE)
    assert np.array_equal(sources.for_query(tmp_path / "a.wav").samples, read(tmp_path / "a.wav").samples)


def test_a_query_on_a_long_file_holds_no_more_than_on_a_minute(demo_gallery, demo_clips, tmp_path):
    john = np.concatenate([read_demo(path).samples for path in sorted(demo_clips.glob("*/john/*.opus"))])
    peaks = []
    for minutes in (1, 1.1, 8):
        soundfile.write(tmp_path / "a.wav", np.resize(john, int(60 * minutes * RATE)), RATE)
        tracemalloc.start()
        result = demo_gallery.identify(tmp_path / "a.wav")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result.name == "john" and 40 < result.speech_s <= 60
    assert peaks[2] < peaks[1] + 1e6 < 25e6  # Eight minutes are 31 MB of samples.


def test_enrolling_a_long_file_holds_no_more_than_three_minutes(demo_gallery, demo_clips, tmp_path):
    john = np.concatenate([read_demo(path).samples for path in sorted(demo_clips.glob("enroll/john/*.opus"))])
    peaks = []
    for minutes in (3.1, 12):
        soundfile.write(tmp_path / "a.wav", np.resize(john, int(60 * minutes * RATE)), RATE)
        tracemalloc.start()
        enrolment = demo_gallery.enroll("john", tmp_path / "a.wav", replace=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert 120 < enrolment.speech_s <= 180
    assert peaks[1] < peaks[0] + 2e6  # The extra audio is 34 MB.
    assert demo_gallery.identify(demo_clips / "probe" / "john" / "1.opus").name == "john"


@pytest.mark.parametrize("channels", [1, 2])
def test_a_little_speech_is_found_among_noise_and_faint_talk(
    demo_gallery, john, demo_clips, tmp_path, channels
):
    samples = np.random.default_rng(0).normal(0, 1e-4, (200 * RATE, channels))
    samples[: 100 * RATE, -1] += (
        np.resize(read_demo(demo_clips / "stranger" / "1.opus").samples, 100 * RATE) / 300
    )
    samples[150 * RATE :, -1][: len(john)] += john
    soundfile.write(tmp_path / "a.wav", samples, RATE)
    assert demo_gallery.identify(tmp_path / "a.wav").name == "john"


def test_the_sample_is_spread_over_the_whole(john):
    ramp = np.repeat(np.arange(200, dtype=np.float32), 24000)
    voice = long_recordings.Voice("", RATE, None, np.array_split(np.tile(john[8000:32000], 200) + ramp, 77))
    places = np.rint(long_recordings.sampled(voice, 30).samples.reshape(20, -1).mean(axis=1))
    assert 0 < np.diff([-1, *places]).min() <= np.diff([0, *places, 200]).max() <= 21


def test_spans_are_cut_across_blocks():
    voice = long_recordings.Voice("", 10, None, np.array_split(np.arange(100.0), 14))
    found = np.concatenate(list(long_recordings.within(voice, [(0.2, 0.4), (0.5, 3.0), (9.8, 11)])))
    assert found.tolist() == [2, 3, *range(5, 30), 98, 99]


def test_samples_that_are_not_finite_are_refused_wherever_they_lie(demo_gallery, john, tmp_path):
    samples = np.resize(john, 70 * RATE)
    samples[5] = np.inf
    soundfile.write(tmp_path / "a.wav", samples, RATE, "FLOAT")
    for audio in (tmp_path / "a.wav", Audio(samples, RATE)):
        with pytest.raises(AudioError, match="infinite"):
            demo_gallery.identify(audio)


@pytest.mark.parametrize("first", [True, False])
def test_a_name_needs_most_of_a_long_clip(demo_gallery, demo_clips, first):
    def joined(pattern, seconds):
        samples = np.concatenate([read_demo(path).samples for path in sorted(demo_clips.glob(pattern))])
        return np.resize(samples, round(seconds * RATE))

    def clip(own_s, other_s):
        parts = [joined("enroll/john/*.opus", own_s), joined("stranger/*.opus", other_s)]
        return Audio(np.concatenate(parts if first else parts[::-1]), RATE)

    assert demo_gallery.verify("john", clip(10, 3), stranger_rate=0.5)
    for result in (
        demo_gallery.verify("john", clip(5, 10), stranger_rate=0.5),
        demo_gallery.identify(clip(5, 10), stranger_rate=0.5),
    ):
        assert (result.status, result.reason, result.candidates[0].confidence) == (
            "unknown",
            "several_voices",
            0,
        )
