"""Rank-1 and strangers on real speech, with the probes in each form that people have audio in.

Named and strangers are for two galleries of half the speakers each.

With --codecs, the enrolment goes through each codec too.

python benchmarks/audio_forms.py SPEECH [--codecs] [--only WORDS]
"""

import argparse
import re
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr

from encoding import encoded, written
from voxsieve import Audio, Gallery
from voxsieve.arrays import Floats
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve.audio.sources import Source, as_audio
from voxsieve_models import DEMO

Form = Callable[[Floats, Path], Source]  # From samples at RATE and a folder to write in.


def saved(name: str, subtype: str | None = None, rate: int = RATE, change: Callable = lambda x: x) -> Form:
    def form(samples: Floats, folder: Path) -> Source:
        samples = soxr.resample(samples, RATE, rate)
        samples = change(0.7 * samples / np.abs(samples).max())
        kind = {".sph": "NIST", ".opus": "OGG"}.get(Path(name).suffix)
        soundfile.write(folder / name, samples, rate, subtype, format=kind)
        return folder / name

    return form


def wav(change: Callable) -> Form:
    return saved("clip.wav", change=change)


def array_of_four(x: Floats) -> Floats:
    hiss = np.random.default_rng(0).normal(0, 1e-4, (len(x), 4))
    return np.column_stack([np.roll(x, 3 * i) * (1 - 0.1 * i) for i in range(4)]) + hiss


def beside(disturbance: Callable) -> Form:
    """The voice on the right, and on the left a function of the time in seconds."""
    return wav(lambda x: np.column_stack([disturbance(np.arange(len(x)) / RATE), x]))


def array_with_playback(x: Floats) -> Floats:
    playback = np.resize(read(DEMO / "stranger" / "1.opus").samples, len(x))
    return np.column_stack([array_of_four(x / 4), playback])


def compressed(kind: str, codec: str, rate: int, kbit_s: int) -> Form:
    return lambda x, folder: written(folder / "clip", encoded(x, kind, codec, rate=rate, kbit_s=kbit_s))


def piped(samples: Floats, folder: Path) -> Source:
    path = Path(str(saved("clip.wav")(samples, folder)))
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = struct.pack("<I", 0x80000000)
    path.write_bytes(content)
    return path


CLICK = np.concatenate([np.zeros(800), np.hanning(160) * np.sin(np.arange(160)), np.zeros(3000)])
FORMS: dict[str, Form] = {
    "clean, 16 kHz, 16-bit": saved("clip.wav"),
    "22.05 kHz": saved("clip.wav", rate=22050),
    "44.1 kHz, 24-bit": saved("clip.wav", "PCM_24", 44100),
    "48 kHz, 32-bit": saved("clip.wav", "PCM_32", 48000),
    "96 kHz, float": saved("clip.wav", "FLOAT", 96000),
    "stereo, one channel dead": wav(lambda x: np.column_stack([0 * x + 0.2, x])),
    "stereo, opposite phase": wav(lambda x: np.column_stack([x, -x])),
    "stereo, hiss on the left": beside(lambda t: np.random.default_rng(0).normal(0, 0.2, len(t))),
    "stereo, hum on the left": beside(lambda t: 0.5 * (50 * t % 1)),
    "four microphones, then playback": wav(array_with_playback),
    "four channels": wav(array_of_four),
    "FLAC, upper-case ending, non-ASCII name": saved("Stimme ü 声.FLAC"),
    "MP3": saved("clip.mp3", rate=44100),
    "Ogg Vorbis": saved("clip.ogg", rate=44100),
    "Opus": saved("clip.opus", "OPUS"),
    "SPHERE": saved("clip.sph"),
    "40 dB down, 16-bit": wav(lambda x: x / 100),
    "DC offset": wav(lambda x: x + 0.25),
    "a click before quiet speech": wav(lambda x: np.concatenate([CLICK, x / 30])),
    "20 s of digital silence on each side": wav(lambda x: np.pad(x, 20 * RATE)),
    "WAV from a pipe": piped,
    "integer array": lambda x, _: Audio((x / np.abs(x).max() * 30000).astype(np.int16), RATE),
}
LOSSY_FORMS: dict[str, Form] = {
    "telephone: 8 kHz, µ-law": saved("clip.wav", "ULAW", 8000),
    "8-bit": saved("clip.wav", "PCM_U8"),
    "clipped, 18 dB over": wav(lambda x: (8 * x / 0.7).clip(-1, 1)),
}
CODECS: dict[str, Form] = {
    "clean": saved("clip.wav"),
    "AAC, 44.1 kHz, 64 kbit/s": compressed("ipod", "aac", 44100, 64),
    "Opus, 16 kbit/s": compressed("ogg", "libopus", 48000, 16),
    "MP3, 44.1 kHz, 64 kbit/s": compressed("mp3", "libmp3lame", 44100, 64),
    "MP3, 16 kHz, 24 kbit/s": compressed("mp3", "libmp3lame", RATE, 24),
}


def through(form: Form, path: Path, folder: Path) -> Audio:
    return as_audio(form(read(path).samples, folder))


@contextmanager
def enrolled(root: Path, form: Form) -> Iterator[tuple[Gallery, Gallery, Gallery]]:
    """A gallery of everybody, and two of half the speakers each."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Gallery(Path(folder, "all.vox"), create=True) as everybody,
        Gallery(Path(folder, "a.vox"), create=True) as even,
        Gallery(Path(folder, "b.vox"), create=True) as odd,
    ):
        for index, voice in enumerate(sorted((root / "enroll").iterdir())):
            recordings = [through(form, path, Path(folder)) for path in sorted(voice.iterdir())]
            addition = everybody.analyse(recordings)
            for gallery in (everybody, odd if index % 2 else even):
                gallery.enroll(voice.name, addition, force=True)
        yield everybody, even, odd


def print_row(label: str, form: Form, root: Path, everybody: Gallery, even: Gallery, odd: Gallery) -> None:
    probes = sorted(root.glob("probe/*/*"))
    right = named = admitted = 0
    with tempfile.TemporaryDirectory() as folder:
        for path in probes:
            name, audio = path.parent.name, through(form, path, Path(folder))
            right += [c.name for c in everybody.identify(audio, top=1).candidates] == [name]
            own, other = (even, odd) if name in even else (odd, even)
            named += own.identify(audio).name == name
            admitted += bool(other.identify(audio))
    shares = (f"{100 * count / len(probes):.1f}" for count in (right, named, admitted))
    print(f"| {label} | {' | '.join(shares)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--set", default="books")
    parser.add_argument("--codecs", action="store_true")
    parser.add_argument("--only", default="", help="a regular expression for the rows")
    args = parser.parse_args()
    root = args.speech / "eval" / args.set
    forms = CODECS if args.codecs else FORMS | LOSSY_FORMS
    forms = {label: form for label, form in forms.items() if re.search(args.only, label)}
    print("| Form | Rank-1 | Named | Strangers |\n|---|---|---|---|")
    if args.codecs:
        for label, form in forms.items():
            with enrolled(root, form) as galleries:
                print_row(label, form, root, *galleries)
    else:
        with enrolled(root, lambda samples, _: Audio(samples, RATE)) as galleries:
            for label, form in forms.items():
                print_row(label, form, root, *galleries)


if __name__ == "__main__":
    main()
