"""Cutting audio into turns: at pauses, at changes of level and at changes of voice.

Importing the package itself loads neither NumPy nor numba.
"""

from collections.abc import Callable
from dataclasses import dataclass

DEFAULT_PAUSE_S = 0.5
MAX_DIARIZED_S = 24 * 3600

# Takes the seconds that are done, and all of them if that is known.
Progress = Callable[[float, float | None], object]


@dataclass(frozen=True, slots=True)
class Turn:
    """A stretch of a recording in which one person speaks."""

    start_s: float
    end_s: float
    name: str | None  # None for a stranger.
    speaker: str  # The name, or a label that stands for one stranger throughout the recording.
