"""Corpora: who speaks in which recording."""

from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

from voxsieve.audio.sources import SUFFIXES
from voxsieve_train.corpora import folder, kaldi, table
from voxsieve_train.corpora.recording import Clip, CorpusError, Held, Recording

__all__ = ["Clip", "CorpusError", "Held", "Recording", "read_corpora", "read_corpus"]


def read_corpus(path: Path) -> list[Recording]:
    """The corpus's recordings, sorted by speaker."""
    return read_corpora([path])


def read_corpora(paths: Iterable[Path], *, unlabelled: bool = False) -> list[Recording]:
    """Several corpora as one, sorted by speaker. A name is one speaker in all of them; repeats count once.

    With `unlabelled`, a plain folder of recordings, or a Kaldi folder without `utt2spk`, is a corpus too.
    """
    found = dict.fromkeys(recording for path in paths for recording in _read(path, unlabelled))
    return sorted(found, key=attrgetter("speaker"))


def _read(path: Path, unlabelled: bool) -> list[Recording]:
    if not path.exists():
        raise CorpusError(f"the corpus {path} does not exist")
    if path.is_dir():
        is_kaldi = (path / "wav.scp").exists() or (path / "utt2spk").exists()
        recordings = (kaldi if is_kaldi else folder).read(path, unlabelled)
    elif path.suffix.lower() in SUFFIXES:
        raise CorpusError(
            f"{path} is one recording; give a folder with a folder for each speaker, or a table"
        )
    elif path.name in ("wav.scp", "utt2spk", "segments"):
        recordings = kaldi.read(path.parent, unlabelled)
    else:
        recordings = table.read(path)
    if not recordings:
        raise CorpusError(f"{path} holds no recordings")
    return recordings
