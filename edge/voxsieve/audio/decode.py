"""Turns files into samples."""

import io
import os
import re
import sys
from pathlib import Path
from typing import BinaryIO

from voxsieve.audio.samples import Audio, check_size
from voxsieve.errors import AudioError
from voxsieve.quiet import quiet

MAX_PIPED_BYTES = 512 << 20
_CONVERT = "convert it first, for example with: ffmpeg -i INPUT OUTPUT.wav"
_UNREADABLE = {b"....ftyp": "M4A", b"\x1a\x45\xdf\xa3": "WebM", b"\x30\x26\xb2\x75": "WMA"}
_STREAMED_BYTES = 0x7FFF0000  # Programs that write WAV to a pipe claim at least this much data.
_CUT_SHORT = "it is truncated or damaged; copy or record it again"


def read(path: str | os.PathLike[str], start_s: float = 0.0, end_s: float | None = None) -> Audio:
    """Decode a file, or the part of it between two times. The path `-` is standard input."""
    label = "standard input" if path == "-" else os.fspath(path)
    try:
        if path == "-":
            return _decode(sys.stdin.buffer, True, label, start_s, end_s)
        with Path(path).open("rb") as file:
            return _decode(file, not file.seekable(), label, start_s, end_s)
    except (OSError, ValueError) as error:
        raise AudioError(f"cannot read {label}: {getattr(error, 'strerror', None) or error}") from error


def _decode(file: BinaryIO, piped: bool, label: str, start_s: float, end_s: float | None) -> Audio:
    import soundfile

    if piped:
        file = io.BytesIO(file.read(MAX_PIPED_BYTES + 1))
        if file.seek(0, os.SEEK_END) > MAX_PIPED_BYTES:
            raise AudioError(f"{label} is past the limit of {MAX_PIPED_BYTES >> 20} MiB for a pipe")
    file.seek(0)
    head = file.read(1024)
    if not head:
        raise AudioError(f"{label} is empty")
    try:
        file.seek(0) if piped else os.lseek(file.fileno(), 0, os.SEEK_SET)
        with quiet():  # A descriptor, not a name: soundfile would take a format from the name's ending.
            sound = soundfile.SoundFile(file if piped else os.dup(file.fileno()))
        with sound:
            _check_whole(head, sound.extra_info, sound.frames, label)
            first = min(round(start_s * sound.samplerate), sound.frames)
            last = sound.frames if end_s is None else min(round(end_s * sound.samplerate), sound.frames)
            check_size(label, max(0, last - first), sound.channels, sound.samplerate)
            if first:
                sound.seek(first)
            samples = sound.read(last - first, dtype="float32")
            estimated = sound.format == "MP3" and not re.search(b"Xing|Info", head)
            if len(samples) < 0.95 * (last - first) and not estimated:
                raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
            return Audio(samples, sound.samplerate, label=label)
    except soundfile.LibsndfileError as error:
        for magic, name in _UNREADABLE.items():
            if re.match(magic, head, re.DOTALL):
                raise AudioError(f"{label} is {name}, which cannot be decoded; {_CONVERT}") from error
        if head.startswith((b"RIFF", b"fLaC", b"OggS", b"NIST", b"FORM", b"ID3", b"\xff\xf3", b"\xff\xfb")):
            raise AudioError(f"cannot decode {label}: {_CUT_SHORT} ({error.error_string})") from error
        raise AudioError(f"{label} is not audio in a known format; {_CONVERT}") from error


def _check_whole(head: bytes, log: str, frames: int, label: str) -> None:
    """libsndfile reads what there is of a damaged file, and notes the damage only in its log."""
    claimed = re.search(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.MULTILINE)
    if claimed and int(claimed[2]) < int(claimed[1]) < _STREAMED_BYTES:
        raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
    stated = re.match(rb"NIST.*?sample_count -i (\d+)", head, re.DOTALL)
    if (stated and frames < int(stated[1])) or re.search(
        "lacks an end-of-stream|Junk after the last page", log
    ):
        raise AudioError(f"cannot decode {label}: {_CUT_SHORT}")
    if frames == 0:
        raise AudioError(
            f"{label} has a header that claims no audio, as when a recorder is stopped early; "
            "mend it with: ffmpeg -ignore_length 1 -i INPUT OUTPUT.wav"
        )
    if frames == 2**63 - 1:
        raise AudioError(f"{label} does not state its length: it is truncated or was piped; {_CONVERT}")


def read_demo(path: Path) -> Audio:
    """One of the package's own clips. Warming up needs these, and should not have to load PyAV."""
    import soundfile

    return Audio(*soundfile.read(path, dtype="float32"), label=str(path))
