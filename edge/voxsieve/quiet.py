"""Keeps LiteRT's chatter off standard error: it has no setting for that."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def quiet() -> Iterator[None]:
    """It does nothing beside other threads, whose messages it would swallow."""
    with ExitStack() as undo:
        if threading.active_count() == 1:
            with suppress(OSError):  # A daemon may have no standard error.
                saved, null = os.dup(2), os.open(os.devnull, os.O_WRONLY)
                undo.callback(os.close, null)
                undo.callback(os.close, saved)
                undo.callback(os.dup2, saved, 2)
                os.dup2(null, 2)
        yield
