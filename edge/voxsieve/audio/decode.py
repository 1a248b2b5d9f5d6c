"""Turns files into samples. PyAV is loaded for the first that is no linear WAV."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.audio_file import AudioFile
from voxsieve.audio.channels import check_channel, speech_channel
from voxsieve.audio.samples import RATE, Audio, check_size, longest_s, resampled, too_long
from voxsieve.errors import AudioError

_SHORT_BYTES = 64 << 20  # Of float32 samples: three minutes of stereo at 48 kHz.


def read(
    path: str | os.PathLike[str], start_s: float = 0.0, end_s: float | None = None, channel: int | None = None
) -> Audio:
    """Decode a file, or the part of it between two times, to float32. The path `-` is standard input.

    Of a long recording only what a query uses is held: the channel with the speech, at no more than `RATE`.
    """
    with AudioFile(path) as file:
        return held(file, start_s, end_s, channel)


def held(file: AudioFile, start_s: float, end_s: float | None, channel: int | None) -> Audio:
    """As `read`, from a file that is open."""
    rate, channels, limit_s = file.rate, file.channels, longest_s(file.channels, file.rate)
    may_be_long = end_s is None or end_s - start_s > limit_s
    if may_be_long and file.stated_s and file.is_longer_than(start_s + limit_s):
        raise too_long(file.label, limit_s)
    blocks = _within_the_limits(file, file.blocks(start_s, end_s))
    if channel is not None:
        check_channel(file.label, channel, channels)
        blocks, channels = _one_channel(blocks, channel), 1
    samples = _joined(blocks, channels, _SHORT_BYTES)
    if samples.nbytes >= _SHORT_BYTES:
        if may_be_long and file.is_longer_than(start_s + limit_s):
            raise too_long(file.label, limit_s)
        found = speech_channel(samples, rate) if channels > 1 else None
        blocks = chain(_released(samples), blocks)
        del samples
        if found is not None:
            blocks, channels = _one_channel(blocks, found), 1
        rate = min(rate, RATE)
        samples = _joined(resampled(((block, file.rate) for block in blocks), rate), channels)
    if start_s and not len(samples):
        raise AudioError(f"{file.label} holds no samples from {start_s:g} s on")
    return Audio(samples[:, 0] if channels == 1 else samples, rate, label=file.label)


def read_demo(path: Path) -> Audio:
    """One of the package's own clips. Warming up needs these, and should not have to load PyAV."""
    import soundfile

    return Audio(*soundfile.read(path, dtype="float32"), label=str(path))


def _within_the_limits(file: AudioFile, blocks: Iterable[Floats]) -> Iterator[Floats]:
    length = 0
    for block in blocks:
        check_size(file.label, length := length + len(block), file.channels, file.rate)
        yield block


def _one_channel(blocks: Iterable[Floats], channel: int) -> Iterator[Floats]:
    return (block[:, channel, None] for block in blocks)


def _released(samples: Floats) -> Iterator[Floats]:
    """In blocks. The array is freed after the last one."""
    yield from np.array_split(samples, 64)


def _joined(blocks: Iterator[Floats], channels: int, enough_bytes: float = np.inf) -> Floats:
    """A bytearray grows in place, where concatenating would hold everything twice."""
    data = bytearray()
    while len(data) < enough_bytes and (block := next(blocks, None)) is not None:
        data += np.ascontiguousarray(block).data
    return np.frombuffer(data, np.float32).reshape(-1, channels)
