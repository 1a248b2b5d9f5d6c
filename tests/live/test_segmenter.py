import tracemalloc

import numpy as np
import pytest
import soxr
from scipy.signal import lfilter

from live.voices import conversation
from voxsieve.audio.samples import RATE
from voxsieve.errors import AudioError, OptionError
from voxsieve.turns.multichannel import MultichannelSegmenter
from voxsieve.turns.noise_floor import NoiseFloor
from voxsieve.turns.segmenter import MAX_UTTERANCE_S, Segmenter


def cut(samples, rate=RATE, sizes=None, **options):
    segmenter = MultichannelSegmenter(rate, samples.reshape(len(samples), -1).shape[1], **options)
    chunks = [samples] if sizes is None else np.split(samples, np.cumsum(sizes))
    return [segment for chunk in chunks for segment in segmenter.feed(chunk)] + [*segmenter.flush()]


def times(segments):
    return [(segment.start_s, segment.end_s) for segment in segments]


def hiss(seconds, level, seed=1):
    return level * np.random.default_rng(seed).standard_normal(round(seconds * RATE), np.float32)


@pytest.fixture(scope="module")
def talk(voices):
    return conversation(list(voices.probe.values()))


def test_the_kernels_equal_the_textbook():
    samples = np.repeat(np.random.default_rng(0).uniform(0.2, 1, 200), 320) ** 3 * hiss(4, 0.1)
    floor = NoiseFloor(RATE)
    halves = np.split(samples.astype(np.float32), 2)
    over_db, level_db = np.hstack([floor.measure(half) for half in halves])
    sums = samples.reshape(-1, 2).sum(axis=1)
    bands = np.array([lfilter([g, 0, -g], [1, -a, -b], sums) for g, a, b in floor._resonators.T[:4]])
    powers = (bands**2).reshape(4, 200, -1).mean(axis=2)
    smoothed, _ = lfilter([0.4], [1, -0.6], powers, zi=0.6 * powers[:, :1])
    noise = np.array([smoothed[:, max(0, at - 124) : at + 1].min(axis=1) for at in range(200)]).T
    assert level_db == pytest.approx(10 * np.log10(powers.sum(axis=0)), abs=0.02)
    expected_db = 10 * np.log10(np.maximum(1, powers / noise)).mean(axis=0)
    assert over_db[140:] == pytest.approx(expected_db[140:], abs=0.02)  # Once the start is forgotten.


FORMS = {
    "plain": lambda x: (x, RATE),
    "16-bit": lambda x: ((x * 32767).astype(np.int16), RATE),
    "8-bit at 8 kHz": lambda x: (np.rint(soxr.resample(x, RATE, 8000) * 127 + 128).astype(np.uint8), 8000),
    "44.1 kHz": lambda x: (soxr.resample(x, RATE, 44100), 44100),
    "opposite phase": lambda x: (np.stack([x, -x], axis=1), RATE),
    "dead channel": lambda x: (np.stack([0 * x, x], axis=1), RATE),
    "40 dB down": lambda x: (x / 100, RATE),
    "DC offset": lambda x: (x / 2 + 0.3, RATE),
    "noisy": lambda x: (x + hiss(len(x) / RATE, 0.01), RATE),
    "gated": lambda x: (np.where(np.abs(x) < 1e-3, 0, x), RATE),
}


@pytest.mark.parametrize("form", FORMS)
def test_utterances_are_found_in_every_form_of_audio(talk, form):
    samples, spans = talk
    assert np.array(times(cut(*FORMS[form](samples)))) == pytest.approx(np.array(spans), abs=0.5)


@pytest.mark.parametrize("size", [1, 7, 320, 4097, None])
def test_chunk_size_changes_nothing(talk, size):
    samples = talk[0][: 8 * RATE if size == 1 else None]
    sizes = [size] * (len(samples) // size) if size else np.random.default_rng(0).integers(0, 9000, 100)
    whole, chunked = cut(samples), cut(samples, sizes=sizes)
    assert times(chunked) == times(whole) != []
    assert all(np.array_equal(a.audio.samples, b.audio.samples) for a, b in zip(whole, chunked, strict=True))


def test_a_segment_holds_the_samples_between_its_times(talk):
    for segment in cut(talk[0]):
        expected = talk[0][round(segment.start_s * RATE) : round(segment.end_s * RATE)]
        assert np.array_equal(segment.audio.samples, expected)


def test_reading_what_is_wanted_delays_no_result(talk):
    def arrivals(size):
        segmenter, at = Segmenter(), 0
        while at < len(talk[0]):
            start, at = at, at + (size or segmenter.wanted)
            yield from [at] * len(segmenter.feed(talk[0][start:at]))

    ends = [round((segment.end_s + 0.4) * RATE) for segment in cut(talk[0])]  # The pause, less the margin.
    assert list(arrivals(None)) == list(arrivals(320)) == ends


def test_short_words_are_one_utterance_within_the_pause(voices):
    samples, _ = conversation([voices.probe[voices.names[0]][4000:9000]] * 3, gap_s=0.7)
    assert (len(cut(samples)), len(cut(samples, pause_s=1.0))) == (3, 1)


@pytest.mark.parametrize("under_db", [14, 20])
def test_a_near_voice_over_other_talk_is_an_utterance_of_its_own(voices, under_db):
    talk = np.resize(voices.stranger[4000:-8000], 16 * RATE)
    command = voices.probe[voices.names[0]][: 3 * RATE]
    samples = talk * np.float32(command.std() / talk.std() * 10 ** (-under_db / 20))
    samples[6 * RATE : 9 * RATE] += command
    segments = cut(samples)
    assert times(one for one in segments if one.near) == [pytest.approx((6, 9), abs=0.5)]
    assert segments[0].start_s < 0.5 and segments[-1].end_s > 15
    assert times(cut(samples, sizes=[777] * 300)) == times(segments)


def test_a_soft_voice_after_a_loud_one_keeps_its_start(voices):
    loud, soft = (probe[4000:28000] for probe in voices.probe.values())
    first, second = cut(conversation([np.concatenate([loud, soft / 15])], noise=1e-5)[0])
    assert second.start_s - first.end_s < 0.2


def test_a_ticking_clock_neither_starts_nor_joins_utterances(talk):
    ticks = np.resize(np.pad(hiss(0.08, 0.05), (0, 10000)), len(talk[0]))
    assert np.array(times(cut(talk[0] + ticks))) == pytest.approx(np.array(talk[1]), abs=0.6)


def test_noise_and_clicks_are_no_utterances():
    clicks = hiss(20, 1e-3)
    clicks[::8000] = 1
    for samples in (
        np.zeros(5 * RATE),
        hiss(20, 0.1),
        clicks,
        np.concatenate([np.zeros(RATE), hiss(5, 0.01)]),
    ):
        assert cut(samples) == []


def test_it_adapts_to_a_fan_that_starts(talk):
    samples, spans = talk
    found = times(cut(np.concatenate([hiss(5, 1e-4), samples + hiss(len(samples) / RATE, 0.01)])))
    assert np.array(found[-len(spans) :]) - 5 == pytest.approx(np.array(spans), abs=0.5)
    assert all(end - start < 1.2 for start, end in found[: -len(spans)])


@pytest.mark.parametrize("pause_s", [0.5, 5])
def test_long_speech_is_cut_with_nothing_left_out(voices, pause_s):
    samples = np.tile(voices.probe[voices.names[0]][4000:-8000], 12)
    starts, ends = np.array(times(cut(samples, pause_s=pause_s))).T
    assert starts[0] < 0.3 and ends[-1] > len(samples) / RATE - 1
    assert max(ends - starts) <= MAX_UTTERANCE_S + 1e-9
    assert 0 <= min(starts[1:] - ends[:-1]) <= max(starts[1:] - ends[:-1]) < 0.3


@pytest.mark.parametrize("pause_s", [0.1, 0.8, 5])
def test_any_pattern_of_sound_gives_ordered_segments_whatever_the_chunks(pause_s):
    chance = np.random.default_rng(0)
    levels = np.repeat(10 ** chance.uniform(-4, 0, 600), chance.choice([300, 1200, 3000, 16000], 600))
    samples = (levels * chance.standard_normal(len(levels))).astype(np.float32)
    found = times(cut(samples, pause_s=pause_s))
    assert len(found) > 10 and min(np.diff(np.ravel(found))) >= 0
    assert times(cut(samples, sizes=chance.integers(0, 5000, 1000), pause_s=pause_s)) == found


def test_memory_stays_flat(talk):
    segmenter = Segmenter()
    tracemalloc.start()
    try:
        held = [(len(segmenter.feed(talk[0])), tracemalloc.get_traced_memory()[0]) for _ in range(100)]
    finally:
        tracemalloc.stop()
    assert {count for count, _ in held} == {len(talk[1])}
    assert held[-1][1] - held[10][1] < 50_000


@pytest.mark.parametrize("chunk", [b"\0\0", [0.0], np.zeros((5, 2)), np.array([np.nan]), np.array([1e300])])
def test_a_bad_chunk_is_refused_and_the_stream_goes_on(talk, chunk):
    segmenter = MultichannelSegmenter()
    with pytest.raises(AudioError):
        list(segmenter.feed(chunk))
    assert times(segmenter.feed(talk[0])) == times(cut(talk[0]))


@pytest.mark.parametrize(
    "options", [{"rate": 0}, {"rate": "16k"}, {"channels": 1.5}, {"pause_s": float("nan")}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(OptionError):
        MultichannelSegmenter(**options)
