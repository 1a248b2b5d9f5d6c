"""Progress on standard error: one line that is redrawn on a terminal, and few lines in a log."""

import sys
import time
from typing import Self

from voxsieve.commands.console import note, printable

_LOG_EVERY_S = 5.0


class ProgressLine:
    def __init__(self) -> None:
        self._shown = ""
        self._due = time.monotonic() + _LOG_EVERY_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def clear(self) -> None:
        self._draw("")

    def show(self, text: str) -> None:
        if sys.stderr.isatty():
            self._draw(printable(text))
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + _LOG_EVERY_S
            note(text)

    def _draw(self, text: str) -> None:
        if text != self._shown:
            print(f"\r{text:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = text
