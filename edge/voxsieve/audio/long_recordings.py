"""Recordings that are too long to hold: their voice block by block, and a sample of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.audio_file import AudioFile
from voxsieve.audio.channels import check_channel, speech_channel
from voxsieve.audio.samples import RATE, Audio, full_scale, to_mono, too_long, voice_of
from voxsieve.errors import AudioError

_BLOCK = 1 << 18
_PIECE_S = 1.5
_FAINT = 10**-2.5  # A piece with so much less power than the loud ones is left out first.
_LOUD_PIECES = 3
_SURE_BLOCKS = 3  # A channel with clear speech in so many blocks holds more than a stray noise.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly, however many are taken.


@dataclass(frozen=True)
class Voice:
    """The channel of a recording that holds its speech."""

    label: str
    rate: float
    seconds: float | None  # Where it is stated.
    blocks: Iterable[Floats]  # Each (time,) and finite. They can be taken once.

    @classmethod
    def of_file(cls, file: AudioFile, channel: int | None, limit_s: float) -> "Voice":
        if file.is_longer_than(limit_s):
            raise too_long(file.label, limit_s)
        if channel is not None:
            check_channel(file.label, channel, file.channels)
        chosen = _first_with_speech(file) if channel is None else channel
        blocks = _checked((block[:, chosen] for block in file.blocks()), file.label, file.rate, limit_s)
        return cls(file.label, file.rate, file.stated_s, blocks)

    @classmethod
    def of(cls, audio: Audio, limit_s: float) -> "Voice":
        samples = voice_of(audio)
        blocks = (full_scale(samples[at : at + _BLOCK]) for at in range(0, len(samples), _BLOCK))
        return cls(audio.label, audio.rate, audio.seconds, _checked(blocks, audio.label, audio.rate, limit_s))


class _Piece(NamedTuple):
    turn: float  # From 0 to 1. Those with the lowest are left out first.
    power: float  # 0 without clear speech.
    samples: Floats


def sampled(voice: Voice, seconds: float) -> Audio:
    """Pieces from all over a recording, in order. Those with clear speech that is not faint come first."""
    kept: list[_Piece] = []
    for number, samples in enumerate(pieces(voice.blocks, round(_PIECE_S * voice.rate))):
        clear = speech_channel(samples[:, None], voice.rate) == 0
        kept.append(_Piece(number * _GOLDEN % 1, float(samples.var(dtype=np.float64)) * clear, samples))
        if len(kept) > seconds / _PIECE_S:
            faint = _FAINT * sorted(piece.power for piece in kept)[-_LOUD_PIECES]
            del kept[min(range(len(kept)), key=lambda at: (kept[at].power > faint, kept[at].turn))]
        if kept[-1].samples is samples:
            kept[-1] = kept[-1]._replace(samples=to_mono(Audio(samples.copy(), voice.rate)))
    joined = np.concatenate([np.zeros(0, np.float32), *(piece.samples for piece in kept)])
    return Audio(joined, RATE, label=voice.label)


def within(voice: Voice, spans: Iterable[tuple[float, float]]) -> Iterator[Floats]:
    """The samples between each start and end in seconds, in blocks. The spans are in order."""
    waiting, at = [(round(start * voice.rate), round(end * voice.rate)) for start, end in spans][::-1], 0
    for block in voice.blocks:
        while waiting and waiting[-1][0] < at + len(block):
            start, end = waiting[-1]
            yield block[max(0, start - at) : end - at]
            if end > at + len(block):
                break
            waiting.pop()
        if not waiting:
            return
        at += len(block)


def _first_with_speech(file: AudioFile) -> int:
    """This takes a pass over the file, which ends as soon as the first channel proves to hold speech."""
    if file.channels == 1:
        return 0
    found: Counter[int | None] = Counter()
    for block in file.blocks():
        found[speech_channel(block, file.rate)] += 1
        if found[0] >= _SURE_BLOCKS:
            break
    counts = [found[channel] for channel in range(file.channels)]
    return next(
        channel for channel, count in enumerate(counts) if count >= min(_SURE_BLOCKS, max(counts) / 4)
    )


def _checked(blocks: Iterable[Floats], label: str, rate: float, limit_s: float) -> Iterator[Floats]:
    length = 0
    for block in blocks:
        if (length := length + len(block)) > limit_s * rate:
            raise too_long(label, limit_s)
        if not np.isfinite(block).all():
            raise AudioError(f"{label} holds NaN or infinite samples")
        yield block


def pieces(blocks: Iterable[Floats], length: int) -> Iterator[Floats]:
    rest = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        while len(rest) >= length:
            yield rest[:length]
            rest = rest[length:]
    if len(rest):
        yield rest
