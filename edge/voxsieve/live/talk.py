"""Talk that goes on without a break, as a meeting's or a television's does.

Each of its turns is a chance of a wrong name, and a television brings some seven hundred an hour.
"""

import math

from voxsieve.results import Result
from voxsieve.turns.segmenter import Segment

_BREAK_S = 2.0  # A longer pause ends the talk.
_CONVERSATION_S = 5.0  # Of turns. A command is shorter.
_CHATTER_S = 8.0  # Of turns that are unlikely to be a member's, less those that are likely.
_LIKELY = 0.5  # A confidence.
_MOST_S = 45.0
_IN_CONVERSATION = 0.7  # The margin that about halves the stranger rate.


class Talk:
    def __init__(self) -> None:
        self._turns_s = self._strangers_s = self._end_s = 0.0

    def is_conversation(self, segment: Segment) -> bool:
        """Whether this turn prolongs more talk than a command. A voice that rises over the talk does not."""
        return self._turns_s >= _CONVERSATION_S and self._goes_on(segment) and not segment.near

    def is_chatter(self, segment: Segment) -> bool:
        """Whether it is also long since a member took part."""
        return self._strangers_s >= _CHATTER_S and self.is_conversation(segment)

    def needed_margin(self, segment: Segment) -> float:
        """In log odds. In chatter, the odds on a member fall as the strangers' seconds rise."""
        if self.is_chatter(segment):
            return math.log(self._strangers_s)
        return _IN_CONVERSATION if self.is_conversation(segment) else 0.0

    def add(self, segment: Segment, result: Result) -> None:
        if not self._goes_on(segment):
            self._turns_s = self._strangers_s = 0.0
        self._end_s = segment.end_s
        if not segment.near:
            seconds = segment.end_s - segment.start_s
            likely = any(candidate.confidence >= _LIKELY for candidate in result.candidates)
            self._turns_s += seconds
            self._strangers_s += -seconds if likely else seconds
            self._strangers_s = 0.0 if result else min(max(self._strangers_s, 0.0), _MOST_S)

    def _goes_on(self, segment: Segment) -> bool:
        return segment.start_s - self._end_s < _BREAK_S
