"""How a query tells a stopwatch that one of its stages has ended."""

from collections.abc import Callable

Lap = Callable[[str], None]


def untimed(stage: str) -> None:
    """The lap of a query that nobody times."""
