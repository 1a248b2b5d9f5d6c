"""Rank-1 and strangers on real speech, with the probes in each form that people have audio in.

Named and strangers are for two galleries of half the speakers each.

python benchmarks/audio_forms.py SPEECH
"""

import argparse
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
import soxr

from voxsieve import Audio, Gallery
from voxsieve.arrays import Floats
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE
from voxsieve.audio.sources import Source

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--set", default="books")
    args = parser.parse_args()
    root = args.speech / "eval" / args.set
    voices = sorted((root / "enroll").iterdir())
    probes = [(path.parent.name, read(path).samples) for path in sorted(root.glob("probe/*/*"))]
    with (
        tempfile.TemporaryDirectory() as folder,
        Gallery(Path(folder, "all.vox"), create=True) as everybody,
        Gallery(Path(folder, "a.vox"), create=True) as even,
        Gallery(Path(folder, "b.vox"), create=True) as odd,
    ):
        for index, voice in enumerate(voices):
            for gallery in (everybody, odd if index % 2 else even):
                gallery.enroll(voice.name, sorted(voice.iterdir()))
        print("| Form | Rank-1 | Named | Strangers |\n|---|---|---|---|")
        for label, form in (FORMS | LOSSY_FORMS).items():
            right = named = admitted = 0
            for name, samples in probes:
                source = form(samples, Path(folder))
                audio = source if isinstance(source, Audio) else read(source)
                right += [c.name for c in everybody.identify(audio, top=1).candidates] == [name]
                own, other = (even, odd) if name in even else (odd, even)
                named += own.identify(audio).name == name
                admitted += bool(other.identify(audio))
            shares = (f"{100 * count / len(probes):.1f}" for count in (right, named, admitted))
            print(f"| {label} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
