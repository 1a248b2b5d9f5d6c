"""What a large model takes on this machine, measured once and kept in the user's cache."""

import json
import platform
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
from platformdirs import user_cache_path

from voxsieve.arrays import Floats
from voxsieve.audio.samples import RATE
from voxsieve.errors import WriteError
from voxsieve.kernels.jit import CPU_NAME
from voxsieve.storage.atomic import replacing

_LENGTHS_S = (0.5, 1.0, 2.0, 4.0, 8.0)
_RUNS = 3
_HEADROOM = 0.85  # The share of what is left that is planned for. A large model cannot be stopped midway.


@dataclass(frozen=True)
class Cost:
    times_ms: tuple[float, ...]  # At `_LENGTHS_S`.

    def seconds_for(self, budget_ms: float) -> float:
        """The seconds of audio that a budget pays for."""
        return float(
            np.interp(_HEADROOM * budget_ms, np.maximum.accumulate(self.times_ms), _LENGTHS_S, left=0)
        )


def of(model_sha256: str, embed: Callable[[Floats], object]) -> Cost:
    key = sha256(repr((platform.machine(), CPU_NAME, model_sha256)).encode()).hexdigest()[:16]
    path = user_cache_path("voxsieve", appauthor=False) / f"large-{key}.json"
    with suppress(OSError, ValueError, TypeError):
        if len(stored := tuple(map(float, json.loads(path.read_bytes())))) == len(_LENGTHS_S):
            return Cost(stored)
    rng, times = np.random.default_rng(0), []
    for seconds in _LENGTHS_S * _RUNS:
        noise = rng.normal(0, 0.1, int(seconds * RATE)).astype(np.float32)
        start = time.thread_time()
        embed(noise)
        times.append(1000 * (time.thread_time() - start))
    cost = Cost(tuple(np.median(np.reshape(times, (_RUNS, -1)), axis=0).tolist()))
    with suppress(OSError, WriteError):  # On a read-only disk each process measures for itself.
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(json.dumps(cost.times_ms).encode())
    return cost
