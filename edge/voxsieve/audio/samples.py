"""Recordings: reading them, checking them at the door, and bringing them to the form that is analysed."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from voxsieve.arrays import Floats
from voxsieve.errors import AudioError
from voxsieve.quiet import quiet

RATE = 16000
HOP = 160
FRAMES_PER_S = RATE // HOP

MIN_RATE, MAX_RATE = 4000, 384000
MAX_CHANNELS = 32
MAX_SECONDS = 3600
MAX_SAMPLES = 2 * 48000 * MAX_SECONDS  # Over all channels.
MAX_PIPED_BYTES = 512 << 20
SUFFIXES = frozenset(
    {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".w64", ".wav"}
    | {".aac", ".m4a", ".mp4", ".webm", ".wma"}  # Unreadable, but meant as audio: worth a message.
)

_CONVERT = "convert it first, for example with: ffmpeg -i INPUT OUTPUT.wav"
_UNREADABLE = {b"....ftyp": "M4A", b"\x1a\x45\xdf\xa3": "WebM", b"\x30\x26\xb2\x75": "WMA"}
_STREAMED_BYTES = 0x7FFF0000  # Programs that write WAV to a pipe claim at least this much data.
_CUT_SHORT = "it is truncated or damaged; copy or record it again"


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
        _check_size(self.label, *self.by_time.shape, self.rate)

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


Source: TypeAlias = Audio | str | os.PathLike[str]


def _check_size(label: str, length: int, channels: int, rate: float) -> None:
    if not length * channels:
        raise AudioError(f"{label} holds no samples")
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"{label} has a rate of {rate} Hz; the limits are {MIN_RATE} and {MAX_RATE} Hz")
    if channels > MAX_CHANNELS:
        raise AudioError(f"{label} has {channels} channels; the limit is {MAX_CHANNELS}")
    if length > MAX_SECONDS * rate or length * channels > MAX_SAMPLES:
        limit_s = min(MAX_SECONDS, MAX_SAMPLES / channels / rate)
        raise AudioError(f"{label} is longer than the limit of {limit_s:.0f} s; cut it into pieces")


def recordings_in(folder: Path) -> list[Path]:
    """The audio files at any depth below a folder, sorted. Hidden files and folders do not count."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [f for f in folders if f[0] != "." and not here.is_relative_to((here / f).resolve())]
        found += (Path(parent, f) for f in files if f[0] != "." and Path(f).suffix.lower() in SUFFIXES)
    return sorted(found)


def as_audio(source: Source, channel: int | None = None) -> Audio:
    """The audio of a source. With `channel`, counted from 0, that channel alone."""
    if not isinstance(source, Audio | str | os.PathLike):
        raise AudioError(f"expected a path or Audio(samples, rate), not {type(source).__name__}")
    audio = source if isinstance(source, Audio) else read(source)
    if channel is None:
        return audio
    if not (isinstance(channel, Integral) and 0 <= channel < audio.by_time.shape[1]):
        raise AudioError(f"{audio.label} has no channel {channel!r}; they are counted from 0")
    return Audio(audio.by_time[:, channel], audio.rate, label=audio.label)


def each_audio(sources: Source | Iterable[Source], channel: int | None = None) -> Iterator[Audio]:
    """The audio of one source or of many, read one at a time."""
    many = (
        isinstance(sources, Iterable)
        and not isinstance(sources, str | bytes)
        and not hasattr(sources, "dtype")
    )
    return (as_audio(source, channel) for source in (sources if many else [sources]))  # type: ignore[arg-type, union-attr]


def read(path: str | os.PathLike[str], start_s: float = 0.0, end_s: float | None = None) -> Audio:
    """Decode a file, or the part of it between two times. The path `-` is standard input."""
    label = "standard input" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            return _decode(sys.stdin.buffer, True, label, start_s, end_s)
        with Path(path).open("rb") as file:
            return _decode(file, not file.seekable(), label, start_s, end_s)
    except (OSError, ValueError) as error:
        raise AudioError(f"cannot read {label}: {getattr(error, 'strerror', None) or error}") from error


def _decode(file: BinaryIO, piped: bool, label: str, start_s: float, end_s: float | None) -> Audio:
    import soundfile

    if piped:
        file = io.BytesIO(file.read(MAX_PIPED_BYTES + 1))
        if file.seek(0, os.SEEK_END) > MAX_PIPED_BYTES:
            raise AudioError(f"{label} is past the limit of {MAX_PIPED_BYTES >> 20} MiB for a pipe")
    file.seek(0)
    head = file.read(1024)
    if not head:
        raise AudioError(f"{label} is empty")
    try:
        file.seek(0) if piped else os.lseek(file.fileno(), 0, os.SEEK_SET)
        with quiet():  # A descriptor, not a name: soundfile would take a format from the name's ending.
            sound = soundfile.SoundFile(file if piped else os.dup(file.fileno()))
        with sound:
            _check_whole(head, sound.extra_info, sound.frames, label)
            first = min(round(start_s * sound.samplerate), sound.frames)
            last = sound.frames if end_s is None else min(round(end_s * sound.samplerate), sound.frames)
            _check_size(label, max(0, last - first), sound.channels, sound.samplerate)
            if first:
                sound.seek(first)
            samples = sound.read(last - first, dtype="float32")
            estimated = sound.format == "MP3" and not re.search(b"Xing|Info", head)
            if len(samples) < 0.95 * (last - first) and not estimated:
                raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
            return Audio(samples, sound.samplerate, label=label)
    except soundfile.LibsndfileError as error:
        for magic, name in _UNREADABLE.items():
            if re.match(magic, head, re.DOTALL):
                raise AudioError(f"{label} is {name}, which cannot be decoded; {_CONVERT}") from error
        if head.startswith((b"RIFF", b"fLaC", b"OggS", b"NIST", b"FORM", b"ID3", b"\xff\xf3", b"\xff\xfb")):
            raise AudioError(f"cannot decode {label}: {_CUT_SHORT} ({error.error_string})") from error
        raise AudioError(f"{label} is not audio in a known format; {_CONVERT}") from error


def _check_whole(head: bytes, log: str, frames: int, label: str) -> None:
    """libsndfile reads what there is of a damaged file, and notes the damage only in its log."""
    claimed = re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.MULTILINE)
    if claimed and int(claimed[2]) < int(claimed[1]) < _STREAMED_BYTES:
        raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
    stated = re.match(rb"NIST.*?sample_count -i (\d+)", head, re.DOTALL)
    if (stated and frames < int(stated[1])) or re.search(
        "lacks an end-of-stream|Junk after the last page", log
    ):
        raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
    if frames == 0:
        raise AudioError(
            f"{label} has a header that claims no audio, as when a recorder is stopped early; "
            "mend it with: ffmpeg -ignore_length 1 -i INPUT OUTPUT.wav"
        )
    if frames == 2**63 - 1:
        raise AudioError(f"{label} does not state its length: it is truncated or was piped; {_CONVERT}")


def full_scale(samples: NDArray[Any]) -> Floats:
    """Float32 samples, with integers scaled to ±1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    floats = np.multiply(samples, 2.0 ** (1 - 8 * samples.itemsize), dtype=np.float32)
    return floats - 1 if samples.dtype.kind == "u" else floats


def to_mono(audio: Audio) -> Floats:
    """Finite, contiguous float32 samples at `RATE`. Of several channels the liveliest is taken.

    A mix would cancel channels in opposite phase, and comb-filter those of an array.
    """
    channels = audio.by_time
    liveliest = 0
    if channels.shape[1] > 1:
        sample = np.ascontiguousarray(full_scale(channels[:: 1 + len(channels) // 4096 | 1]).T)
        with np.errstate(all="ignore"):
            liveliest = int(np.abs(np.diff(sample)).sum(axis=1).argmax())
    samples = np.ascontiguousarray(full_scale(channels[:, liveliest]))
    peak = max(float(samples.max()), -float(samples.min()))
    if not peak < np.inf:
        raise AudioError(f"{audio.label} holds NaN or infinite samples")
    if peak > 2**32:  # The powers would overflow.
        samples = samples / np.float32(peak)
    if audio.rate != RATE:
        import soxr

        samples = soxr.resample(samples, audio.rate, RATE)
    return samples
