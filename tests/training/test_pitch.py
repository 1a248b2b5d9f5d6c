"""The change of pitch that training applies, on a synthetic vowel."""

import numpy as np
import pytest
from scipy.signal import lfilter, welch

from voxsieve.audio.samples import RATE
from voxsieve_train.augment import pitch

FORMANT_HZ = 1500


def vowel(period):
    pulses = np.arange(2 * RATE) % period == 0
    for hz in (500, FORMANT_HZ):
        pulses = lfilter([1], [1, -2 * 0.97 * np.cos(2 * np.pi * hz / RATE), 0.97**2], pulses)
    return pulses.astype(np.float32)


def period_of(samples, longest):
    middle = samples[RATE // 2 : RATE]
    return 40 + np.correlate(middle, middle[:-longest])[40:].argmax()


@pytest.mark.parametrize("period", [72, 144])
@pytest.mark.parametrize("semitones", [-4, 0, 3])
def test_the_pitch_moves_and_the_formants_stay(period, semitones):
    before = vowel(period)
    after = pitch.shifted(before, np.full(2, semitones, np.float32))
    assert len(after) == len(before)
    assert period_of(after, 3 * period // 2) == pytest.approx(period * 2 ** (-semitones / 12), rel=0.02)
    hz, power = welch(after, RATE, nperseg=128)
    assert abs(hz[hz > 1100][power[hz > 1100].argmax()] - FORMANT_HZ) <= 125


@pytest.mark.parametrize("length", [0, 1, 100, 600, RATE])
def test_sound_without_a_pitch_is_left_as_it_is(length):
    for samples in (np.zeros(length), np.random.default_rng(0).normal(size=length)):
        after = pitch.shifted(samples.astype(np.float32), np.full(2, 5, np.float32))
        assert len(after) == length
        np.testing.assert_allclose(after[80:-600], samples[80:-600], atol=0.02)
