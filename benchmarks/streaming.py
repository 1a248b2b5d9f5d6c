"""Measures live audio: accuracy on a stream, memory over a day, and the cost of an empty room.

python benchmarks/streaming.py accuracy SET NOISE...   SET holds enroll/ and probe/; NOISE is a recording
python benchmarks/streaming.py day SET
python benchmarks/streaming.py idle SET [--device DEVICE]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from voxsieve import Audio, Gallery, Listener, Utterance
from voxsieve.arrays import Floats
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono
from voxsieve.results import Result

SPEECH_RMS = 0.05
NOISE_DB = 20  # Under the speech.
GAP_S = (1.5, 3.0)
Span = tuple[int, int]


@contextmanager
def enrolled(corpus: Path) -> Iterator[tuple[Gallery, Path]]:
    """A temporary gallery of the set's speakers, and its path."""
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "set.vox"), create=True) as gallery:
        for speaker in sorted((corpus / "enroll").iterdir()):
            gallery.enroll(speaker.name, sorted(speaker.iterdir()))
        gallery.warm()
        yield gallery, Path(folder, "set.vox")


def probes(corpus: Path) -> list[tuple[str, Floats]]:
    return [(path.parent.name, to_mono(read(path))) for path in sorted((corpus / "probe").glob("*/*"))]


def right(result: Result, name: str) -> bool:
    return bool(result.candidates) and result.candidates[0].name == name


def _laid_out(clips: list[Floats]) -> tuple[Floats, list[Span]]:
    """The clips with silence between them, each at its own level within ±3 dB; and where they lie."""
    chance = np.random.default_rng(0)
    parts, spans, end = [], [], 0
    for clip in clips:
        gap = round(chance.uniform(*GAP_S) * RATE)
        parts += [
            np.zeros(gap, np.float32),
            clip * np.float32(SPEECH_RMS * 10 ** chance.uniform(-0.15, 0.15) / clip.std()),
        ]
        spans.append((end + gap, end := end + gap + len(clip)))
    return np.concatenate([*parts, np.zeros(2 * RATE, np.float32)]), spans


def _listen(gallery: Gallery, samples: Floats, size: int) -> list[Utterance]:
    return list(Listener(gallery).listen(samples[at : at + size] for at in range(0, len(samples), size)))


def _matched(heard: list[Utterance], spans: list[Span]) -> list[Utterance | None]:
    """For each clip, the utterance that covers at least half of it and touches no other."""
    found = RATE * np.array([(each.start_s, each.end_s) for each in heard])
    starts, ends = np.array(spans).T
    overlap = np.minimum(found[:, 1:], ends) - np.maximum(found[:, :1], starts)
    overlap[(overlap > 0).sum(axis=1) > 1] = 0
    covered = overlap.max(axis=0) >= (ends - starts) / 2
    return [
        heard[best] if enough else None for best, enough in zip(overlap.argmax(axis=0), covered, strict=True)
    ]


def accuracy(gallery: Gallery, path: Path, args: argparse.Namespace) -> None:
    """A clip that is not found counts as wrong. "As files" are the same samples, cut where the clips lie."""
    labelled = probes(args.set)
    order = np.random.default_rng(0).permutation(len(labelled))
    names = [labelled[at][0] for at in order]
    speech, spans = _laid_out([labelled[at][1] for at in order])
    pauses = np.ones(len(speech), np.float32)
    for start, end in spans:
        pauses[start:end] = 0
    print(
        f"{len(names)} clips in {len(speech) / RATE / 60:.0f} minutes; noise {NOISE_DB} dB under the speech"
    )
    print("| Noise | Where | Found | Further utterances | Rank-1, stream | Rank-1, as files |")
    for source in args.noise:
        noise = to_mono(read(source))
        noise = np.resize(noise * np.float32(SPEECH_RMS * 10 ** (-NOISE_DB / 20) / noise.std()), len(speech))
        for where, samples in (("in the pauses", speech + noise * pauses), ("throughout", speech + noise)):
            heard = _listen(gallery, samples, 1600)
            matched = _matched(heard, spans)
            found = sum(each is not None for each in matched)
            streamed = [
                each is not None and right(each.result, name)
                for each, name in zip(matched, names, strict=True)
            ]
            files = [
                right(gallery.identify(Audio(samples[a:b], RATE)), name)
                for (a, b), name in zip(spans, names, strict=True)
            ]
            print(
                f"| {source.stem} | {where} | {found / len(names):.1%} | {len(heard) - found} "
                f"| {np.mean(streamed):.1%} | {np.mean(files):.1%} |"
            )
    for size in (97, 16001, len(samples)):
        print(
            f"chunks of {size} samples give the same utterances: {_listen(gallery, samples, size) == heard}"
        )


def _resident_mb() -> float:
    return (
        next(
            int(row.split()[1])
            for row in Path("/proc/self/status").read_text().splitlines()
            if "VmRSS" in row
        )
        / 1024
    )


def day(gallery: Gallery, path: Path, args: argparse.Namespace) -> None:
    """The probes over faint hiss, round and round for 24 hours, in chunks of 0.1 s."""
    samples, _ = _laid_out([clip for _, clip in probes(args.set)])
    samples += np.random.default_rng(0).standard_normal(len(samples), np.float32) / 1000
    chunks = samples[: len(samples) // 1600 * 1600].reshape(-1, 1600)
    listener, count, began = Listener(gallery), 0, time.process_time()
    for hour in range(1, 25):
        count += sum(
            len(listener.feed(chunks[at % len(chunks)])) for at in range((hour - 1) * 36000, hour * 36000)
        )
        if hour in (1, 2, 6, 12, 24):
            print(f"after {hour} h: {count} utterances, {_resident_mb():.1f} MB resident")
    print(f"CPU: {(time.process_time() - began) / 86400:.3%} of the audio's length")


def _cpu_s(process: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process}/task").glob("*/schedstat"))
        / 1e9
    )


def _in_real_time(path: Path, seconds: int, arguments: list[str], period: bytes) -> float:
    """The share of a core that `voxsieve listen` takes, given `period` eight times a second as by arecord."""
    command = [str(Path(sys.executable).parent / "voxsieve"), "listen", "--gallery", str(path), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        assert process.stdin and process.stderr
        process.stdin.write(period)
        if not (said := process.stderr.readline()).startswith(b"listening"):
            sys.exit(said.decode())
        for span_s in (4, seconds):  # The first lets the device start.
            began, cpu_s = time.monotonic(), _cpu_s(process.pid)
            for tick in range(1, 8 * span_s + 1):
                process.stdin.write(period)
                time.sleep(max(0, began + tick / 8 - time.monotonic()))
        share = (_cpu_s(process.pid) - cpu_s) / (time.monotonic() - began)
        process.terminate()
    return share


def idle(gallery: Gallery, path: Path, args: argparse.Namespace) -> None:
    """An empty room is white noise at -60 dBFS."""
    for rate, channels, chunk_s in ((RATE, 1, 0.1), (RATE, 1, 0.01), (48000, 2, 0.1)):
        room = (
            np.random.default_rng(0)
            .normal(0, 33, (round(60 / chunk_s), round(rate * chunk_s), channels))
            .astype(np.int16)
        )
        listener, began = Listener(gallery, rate, channels), time.process_time()
        count = sum(len(listener.feed(chunk)) for _ in range(10) for chunk in room)
        share = (time.process_time() - began) / 600
        form = f"{channels} × {rate} Hz in chunks of {chunk_s} s"
        print(f"Listener, {form}, unpaced: {share:.4%} of a core; {count} utterances")
    period = np.random.default_rng(0).normal(0, 33, RATE // 8).astype("<i2").tobytes()
    print(f"voxsieve listen -, in real time: {_in_real_time(path, 20, ['-'], period):.4%} of a core")
    if args.device:
        share = _in_real_time(path, 20, ["--device", args.device], b"")
        print(f"voxsieve listen --device {args.device}, in real time: {share:.4%} of a core")


def main() -> None:
    measures = {"accuracy": accuracy, "day": day, "idle": idle}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("set", type=Path)
    parser.add_argument("noise", type=Path, nargs="*")
    parser.add_argument("--device", help="idle: also listen to this microphone, in a quiet room")
    args = parser.parse_args()
    if args.measure == "accuracy" and not args.noise:
        parser.error("accuracy needs at least one recording of noise")
    with enrolled(args.set) as (gallery, path):
        measures[args.measure](gallery, path, args)


if __name__ == "__main__":
    main()
