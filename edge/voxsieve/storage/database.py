"""The gallery's SQLite file. It stores bytes, and knows nothing of what they mean.

SQLite may leave a stale copy of a row that it moves, and a removal must leave none. So a slot's name, bits
and template have a fixed size, and are only ever overwritten in place. Parts whose size varies stand behind
a page of padding: that puts them on pages of their own, which never move and are zeroed when freed.
"""

import json
import struct
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from voxsieve.errors import FormatError, GalleryError, UnknownSpeakerError
from voxsieve.names import MAX_NAME_BYTES
from voxsieve.storage import directory, gallery_version_1
from voxsieve.storage.connection import Connection, Transaction
from voxsieve.storage.directory import RECORD, Directory, GallerySettings, sealed, unsealed
from voxsieve.storage.npz import check_version

VERSION = 2
MAX_SPEAKERS = 1_000_000
_APPLICATION = int.from_bytes(b"VOXS", "big")
_FIXED = ("names", "screens", "templates")
_OPTIONAL = {"memory": 1, "large": 2, "speech": 4, "undo": 8}  # Each table's flag in the directory.
_NEW = 16  # The flag of a speaker whose last addition was their first.
_FIRST_SCHEMA = (
    "CREATE TABLE model (content BLOB NOT NULL)",
    *(f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, content BLOB NOT NULL)" for table in _FIXED),
    f"PRAGMA application_id = {_APPLICATION}",
)
_SCHEMA = (
    *(
        f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, content BLOB)"
        for table in ("settings", "directory")
    ),
    *(f"CREATE TABLE {table} (slot INTEGER PRIMARY KEY, padding BLOB, content BLOB)" for table in _OPTIONAL),
    f"PRAGMA user_version = {VERSION}",
)
_BLOCK = 240  # Records in one row of the directory.
_BATCH = 64
_UNDO = struct.Struct("<d5i")  # Seconds of speech, then the length of each part that follows; -1 for None.


@dataclass(frozen=True)
class Entry:
    """What is stored of one speaker."""

    speech_s: float
    bits: bytes
    template: bytes
    memory: bytes = b""
    large: bytes = b""
    speech: bytes | None = b""  # None stands for whatever speech is kept now.

    def packed(self) -> bytes:
        parts = self.bits, self.template, self.memory, self.large, self.speech
        lengths = (-1 if part is None else len(part) for part in parts)
        return _UNDO.pack(self.speech_s, *lengths) + b"".join(filter(None, parts))

    @classmethod
    def unpacked(cls, content: bytes) -> "Entry":
        (speech_s, *lengths), at = _UNDO.unpack_from(content), _UNDO.size
        parts: list[Any] = [None if n < 0 else content[at : (at := at + n)] for n in lengths]
        return cls(speech_s, *parts)


def _nothing() -> None:
    pass


class Store:
    """Use every member inside `reading` or `writing`, while holding `lock`."""

    settings: GallerySettings  # Inside `writing`, it may be assigned to.

    def __init__(self, path: Path, fresh: Callable[[], tuple[bytes, GallerySettings]] | None = None) -> None:
        """`fresh` gives the model and the settings with which a missing gallery is made."""
        self.path, self._db = path, Connection(path, create=fresh is not None)
        self.lock = threading.RLock()
        self.folder = path.absolute().parent
        self.revision = 0  # Rises whenever the directory or the settings may have changed.
        self.version = VERSION  # Of the file as it is.
        self._records: Directory = np.zeros(0, RECORD)  # The directory, and room for it to grow.
        self._slots = self._first_free = 0
        self._changed_blocks: set[int] = set()
        self._stamp: tuple[int, object] | None = None  # These two are of what was loaded last.
        self._root: object = None
        try:
            if fresh:
                self._create(fresh)
            with self.reading():
                pass
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def is_current(self) -> bool:
        """Whether the last transaction's `revision` surely still holds. For use outside one."""
        return self._stamp is not None and self._db.is_untouched(self._stamp)

    def reading(self) -> Transaction:
        return self._db.transaction(False, self._load, _nothing)

    def writing(self) -> Transaction:
        return self._db.transaction(True, self._begin_writing, self._save)

    def _is_blank(self) -> bool:
        return not self._db.one("SELECT count(*) FROM sqlite_master") and not self._db.one(
            "PRAGMA application_id"
        )

    def _create(self, fresh: Callable[[], tuple[bytes, GallerySettings]]) -> None:
        with self._db.transaction(False, _nothing, _nothing):
            if not self._is_blank():
                return
        model, self.settings = fresh()
        with self._db.transaction(True, _nothing, _nothing):
            if self._is_blank():  # Another process may have been quicker.
                for statement in (*_FIRST_SCHEMA, *_SCHEMA):
                    self._db.execute(statement)
                self._db.execute("INSERT INTO model VALUES (?)", model)
                self._save()

    def _load(self) -> None:
        db = self._db
        if (stamp := db.stamp()) == self._stamp:
            return
        if db.one("PRAGMA application_id") != _APPLICATION:
            raise db.missing() if self._is_blank() else db.foreign()
        (self.version,) = db.execute("PRAGMA user_version").fetchone()
        try:
            check_version(f"the gallery {self.path}", self.version, VERSION)
        except FormatError as error:
            raise GalleryError(str(error)) from error
        root = None if self.version == 1 else self._sound("settings", 0, "its settings")
        if root is None or root != self._root:
            self.settings, self._records = (
                gallery_version_1.read(db, self._model()) if root is None else self._parsed(root)
            )
            self._slots, self._first_free, self._root = len(self._records), 0, root
            self.revision += 1
        self._stamp = stamp

    def _parsed(self, root: bytes) -> tuple[GallerySettings, Directory]:
        fields = json.loads(root)
        blocks = self._db.execute("SELECT content FROM directory ORDER BY slot")
        content = b"".join(block for (block,) in blocks if isinstance(block, bytes))
        content = content[: fields.pop("slots") * RECORD.itemsize]
        if zlib.crc32(content) != fields.pop("directory_crc"):
            raise self._db.damaged("its list of speakers fails its checksum")
        return GallerySettings.of(fields), np.frombuffer(bytearray(content), RECORD)

    def _begin_writing(self) -> None:
        self._load()
        self._stamp = self._root = None  # What is in memory will be wrong if the change fails.
        self._changed_blocks = set()
        if self.version == 1:
            for statement in (*gallery_version_1.OBSOLETE, *_SCHEMA):
                self._db.execute(statement)
            self._changed_blocks.update(range(-(-self._slots // _BLOCK)))

    def _save(self) -> None:
        for block in sorted(self._changed_blocks):
            content = self._records[block * _BLOCK :][:_BLOCK].tobytes()
            self._overwrite("directory", block, content.ljust(_BLOCK * RECORD.itemsize, b"\0"))
        crc = zlib.crc32(self.directory.tobytes())
        root = asdict(self.settings) | {"slots": self._slots, "directory_crc": crc}
        self._overwrite("settings", 0, sealed(0, json.dumps(root).encode()))

    def _overwrite(self, table: str, slot: int, content: bytes) -> None:
        if not self._db.execute(f"UPDATE {table} SET content = ? WHERE slot = ?", content, slot).rowcount:
            self._db.execute(f"INSERT INTO {table} VALUES (?, ?)", slot, content)

    def _sound(self, table: str, slot: int, what: str) -> bytes:
        content = unsealed(slot, self._db.one(f"SELECT content FROM {table} WHERE slot = ?", slot))
        if content is None:
            raise self._db.damaged(f"the checksum of {what} is wrong")
        return content

    def _model(self) -> bytes:
        content = self._db.one("SELECT content FROM model")
        if not isinstance(content, bytes):
            raise self._db.damaged("it has no model")
        return content

    def model(self) -> bytes:
        if directory.model_id(content := self._model()) != self.settings.model_id:
            raise self._db.damaged("the checksum of its model is wrong")
        return content

    def set_model(self, content: bytes, named: bool) -> None:
        self._db.execute("UPDATE model SET content = ?", content)
        self.settings = replace(self.settings, model_id=directory.model_id(content), model_named=named)

    def resize(self, bits_size: int, template_size: int) -> None:
        """Erase all bits and templates, and make room for another model's. Then put every speaker again."""
        for table, size in (("screens", bits_size), ("templates", template_size)):
            self._db.execute(f"DELETE FROM {table}")
            self._db.execute(f"INSERT INTO {table} SELECT slot, zeroblob(?) FROM names", size + 4)

    @property
    def directory(self) -> Directory:
        return self._records[: self._slots]

    def count(self) -> int:
        return int(np.count_nonzero(self.directory["tag"]))

    def digest(self) -> str:
        return directory.digest(self.directory)

    def speakers(self) -> list[tuple[str, int, float]]:
        """Each speaker's name, slot and seconds of speech, sorted by name."""
        blobs = dict(self._db.execute("SELECT slot, content FROM names"))
        return sorted(
            (self._name(slot, blobs.get(slot)), slot, centiseconds / 100)
            for slot, (tag, centiseconds, _, _) in enumerate(self.directory.tolist())
            if tag
        )

    def _name(self, slot: int, blob: object) -> str:
        if (padded := unsealed(slot, blob)) is None:
            raise self._db.damaged("the checksum of a name is wrong")
        return padded.rstrip(b"\0").decode()

    def name(self, slot: int) -> str:
        return self._name(slot, self._db.one("SELECT content FROM names WHERE slot = ?", slot))

    def find(self, name: str) -> int | None:
        slots = (self.directory["key"] == directory.key(name)).nonzero()[0].tolist()
        return next((slot for slot in slots if self._records["tag"][slot] and self.name(slot) == name), None)

    def slot_of(self, name: str) -> int:
        slot = self.find(name)
        if slot is None:
            raise UnknownSpeakerError(f"nobody is enrolled as {name!r} in {self.path}")
        return slot

    def has(self, slot: int, table: str) -> bool:
        return table in _FIXED or bool(self._records["flags"][slot] & _OPTIONAL[table])

    def read(self, slot: int, table: str = "templates") -> tuple[str, bytes]:
        """A slot's name, with one of the parts that it has."""
        sql = f"SELECT names.content, b.content FROM names LEFT JOIN {table} AS b USING (slot) WHERE slot = ?"
        name, blob = self._db.execute(sql, slot).fetchone() or (None, None)
        name, content = self._name(slot, name), unsealed(slot, blob)
        if content is None:
            raise self._db.damaged(
                f"the entry of {name!r}, who must be removed and enrolled again, fails its checksum"
            )
        return name, content

    def part(self, slot: int, table: str) -> bytes:
        """Empty where the speaker has none."""
        return self.read(slot, table)[1] if self.has(slot, table) else b""

    def entry(self, slot: int, speech: bool = False) -> Entry:
        bits, template, memory, large = (
            self.part(slot, t) for t in ("screens", "templates", "memory", "large")
        )
        speech_s = int(self._records["centiseconds"][slot]) / 100
        return Entry(speech_s, bits, template, memory, large, self.part(slot, "speech") if speech else None)

    def bits(self, slots: Sequence[int]) -> Iterator[list[tuple[int, bytes]]]:
        """Batches of these filled slots, each with its bits."""
        for start in range(0, len(slots), _BATCH):
            batch = slots[start : start + _BATCH]
            sql = f"SELECT slot, content FROM screens WHERE slot IN ({','.join('?' * len(batch))})"
            blobs = dict(self._db.execute(sql, *batch))
            yield [(slot, unsealed(slot, blobs.get(slot)) or self.part(slot, "screens")) for slot in batch]

    def put(self, name: str, entry: Entry, *, undoable: bool = False, absent: bool = False) -> None:
        """Add a speaker, or overwrite the one of that name. `absent` vouches that there is none."""
        slot, earlier = None if absent else self.find(name), b""
        new = _NEW if slot is None and undoable else 0
        if slot is None:
            slot = self._free_slot()
        elif undoable:
            try:
                earlier = self.entry(slot, speech=entry.speech is not None).packed()
            except GalleryError:  # A damaged speaker can still be started over.
                earlier = b""
        for table, content in zip(_FIXED, (_padded(name), entry.bits, entry.template), strict=True):
            self._overwrite(table, slot, sealed(slot, content))
        for table, part in zip(_OPTIONAL, (entry.memory, entry.large, entry.speech, earlier), strict=True):
            if part is not None:
                self._set_part(slot, table, part)
        flags = int(self._records["flags"][slot]) & ~_NEW | new
        self._mark(slot, directory.record(name, entry.bits, entry.speech_s, entry.large, flags))

    def undo(self, slot: int) -> bool:
        """Take back the slot's last `undoable` change. False where there is none."""
        if self._records["flags"][slot] & _NEW:
            self.remove(slot)
        elif self.has(slot, "undo"):
            name, content = self.read(slot, "undo")
            self.put(name, Entry.unpacked(content))
        else:
            return False
        return True

    def erase(self, part: Literal["speech", "large"]) -> None:
        """Of every speaker. What `undo` would bring back may hold it too, and goes with it."""
        for name, slot, _ in self.speakers():
            entry = self.entry(slot)
            self.put(name, replace(entry, speech=b"") if part == "speech" else replace(entry, large=b""))

    def rename(self, slot: int, name: str) -> None:
        entry, flags = self.entry(slot), int(self._records["flags"][slot])
        self._overwrite("names", slot, sealed(slot, _padded(name)))
        self._mark(slot, directory.record(name, entry.bits, entry.speech_s, entry.large, flags))

    def remove(self, slot: int) -> None:
        for table in _FIXED:
            self._db.execute(f"UPDATE {table} SET content = zeroblob(length(content)) WHERE slot = ?", slot)
        for table in _OPTIONAL:
            self._set_part(slot, table, b"")
        self._mark(slot, (0, 0, 0, 0))
        self._first_free = min(self._first_free, slot)

    def _set_part(self, slot: int, table: str, content: bytes) -> None:
        flags = int(self._records["flags"][slot])
        if flags & _OPTIONAL[table]:
            self._db.execute(f"DELETE FROM {table} WHERE slot = ?", slot)
        if content:
            padding = self._db.one("PRAGMA page_size")
            self._db.execute(
                f"INSERT INTO {table} VALUES (?, zeroblob(?), ?)", slot, padding, sealed(slot, content)
            )
        self._records["flags"][slot] = flags & ~_OPTIONAL[table] | (_OPTIONAL[table] if content else 0)

    def _free_slot(self) -> int:
        empty = (self.directory["tag"][self._first_free :] == 0).nonzero()[0]
        slot = self._first_free = self._first_free + int(empty[0]) if len(empty) else self._slots
        if slot >= MAX_SPEAKERS:
            raise GalleryError(f"a gallery holds at most {MAX_SPEAKERS} speakers")
        if slot == len(self._records):
            self._records = np.concatenate([self._records, np.zeros(_BLOCK + slot // 4, RECORD)])
        self._slots = max(self._slots, slot + 1)
        return slot

    def _mark(self, slot: int, record: tuple[int, ...]) -> None:
        self._records[slot] = record
        self._changed_blocks.add(slot // _BLOCK)
        self.revision += 1


def _padded(name: str) -> bytes:
    return name.encode().ljust(MAX_NAME_BYTES, b"\0")
