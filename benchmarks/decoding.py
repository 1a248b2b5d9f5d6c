"""CPU time and peak memory of reading files, each in a process of its own.

python benchmarks/decoding.py SPEECH

It measures the voxsieve that Python finds, which may be version 0.1.0.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

READ = """import sys, voxsieve
try:
    from voxsieve.audio.decode import read
except ImportError:  # Version 0.1.0.
    from voxsieve.audio import read
for path in sys.argv[1:]: read(path)"""
COMMAND = "import sys; from voxsieve.cli import main; sys.exit(main())"
HOURS = {
    "16 kHz mono WAV": "-ar 16000 -f wav",
    "48 kHz stereo WAV": "-ar 48000 -ac 2 -f wav",
}


def row(label: str, code: str, *words: object, runs: int = 1) -> None:
    usages = []
    for _ in range(runs):
        process = subprocess.Popen([sys.executable, "-c", code, *map(str, words)], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        usages.append(usage)
    seconds = statistics.median(usage.ru_utime + usage.ru_stime for usage in usages)
    print(
        f"| {label} | {seconds:.2f} s | {usage.ru_maxrss / 1024:.0f} MB | {process.returncode} |", flush=True
    )


def ffmpeg(source: Path, options: str, target: Path) -> Path:
    command = ["ffmpeg", "-v", "error", "-y", "-stream_loop", "-1", "-i", source, *options.split(), target]
    subprocess.run(command, check=True)
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    root = parser.parse_args().speech / "eval" / "books"
    probes = sorted(root.glob("probe/*/*"))
    print("| Work | CPU | Memory | Status |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gallery = ["--gallery", folder / "gallery.vox"]
        clip = ffmpeg(probes[0], "-t 4 -ar 16000", folder / "a.wav")
        for words in (["enroll", "a", clip, clip], ["identify", clip]):  # These compile the kernels.
            subprocess.run([sys.executable, "-c", COMMAND, *words, *gallery], capture_output=True, check=True)
        row("`voxsieve identify a.wav`", COMMAND, "identify", clip, *gallery, runs=5)
        row(f"{len(probes)} Opus files of 4 s", READ, *probes, runs=3)
        row(f"{len(probes)} WAV files of 4 s", READ, *[clip] * len(probes), runs=3)
        for label, options in HOURS.items():
            hour = ffmpeg(clip, f"-t 3590 {options}", folder / "hour")
            row(f"`voxsieve identify` on an hour of {label}", COMMAND, "identify", hour, *gallery)
            row("`voxsieve enroll` on it", COMMAND, "enroll", "a", hour, "--replace", *gallery)


if __name__ == "__main__":
    main()
