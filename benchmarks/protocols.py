"""The protocols of accuracy: households, commands, a narrow-band enrolment, and the odd member.

It uses only what the manual of 0.1.0 shows, so that `accuracy.py` can also run it on that release:

python benchmarks/protocols.py SPEECH    # prints the figures of the installed version as JSON
"""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, sosfilt
from threadpoolctl import threadpool_limits

import sets
from voxsieve import Audio, model_file
from voxsieve.options import QueryOptions
from voxsieve_train.bulk import enrol
from voxsieve_train.corpus import Held
from voxsieve_train.evaluation.identification import evaluate

RATE = 16000
SIZES = (1, 2, 5, 20)
SOUNDS = ("chime", "babble", "music", "television", "narrow band")  # Training heard none of these.
WITH_SOUNDS, ONE_SET_UP = ("books", "phones"), ("digits", "studio")
Figures = dict[str, dict[str, float]]  # Percentages, by row and by set.


def _beside(name: str) -> str:
    """The set that supplies other voices, and the members who enrolled elsewhere."""
    return "phones" if name in ("books", "home", "rooms") else "books"


def _command(samples: np.ndarray) -> np.ndarray:
    energy, length = np.cumsum(np.square(samples, dtype=float)), 3 * RATE // 2
    start = (energy[length:] - energy[:-length]).argmax() if len(samples) > length else 0
    return samples[start : start + length]


def _change(speech: Path, name: str, kind: str) -> Callable[[np.ndarray], np.ndarray]:
    rng = np.random.default_rng(zlib.crc32(f"{name} {kind}".encode()))
    others = sets.by_speaker(speech, _beside(name), "enroll").values()
    voices = [np.concatenate([audio.samples for audio in own]) for own in list(others)[-12:]]
    voices = [voice / voice.std() for voice in voices]

    def over(samples: np.ndarray, background: np.ndarray) -> np.ndarray:
        start = rng.integers(len(background))
        part = background.take(np.arange(start, start + len(samples)), mode="wrap")
        return samples + part * (samples.std() / (part.std() + 1e-9) / 10**0.5)  # 10 dB lower.

    if kind == "chime":
        time_s = np.arange(RATE // 5) / RATE
        notes = np.concatenate([np.sin(2 * np.pi * hz * time_s) * np.exp(-9 * time_s) for hz in (660, 990)])
        return lambda x: np.concatenate([notes * (x.std() / notes.std()), x])
    if kind == "narrow band":
        sections = butter(6, (300, 3400), "bandpass", fs=RATE, output="sos")
        return lambda x: sosfilt(sections, x)
    if kind.endswith("music"):
        background = np.concatenate([soundfile.read(p)[0] for p in sorted(speech.glob("eval/music/*"))])
    elif kind == "babble":
        background = np.sum([np.resize(voice, 20 * RATE) for voice in voices[:5]], axis=0)
    else:
        background = voices[-1] if kind == "television" else np.concatenate(voices)
    if kind.startswith("commands"):
        return _command if kind == "commands" else lambda x: over(_command(x), background)
    return lambda x: over(x, background)


def _clips(speech: Path, name: str, part: str, kind: str = "") -> list[Held]:
    clips = sets.clips(speech, name, part)
    if kind == "8 kHz":
        return [Held(c.speaker, Audio(soxr.resample(c.read().samples, RATE, 8000), 8000)) for c in clips]
    if kind:
        change = _change(speech, name, kind)
        return [Held(c.speaker, Audio(change(c.read().samples).astype(np.float32), RATE)) for c in clips]
    return clips


class Protocols:
    """The speakers are enrolled once, so every model that is measured must make the templates of `model`."""

    def __init__(self, speech: Path, model: Any) -> None:
        self._speech = speech
        self._enrolled = cache(lambda name, kind: list(enrol(model, _clips(speech, name, "enroll", kind), 1)))

    def speakers(self, name: str, kind: str = "") -> list:
        return self._enrolled("books" if name == "rooms" else name, kind)

    def figures(self, models: Mapping[str, Any]) -> Figures:
        """`models` gives the model for each set."""
        found: Figures = {}
        for name, model in models.items():
            sounds = SOUNDS if name in WITH_SOUNDS else [""] * (name in ONE_SET_UP)
            odd = (row for sound in sounds for row in self.odd_member(name, model, sound))
            for row, share in (*self._households(name, model), *odd):
                found.setdefault(row, {})[name] = 100 * share
        return found

    def _households(self, name: str, model: Any) -> Iterator[tuple[str, float]]:
        def run(label: str, enrolment: str, probes: str, sizes: tuple, **options: bool) -> Iterator:
            clips, speakers = _clips(self._speech, name, "probe", probes), self.speakers(name, enrolment)
            result = evaluate(
                model, speakers, clips, options=QueryOptions(**options), households=sizes, jobs=1
            )
            yield f"{label}: rank-1", result.rank("shortlist")
            yield from _rows(label, result)

        yield from run("whole", "", "", SIZES)
        yield from run("commands", "", "commands", SIZES)
        yield from run("commands with television", "", "commands with television", (5,))
        yield from run("commands with music", "", "commands with music", (5,))
        yield from run("enrolled at 8 kHz", "8 kHz", "", (5,))
        if hasattr(QueryOptions, "members_only"):
            yield from run("commands, members only", "", "commands", (5,), members_only=True)

    def odd_member(self, name: str, model: Any, sound: str) -> Iterator[tuple[str, float]]:
        odd, others = self.speakers(name, sound), self.speakers(_beside(name))
        clips = _clips(self._speech, name, "probe", sound)
        # Households are cut from the speakers in the order of their names.
        beside = [
            replace(others[(4 * i + j) % len(others)], name=f"{one.name} {j}")
            for i, one in enumerate(odd)
            for j in range(4)
        ]
        for speakers, size in ((odd, 1), (odd + beside, 5)):
            result = evaluate(model, speakers, clips, households=[size], jobs=1)
            yield from _rows(f"odd member, {sound or 'as recorded'}", result)


def _rows(label: str, result: Any) -> Iterator[tuple[str, float]]:
    for size, naming in result.households.items():
        yield f"{label}: named of {size}", naming.named
        yield f"{label}: strangers of {size}", naming.strangers
        if claims := result.figures().get("false_claims"):
            yield f"{label}: false claims of {size}", claims[size]


if __name__ == "__main__":
    args = sets.parser(__doc__).parse_args()
    with threadpool_limits(1):
        loaded = model_file.load(args.model)
        print(json.dumps(Protocols(args.speech, loaded).figures(dict.fromkeys(sets.SETS, loaded))))
