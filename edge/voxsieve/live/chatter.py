"""Talk that goes on and on with no member in it, as a television's does.

It brings some seven hundred turns an hour, so even one stranger in a hundred would be several false names.
"""

from voxsieve.results import Result
from voxsieve.turns.segmenter import Segment

_BREAK_S = 2.0  # A longer pause ends the talk.
_ENOUGH_S = 8.0  # Of turns that are unlikely to be a member's, less those that are likely.
_LIKELY = 0.5  # A confidence.
_MOST_S = 45.0


class Chatter:
    def __init__(self) -> None:
        self._strangers_s = self._end_s = 0.0

    def includes(self, segment: Segment) -> bool:
        """Whether this turn is more of the same. A voice that rises over it is not."""
        return (
            self._strangers_s >= _ENOUGH_S and not segment.near and segment.start_s - self._end_s < _BREAK_S
        )

    def add(self, segment: Segment, result: Result) -> None:
        if segment.start_s - self._end_s >= _BREAK_S or (result and not segment.near):
            self._strangers_s = 0.0
        self._end_s = segment.end_s
        if not segment.near:
            likely = any(candidate.confidence >= _LIKELY for candidate in result.candidates)
            change_s = (segment.end_s - segment.start_s) * (-1 if likely else 1)
            self._strangers_s = min(max(self._strangers_s + change_s, 0.0), _MOST_S)
