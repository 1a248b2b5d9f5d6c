"""Samples in memory: checked at the door, and brought to the form that is analysed."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.audio.channels import speech_channel
from voxsieve.errors import AudioError

RATE = 16000
HOP = 160
FRAMES_PER_S = RATE // HOP

MIN_RATE, MAX_RATE = 4000, 384000
MAX_CHANNELS = 32
MAX_SECONDS = 3600
MAX_SAMPLES = 2 * 48000 * MAX_SECONDS  # Over all channels.


@dataclass(frozen=True, eq=False)
class Audio:
    """Samples in memory: mono, or multichannel with either axis first. Integers are full scale."""

    samples: NDArray[Any]
    rate: float  # Hz.
    label: str = field(default="the audio", kw_only=True)  # What messages call it.

    def __post_init__(self) -> None:
        samples = self.samples
        if not isinstance(samples, np.ndarray) or samples.dtype.kind not in "iuf" or not 0 < samples.ndim < 3:
            raise AudioError("samples must be a NumPy array of integers or floats, with one or two axes")
        if not isinstance(self.rate, Real):
            raise AudioError(f"the sample rate must be a number of Hz, not {self.rate!r}")
        check_size(self.label, *self.by_time.shape, self.rate)

    @property
    def by_time(self) -> NDArray[Any]:
        """The samples as (time, channels)."""
        if self.samples.ndim == 1:
            return self.samples[:, None]
        return self.samples if len(self.samples) >= self.samples.shape[1] else self.samples.T

    @property
    def form(self) -> tuple[float, int, str]:
        """Rate, channels and sample type: what a query's cost depends on, beside the length."""
        return float(self.rate), self.by_time.shape[1], self.samples.dtype.str

    @property
    def seconds(self) -> float:
        return max(self.samples.shape) / self.rate


def check_size(label: str, length: int, channels: int, rate: float) -> None:
    if not length * channels:
        raise AudioError(f"{label} holds no samples")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"{label} has a rate of {rate} Hz; the limits are {MIN_RATE} and {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"{label} has {channels} channels; the limit is {MAX_CHANNELS}")
    if length > MAX_SECONDS * rate or length * channels > MAX_SAMPLES:
        raise too_long(label, longest_s(channels, rate))


def longest_s(channels: int, rate: float) -> float:
    return min(MAX_SECONDS, MAX_SAMPLES / channels / rate)


def too_long(label: str, limit_s: float) -> AudioError:
    return AudioError(f"{label} is longer than the limit of {limit_s:.0f} s; cut it into pieces")


def damaged(label: str) -> AudioError:
    return AudioError(f"cannot decode {label}: it is truncated or damaged; copy or record it again")


def full_scale(samples: NDArray[Any]) -> Floats:
    """Float32 samples, with integers scaled to ±1."""
    if samples.dtype == np.float32:
        return samples
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    floats = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    return floats - 1 if samples.dtype.kind == "u" else floats


def resampled(blocks: Iterable[tuple[Floats, int]], rate: int) -> Iterator[Floats]:
    """A stream of (time, channels) blocks, each with its own rate, brought to `rate`."""
    for own_rate, run in groupby(blocks, key=itemgetter(1)):
        if own_rate == rate:
            yield from map(itemgetter(0), run)
            continue
        import soxr

        resampler = None
        for block, _ in run:
            resampler = resampler or soxr.ResampleStream(own_rate, rate, block.shape[1])
            yield resampler.resample_chunk(np.ascontiguousarray(block))
        if resampler:
            yield resampler.resample_chunk(block[:0], last=True)


def voice_of(audio: Audio, glimpses: int | None = None) -> NDArray[Any]:
    """The samples of the first channel with clear speech, or else of the first. See `speech_channel`."""
    samples = audio.by_time
    return samples[:, 0 if samples.shape[1] == 1 else speech_channel(samples, audio.rate, glimpses) or 0]


def _peak(samples: Floats) -> float:
    return max(float(samples.max()), -float(samples.min()))


def to_mono(audio: Audio, peak_of: Callable[[Floats], float] = _peak) -> Floats:
    """The voice's channel, as finite, contiguous float32 samples at `RATE`."""
    samples = np.ascontiguousarray(full_scale(voice_of(audio)))
    peak = peak_of(samples)
    if not peak < np.inf:
        raise AudioError(f"{audio.label} holds NaN or infinite samples")
    if peak > 2**32:  # The powers would overflow.
        samples = samples / np.float32(peak)
    if audio.rate != RATE:
        import soxr

        samples = soxr.resample(samples, audio.rate, RATE)
    return samples
