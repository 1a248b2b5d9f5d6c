"""Which frames are scored: all, one in N, those that differ enough from the last, or a set number."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from voxsieve.arrays import Floats, Indices, spread
from voxsieve.errors import OptionError
from voxsieve.kernels.jit import kernel
from voxsieve.kernels.memory import empty, zeros
from voxsieve.kernels.simd import LANES, load, store


@dataclass(frozen=True)
class Decimation:
    step: int = 1  # The fixed rate: one frame in this many.
    threshold: float | None = None  # The variable rate.
    most: int = 2**31  # The adaptive rate: at most this many frames, evenly spread.
    automatic: bool = False  # No more frames than are enough for the model.

    def __call__(
        self, frames: Floats, precisions: Floats, enough: int = 2**31
    ) -> tuple[Floats, Floats | None]:
        """The frames to score, and their weights where those differ.

        `precisions` weighs the dimensions in the variable rate's distance.
        """
        runs = None
        if self.step > 1:
            frames = frames[:: self.step].copy()
        if self.threshold is not None:
            kept = _changes(frames, precisions, self.threshold**2)
            frames, runs = frames[kept], np.diff(kept, append=len(frames))
        most = min(self.most, enough) if self.automatic else self.most
        if most < len(frames):
            frames, runs = _spread(frames, most), None if runs is None else runs[spread(most, len(frames))]
        return frames, None if runs is None else (runs / runs.mean()).astype(np.float32)


@lru_cache(64)
def parse(text: str | None) -> Decimation:
    if text is None or text == "none":
        return Decimation(automatic=text is None)
    kind, _, number = text.partition(":")
    try:
        if kind in ("fixed", "adaptive") and 1 <= int(number) < 2**31:
            return Decimation(step=int(number)) if kind == "fixed" else Decimation(most=int(number))
        if kind == "variable" and 0 <= float(number) < 1e9:
            return Decimation(threshold=float(number))
    except ValueError:
        pass
    raise OptionError(
        f"decimate must be none, fixed:N, adaptive:FRAMES (both from 1) or variable:THRESHOLD, not {text!r}"
    )


@kernel
def _spread(frames: Floats, count: int) -> Floats:
    """`frames[spread(count, len(frames))]`, which takes NumPy several times as long."""
    result = empty((count, frames.shape[1]), np.float32)
    for i in range(count):
        for column in range(0, frames.shape[1], LANES):
            store(result, (i, column), load(frames, ((len(frames) // 2 + i * len(frames)) // count, column)))
    return result


@kernel
def _changes(frames: Floats, precisions: Floats, threshold: float) -> Indices:
    """The first frame, and each whose weighted squared distance from the last kept passes `threshold`."""
    kept = zeros((len(frames),), np.intp)
    count = 1
    for t in range(1, len(frames)):
        distance = np.float32(0)
        for d in range(len(precisions)):
            change = frames[t, d] - frames[kept[count - 1], d]
            distance += precisions[d] * change * change
        if distance > threshold:
            kept[count] = t
            count += 1
    return kept[:count]
