"""Talk that goes on and on with no member in it, as a television's does.

It brings some seven hundred turns an hour, so even one stranger in a hundred would be several false names.
"""

from voxsieve.turns.segmenter import Segment

_BREAK_S = 2.0  # A longer pause ends the talk.
_ENOUGH_S = 8.0  # Of turns without a name.
_MOST_S = 30.0
_NAME_S = 10.0  # A named turn takes back so much. One name may be false, but several mean a conversation.


class Chatter:
    def __init__(self) -> None:
        self._unnamed_s = self._end_s = 0.0

    def includes(self, segment: Segment) -> bool:
        """Whether this turn is more of the same. A voice that rises over it is not."""
        return self._unnamed_s >= _ENOUGH_S and not segment.near and segment.start_s - self._end_s < _BREAK_S

    def add(self, segment: Segment, named: bool) -> None:
        if segment.start_s - self._end_s >= _BREAK_S:
            self._unnamed_s = 0.0
        self._end_s = segment.end_s
        if not segment.near:
            change_s = -_NAME_S if named else segment.end_s - segment.start_s
            self._unnamed_s = min(max(self._unnamed_s + change_s, 0.0), _MOST_S)
