"""A large speaker model in a file of the user's, run by sherpa-onnx. That is imported at first need."""

import hashlib
import os
import subprocess
import sys
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE
from voxsieve.errors import LargeModelError

# A centre is what is kept of some speech: its mean embedding, its mean pitch in Hz, and its seconds.
EMBEDDING, PITCH, SECONDS = slice(-2), -2, -1

_TRIAL = """import sys, numpy
from voxsieve.model.large import Extractor
sys.exit(len(Extractor(sys.argv[1])(numpy.random.default_rng(0).normal(0, 0.1, 16000))) < 4)"""


class Extractor:
    """From samples at `RATE` to a unit vector. Many threads may use it at once."""

    def __init__(self, path: str) -> None:
        import sherpa_onnx

        config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=path, num_threads=1)
        self._path, self._extractor = path, sherpa_onnx.SpeakerEmbeddingExtractor(config)

    def raw(self, samples: Floats) -> list[float]:
        stream = self._extractor.create_stream()
        stream.accept_waveform(RATE, samples)
        stream.input_finished()
        return self._extractor.compute(stream)

    def __call__(self, samples: Floats) -> Floats:
        embedding = np.array(self.raw(samples), np.float32)
        if not np.isfinite(embedding).all():
            raise LargeModelError(f"the large model {self._path} gives values that are not finite")
        return unit(embedding)


def unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + np.float32(1e-12))


def digest(path: Path) -> str:
    """The file's SHA-256. It is read again only once it has changed."""
    try:
        stat = path.stat()
        if not path.is_file():
            raise LargeModelError(f"the large model {path} is not a file")
        return _digest(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LargeModelError(f"cannot read the large model {path}: {cause}") from error


@lru_cache(8)
def _digest(path: Path, state: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(1)
def require_runtime() -> None:
    if find_spec("sherpa_onnx") is None:
        raise LargeModelError("a large model needs sherpa-onnx: pip install 'voxsieve[large]'")


def try_out(path: Path) -> None:
    """Run a new file in another process first: sherpa-onnx ends the one in which it meets a bad file."""
    require_runtime()
    command, environment = (
        [sys.executable, "-P", "-c", _TRIAL, str(path)],
        {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    trial = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | environment
    )
    if trial.returncode:
        cause = " ".join(trial.stderr.decode(errors="replace").strip().splitlines()[-1:])[-200:]
        raise LargeModelError(f"{path} is not a speaker model that sherpa-onnx can run. {cause}".strip())


@lru_cache(2)
def extractor(path: Path, sha256: str) -> Extractor:
    """Galleries with the same file share one copy of it in memory."""
    return Extractor(str(path))
