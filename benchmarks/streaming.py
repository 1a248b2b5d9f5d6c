"""Live audio: memory over a day, and the cost of an empty room. `turns.py` measures its accuracy.

python benchmarks/streaming.py day SET                     SET holds enroll/ and probe/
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

import scenes
from voxsieve import Gallery, Listener
from voxsieve.audio.decode import read
from voxsieve.audio.samples import RATE, to_mono


@contextmanager
def enrolled(corpus: Path) -> Iterator[tuple[Gallery, Path]]:
    """A temporary gallery of five of the set's speakers, and its path."""
    with tempfile.TemporaryDirectory() as folder, Gallery(Path(folder, "set.vox"), create=True) as gallery:
        for speaker in sorted((corpus / "enroll").iterdir())[:5]:
            gallery.enroll(speaker.name, sorted(speaker.iterdir()))
        gallery.warm()
        yield gallery, Path(folder, "set.vox")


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
    """The probes over faint hiss, round and round for 24 hours or --hours, in chunks of 0.1 s."""
    probes = [to_mono(read(path)) for path in sorted(args.set.glob("probe/*/*"))[::4]]
    samples = scenes.commands({"": probes}, np.random.default_rng(0)).samples
    chunks = samples[: len(samples) // 1600 * 1600].reshape(-1, 1600)
    listener, count, began = Listener(gallery), 0, time.process_time()
    for hour in range(1, args.hours + 1):
        count += sum(
            len(listener.feed(chunks[at % len(chunks)])) for at in range((hour - 1) * 36000, hour * 36000)
        )
        if hour in (1, 2, 6, 12, args.hours):
            print(f"after {hour} h: {count} utterances, {_resident_mb():.1f} MB resident")
    print(f"CPU: {(time.process_time() - began) / 3600 / args.hours:.3%} of the audio's length")


def _cpu_s(process: int) -> float:
    return (
        sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process}/task").glob("*/schedstat"))
        / 1e9
    )


def _in_real_time(path: Path, seconds: int, arguments: list[str], period: bytes) -> float:
    """The share of a core that `voxsieve listen` takes, given `period` eight times a second as by arecord."""
    command = [sys.executable, "-m", "voxsieve", "listen", "--gallery", str(path), *arguments]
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
    measures = {"day": day, "idle": idle}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("set", type=Path)
    parser.add_argument("--hours", type=int, default=24)
    parser.add_argument("--device", help="idle: also listen to this microphone, in a quiet room")
    args = parser.parse_args()
    with enrolled(args.set) as (gallery, path):
        measures[args.measure](gallery, path, args)


if __name__ == "__main__":
    main()
