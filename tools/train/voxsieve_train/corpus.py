"""Corpora: who speaks in which recording."""

from dataclasses import dataclass
from pathlib import Path

from voxsieve.audio import Audio, read, recordings_in
from voxsieve.errors import VoxsieveError


class CorpusError(VoxsieveError):
    """A corpus cannot be read, or holds too little for the job."""


@dataclass(frozen=True)
class Recording:
    speaker: str
    path: Path
    start_s: float = 0.0
    end_s: float | None = None

    def read(self) -> Audio:
        return read(self.path, self.start_s, self.end_s)


def read_corpus(path: Path) -> list[Recording]:
    """The corpus's recordings, sorted by speaker."""
    files = recordings_in(path)
    if not files:
        raise CorpusError(f"{path} holds no recordings")
    return [Recording(file.relative_to(path).parts[0], file) for file in files]
