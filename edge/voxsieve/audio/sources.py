"""What a caller may hand in as audio: samples, a file, or a folder of files."""

import os
from collections.abc import Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import TypeAlias

from voxsieve.audio.decode import read
from voxsieve.audio.samples import Audio
from voxsieve.errors import AudioError

SUFFIXES = frozenset(
    {".aif", ".aiff", ".au", ".caf", ".flac", ".mp3", ".oga", ".ogg", ".opus", ".sph", ".w64", ".wav"}
    | {".aac", ".m4a", ".mp4", ".webm", ".wma"}  # Unreadable, but meant as audio: worth a message.
)

Source: TypeAlias = Audio | str | os.PathLike[str]


def recordings_in(folder: Path) -> list[Path]:
    """The audio files at any depth below a folder, sorted. Hidden files and folders do not count."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [f for f in folders if f[0] != "." and not here.is_relative_to((here / f).resolve())]
        found += (Path(parent, f) for f in files if f[0] != "." and Path(f).suffix.lower() in SUFFIXES)
    return sorted(found)


def as_audio(source: Source, channel: int | None = None) -> Audio:
    """The audio of a source. With `channel`, counted from 0, that channel alone."""
    if not isinstance(source, Audio | str | os.PathLike):
        raise AudioError(f"expected a path or Audio(samples, rate), not {type(source).__name__}")
    audio = source if isinstance(source, Audio) else read(source)
    if channel is None:
        return audio
    if not (isinstance(channel, Integral) and 0 <= channel < audio.by_time.shape[1]):
        raise AudioError(f"{audio.label} has no channel {channel!r}; they are counted from 0")
    return Audio(audio.by_time[:, channel], audio.rate, label=audio.label)


def each_audio(sources: Source | Iterable[Source], channel: int | None = None) -> Iterator[Audio]:
    """The audio of one source or of many, read one at a time."""
    many = (
        isinstance(sources, Iterable)
        and not isinstance(sources, str | bytes)
        and not hasattr(sources, "dtype")
    )
    return (as_audio(source, channel) for source in (sources if many else [sources]))  # type: ignore[arg-type, union-attr]
