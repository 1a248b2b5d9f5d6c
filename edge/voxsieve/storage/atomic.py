"""Writing a file whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from voxsieve.errors import WriteError


def refuse_existing(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise WriteError(f"{path} exists; choose another name, or replace it with --force")


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk.

    A private file is readable by its owner alone; any other follows the umask.
    """
    try:
        with tempfile.TemporaryDirectory(prefix=".voxsieve-", dir=path.parent) as folder:
            partial = Path(folder, "partial")
            descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600 if private else 0o666)
            with os.fdopen(descriptor, "wb") as file:
                yield file
                file.flush()
                os.fsync(descriptor)
            partial.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


def _sync_folder(folder: Path) -> None:
    """Put a renaming on the disk. Windows opens no folder, and some network file systems sync none."""
    with suppress(OSError):  # The file is whole and in its place by now.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
