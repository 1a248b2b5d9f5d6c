"""A folder with a folder for each speaker, whose recordings lie at any depth below it."""

from pathlib import Path

from voxsieve.audio.sources import recordings_in
from voxsieve.commands.console import note
from voxsieve_train.corpora.recording import NOBODY, CorpusError, Recording, spelled


def read(root: Path, unlabelled: bool = False) -> list[Recording]:
    if (root / "clips").is_dir() and (tables := sorted(root.glob("*.tsv"))):
        raise CorpusError(f"{root} has its speakers in tables; give one of those, such as {tables[-1]}")
    recordings, loose, nested, depth = [], [], set(), len(root.parts)
    for file in recordings_in(root):
        parts = file.parts[depth:]
        if len(parts) == 1 and unlabelled:
            recordings.append(Recording(NOBODY, file, key=file.name))
            continue
        if len(parts) == 1:
            loose.append(file)
            continue
        recordings.append(Recording(spelled(parts[0]), file, key="/".join(parts)))
        nested.add(parts[:-1][:2])
    if loose and not recordings:
        raise CorpusError(
            f"{root} holds recordings, but no folder for each speaker; give the folder above it"
        )
    for file in loose:
        note(f"skipped: {file} is in no speaker's folder")
    if len(nested) > 1 and len(outer := {parts[0] for parts in nested}) == 1:
        only = root / outer.pop()
        note(f"warning: {only} counts as one speaker; if its folders are the speakers, give it as the corpus")
    return recordings
