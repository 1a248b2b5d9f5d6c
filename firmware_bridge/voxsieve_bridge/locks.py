"""Finds out whether another process holds the gallery's file.

A `Gallery` waits a minute for that, while a host gives up after seconds. A change that was carried out
after the host had left would be one that nobody was told of.
"""

import sqlite3
from contextlib import closing
from pathlib import Path


def is_held(path: Path, *, to_write: bool, wait_s: float) -> bool:
    """Whether the file is still locked after `wait_s`. Any other fault is for the gallery to report."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", timeout=wait_s, uri=True)) as db:
            db.execute("BEGIN EXCLUSIVE" if to_write else "PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
    return False
