"""Versioned `.npz` files, read without pickle and without trusting the sizes that they claim."""

import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any, Protocol

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from voxsieve.errors import FormatError, OptionError

Shape = tuple[int | None, ...]  # None stands for any length.
MAX_ARRAY_BYTES = 1 << 26
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, OptionError, SyntaxError, RuntimeError),
    *(EOFError, LookupError, OSError, OverflowError, TypeError, ValueError),
)


def write(
    file: IO[bytes], kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """The same content always gives the same bytes. Nothing is compressed, so loading is quick."""
    with writing(file, kind, version, header, zipfile.ZIP_STORED) as archive:
        for name, array in arrays.items():
            add(archive, name, array)


@contextmanager
def writing(
    file: IO[bytes], kind: str, version: int, header: Mapping[str, Any], compression: int
) -> Iterator[zipfile.ZipFile]:
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        text = json.dumps({"format": f"voxsieve {kind}", "version": version, **header})
        add(archive, "header", np.frombuffer(text.encode(), np.uint8))
        yield archive


def add(archive: zipfile.ZipFile, name: str, array: NDArray[Any]) -> None:
    with archive.open(f"{name}.npy", "w") as member:
        npy.write_array(member, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)


def parse_header(member: NDArray[Any]) -> dict[str, Any]:
    return json.loads(member.tobytes())


class Source(Protocol):
    """An archive's header and its checked arrays."""

    header: dict[str, Any]

    def array(self, name: str, dtype: DTypeLike, shape: Shape) -> NDArray[Any]: ...


class Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.header = parse_header(self.array("header", np.uint8, (None,)))

    def array(self, name: str, dtype: DTypeLike, shape: Shape) -> NDArray[Any]:
        """A member that must have this type and shape, and be finite."""
        if self._archive.getinfo(f"{name}.npy").compress_type not in (
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        ):
            raise ValueError(f"{name} has an unknown compression")
        with self._archive.open(f"{name}.npy") as member:
            npy.read_magic(member)
            found, fortran, kind = npy.read_array_header_1_0(member)
            fits = len(found) == len(shape) and all(b in (a, None) for a, b in zip(found, shape, strict=True))
            if not fits or fortran or kind != dtype or min(found) < 0:
                raise ValueError(f"{name} has the wrong type or shape")
            size = math.prod(found) * kind.itemsize
            if size > MAX_ARRAY_BYTES:
                raise ValueError(f"{name} is past the limit of {MAX_ARRAY_BYTES >> 20} MiB for one array")
            # Reading past the end makes zipfile check the CRC.
            array = np.frombuffer(bytearray(member.read(size + 1)), kind).reshape(found)
        if kind.kind == "f" and not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array


@contextmanager
def checking(label: str) -> Iterator[None]:
    """Whatever a damaged file raises becomes a `FormatError`."""
    try:
        yield
    except _DAMAGE as error:
        raise FormatError(f"{label} is damaged: {' '.join(str(error).split())}") from error


def reader(file: IO[bytes], label: str, kind: str, version: int) -> Reader:
    """Open an archive that must be of this kind, and no newer than `version`. Read it under `checking`."""
    with checking(label):
        if file.read(4) != b"PK\x03\x04":
            raise FormatError(f"{label} is not a voxsieve {kind}")
        archive = zipfile.ZipFile(file)
        if "header.npy" not in archive.namelist():
            raise FormatError(f"{label} is not a voxsieve {kind}")
        opened = Reader(archive)
        if opened.header["format"] != f"voxsieve {kind}":
            raise FormatError(f"{label} is not a voxsieve {kind}, but a {opened.header['format']!r:.40}")
        check_version(label, opened.header["version"], version)
    return opened


def check_version(label: str, found: int, known: int) -> None:
    if found > known:
        raise FormatError(
            f"{label} is from a newer voxsieve (format {found}, not {known}); upgrade to read it"
        )
    if found < 1:
        raise FormatError(f"{label} is damaged: it has no format version")
