"""A Kaldi data folder: `wav.scp`, `utt2spk`, and `segments` where there is one."""

import re
from pathlib import Path

from voxsieve.commands.console import note
from voxsieve_train.corpora import text
from voxsieve_train.corpora.recording import NOBODY, CorpusError, Recording, spelled


def read(folder: Path, unlabelled: bool = False) -> list[Recording]:
    # Kaldi's paths start where its scripts run, which is two folders above `data/train`.
    bases = Path(), folder, folder.absolute().parent.parent
    files = {}
    for key, (where, value) in _keyed(folder / "wav.scp", "a path").items():
        if value.endswith("|") or value.startswith("|"):
            raise CorpusError(
                f"{where}: {key} is a command, which is never run; write its audio to a file and list that"
            )
        files[key] = text.located(value, bases)

    parts: dict[str, tuple[Path, float, float | None, int | None]] = {}
    if (folder / "segments").exists():
        listing = "segments"
        for key, (where, value) in _keyed(folder / "segments", "a recording, a start and an end").items():
            if len(fields := value.split()) not in (3, 4):
                raise CorpusError(
                    f"{where}: expected an utterance, a recording, a start, an end and perhaps a channel"
                )
            if fields[0] not in files:
                raise CorpusError(f"{where}: the recording {fields[0]} is not in wav.scp")
            channel = _channel(fields[3], where) if fields[3:] else None
            parts[key] = (files[fields[0]], *text.span(fields[1], fields[2], where), channel)
    else:
        listing, parts = "wav.scp", {key: (path, 0.0, None, None) for key, path in files.items()}

    if unlabelled and not (folder / "utt2spk").exists():
        return [Recording(NOBODY, *part, key=key) for key, part in parts.items()]
    recordings = []
    for key, (where, speaker) in _keyed(folder / "utt2spk", "a speaker").items():
        text.refuse_errors([speaker], where)
        if key in parts:
            recordings.append(Recording(spelled(speaker), *parts.pop(key), key=key))
        else:
            note(f"skipped: {where}: {key} is not in {listing}")
    for key in parts:
        note(f"skipped: {key} has no speaker in {folder / 'utt2spk'}")
    return recordings


def _channel(written: str, where: str) -> int:
    """Kaldi counts from 0. NIST's telephone corpora call the two sides A and B."""
    if not re.fullmatch(r"[0-9]{1,2}|[ABab]", written):
        raise CorpusError(f"{where}: {written!r} is no channel; give its number, counted from 0")
    return int(written) if written.isdecimal() else "ab".index(written.lower())


def _keyed(path: Path, wanted: str) -> dict[str, tuple[str, str]]:
    """For the first word of each line: where the line stands, and the rest of it."""
    found: dict[str, tuple[str, str]] = {}
    for where, line in text.entries(path):
        key, *rest = spelled(line.split()[0]), *line.split(maxsplit=1)[1:]
        if not rest:
            raise CorpusError(f"{where}: expected an id, a space and {wanted}")
        if found.setdefault(key, (where, rest[0]))[1] != rest[0]:
            raise CorpusError(f"{where}: {key} stands twice, with different values")
    return found
