"""Meetings and living rooms, put together from the clips of an evaluation set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE

SPEECH_RMS = 0.05
Clips = Mapping[str, Sequence[Floats]]


@dataclass(frozen=True)
class Scene:
    samples: Floats
    turns: list[tuple[float, float, str]]  # Start, end and speaker.


def levelled(clip: Floats, gain_db: float = 0.0) -> Floats:
    return clip * np.float32(SPEECH_RMS * 10 ** (gain_db / 20) / clip.std())


def _laid_out(
    turns: Sequence[tuple[str, Floats]], gaps_s: Sequence[float], rng: np.random.Generator
) -> Scene:
    """Each turn at its own level within ±3 dB, after its gap, over hiss 45 dB under the speech."""
    parts, spans, end = [], [], 0
    for (speaker, clip), gap_s in zip(turns, gaps_s, strict=True):
        parts += [np.zeros(round(gap_s * RATE), np.float32), levelled(clip, rng.uniform(-3, 3))]
        start = end + len(parts[-2])
        spans.append((start / RATE, (end := start + len(clip)) / RATE, speaker))
    samples = np.concatenate([*parts, np.zeros(2 * RATE, np.float32)])
    return Scene(samples + levelled(rng.standard_normal(len(samples), np.float32), -45), spans)


def meeting(clips: Clips, rng: np.random.Generator, gap_s: tuple[float, float] = (0.0, 0.4)) -> Scene:
    """Each clip gives one turn of 2 to 4 s, from anywhere in it. Nobody follows themselves if others can."""
    waiting = {speaker: [own[at] for at in rng.permutation(len(own))] for speaker, own in clips.items()}
    turns: list[tuple[str, Floats]] = []
    while left := [speaker for speaker, own in waiting.items() for _ in own]:
        speaker = str(rng.choice([one for one in left if not turns or one != turns[-1][0]] or left))
        clip, length = waiting[speaker].pop(), round(rng.uniform(2, 4) * RATE)
        turns.append((speaker, clip[rng.integers(max(1, len(clip) - length)) :][:length]))
    return _laid_out(turns, rng.uniform(*gap_s, len(turns)).tolist(), rng)


def commands(clips: Clips, rng: np.random.Generator, gap_s: tuple[float, float] = (3.0, 7.0)) -> Scene:
    turns = [(speaker, clip) for speaker, own in clips.items() for clip in own]
    return _laid_out(
        [turns[at] for at in rng.permutation(len(turns))], rng.uniform(*gap_s, len(turns)).tolist(), rng
    )


def television(clips: Clips, length: int, under_db: float, rng: np.random.Generator) -> Floats:
    """Other people, one at a time and without a break, each for a few clips."""
    parts: list[Floats] = []
    while sum(map(len, parts)) < length:
        own = clips[str(rng.choice(list(clips)))]
        parts += [levelled(own[at], -under_db) for at in rng.permutation(len(own))[:3]]
    return np.concatenate(parts)[:length]


def loudest(clip: Floats, seconds: float) -> Floats:
    length, energy = round(seconds * RATE), np.cumsum(np.square(clip, dtype=np.float64))
    return clip[np.argmax(energy[length:] - energy[:-length]) :][:length] if len(clip) > length else clip
