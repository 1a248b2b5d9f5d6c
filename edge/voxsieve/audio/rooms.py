"""Simulated rooms and noise, for the extra copies of an enrolment and for training."""

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE

Random = np.random.Generator | np.random.RandomState
MAX_RESPONSE = 10240  # Samples.


def room_response(rng: Random, decay_s: float, direct_db: float) -> Floats:
    """A direct path, then echoes that thicken and fall by 60 dB in `decay_s`; high notes die sooner.

    `direct_db` is the energy of the direct path over that of all the echoes.
    """
    time_s = np.arange(min(MAX_RESPONSE, int(decay_s * RATE))) / RATE
    density = np.minimum(1, 0.02 + (time_s / rng.uniform(0.02, 0.08)) ** 2)
    echoes = rng.standard_normal(len(time_s)) * (rng.random(len(time_s)) < density) / np.sqrt(density)
    low = np.convolve(echoes, [1 / 9, 2 / 9, 3 / 9, 2 / 9, 1 / 9], "same")
    envelope = 10 ** (-3 * time_s / decay_s)
    response = low * envelope + (echoes - low) * envelope ** rng.uniform(1, 1.8)
    response[: int(rng.uniform(16, 96))] = 0
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return response.astype(np.float32)


def coloured_noise(rng: Random, length: int, slope: float) -> Floats:
    """Noise whose power falls as frequency to the power of `-slope`, above 80 Hz. It loops seamlessly."""
    gain = np.maximum(np.fft.rfftfreq(length, 1 / RATE), 80) ** (-slope / 2)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * gain, length).astype(np.float32)


def with_noise(samples: Floats, noise: Floats, snr_db: float) -> Floats:
    """`samples` with `noise`, repeated as needed, `snr_db` below them."""
    noise = np.resize(noise, len(samples))
    gain = np.sqrt(samples.var() / (noise.var() + 1e-20)) * 10 ** (-snr_db / 20)
    return samples + np.float32(gain) * noise
