"""The cost profile: what each effort takes on this machine, measured once and kept in the user's cache."""

import json
import platform
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import soxr
from llvmlite.binding import get_host_cpu_name
from platformdirs import user_cache_path

from voxsieve import __version__
from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import RATE, Audio
from voxsieve.budget.planner import LENGTHS_S
from voxsieve.errors import WriteError
from voxsieve.search import query
from voxsieve.search.index import Index
from voxsieve.search.query import Effort
from voxsieve.storage.atomic import replacing
from voxsieve_models import DEMO

_RUNS = 9


def sample_speech(rate: float = RATE, channels: int = 1, dtype: str = "float32") -> Audio:
    """About half a minute of the demo's synthetic speech, in the given form."""
    samples = np.concatenate([read_demo(path).samples for path in sorted(DEMO.glob("enroll/*/*.opus"))])
    samples = soxr.resample(samples, RATE, rate, "LQ") * (1 if np.dtype(dtype).kind == "f" else 30000)
    if np.dtype(dtype).kind == "u" or np.dtype(dtype).itemsize == 1:
        samples = samples / 512 + 64
    return Audio(np.repeat(samples.astype(dtype)[:, None], channels, axis=1), rate)


class Profile:
    """The costs of queries to one index, for audio of one form."""

    def __init__(self, index: Index, form: tuple[float, int, str], fresh: bool = False) -> None:
        self._index, self._form = index, form
        self._speech: Audio | None = None
        machine = __version__, platform.machine(), get_host_cpu_name()
        key = sha256(repr((machine, index.model.templates_id, size_class(index), form)).encode()).hexdigest()[
            :16
        ]
        self._path: Path = user_cache_path("voxsieve", appauthor=False) / f"costs-{key}.json"
        self._times: dict[str, list[float]] = {}
        if not fresh:
            with suppress(OSError, ValueError, TypeError, AttributeError):
                stored = json.loads(self._path.read_bytes()).items()
                self._times = {k: [float(t) for t in v] for k, v in stored if len(v) == len(LENGTHS_S)}

    def __call__(self, effort: Effort) -> list[float]:
        index = self._index
        if index.size <= index.templates.capacity:  # Then no query under the budget waits for the disk.
            index.templates(index.screen.live.nonzero()[0].tolist(), effort.order)
        key = repr(effort)
        if key not in self._times:
            self._times[key] = [self._measure(replace(effort, audio_s=seconds)) for seconds in LENGTHS_S]
            with suppress(OSError, WriteError):  # On a read-only disk each process measures for itself.
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._path) as file:
                    file.write(json.dumps(self._times).encode())
        return self._times[key]

    def _measure(self, effort: Effort) -> float:
        """The CPU time of a query that keeps every frame of its excerpt, in milliseconds."""
        assert effort.audio_s is not None
        index, times, kept = self._index, [], []
        self._speech = speech = self._speech or sample_speech(*self._form)
        for run in range(_RUNS + 1):
            audio = Audio(speech.samples[run * 7919 :], speech.rate)
            if index.size > index.templates.capacity:
                index.templates.clear()
            start = time.thread_time()
            result = query.answer(index.model, audio, lambda: nullcontext(index), effort)
            if result.plan:
                times.append(1000 * (time.thread_time() - start))
                kept.append(result.speech_s / effort.audio_s)
        # The sample has pauses, which cost little. About half of a query grows with the frames that are kept.
        return float(np.median(times[1:] or [0.0])) / min(1.0, float(np.median(kept or [1.0]))) ** 0.5


def size_class(index: Index) -> tuple[int, bool]:
    """Indexes of one class cost about the same."""
    return round(2 * np.log2(max(index.size, 1))), index.size > index.templates.capacity
