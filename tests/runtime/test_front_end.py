"""The front end against its textbook form, and against kaldi-native-fbank."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from voxsieve.audio.decode import read
from voxsieve.audio.samples import to_mono
from voxsieve.frontend.features import front_end
from voxsieve.settings import PRESETS, FrontEndSettings

WARP_FRAMES = FrontEndSettings().warp_frames


@pytest.fixture(scope="module")
def samples(demo_clips):
    clean = to_mono(read(demo_clips / "enroll" / "john" / "1.opus"))
    return clean + np.random.default_rng(0).normal(0, 1e-3, len(clean)).astype(np.float32)


@pytest.mark.parametrize("window", [320, 400, 512])
@pytest.mark.parametrize("length", [0, 319, 512, 2999, 3000, 16000])
def test_band_powers_equal_a_plain_fft(samples, window, length):
    bank = front_end(FrontEndSettings(window_samples=window, embedder_bands=80)).bank
    clip = samples[8000 : 8000 + length]
    frames = np.array([clip[i : i + window] for i in range(0, length - window + 1, 160)], float)
    frames = frames.reshape(-1, window)
    frames -= frames.mean(axis=1, keepdims=True)
    frames -= 0.97 * np.hstack([frames[:, :1], frames[:, :-1]])
    expected = np.abs(np.fft.rfft(frames * np.hamming(window), 512)) ** 2 @ bank.weights[:, :-1].T
    np.testing.assert_allclose(bank.powers(clip), expected, rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize("preset", ["two-stage", "speed-ups"])
def test_cepstra_equal_kaldis(samples, preset):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    settings = replace(PRESETS[preset].front, floor_db=-120.0)
    options = kaldi.MfccOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, "hamming"
    options.frame_opts.frame_length_ms = settings.window_samples / 16
    options.mel_opts.num_bins = settings.filters
    options.mel_opts.low_freq, options.mel_opts.high_freq = settings.low_hz, settings.high_hz
    options.num_ceps, options.cepstral_lifter = settings.cepstra + 1, 0
    mfcc = kaldi.OnlineMfcc(options)
    mfcc.accept_waveform(16000, (samples * 32768).tolist())
    mfcc.input_finished()
    expected = np.array([mfcc.get_frame(i) for i in range(mfcc.num_frames_ready)])[:, 1:]

    front = front_end(settings)
    logs, _ = front.log_powers(samples)
    np.testing.assert_allclose(
        front.cepstra(logs, np.arange(len(logs)))[:, : settings.cepstra], expected, atol=5e-3
    )


def test_deltas_are_regressions_over_five_frames(samples):
    front = front_end(PRESETS["two-stage"].front)
    logs, _ = front.log_powers(samples)
    static, first, second = np.hsplit(front.cepstra(logs, np.arange(len(logs)))[:, :39], 3)

    def delta(x):
        return (x[3:-1] - x[1:-3] + 2 * (x[4:] - x[:-4])) / 10

    np.testing.assert_allclose(first[2:-2], delta(static), atol=1e-4)
    np.testing.assert_allclose(second[4:-4], delta(delta(static)), atol=1e-4)


@pytest.mark.parametrize("normalisation", ["mean", "variance", "warp"])
def test_normalisation(samples, normalisation):
    front = front_end(FrontEndSettings(normalisation=normalisation))
    logs, speech = front.log_powers(samples)
    raw = front.cepstra(logs, speech.frames)
    expected = (raw - raw.mean(axis=0)) / (raw.std(axis=0) if normalisation == "variance" else 1)
    if normalisation == "warp":
        assert len(raw) > WARP_FRAMES
        quantiles = np.array(
            [NormalDist().inv_cdf((rank + 0.5) / WARP_FRAMES) for rank in range(WARP_FRAMES)]
        )
        starts = np.clip(np.arange(len(raw)) - WARP_FRAMES // 2, 0, len(raw) - WARP_FRAMES)
        expected = quantiles[
            [(raw[s : s + WARP_FRAMES] < row).sum(axis=0) for s, row in zip(starts, raw, strict=True)]
        ]
    assert (
        np.isclose(front.normalised_cepstra(logs, speech.frames)[0], expected, atol=1e-3).mean() > 0.9999
    )  # Ranks may tie.


def test_the_embedders_bands_are_log_powers_less_their_mean(samples):
    front = front_end(FrontEndSettings(embedder_bands=80))
    logs, speech = front.log_powers(samples)
    expected = np.log(front.bank.powers(samples)[speech.frames, -80:] + speech.peak * 1e-7)
    times = np.arange(len(expected))
    rows = [np.interp(np.arange(0, times[-1] + 0.1, 1.5), times, band) for band in expected.T]
    np.testing.assert_allclose(
        front.bands(logs, speech.frames), np.transpose(rows) - expected.mean(), atol=1e-3
    )


def test_the_presets_have_the_papers_sizes():
    assert [PRESETS[name].front.dimensions for name in ("two-stage", "speed-ups")] == [39, 38]


def test_speech_is_found_between_long_pauses_at_any_level(samples):
    pause = np.random.default_rng(1).normal(0, 1e-3, 160000).astype(np.float32)
    front, clip = front_end(FrontEndSettings()), np.concatenate([pause, samples, pause])
    frames = front.log_powers(clip)[1].frames
    assert frames[0] >= 975
    assert frames[-1] <= 1025 + len(samples) // 160
    assert len(frames) > 0.7 * len(samples) / 160
    np.testing.assert_array_equal(front.log_powers(clip / 128)[1].frames, frames)
