"""Exports: `STEM.npz` holds the model, the names and the templates, and `STEM.bits` their bits and masks."""

import json
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np

from voxsieve import model_file
from voxsieve.errors import BadNameError, FormatError, WriteError
from voxsieve.model.large import EMBEDDING, PITCH, SECONDS
from voxsieve.model.large_scale import Scale
from voxsieve.model.model import Model
from voxsieve.names import checked
from voxsieve.speakers import kept_speech, template
from voxsieve.speakers.bits import Layout
from voxsieve.speakers.learning import Speaker
from voxsieve.storage import npz
from voxsieve.storage.atomic import refuse_existing, replacing
from voxsieve.storage.database import MAX_SPEAKERS
from voxsieve.storage.directory import Site

EXPORT_VERSION, BITS_VERSION = 2, 1
_MAGIC = b"VOXSBITS"
_HEADER = struct.Struct("<8s6I")  # Magic, version, speakers, code bits, elements, the model's CRC, the CRC.
_CHUNK = 128  # Templates in one member.
_NO_SITE = Site()


def paths(stem: str | os.PathLike[str]) -> tuple[Path, Path]:
    """(STEM.npz, STEM.bits). The stem may already end in either."""
    text = os.fspath(stem).removesuffix(".npz").removesuffix(".bits")
    return Path(f"{text}.npz"), Path(f"{text}.bits")


def _previous(bits_path: Path) -> Path:
    """Where the old bit file waits while an export is replaced: two files cannot change in one step."""
    return bits_path.with_name(f".{bits_path.name}.previous")


def _header(model: Model, content: bytes, speakers: int, rows_crc: int) -> bytes:
    shape = 64 * Layout.of(model).code_words, model.gmm.means.size
    fields = _HEADER.pack(_MAGIC, BITS_VERSION, speakers, *shape, zlib.crc32(content), 0)[:-4]
    return fields + zlib.crc32(fields, rows_crc).to_bytes(4, "little")


def write(
    stem: str | os.PathLike[str],
    content: bytes,
    speakers: Iterable[Speaker],
    *,
    site: Site = _NO_SITE,
    audio: bool = False,
    large: dict[str, Any] | None = None,
    replace: bool = False,
) -> int:
    """Export speakers of the model whose file holds `content`, and return how many there were."""
    npz_path, bits_path = paths(stem)
    if npz_path.name in (".npz", "..npz", "...npz"):
        raise WriteError(f"an export needs a name, such as {Path(stem) / 'backup'}, and not only a folder")
    if not replace:
        refuse_existing(npz_path, bits_path)
    model, crc, waiting = model_file.from_bytes(content, "the model"), 0, iter(speakers)
    names: list[str] = []
    previous = _previous(bits_path)
    with replacing(npz_path, private=True) as npz_file, replacing(bits_path, private=True) as bits:
        header = {"site": asdict(site), "audio": audio, "large": large}
        with npz.writing(npz_file, "export", EXPORT_VERSION, header, zipfile.ZIP_DEFLATED) as members:
            bits.write(bytes(_HEADER.size))
            while chunk := list(islice(waiting, _CHUNK)):
                records = np.concatenate([speaker.template for speaker in chunk])
                npz.add(
                    members,
                    f"templates_{len(names) // _CHUNK}",
                    records.view(np.uint8).reshape(len(chunk), -1),
                )
                if large:
                    npz.add(members, f"large_{len(names) // _CHUNK}", np.array([s.large for s in chunk]))
                for number, speaker in enumerate(chunk if audio else (), len(names)):
                    speech = kept_speech.packed(speaker.speech or ())
                    npz.add(members, f"speech_{number}", np.frombuffer(speech, np.uint8))
                rows = b"".join(speaker.bits.tobytes() for speaker in chunk)
                bits.write(rows)
                crc = zlib.crc32(rows, crc)
                names += [speaker.name for speaker in chunk]
            bits_header = _header(model, content, len(names), crc)
            names_text = json.dumps(names, ensure_ascii=False).encode()
            for name, data in (("model", content), ("names", names_text), ("bits_header", bits_header)):
                npz.add(members, name, np.frombuffer(data, np.uint8))
        bits.seek(0)
        bits.write(bits_header)
        for file in (npz_file, bits):
            file.flush()
            os.fsync(file.fileno())
        if bits_path.is_file() and not previous.exists():
            bits_path.replace(previous)
    try:
        previous.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(f"cannot remove {previous}: {error.strerror}") from error
    return len(names)


class Export:
    """An export, open for reading. Damage may show only once all its speakers have been read."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path, self._bits_path = paths(path)
        with ExitStack() as self._files:
            self._reader = reader = npz.reader(
                self._open(self.path), str(self.path), "export", EXPORT_VERSION
            )
            with npz.checking(str(self.path)):
                self.model_content = reader.array("model", np.uint8, (None,)).tobytes()
                self._header = reader.array("bits_header", np.uint8, (_HEADER.size,)).tobytes()
                self.names = _names(json.loads(reader.array("names", np.uint8, (None,)).tobytes()))
                header = reader.header
                if header["version"] == 1:
                    header = {"site": {"offset": header["site_offset"]}, "audio": False, "large": None}
                self.site, self.holds_audio = Site(**header["site"]), bool(header["audio"])
                self.large: dict[str, Any] | None = (large := header["large"]) and {
                    "path": str(Path(large["path"])),
                    "sha256": str(large["sha256"]),
                    "scale": Scale.of(large["scale"]).fields(),
                }
            self.model = model_file.from_bytes(self.model_content, f"the model in {self.path}")
            self._bits = self._open_bits()
            self._files = self._files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def _open(self, path: Path) -> BinaryIO:
        try:
            return self._files.enter_context(path.open("rb"))
        except OSError as error:
            raise FormatError(f"cannot read {path}: {error.strerror}") from error

    def _open_bits(self) -> BinaryIO:
        previous = _previous(self._bits_path)
        if previous.exists() and (file := self._open(previous)).read(_HEADER.size) == self._header:
            return file
        file = self._open(self._bits_path)
        header = file.read(_HEADER.size)
        if len(header) < _HEADER.size or not header.startswith(_MAGIC):
            raise FormatError(f"{self._bits_path} is not a voxsieve bit file")
        npz.check_version(str(self._bits_path), _HEADER.unpack(header)[1], BITS_VERSION)
        if header != self._header:
            raise FormatError(f"{self._bits_path} is damaged, or belongs to another export than {self.path}")
        return file

    def speakers(self) -> Iterator[Speaker]:
        dtype, words, crc = template.dtype(self.model), Layout.of(self.model).words, 0
        self._bits.seek(_HEADER.size)
        for start in range(0, len(self.names), _CHUNK):
            names = self.names[start : start + _CHUNK]
            with npz.checking(str(self.path)):
                member = self._reader.array(
                    f"templates_{start // _CHUNK}", np.uint8, (len(names), dtype.itemsize)
                )
                templates = member.view(dtype)
                if not template.is_valid(templates):
                    raise ValueError("a template is out of range")
                centres = self._centres(start // _CHUNK, len(names))
            with npz.checking(str(self._bits_path)):
                rows = np.frombuffer(self._bits.read(8 * words * len(names)), np.uint64).reshape(
                    len(names), words
                )
            crc = zlib.crc32(rows.data, crc)
            for at, name in enumerate(names):
                yield Speaker(name, templates[at], rows[at], None, self._speech(start + at), centres[at])
        if (
            self._bits.read(1)
            or _header(self.model, self.model_content, len(self.names), crc) != self._header
        ):
            raise FormatError(f"{self._bits_path} is damaged: it fails its checksum")

    def _centres(self, chunk: int, count: int) -> Any:
        if not self.large:
            return [None] * count
        shape = count, len(self.large["scale"]["common"]) + 2
        centres = self._reader.array(f"large_{chunk}", np.float32, shape)
        if not ((centres[:, [PITCH, SECONDS]] > 0).all() and (np.abs(centres[:, EMBEDDING]) < 1.01).all()):
            raise ValueError("an embedding of its large model is out of range")
        return centres

    def _speech(self, number: int) -> list[bytes]:
        if not self.holds_audio:
            return []
        with npz.checking(str(self.path)):
            pieces = kept_speech.unpacked(self._reader.array(f"speech_{number}", np.uint8, (None,)).tobytes())
            if sum(map(kept_speech.seconds, pieces)) > 2 * kept_speech.KEPT_S:
                raise ValueError("a speaker's kept speech is too long")
        return pieces


def _names(names: list[str]) -> list[str]:
    if not isinstance(names, list) or len(names) > MAX_SPEAKERS:
        raise ValueError(f"its names are no list of at most {MAX_SPEAKERS}")
    try:
        names = [checked(name) for name in names]
    except BadNameError as error:
        raise ValueError(str(error)) from error
    if len(set(names)) < len(names):
        raise ValueError("a name stands twice")
    return names
