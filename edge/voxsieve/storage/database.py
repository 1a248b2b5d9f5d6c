"""The gallery's SQLite file. It stores bytes, and knows nothing of what they mean.

Each speaker has a slot. A slot's name, bits and template are blobs of a fixed size that are only ever
overwritten in place: SQLite then never moves them, so it leaves no stale copy behind a removal.
"""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from voxsieve.errors import FormatError, GalleryError, UnknownSpeakerError
from voxsieve.names import MAX_NAME_BYTES
from voxsieve.storage.npz import check_version

VERSION = 1
MAX_SPEAKERS = 1_000_000
_APPLICATION = int.from_bytes(b"VOXS", "big")
_BLOBS = ("names", "screens", "templates")
_SCHEMA = (
    "CREATE TABLE model (content BLOB NOT NULL)",
    "CREATE TABLE site (content BLOB NOT NULL)",
    # `key` is the low half of the name's CRC-32, and NULL in an empty slot. `revision` counts all changes.
    "CREATE TABLE slots (slot INTEGER PRIMARY KEY, key INTEGER, revision INTEGER NOT NULL, speech_s REAL)",
    "CREATE INDEX slots_by_key ON slots (key)",
    "CREATE INDEX slots_by_revision ON slots (revision)",
    *(f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, content BLOB NOT NULL)" for table in _BLOBS),
    "CREATE VIEW speakers AS SELECT slot, key, speech_s, content FROM slots LEFT JOIN names USING (slot)"
    " WHERE key IS NOT NULL",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)
_WAIT_S = 60  # For another process's change.
_BATCH = 64
_CACHE_KIB = 256  # The roster caches what queries read.


def _key(name: str) -> int:
    return zlib.crc32(name.encode()) & 0xFFFF


def _sealed(slot: int, content: bytes) -> bytes:
    return content + zlib.crc32(content, slot).to_bytes(4, "little")


def exists(path: Path) -> bool:
    """An empty file is what a creation leaves when it is cut short, and counts as none."""
    return os.path.exists(path) and (not path.is_file() or path.stat().st_size > 0)  # noqa: PTH110


class Store:
    """Use every method inside `reading` or `writing`, from one thread at a time."""

    def __init__(self, path: Path, create: bool = False) -> None:
        self.path = path
        try:
            if create and not exists(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                path.touch(0o600)
                path.chmod(0o600)
            elif not exists(path):
                raise GalleryError(f"there is no gallery at {path}; enrol a speaker to make one")
            if not path.is_file():
                raise GalleryError(f"{path} is not a voxsieve gallery")
            uri = f"{path.absolute().as_uri()}?mode=rw"
            self._db = sqlite3.connect(
                uri, timeout=_WAIT_S, isolation_level=None, check_same_thread=False, uri=True
            )
        except (OSError, ValueError, sqlite3.Error) as error:
            raise GalleryError(f"cannot open {path}: {getattr(error, 'strerror', None) or error}") from error

    def close(self) -> None:
        self._db.close()

    def reading(self) -> "_Transaction":
        return _Transaction(self, self._db, "BEGIN")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with _Transaction(
            self, self._db, "PRAGMA synchronous = EXTRA", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE"
        ):
            yield

    def _one(self, sql: str, *values: object) -> object:
        row = self._db.execute(sql, values).fetchone()
        return row and row[0]

    def _number(self, sql: str) -> int:
        number = self._one(sql) or 0
        if not isinstance(number, int):
            raise self.damaged("a counter is not a number")
        return number

    def damaged(self, cause: str) -> GalleryError:
        return GalleryError(f"the gallery {self.path} is damaged: {cause}")

    def is_blank(self) -> bool:
        return not self._one("SELECT count(*) FROM sqlite_master") and not self._one("PRAGMA application_id")

    def initialise(self, model: bytes) -> None:
        for statement in _SCHEMA:
            self._db.execute(statement)
        self._db.execute("INSERT INTO model VALUES (?)", (model,))
        self._db.execute("INSERT INTO site VALUES (?)", (_sealed(0, b"0.0"),))

    def check(self) -> None:
        self._db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        if self._one("PRAGMA application_id") != _APPLICATION:
            raise GalleryError(f"{self.path} is not a voxsieve gallery")
        try:
            check_version(f"the gallery {self.path}", self._number("PRAGMA user_version"), VERSION)
        except FormatError as error:
            raise GalleryError(str(error)) from error

    def _opened(self, slot: int, blob: object, what: str) -> bytes:
        if not isinstance(blob, bytes) or zlib.crc32(blob[:-4], slot).to_bytes(4, "little") != blob[-4:]:
            raise self.damaged(f"{what} fails its checksum")
        return blob[:-4]

    def _name(self, slot: int, blob: object) -> str:
        return self._opened(slot, blob, "a name").rstrip(b"\0").decode()

    def model(self) -> bytes:
        content = self._one("SELECT content FROM model")
        if not isinstance(content, bytes):
            raise self.damaged("it has no model")
        return content

    def site_offset(self) -> float:
        return float(self._opened(0, self._one("SELECT content FROM site"), "the calibration"))

    def set_site_offset(self, offset: float) -> None:
        self._db.execute("UPDATE site SET content = ?", (_sealed(0, repr(float(offset)).encode()),))

    def stamp(self) -> tuple[object, int]:
        """Differs after any change, by this connection or another."""
        return self._one("PRAGMA data_version"), self._db.total_changes

    def count(self) -> int:
        return self._number("SELECT count(key) FROM slots")

    def slots(self) -> int:
        """The number of slots, empty ones included."""
        slots = self._number("SELECT max(slot) + 1 FROM slots")
        if slots > min(MAX_SPEAKERS, self._number("PRAGMA page_count") * 1024):
            raise self.damaged("it claims too many speakers")
        return slots

    def revision(self) -> int:
        return self._number("SELECT max(revision) FROM slots")

    def speakers(self) -> list[tuple[str, int, float]]:
        """Each speaker's name, slot and seconds of speech, sorted by name."""
        rows = self._db.execute("SELECT slot, content, speech_s + 0.0 FROM speakers")
        return sorted((self._name(slot, blob), slot, speech_s or 0.0) for slot, blob, speech_s in rows)

    def find(self, name: str) -> int | None:
        rows = self._db.execute("SELECT slot, content FROM speakers WHERE key = ?", (_key(name),)).fetchall()
        return next((slot for slot, blob in rows if self._name(slot, blob) == name), None)

    def slot_of(self, name: str) -> int:
        slot = self.find(name)
        if slot is None:
            raise UnknownSpeakerError(f"nobody is enrolled as {name!r} in {self.path}")
        return slot

    def read(self, slot: int, table: str = "templates") -> tuple[str, bytes]:
        """A slot's name, with its template or its bits."""
        sql = f"SELECT names.content, b.content FROM names JOIN {table} AS b USING (slot) WHERE slot = ?"
        name, blob = self._db.execute(sql, (slot,)).fetchone() or (None, None)
        name = self._name(slot, name)
        return name, self._opened(
            slot, blob, f"the entry of {name!r}, who must be removed and enrolled again,"
        )

    def changes(self, since: int) -> Iterator[list[tuple[int, bytes | None]]]:
        """Batches of the slots that changed after a revision, each with its bits, or None if it is empty."""
        sql = "SELECT slot, key, content FROM slots LEFT JOIN screens USING (slot) WHERE revision > ?"
        rows = self._db.execute(sql, (since,))
        while batch := rows.fetchmany(_BATCH):
            try:
                yield [
                    (slot, None if key is None else self._opened(slot, blob, "an entry"))
                    for slot, key, blob in batch
                ]
            except GalleryError:
                for slot, key, _ in batch:  # Find whose it is.
                    if key is not None:
                        self.read(slot, "screens")
                raise

    def put(self, name: str, bits: bytes, template: bytes, speech_s: float) -> None:
        """Add a speaker, or overwrite the one of that name."""
        slot = self.find(name)
        if slot is None:
            slot = self._number(
                "SELECT coalesce((SELECT slot FROM slots WHERE key IS NULL), max(slot) + 1) FROM slots"
            )
        if slot >= MAX_SPEAKERS:
            raise GalleryError(f"a gallery holds at most {MAX_SPEAKERS} speakers")
        for table, content in zip(
            _BLOBS, (name.encode().ljust(MAX_NAME_BYTES, b"\0"), bits, template), strict=True
        ):
            sql = f"INSERT INTO {table} VALUES (?, ?) ON CONFLICT DO UPDATE SET content = excluded.content"
            self._db.execute(sql, (slot, _sealed(slot, content)))
        self._mark(slot, _key(name), speech_s)

    def remove(self, slot: int) -> None:
        for table in _BLOBS:
            self._db.execute(
                f"UPDATE {table} SET content = zeroblob(length(content)) WHERE slot = ?", (slot,)
            )
        self._mark(slot, None, None)

    def _mark(self, slot: int, key: int | None, speech_s: float | None) -> None:
        self._db.execute("REPLACE INTO slots VALUES (?, ?, ?, ?)", (slot, key, self.revision() + 1, speech_s))


class _Transaction:
    """Commits or rolls back, and gives SQLite's errors their cause in the user's terms."""

    def __init__(self, store: Store, db: sqlite3.Connection, *opening: str) -> None:
        self._store, self._db, self._opening = store, db, opening

    def __enter__(self) -> None:
        try:
            for statement in self._opening:
                self._db.execute(statement)
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self._db.__exit__(kind, error, traceback)  # type: ignore[arg-type]
        except sqlite3.Error as failure:
            error = error or failure
        if isinstance(error, sqlite3.Error | UnicodeDecodeError):
            raise self._explained(error) from error

    def _explained(self, error: Exception) -> GalleryError:
        path, code = self._store.path, getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_NOTADB:
            return GalleryError(f"{path} is not a voxsieve gallery")
        if code in (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT) and not isinstance(
            error, sqlite3.ProgrammingError
        ):
            return self._store.damaged(str(error))
        return GalleryError(f"cannot use the gallery {path}: {error}")
