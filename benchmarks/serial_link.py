"""Measures the serial link: time on a simulated line, and what each codec costs in accuracy.

python benchmarks/serial_link.py SPEECH time
python benchmarks/serial_link.py SPEECH codecs

The gallery holds the speakers of `books`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import sets
from voxsieve import Audio, Gallery, model_file
from voxsieve.audio.samples import RATE
from voxsieve_bridge import Client
from voxsieve_bridge.codec import Decoder, encode
from voxsieve_bridge.protocol import CODECS
from voxsieve_bridge.simulation import SimulatedLine
from voxsieve_train.bulk import enrol

BRIDGE = str(Path(sys.executable).parent / "voxsieve-bridge")
LINES = [  # Baud, codec, latency each way in seconds, share of faulty frames.
    (115200, "opus", 0.0, 0.0),
    (115200, "opus", 0.016, 0.0),
    (115200, "opus", 0.0, 0.05),
    (115200, "adpcm", 0.0, 0.0),
    (115200, "ulaw", 0.0, 0.0),
    (921600, "opus", 0.0, 0.0),
]


@contextmanager
def _served(path: Path, line: SimulatedLine) -> Iterator[None]:
    command = [BRIDGE, "serve", "--port", line.board_port, "--gallery", str(path), "--allow-changes"]
    with line, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            assert service.stderr
            if not any(row.startswith("ready") for row in service.stderr):
                sys.exit("the service did not start")
            yield
        finally:
            service.terminate()


def _median_s(call: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = time.monotonic()
        call()
        return time.monotonic() - began

    return statistics.median(once() for _ in range(runs))


def timing(gallery: Gallery, path: Path, speech: Path) -> None:
    """From the call, which is before the first byte, to the result with its candidates."""
    file = min(speech.glob("eval/books/probe/*/*"))
    audio = Audio(np.resize(sets.clips(speech, "books", "probe")[0].read().samples, 4 * RATE), RATE)
    print("| Baud | Codec | Latency | Faulty frames | A 4 s clip, median of 3 |")
    for baud, codec, latency_s, fault_rate in LINES:
        line = SimulatedLine(baud=baud, latency_s=latency_s, fault_rate=fault_rate)
        with _served(path, line), Client(line.host_port, baud=baud, codec=codec) as client:
            seconds = _median_s(lambda: client.identify(audio), 3)
        print(f"| {baud} | {codec} | {latency_s * 1000:.0f} ms | {fault_rate:.0%} | {seconds:.2f} s |")
    line = SimulatedLine(baud=115200)
    with _served(path, line):
        with Client(line.host_port) as client:
            print(f"Client.info: {_median_s(client.info, 21) * 1000:.1f} ms")
            print(f"Client.names, {len(gallery)} speakers: {_median_s(client.names, 5) * 1000:.0f} ms")
            name = gallery.names()[0]
            client.identify(audio)
            changes = {
                "confirm": lambda: client.confirm(None, name),
                "undo": lambda: client.undo(name),
                "rename": lambda: client.rename(name, "another name"),
            }
            for label, change in changes.items():
                print(f"Client.{label}: {_median_s(change, 1) * 1000:.0f} ms")
        for arguments in (["info"], ["identify", str(file)]):
            command = [BRIDGE, *arguments, "--port", line.host_port]
            seconds = _median_s(lambda: subprocess.run(command, stdout=subprocess.DEVNULL), 3)  # noqa: B023
            print(f"voxsieve-bridge {arguments[0]}, the whole process: {seconds:.2f} s")


def codecs(gallery: Gallery, path: Path, speech: Path) -> None:
    """The speakers are enrolled from files, and the probes pass through the codec."""
    labelled = [(clip.speaker, clip.read().samples) for clip in sets.clips(speech, "books", "probe")]
    print("| Probes | Rank-1 | Named |")
    for codec in ("as files", *CODECS):
        results = []
        for name, samples in labelled:
            if source := CODECS.get(codec):
                audio = Audio(
                    np.frombuffer(Decoder(source, RATE).decode(b"".join(encode(samples, source))), "<i2"),
                    RATE,
                )
            else:
                audio = Audio(samples, RATE)
            result = gallery.identify(audio)
            results.append(([each.name for each in result.candidates[:1]] == [name], result.name == name))
        rank_1, named = np.mean(results, axis=0)
        print(f"| {codec} | {rank_1:.1%} | {named:.1%} |")


def main() -> None:
    measures = {"time": timing, "codecs": codecs}
    parser = sets.parser(__doc__)
    parser.add_argument("measure", choices=measures)
    args = parser.parse_args()
    speakers = enrol(model_file.load(args.model), sets.clips(args.speech, "books", "enroll"), 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        sets.gallery_of(Path(folder, "books.vox"), model_file.content_of(args.model), speakers) as gallery,
    ):
        measures[args.measure](gallery, gallery.path, args.speech)


if __name__ == "__main__":
    main()
