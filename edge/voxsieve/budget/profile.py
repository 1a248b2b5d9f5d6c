"""The cost profile: what each effort takes on this machine, measured once and kept in the user's cache."""

import json
import platform
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray
from platformdirs import user_cache_path

from voxsieve import __version__
from voxsieve.audio.decode import read_demo
from voxsieve.audio.samples import RATE, Audio
from voxsieve.budget.costs import STEP_FRAMES, STEPS, Costs, Curves
from voxsieve.budget.planner import with_steps
from voxsieve.errors import WriteError
from voxsieve.kernels.jit import CPU_NAME
from voxsieve.laps import Pace
from voxsieve.search import majority, query
from voxsieve.search.decision import Verdict
from voxsieve.search.index import Index
from voxsieve.search.query import Effort
from voxsieve.search.rescoring import Probe
from voxsieve.storage.atomic import replacing
from voxsieve_models import DEMO

_RUNS = 5
_CACHES = Path("/sys/devices/system/cpu/cpu0/cache")
_USUAL_CACHE_KIB, _LARGEST_CACHE_KIB = 8 << 10, 48 << 10


def sample_speech(rate: float = RATE, channels: int = 1, dtype: str = "float32") -> Audio:
    """About half a minute of the demo's synthetic speech, in the given form."""
    samples = np.concatenate([read_demo(path).samples for path in sorted(DEMO.glob("enroll/*/*.opus"))])
    samples = soxr.resample(samples, RATE, rate, "LQ") * (1 if np.dtype(dtype).kind == "f" else 30000)
    if np.dtype(dtype).kind == "u" or np.dtype(dtype).itemsize == 1:
        samples = samples / 512 + 64
    return Audio(np.repeat(samples.astype(dtype)[:, None], channels, axis=1), rate)


class CacheFlusher:
    """Empties the CPU's caches, by rewriting more memory than they hold."""

    def __init__(self) -> None:
        sizes_kib = []
        with suppress(OSError, ValueError):
            sizes_kib = [int(path.read_text().strip("K\n")) for path in _CACHES.glob("index*/size")]
        kib = min(max([1024, *sizes_kib]) if sizes_kib else _USUAL_CACHE_KIB, _LARGEST_CACHE_KIB)
        self._words = np.ones(kib * 1024 * 3 // 2 // 8, np.int64)

    def __call__(self) -> None:
        self._words += 1


class _Marks(Pace):
    """Notes the CPU time at which a query asks its questions."""

    def __init__(self) -> None:
        self.times_s, self.frames = [time.thread_time()], 0

    def speech_frames(self, found: int) -> int:
        self.times_s.append(time.thread_time())
        self.frames = found
        return found

    def is_late(self) -> bool:
        self.times_s.append(time.thread_time())
        return False


class Profile:
    """The costs of queries to one index, for audio of one form."""

    def __init__(
        self,
        index: Index,
        form: tuple[float, int, str],
        fresh: bool = False,
        opened: Callable[[], AbstractContextManager[Index]] | None = None,
    ) -> None:
        """`opened` is as `query.answer` takes it, where opening the index has a cost."""
        self._index, self._form, self._opened = index, form, opened or (lambda: nullcontext(index))
        self._speech: Audio | None = None
        machine = __version__, platform.machine(), CPU_NAME
        key = sha256(repr((machine, index.model.templates_id, size_class(index), form)).encode()).hexdigest()
        self._path: Path = user_cache_path("voxsieve", appauthor=False) / f"costs-{key[:16]}.json"
        self._times: dict[str, list[list[list[float]]]] = {}
        if not fresh:
            with suppress(OSError, ValueError, TypeError, AttributeError):
                stored = {k: np.array(v, float) for k, v in json.loads(self._path.read_bytes()).items()}
                shape = len(Costs._fields), len(Curves._fields), len(STEPS)
                sound = (k for k, v in stored.items() if v.shape == shape and ((v > 0) & (v < 1e9)).all())
                self._times = {k: stored[k].tolist() for k in sound}

    def __call__(self, effort: Effort) -> Costs:
        with self._opened() as index:
            index.hold_all(effort.order)  # Then no query under the budget waits for the disk.
        key = repr(effort)
        if key not in self._times:
            flush = CacheFlusher()
            times = np.stack([self._measure(with_steps(effort, steps), flush) for steps in STEPS], axis=-1)
            self._times[key] = np.maximum.accumulate(times, axis=-1).tolist()
            with suppress(OSError, WriteError):  # On a read-only disk each process measures for itself.
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._path) as file:
                    file.write(json.dumps(self._times).encode())
        return Costs(*(Curves(*curves) for curves in self._times[key]))

    def _measure(self, effort: Effort, flush: CacheFlusher) -> NDArray[np.float64]:
        """Cold and warm, one point of each of the `Curves`."""
        self._speech = speech = self._speech or sample_speech(*self._form)
        runs = []
        for run in range(_RUNS + 1):
            clips = [Audio(speech.samples[(2 * run + n) * 7919 :], speech.rate) for n in range(2)]
            flush()
            cold, _, warm = (self._timed(clip, effort) for clip in (clips[0], clips[0], clips[1]))
            if cold and warm:
                runs.append((cold, warm))
        # The first run may have compiled a kernel. A clock with coarse ticks must not give 0.
        return np.maximum(np.median(runs[1:] or runs or np.zeros((1, 2, len(Curves._fields))), axis=0), 1e-3)

    def _timed(self, audio: Audio, effort: Effort) -> list[float] | None:
        index = self._index
        if index.size > index.templates.capacity:
            index.templates.clear()
        marks = _Marks()
        compared: list[tuple[Verdict, Probe]] = []
        query.answer(index.model, audio, self._opened, effort, pace=marks, compared=compared)
        marks.times_s.append(time.thread_time())
        if not compared:
            return None
        verdict, probe = compared[0]
        # The check begins at 2 s of speech, between two of the points, so it counts from the lower one on.
        if index.model.embedder and marks.frames > 3 * STEP_FRAMES:
            with self._opened() as opened:
                majority.holds_for(verdict.names[0], opened, probe)
        before, between, after, check = (1000 * np.diff([*marks.times_s, time.thread_time()])).tolist()
        between *= (effort.speech_frames or 0) / marks.frames  # Pauses in the sample leave it short.
        return [before + between + after, before, between + after, after, check]


def size_class(index: Index) -> tuple[int, bool]:
    """Indexes of one class cost about the same."""
    return round(2 * np.log2(max(index.size, 1))), index.size > index.templates.capacity
