"""The files that keep kernels' machine code between processes.

A file is named `module.function-target-code-arguments.kernel`. The last three are digests: of the CPU and
Python version, of what was compiled, and of the arguments' types. It holds a CRC-32 and then the code.
"""

import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CRC_BYTES = 4


class Key(NamedTuple):
    kernel: str
    target: str
    code: str
    arguments: str

    @property
    def file_name(self) -> str:
        return "-".join(self) + ".kernel"

    def checksum(self, payload: bytes) -> bytes:
        return zlib.crc32(payload, zlib.crc32(self.file_name.encode())).to_bytes(_CRC_BYTES)


class KernelFiles:
    """The cached kernels of one top-level package. A disk that fails costs a compilation, never an error."""

    def __init__(self, package: str, chosen_folder: str) -> None:
        """`chosen_folder`, unless empty, takes the place of the usual folders."""
        self._package, self._chosen_folder = package, chosen_folder
        self._source = Path(str(sys.modules[package].__file__))

    def _folders(self) -> Iterator[Path]:
        """The package's own comes first, so that every user finds what `voxsieve warm` left there."""
        if self._chosen_folder:
            yield Path(self._chosen_folder, f"{self._package}-kernels")
            return
        yield self._source.parent / "__pycache__" / f"{self._package}-kernels"
        from platformdirs import user_cache_path

        yield user_cache_path("voxsieve", appauthor=False) / f"{self._package}-kernels"

    def _trusted(self, status: os.stat_result) -> bool:
        """Whether only this user, root and the owner of the source code can write there."""
        if sys.platform == "win32":  # Its modes say nothing. Both usual folders inherit a private ACL.
            return True
        owners = 0, os.geteuid(), self._source.stat().st_uid
        return status.st_uid in owners and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)

    def read(self, key: Key) -> bytes | None:
        """What was written under `key`, if a whole copy lies in a safe place."""
        for folder in self._folders():
            with suppress(OSError):
                if not self._trusted(folder.stat()):
                    continue
                with (folder / key.file_name).open("rb") as file:
                    if not self._trusted(os.fstat(file.fileno())):
                        continue
                    checksum, payload = file.read(_CRC_BYTES), file.read()
                if checksum == key.checksum(payload):
                    return payload
        return None

    def write(self, key: Key, payload: bytes) -> None:
        """Use the first safe folder that can be written. A write that is cut short fails its checksum."""
        for folder in self._folders():
            with suppress(OSError):
                folder.mkdir(0o755, parents=True, exist_ok=True)
                if not self._trusted(folder.stat()):
                    continue
                self._prune(folder, key)
                with suppress(FileExistsError), open(folder / key.file_name, "xb", opener=_create) as file:
                    file.write(key.checksum(payload) + payload)
                return

    def _prune(self, folder: Path, key: Key) -> None:
        """Delete the file that `key` replaces, the kernel's older versions, and kernels that are gone."""
        versions, current = f"{key.kernel}-{key.target}-", f"{key.kernel}-{key.target}-{key.code}-"
        for path in folder.glob("*.kernel"):
            outdated = path.name.startswith(versions) and not path.name.startswith(current)
            if outdated or path.name == key.file_name or not self._defines(path.name.rsplit("-", 3)[0]):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            for path in self._source.parent.glob("__pycache__/*.nb[ci]"):  # Release 0.1.0 used numba's files.
                path.unlink()

    def _defines(self, kernel: str) -> bool:
        *modules, function = kernel.split(".")
        source = (
            self._source.parent.joinpath(*modules[1:]).with_suffix(".py") if modules[1:] else self._source
        )
        return source.is_file() and bool(re.search(rf"\b{re.escape(function)}\b", source.read_text("utf-8")))


def _create(path: str, flags: int) -> int:
    return os.open(path, flags, 0o644)
