"""What devices do to a recording after the microphone: noise suppression, clipping and codecs."""

import warnings
from collections.abc import Callable

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE, full_scale

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # audioop-lts continues it on Python 3.13.
    import audioop

Codec = Callable[[Floats, np.random.Generator], Floats]
_HOP = 256
_WINDOW = np.sin(np.pi * (np.arange(2 * _HOP) + 0.5) / (2 * _HOP)).astype(np.float32)


def _pcm(samples: Floats) -> bytes:
    return (samples.clip(-1, 1) * 32767).astype(np.int16).tobytes()


def unchanged(samples: Floats, rng: np.random.Generator) -> Floats:
    return samples


def clipped(samples: Floats, rng: np.random.Generator) -> Floats:
    return samples.clip(-0.15, 0.15)


def ulaw(samples: Floats, rng: np.random.Generator) -> Floats:
    return full_scale(np.frombuffer(audioop.ulaw2lin(audioop.lin2ulaw(_pcm(samples), 2), 2), np.int16))


def adpcm(samples: Floats, rng: np.random.Generator) -> Floats:
    coded = audioop.lin2adpcm(_pcm(np.pad(samples, (0, len(samples) % 2))), 2, None)[0]
    return full_scale(np.frombuffer(audioop.adpcm2lin(coded, 2, None)[0], np.int16))[: len(samples)]


def _round_trip(samples: Floats, codecs: tuple[str, str], bit_rate: int, options: dict) -> Floats:
    """Through an encoder and a decoder of FFmpeg's."""
    encoder, decoder = av.CodecContext.create(codecs[0], "w"), av.CodecContext.create(codecs[1], "r")
    assert isinstance(encoder, av.AudioCodecContext) and isinstance(decoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.bit_rate, encoder.options = RATE, "mono", bit_rate, options
    encoder.format = form = "flt" if codecs[0] == "libopus" else "fltp"
    frame = av.AudioFrame.from_ndarray(samples[None], form, "mono")
    frame.sample_rate = RATE
    packets = [*encoder.encode(frame), *encoder.encode(None)]
    decoder.extradata = encoder.extradata
    return full_scale(
        np.concatenate([one.to_ndarray()[0] for packet in packets for one in decoder.decode(packet)])
    )


def opus(samples: Floats, rng: np.random.Generator) -> Floats:
    """At the bit rates of voice notes and calls."""
    options = {"application": "voip", "compression_level": "0", "frame_duration": "60"}
    decoded = _round_trip(samples, ("libopus", "libopus"), int(rng.integers(9000, 20000)), options)
    return np.resize(decoded[:: 48000 // RATE], len(samples))  # It decodes to 48 kHz, empty above 8 kHz.


def mp3(samples: Floats, rng: np.random.Generator) -> Floats:
    """At the bit rates of dictation machines, which leave holes in the spectrum."""
    bit_rate = 8000 * int(rng.integers(2, 6))
    decoded = _round_trip(samples, ("libmp3lame", "mp3float"), bit_rate, {"compression_level": "7"})
    return np.resize(decoded, len(samples))


def suppressed(samples: Floats, rng: np.random.Generator) -> Floats:
    """Spectral subtraction, with the holes and the musical noise that phones and satellites leave."""
    stretched = np.pad(samples, (_HOP, _HOP + -len(samples) % _HOP))
    spectra = fft.rfft(sliding_window_view(stretched, 2 * _HOP)[::_HOP] * _WINDOW)
    power = spectra.real**2 + spectra.imag**2 + 1e-12
    noise = np.sort(power[::3], axis=0)[len(power) // 12] * np.float32(rng.uniform(3, 10))
    smooth = (power + np.roll(power, 1, axis=0)) / 2
    frames = fft.irfft(spectra * np.maximum(1 - noise / smooth, np.float32(rng.uniform(0.03, 0.3)))) * _WINDOW
    return (frames[1:, :_HOP] + frames[:-1, _HOP:]).ravel()[: len(samples)]


SHARES: dict[Codec, float] = {
    unchanged: 0.76,
    suppressed: 0.06,
    adpcm: 0.06,
    mp3: 0.06,
    opus: 0.025,
    ulaw: 0.015,
    clipped: 0.02,
}
