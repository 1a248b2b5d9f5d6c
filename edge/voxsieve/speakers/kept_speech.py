"""About a minute of a speaker's speech, in short pieces, from which any model can enrol them."""

import io
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from voxsieve.arrays import Floats, Indices, spread
from voxsieve.audio.samples import FRAMES_PER_S, HOP, RATE, Audio

KEPT_S = 60.0
PIECE_S = 10.0
_EDGE_FRAMES = FRAMES_PER_S * 2 // 5  # Of a long pause, this much stays on each side.
_QUIETEST_PEAK = 1 / 32
_OPUS = {"b": "32000", "compression_level": "5"}

Piece = TypeVar("Piece")


def without_long_pauses(samples: Floats, speech_frames: Indices) -> Floats:
    """The samples around the frames of speech, at an ordinary level."""
    breaks = (np.diff(speech_frames) > 3 * _EDGE_FRAMES).nonzero()[0]
    starts = speech_frames[np.r_[0, breaks + 1]] - _EDGE_FRAMES
    ends = speech_frames[np.r_[breaks, -1]] + _EDGE_FRAMES
    starts[0] *= starts[0] > _EDGE_FRAMES
    if ends[-1] + _EDGE_FRAMES > len(samples) // HOP:
        ends[-1] += 2 * _EDGE_FRAMES
    kept = np.concatenate([samples[HOP * a : HOP * b] for a, b in zip(starts, ends, strict=True)])
    peak = np.abs(kept).max()
    return kept if _QUIETEST_PEAK <= peak <= 1 else kept * (np.float32(0.5) / peak)


def loudest(samples: Floats, seconds: float) -> Floats:
    """The stretch of that length with the most energy."""
    length = int(seconds * RATE)
    energy = np.cumsum(np.square(samples, dtype=np.float64))
    start = HOP * int((energy[length::HOP] - energy[:-length:HOP]).argmax()) if len(samples) > length else 0
    return samples[start : start + length]


def pieces(samples: Floats, speech_frames: Indices) -> list[Floats]:
    """Up to `KEPT_S` of one recording's speech, spread over it."""
    speech = without_long_pauses(samples, speech_frames)
    parts = np.array_split(speech, -(-len(speech) // int(PIECE_S * RATE)))
    return [part.copy() for part in within(KEPT_S, parts, [len(part) / RATE for part in parts])]


def within(seconds: float, items: Sequence[Piece], lengths_s: Sequence[float]) -> list[Piece]:
    """As many of the pieces as fit, evenly spread over them."""
    for count in range(len(items), 0, -1):
        chosen = spread(count, len(items)).tolist()
        if sum(lengths_s[i] for i in chosen) <= seconds:
            return [items[i] for i in chosen]
    return []


def joined(earlier: Sequence[bytes], added: Sequence[bytes]) -> list[bytes]:
    """Where the two are too long together, each side gets at least half of the room."""
    earlier_s, added_s = ([seconds(piece) for piece in side] for side in (earlier, added))
    added = within(max(KEPT_S / 2, KEPT_S - sum(earlier_s)), added, added_s)
    return [*within(KEPT_S - sum(map(seconds, added)), earlier, earlier_s), *added]


def compressed(piece: Floats) -> bytes:
    """As Ogg Opus. The encoder in soundfile takes 15 times as long."""
    import av

    frame = av.AudioFrame.from_ndarray(np.array(piece[None], np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    with av.open(file := io.BytesIO(), "w", "ogg") as container:
        stream = container.add_stream("libopus", RATE, dict(_OPUS), layout="mono")
        container.mux([*stream.encode(frame), *stream.encode()])
    return file.getvalue()


def seconds(piece: bytes) -> float:
    import soundfile

    return soundfile.info(io.BytesIO(piece)).duration


def decompressed(piece: bytes, label: str) -> Audio:
    import soundfile

    return Audio(*soundfile.read(io.BytesIO(piece), dtype="float32"), label=label)


def packed(compressed_pieces: Sequence[bytes]) -> bytes:
    return b"".join(len(piece).to_bytes(4, "little") + piece for piece in compressed_pieces)


def unpacked(content: bytes) -> list[bytes]:
    found, at = [], 0
    while at < len(content):
        end = at + 4 + int.from_bytes(content[at : at + 4], "little")
        found.append(content[at + 4 : end])
        at = end
    return found
