"""What a gallery says about itself: its settings, and which slots are filled with whom.

Both are small, carry checksums and are read whole. So no answer rests on an index that may be damaged.
"""

import zlib
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# One record for each slot; all zero where it is empty. `flags` says which optional parts the speaker has.
RECORD = np.dtype([("tag", "<u8"), ("centiseconds", "<u4"), ("key", "<u2"), ("flags", "<u2")])
Directory: TypeAlias = NDArray[np.void]


@dataclass(frozen=True)
class Site:
    """What `calibrate` found."""

    offset: float = 0.0  # Added to the model's thresholds.
    decision_id: str = ""  # Of the decision that it was fitted for.
    imported: bool = False  # Whether it came with an export.
    large_offset: float | None = None  # Added to the large model's threshold, if it took part.

    def __post_init__(self) -> None:
        if not (abs(self.offset) < 1e3 and abs(self.large_offset or 0) < 1e3):
            raise ValueError("its calibration is out of range")

    def offset_for(self, decision_id: str) -> float:
        """Strangers who scored low under one decision prove nothing about another. A raised one stays."""
        return float(self.offset if decision_id == self.decision_id else max(self.offset, 0))

    def large_offset_for(self, decision_id: str) -> float | None:
        fitted = self.large_offset
        return fitted if fitted is None or decision_id == self.decision_id else max(fitted, 0)


@dataclass(frozen=True)
class GallerySettings:
    model_id: str
    model_named: bool  # Whether the user chose the model. Only then does an empty gallery insist on it.
    keep_audio: bool = False
    large: dict[str, Any] | None = None  # The large model's place, digest and scale.
    site: Site = Site()

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "GallerySettings":
        return replace(cls(**fields), site=Site(**fields["site"]))

    def with_large(self, large: dict[str, Any] | None) -> "GallerySettings":
        """The calibration of one large model says nothing of another."""
        same = sha256_of(large) == sha256_of(self.large)
        return replace(self, large=large, site=self.site if same else replace(self.site, large_offset=None))


def sha256_of(large: dict[str, Any] | None) -> str | None:
    return large["sha256"] if large else None


def model_id(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def key(name: str) -> int:
    """Narrows the search for a name to a few slots."""
    return zlib.crc32(name.encode()) & 0xFFFF


def record(name: str, bits: bytes, speech_s: float, large: bytes = b"", flags: int = 0) -> tuple[int, ...]:
    """A speaker's record. Its tag differs after any change to them, and is the same in any gallery."""
    centiseconds = min(round(100 * speech_s), 2**32 - 1)
    content = b"%d %d %b\0%b" % (centiseconds, zlib.crc32(bits), name.encode(), large)
    tag = int.from_bytes(blake2b(content, digest_size=8).digest(), "little") or 1
    return tag, centiseconds, key(name), flags


def digest(directory: Directory) -> str:
    """The same for galleries with the same speakers, in whichever slots."""
    return f"{int(directory['tag'].sum()) >> 32:08x}"


def sealed(seed: int, content: bytes) -> bytes:
    return content + zlib.crc32(content, seed).to_bytes(4, "little")


def unsealed(seed: int, blob: object) -> bytes | None:
    """None where the blob is missing, or fails its checksum."""
    if isinstance(blob, bytes) and zlib.crc32(content := blob[:-4], seed).to_bytes(4, "little") == blob[-4:]:
        return content
    return None
