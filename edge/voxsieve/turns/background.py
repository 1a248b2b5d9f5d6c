"""Talk that goes on in the background, such as a television's, and the near voice that rises over it."""

from collections import deque

# Counts are of frames of 20 ms.
_MEMORY_FRAMES = 400  # Of sound.
_LEAST_FRAMES = 40  # Less sound is no background.
_BREAK_FRAMES = 75  # After so much quiet, the background has stopped.
_ONSET_FRAMES = 25  # The newest sound may be the start of a near voice, so it does not count yet.
_RISE_FRAMES = 5  # So many of those must be `_RISE_DB` over the background.
_RISE_DB = 6.0
_LOUD_SHARE = 0.1  # The background's level is that which this share of its frames pass.
_REFRESH_FRAMES = 10
_SOFT_DB = 1.0


class Background:
    def __init__(self) -> None:
        self.level_db = float("inf")
        self._levels: deque[float] = deque(maxlen=_MEMORY_FRAMES)
        self._onset: deque[tuple[int, float]] = deque()  # Places and levels.
        self._heard = 0  # The place of the last sound.
        self._due = 0  # Where `level_db` is next worked out.

    def rise(self, place: int, level_db: float) -> int | None:
        """Take a frame of sound. If a near voice has now shown itself, return the place where it began."""
        onset = self._onset
        if place - self._heard > _BREAK_FRAMES:
            self._levels.clear()
            onset.clear()
            self._due = place
        self._heard = place
        onset.append((place, level_db))
        while onset[0][0] <= place - _ONSET_FRAMES:
            self._levels.append(onset.popleft()[1])
        if place >= self._due:
            self._due, count = place + _REFRESH_FRAMES, len(self._levels)
            self.level_db = (
                sorted(self._levels)[-int(_LOUD_SHARE * count)] if count >= _LEAST_FRAMES else float("inf")
            )
        loud_db = self.level_db + _RISE_DB
        if level_db <= loud_db or sum(level > loud_db for _, level in onset) < _RISE_FRAMES:
            return None
        began = next(at for at, level in onset if level > self.level_db + _SOFT_DB)
        onset.clear()
        return began

    def resume(self, place: int) -> None:
        """The near voice has ended. The background is taken to have gone on beneath it."""
        self._heard = place
