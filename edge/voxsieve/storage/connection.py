"""An SQLite connection that follows its path: after `cp`, `mv` or `rm`, it uses the file that is there."""

import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from voxsieve.errors import GalleryError

_WAIT_S = 60  # For another process's change.
_CACHE_KIB = 256  # The index caches what queries read.
_READ = ("BEGIN",)
_WRITE = ("PRAGMA synchronous = EXTRA", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE")
# Two changes within one tick of a file system's clock leave the same time. FAT's tick is the longest.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_500_000_000


def exists(path: Path) -> bool:
    """An empty file is what a creation leaves when it is cut short, and counts as none."""
    return os.path.exists(path) and (not path.is_file() or path.stat().st_size > 0)  # noqa: PTH110


class Connection:
    def __init__(self, path: Path, create: bool) -> None:
        self.path, self._absolute = path, path.absolute()
        self._db: sqlite3.Connection | None = None
        self._seen: object = None  # The file's identity and times when `_db` was opened.
        self._openings, self._closed = 0, False
        try:
            if create and not exists(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(0o600)
                path.chmod(0o600)
            elif not exists(path):
                raise self.missing()
        except (OSError, ValueError) as error:
            raise self._unopened(error) from error

    def close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
        self._db = self._seen = None

    def _found(self) -> tuple[int, ...]:
        stat = self._absolute.stat()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def follow(self) -> sqlite3.Connection:
        """Connect afresh if anything has touched the file. SQLite notices only the changes that it made."""
        if self._closed:
            raise GalleryError(f"the gallery {self.path} has been closed")
        try:
            now_ns, found = time.time_ns(), self._found()
            if self._db and found == self._seen:
                return self._db
            self._disconnect()
            if not self._absolute.is_file():
                raise self.foreign()
            uri = f"{self._absolute.as_uri()}?mode=rw"
            self._db = sqlite3.connect(
                uri, timeout=_WAIT_S, isolation_level=None, check_same_thread=False, uri=True
            )
        except FileNotFoundError:
            self._disconnect()
            raise GalleryError(f"the gallery {self.path} is gone") from None
        except (OSError, ValueError, sqlite3.Error) as error:
            raise self._unopened(error) from error
        self._openings += 1
        self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        if all(abs(now_ns - ns) > (_TICK_NS if ns % 10**7 else _COARSE_TICK_NS) for ns in found[-2:]):
            self._seen = found
        return self._db

    def transaction(
        self, write: bool, begun: Callable[[], None], ending: Callable[[], None]
    ) -> "Transaction":
        """`begun` runs first inside it, and `ending` last, unless it has failed."""
        return Transaction(self, _WRITE if write else _READ, begun, ending)

    def execute(self, sql: str, *values: object) -> sqlite3.Cursor:
        assert self._db, "outside a transaction"
        return self._db.execute(sql, values)

    def one(self, sql: str, *values: object) -> object:
        """The first value that a statement gives, or None."""
        row = self.execute(sql, *values).fetchone()
        return row and row[0]

    def is_untouched(self, stamp: tuple[int, object]) -> bool:
        """Whether nothing can have changed the file since that `stamp`. It needs no transaction."""
        try:
            return stamp[0] == self._openings and self._found() == self._seen
        except OSError:
            return False

    def stamp(self) -> tuple[int, object]:
        """Differs once anybody else has changed or replaced the file."""
        return self._openings, self.one("PRAGMA data_version")

    def missing(self) -> GalleryError:
        return GalleryError(f"there is no gallery at {self.path}; enrol a speaker to make one")

    def foreign(self) -> GalleryError:
        return GalleryError(f"{self.path} is not a voxsieve gallery")

    def damaged(self, cause: str) -> GalleryError:
        return GalleryError(f"the gallery {self.path} is damaged: {cause}")

    def _unopened(self, error: Exception) -> GalleryError:
        return GalleryError(f"cannot open {self.path}: {getattr(error, 'strerror', None) or error}")

    def explained(self, error: Exception) -> GalleryError:
        """SQLite's error, with its cause in the user's terms."""
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return self.foreign()
        if code in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT):
            return self.damaged(str(error))
        journal, no_access = f"{self._absolute}-journal", (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
        if code in (*no_access, sqlite3.SQLITE_IOERR) and os.path.exists(journal):  # noqa: PTH110
            return GalleryError(
                f"a change to {self.path} was cut short, and taking it back needs write access: run "
                "`voxsieve list` on it once as a user who may write to it and its folder, and do not delete "
                f"{self.path.name}-journal ({error})"
            )
        if code == sqlite3.SQLITE_READONLY:
            return GalleryError(f"cannot change the gallery {self.path}: it or its folder is read-only")
        return GalleryError(f"cannot use the gallery {self.path}: {error}")


class Transaction:
    """Commits or rolls back. A class, since every query pays for one and a generator costs more."""

    def __init__(
        self,
        connection: Connection,
        opening: tuple[str, ...],
        begun: Callable[[], None],
        ending: Callable[[], None],
    ) -> None:
        self._connection, self._opening, self._begun, self._ending = connection, opening, begun, ending
        self._db: sqlite3.Connection | None = None

    def __enter__(self) -> None:
        try:
            self._db = self._connection.follow()
            for statement in self._opening:
                self._db.execute(statement)
            self._begun()
        except BaseException as error:
            self._fail(error)
            raise

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error:
            return self._fail(error)
        assert self._db
        try:
            self._ending()
            self._db.commit()
        except BaseException as failure:
            self._fail(failure)
            raise

    def _fail(self, error: BaseException) -> None:
        try:
            if self._db:
                self._db.rollback()
        except sqlite3.Error:  # Closing rolls back too, or leaves the journal to the next reader.
            self._connection._disconnect()
        if isinstance(error, sqlite3.Error | UnicodeDecodeError):
            raise self._connection.explained(error) from error
