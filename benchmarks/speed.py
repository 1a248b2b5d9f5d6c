"""CPU time of a query and of an enrolment beside the peers, and through the command line, on one thread.

python benchmarks/speed.py SPEECH --campplus ONNX --peer-python PYTHON --bob-python PYTHON
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

import sets
from peers import add_peer_options, open_peers
from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.samples import RATE
from voxsieve.budget.bench import Stopwatch
from voxsieve.budget.profile import CacheFlusher
from voxsieve_train.bulk import enrol
from voxsieve_train.calibration.conditions import COMMAND_S, loudest

BARE_NUMBA = """import numba, numpy
@numba.njit(cache=True)
def total(values):
    return values.sum()
total(numpy.ones(3))
"""
# Runs a command in this process, and prints its peak memory. Users of the runtime alone have no SciPy.
MEASURED = """import sys
sys.modules["scipy"] = None
from voxsieve.cli import main
main(sys.argv[1:])
from voxsieve.budget.bench import peak_memory_mb
import time
print(time.process_time(), peak_memory_mb())
"""


def beside_peers(gallery: Gallery, probes: list[Audio], peers: dict) -> None:
    """Blocks of ours alternate with blocks of theirs, so that all meet the same machine."""
    timed, theirs, flush = Stopwatch(), {name: [] for name in peers}, CacheFlusher()
    for start in range(0, len(probes), 25):
        block = probes[start : start + 25]
        for name, peer in peers.items():
            theirs[name] += [peer.cpu_ms(audio.samples) for audio in block[:3]][1:]
        flush()
        timed("cold", gallery.identify, block[0])
        for audio in block[1:]:
            timed("query", gallery.identify, audio)
    ours = timed.medians_ms()
    sets.header(f"{probes[0].seconds:.1f} s among {len(gallery)}", ["CPU ms", "Times ours"])
    sets.row("voxsieve", [ours["query"], 1.0], 2)
    sets.row("voxsieve, with the caches emptied", [ours["cold"], ""], 2)
    for name, times in theirs.items():
        sets.row(name, [float(np.median(times)), float(np.median(times)) / ours["query"]])
    sets.header("Stage", ["CPU ms"])
    for stage, ms in gallery.bench(probes).stages_ms.items():
        sets.row(stage, [ms], 3)


def other_inputs(gallery: Gallery, speech: np.ndarray, peers: dict, folder: Path) -> None:
    timed, clip = Stopwatch(), speech[: 4 * RATE]
    stereo = np.repeat(soxr.resample(clip, RATE, 44100)[:, None] * 32767, 2, axis=1).astype(np.int16)
    soundfile.write(folder / "clip.wav", clip, RATE)
    inputs = {f"{s} s": Audio(np.resize(speech, s * RATE), RATE) for s in (1, 40, 400)}
    inputs |= {"4 s, 44.1 kHz stereo int16": Audio(stereo, 44100), "4 s WAV file": folder / "clip.wav"}
    for label, source in inputs.items():
        for _ in range(7):
            timed(f"identify {label}", gallery.identify, source)
    for seconds in (30, 300):
        samples = np.resize(speech, seconds * RATE)
        for turn in range(5):
            timed(f"enroll {seconds} s", gallery.enroll, f"new {turn}", Audio(samples, RATE))
            gallery.remove(f"new {turn}")
    sets.header("Call", ["CPU ms"])
    for label, ms in timed.medians_ms().items():
        sets.row(label, [ms], 2)
    if "campplus" in peers:
        sets.row(
            "campplus on 30 s", [min(peers["campplus"].cpu_ms(speech[: 30 * RATE]) for _ in range(3))], 2
        )


def start_up(gallery: Gallery, folder: Path) -> None:
    (folder / "bare.py").write_text(BARE_NUMBA)
    ours = [sys.executable, "-m", "voxsieve"]
    commands = {
        "a bare numba program": [sys.executable, folder / "bare.py"],
        "voxsieve identify": [*ours, "identify", folder / "clip.wav", "--gallery", gallery.path],
        "voxsieve list": [*ours, "list", "--gallery", gallery.path],
        "voxsieve --help": [*ours, "--help"],
    }
    times: dict[str, list[float]] = {label: [] for label in commands}
    for _ in range(8):
        for label, command in commands.items():
            start = time.perf_counter()
            done = subprocess.run(
                command, capture_output=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
            )
            times[label].append(time.perf_counter() - start)
            assert done.returncode < 2, done.stderr
    sets.header("Process, warm cache", ["Wall s"])
    for label, seconds in times.items():
        sets.row(label, [float(np.median(seconds[1:]))], 2)
    sets.header("Process", ["CPU s", "Peak MB"])
    identify = commands["voxsieve identify"][len(ours) :]
    for label, words, cache in (
        ("identify", identify, {}),
        ("identify, compiling", identify, {"NUMBA_CACHE_DIR": str(folder / "first")}),
        ("warm, compiling", ["warm"], {"NUMBA_CACHE_DIR": str(folder / "second")}),
    ):
        printed = subprocess.check_output([sys.executable, "-c", MEASURED, *words], env=os.environ | cache)
        sets.row(label, [float(number) for number in printed.split()[-2:]])


def main() -> None:
    parser = sets.parser(__doc__)
    add_peer_options(parser)
    args = parser.parse_args()
    speakers = list(enrol(model_file.load(args.model), sets.clips(args.speech, "crowd", "enroll"), 1))
    probes = [clip.read() for clip in sets.clips(args.speech, "books", "probe")]
    with tempfile.TemporaryDirectory() as name, open_peers(args) as peers:
        folder, content = Path(name), model_file.content_of(args.model)
        mixed = [probes[i] for i in np.random.default_rng(0).permutation(len(probes))]
        with sets.gallery_of(folder / "five.vox", content, speakers[:5]) as gallery:
            gallery.warm()
            beside_peers(gallery, [Audio(loudest(audio.samples, COMMAND_S), RATE) for audio in mixed], peers)
        with sets.gallery_of(folder / "crowd.vox", content, speakers) as gallery:
            gallery.warm()
            beside_peers(gallery, mixed, peers)
            other_inputs(gallery, np.concatenate([audio.samples for audio in probes[:10]]), peers, folder)
            start_up(gallery, folder)


if __name__ == "__main__":
    main()
