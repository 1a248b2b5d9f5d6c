"""What a caller may hand in as audio: samples, a file, or a folder of files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias, TypeGuard, cast

from voxsieve.audio.audio_file import AudioFile
from voxsieve.audio.channels import check_channel
from voxsieve.audio.decode import held, read
from voxsieve.audio.long_recordings import Voice, sampled
from voxsieve.audio.samples import Audio, longest_s
from voxsieve.errors import AudioError

SUFFIXES = frozenset(
    {".aif", ".aifc", ".aiff", ".au", ".bwf", ".caf", ".rf64", ".snd", ".sph", ".w64", ".wav", ".wave"}
    | {".aac", ".ac3", ".amr", ".ape", ".awb", ".flac", ".mp2", ".mp3", ".mpga", ".tta", ".wma", ".wv"}
    | {".3g2", ".3ga", ".3gp", ".3gpp", ".m4a", ".m4b", ".mka", ".oga", ".ogg", ".opus", ".spx", ".weba"}
    | {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".qta", ".webm", ".wmv"}
)

QUERIED_S, ENROLLED_S = 60.0, 180.0  # The most that is taken of one file.

Source: TypeAlias = Audio | str | os.PathLike[str]


def recordings_in(folder: Path) -> list[Path]:
    """The audio files at any depth below a folder, sorted. Hidden files and folders do not count."""
    found: list[Path] = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [f for f in folders if f[0] != "." and not here.is_relative_to((here / f).resolve())]
        found += (Path(parent, f) for f in files if f[0] != "." and Path(f).suffix.lower() in SUFFIXES)
    return sorted(found)


def is_path(source: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(source, str | os.PathLike)


def is_pipe(source: Source) -> bool:
    """Whether it can be read only once."""
    return is_path(source) and (source == "-" or not os.path.isfile(source))  # noqa: PTH113


def as_audio(source: Source, channel: int | None = None) -> Audio:
    """The audio of a source. With `channel`, counted from 0, that channel alone."""
    if not isinstance(source, Audio | str | os.PathLike):
        raise AudioError(f"expected a path or Audio(samples, rate), not {type(source).__name__}")
    if not isinstance(source, Audio):
        return read(source, channel=channel)
    if channel is None:
        return source
    check_channel(source.label, channel, source.by_time.shape[1])
    return Audio(source.by_time[:, channel], source.rate, label=source.label)


def at_most(seconds: float, source: Source, channel: int | None = None) -> Audio:
    """As `as_audio`, but of a longer file only so much is held, spread evenly over its speech."""
    if not is_path(source):
        return as_audio(source, channel)
    with AudioFile(source) as file:
        if not file.is_longer_than(seconds):
            return held(file, 0.0, None, channel)
        return sampled(Voice.of_file(file, channel, longest_s(file.channels, file.rate)), seconds)


def for_query(source: Source, channel: int | None = None) -> Audio:
    return at_most(QUERIED_S, source, channel)


@contextmanager
def opened(source: Source, channel: int | None, limit_s: float) -> Iterator[Voice]:
    """The whole of a source, to read block by block."""
    if is_path(source):
        with AudioFile(source) as file:
            yield Voice.of_file(file, channel, limit_s)
    else:
        yield Voice.of(as_audio(source, channel), limit_s)


def unfolded(source: Source) -> Sequence[Source]:
    """The recordings in a folder. Anything else stands for itself."""
    if not (is_path(source) and source != "-" and os.path.isdir(source)):  # noqa: PTH112
        return [source]
    if not (found := recordings_in(Path(source))):
        raise AudioError(f"the folder {source} holds no recordings")
    return found


def each_source(sources: Source | Iterable[Source]) -> Iterator[Source]:
    """Of one or of many. A folder stands for its recordings."""
    many = (
        isinstance(sources, Iterable)
        and not isinstance(sources, str | bytes)
        and not hasattr(sources, "dtype")
    )
    listed = cast(Iterable[Source], sources if many else [sources])
    return (each for source in listed for each in unfolded(source))


def each_audio(sources: Source | Iterable[Source], channel: int | None = None) -> Iterator[Audio]:
    """Their audio, one at a time, to enrol."""
    return (at_most(ENROLLED_S, source, channel) for source in each_source(sources))
