"""What happens between the stages of a query: a stopwatch is told, and a deadline is asked."""

from collections.abc import Callable

Lap = Callable[[str], None]


def untimed(stage: str) -> None:
    """The lap of a query that nobody times."""


class Pace:
    """Says between a query's stages how much of the planned work there is time for. This one allows all."""

    def speech_frames(self, found: int) -> int:
        """After speech detection: how many of the frames to go on with."""
        return found

    def is_late(self) -> bool:
        """After the embedder: whether the GMM must make do with the fewest frames."""
        return False


UNHURRIED = Pace()
