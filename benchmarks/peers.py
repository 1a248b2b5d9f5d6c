"""Other speaker recognisers, each run on one thread by the Python of its own environment.

    with Peer("campplus", python="peers/bin/python", onnx="campplus.onnx") as peer:
        embedding, ms = peer.embed(samples), peer.cpu_ms(samples)

Samples are mono, 16 kHz, full scale at 1. This file is also the worker process, so it imports
nothing but NumPy at the top. What each environment needs:

    campplus      onnxruntime, kaldi-native-fbank; an ONNX file from (1, frames, 80) to (1, dimensions)
    sherpa-onnx   sherpa-onnx; the same file, with the metadata that it reads
    resemblyzer   resemblyzer (with --no-deps), torch, librosa, webrtcvad-wheels, setuptools<80
    bob           bob.learn.em, scikit-learn<1.6

The CAM++ file must end as its makers' does, without a ReLU after the last layer: one costs accuracy.
"""

import argparse
import hashlib
import os
import pickle
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

RATE_HZ = 16000
EMBEDDERS = ("sherpa-onnx", "resemblyzer")
TIMED = ("campplus", "resemblyzer", "bob")
ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}

Vector = NDArray[np.float32]
Stages = dict[str, Callable[[Any], Any]]  # The first takes the samples, each other its forerunner's result.


def campplus(onnx: str | Path | None = None) -> Stages:
    """CAM++ on onnxruntime, after 80 Kaldi filter-bank energies with their mean removed."""
    if onnx is None:
        raise FileNotFoundError("no ONNX file was given")
    import kaldi_native_fbank
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, settings, providers=["CPUExecutionProvider"])
    input_name = session.get_inputs()[0].name
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80

    def features(samples: Vector) -> Vector:
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(RATE_HZ, samples.tolist())  # The binding reads a list faster than an array.
        bank.input_finished()
        frames = np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)], np.float32)
        return frames - frames.mean(axis=0)

    return {"features": features, "network": lambda x: session.run(None, {input_name: x[None]})[0][0]}


def sherpa(onnx: str | Path | None = None) -> Stages:
    """CAM++ as its users run it, with sherpa-onnx's own features."""
    if onnx is None:
        raise FileNotFoundError("no ONNX file was given")
    import sherpa_onnx

    settings = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=str(onnx), num_threads=1)
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(settings)

    def features(samples: Vector) -> Any:
        (stream := extractor.create_stream()).accept_waveform(RATE_HZ, samples)
        stream.input_finished()
        return stream

    return {"features": features, "network": extractor.compute}


def resemblyzer() -> Stages:
    """Resemblyzer as its README uses it: set the level and trim silence, then embed."""
    from resemblyzer import VoiceEncoder, preprocess_wav

    return {"preprocess": preprocess_wav, "embed": VoiceEncoder("cpu", verbose=False).embed_utterance}


def bob(gaussians: int = 256, features: int = 48, shortlist: int = 15) -> Stages:
    """The arithmetic of a GMM-UBM query in bob.learn.em, for timing only.

    The models are random, and so are the frames: 100 for each second of the clip, up to 100 s.
    No front end is timed.
    """
    from bob.learn.em import GMMMachine

    random = np.random.default_rng(0)
    pool = random.standard_normal((10_000, features))
    ubm, *speakers = machines = [GMMMachine(gaussians) for _ in range(1 + shortlist)]
    for machine in machines:
        machine.means = random.standard_normal((gaussians, features))
        machine.variances = random.uniform(0.5, 1.5, (gaussians, features))

    def statistics(samples: Vector) -> NDArray[np.float64]:
        frames = pool[: len(samples) * 100 // RATE_HZ]
        ubm.acc_stats(frames)
        return frames

    return {"statistics": statistics, "shortlist": lambda x: [s.log_likelihood(x).mean() for s in speakers]}


_BUILDERS: dict[str, Callable[..., Stages]] = {
    "campplus": campplus,
    "sherpa-onnx": sherpa,
    "resemblyzer": resemblyzer,
    "bob": bob,
}


def run_stages(stages: Stages, samples: Vector) -> tuple[Any, dict[str, float]]:
    """The last stage's result, and each stage's CPU time in milliseconds."""
    value, cpu_ms = samples, {}
    for name, stage in stages.items():
        start = time.process_time()
        value = stage(value)
        cpu_ms[name] = 1e3 * (time.process_time() - start)
    return value, cpu_ms


class EmbeddingCache:
    """One model's embeddings by their samples, each with the CPU time that it took."""

    def __init__(self, path: Path | None) -> None:
        self._db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
        self._db.execute("PRAGMA synchronous = OFF")
        self._db.execute("CREATE TABLE IF NOT EXISTS embeddings (key PRIMARY KEY, vector, cpu_ms)")
        self.saved_ms = 0.0  # What the embeddings that were found here once took.

    def __call__(self, samples: Vector, embed: Callable[[], Any]) -> Vector:
        key = hashlib.sha256(np.asarray(samples, np.float32).tobytes()).digest()
        if row := self._db.execute("SELECT vector, cpu_ms FROM embeddings WHERE key = ?", (key,)).fetchone():
            self.saved_ms += row[1]
            return np.frombuffer(row[0], np.float32)
        start = time.process_time()
        vector = np.array(embed(), np.float32)
        cpu_ms = 1e3 * (time.process_time() - start)
        self._db.execute("REPLACE INTO embeddings VALUES (?, ?, ?)", (key, vector.tobytes(), cpu_ms))
        return vector


class PeerError(Exception):
    """A peer could not start, or failed on a clip."""


class Peer:
    """A worker process that holds one peer. `options` go to the function of that name above.

    The worker has had one clip already, so no timing includes a lazy import or a compilation.
    """

    def __init__(self, name: str, *, python: str | Path = sys.executable, **options: Any) -> None:
        self.name = name
        try:
            self._worker = subprocess.Popen(
                [python, "-W", "ignore", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ONE_THREAD,
            )
        except OSError as error:
            raise PeerError(f"{name}: {error}") from error
        try:
            self._ask((name, options))
            self._run(np.random.default_rng(0).uniform(-0.1, 0.1, 4 * RATE_HZ).astype(np.float32))
        except BaseException:
            self.close()
            raise

    def embed(self, samples: Vector) -> Vector:
        """The clip's embedding, of unit length. That of `bob` means nothing."""
        embedding = np.array(self._run(samples)[0], np.float32)
        return embedding / np.linalg.norm(embedding)

    def stages_ms(self, samples: Vector) -> dict[str, float]:
        """The CPU time of each stage of one call, measured inside the worker."""
        return self._run(samples)[1]

    def cpu_ms(self, samples: Vector) -> float:
        """The CPU time of one call, from samples in memory to the result."""
        return sum(self.stages_ms(samples).values())

    def close(self) -> None:
        self._worker.kill()
        with suppress(ValueError):  # Closed already.
            self._worker.communicate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, samples: Vector) -> tuple[list[float], dict[str, float]]:
        # Arrays travel as bytes and lists, because the two sides may differ in NumPy version.
        return self._ask(np.asarray(samples, np.float32).tobytes())

    def _ask(self, request: object) -> Any:
        assert self._worker.stdin and self._worker.stdout
        try:
            _send(request, self._worker.stdin)
            failure, reply = pickle.load(self._worker.stdout)
        except (EOFError, BrokenPipeError):
            failure = "the worker process ended"
        if failure:
            raise PeerError(f"{self.name}: {failure}")
        return reply


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `open_peers` reads."""
    group = parser.add_argument_group("peers (one that is missing is skipped)")
    group.add_argument("--campplus", type=Path, metavar="ONNX", help="the CAM++ model")
    for option, peers in (("--peer-python", "CAM++ and Resemblyzer"), ("--bob-python", "bob.learn.em")):
        group.add_argument(
            option, default=sys.executable, metavar="PYTHON", help=f"runs {peers} (default: this Python)"
        )


@contextmanager
def open_peers(args: argparse.Namespace, names: Sequence[str] = TIMED) -> Iterator[dict[str, Peer]]:
    """The peers among `names` that start, by name. The others are reported on standard error."""
    options: dict[str, dict[str, Any]] = {
        "campplus": {"python": args.peer_python, "onnx": args.campplus},
        "sherpa-onnx": {"python": args.peer_python, "onnx": args.campplus},
        "resemblyzer": {"python": args.peer_python},
        "bob": {"python": args.bob_python},
    }
    with ExitStack() as stack:
        peers = {}
        for name in names:
            try:
                peers[name] = stack.enter_context(Peer(name, **options[name]))
            except PeerError as error:
                print(f"skipped {error}", file=sys.stderr)
        yield peers


def _send(message: object, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    """Build the peer that the first request names, then run it on each later one."""
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    stages: Stages = {}
    while requests.peek(1):
        request, failure, reply = pickle.load(requests), None, None
        try:
            if stages:
                result, cpu_ms = run_stages(stages, np.frombuffer(request, np.float32))
                reply = np.ravel(result).tolist(), cpu_ms
            else:
                name, options = request
                stages = _BUILDERS[name](**options)
        except Exception as error:
            failure = f"{type(error).__name__}: {error}"
        _send((failure, reply), replies)


if __name__ == "__main__":
    _serve()
