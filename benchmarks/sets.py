"""The evaluation sets of a speech folder, in memory, and galleries of them."""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import soundfile

from voxsieve import Audio, Gallery
from voxsieve_train.corpus import Held, read_corpus

if TYPE_CHECKING:
    from voxsieve.search.index import Speaker

SETS = ("books", "digits", "home", "phones", "rooms", "studio", "words")
CROWD = ("books", "digits", "phones", "words")
LOOKALIKES = "lookalikes"


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    made.add_argument("speech", type=Path, help="a folder that holds eval/, train/ and augment/")
    made.add_argument("--model", default="default")
    return made


@cache
def clips(speech: Path, name: str, part: str) -> list[Held]:
    """The `enroll` or `probe` recordings of a set, of `crowd`, or of `lookalikes`."""
    if name == "crowd":
        return [clip for one in CROWD for clip in clips(speech, one, part)]
    if name == LOOKALIKES:
        return list(_lookalikes(speech, part))
    if (name, part) == ("rooms", "enroll"):
        return clips(speech, "books", part)
    return [
        Held(recording.speaker, recording.read()) for recording in read_corpus(speech / "eval" / name / part)
    ]


def _lookalikes(speech: Path, part: str) -> Iterator[Held]:
    """25 training speakers, most of them children of six. Among them are pairs that CAM++ confuses too."""
    for folder in sorted(speech.glob("train/so*"))[:25]:
        paths = sorted(folder.iterdir())
        for path in paths[: len(paths) // 2] if part == "enroll" else paths[len(paths) // 2 :]:
            yield Held(folder.name, Audio(soundfile.read(path, dtype="float32")[0], 16000))


def by_speaker(speech: Path, name: str, part: str) -> dict[str, list[Audio]]:
    found = defaultdict(list)
    for clip in clips(speech, name, part):
        found[clip.speaker].append(clip.read())
    return found


def gallery_of(path: Path, model_content: bytes, speakers: Iterable["Speaker"]) -> Gallery:
    """A gallery file of speakers from `bulk.enrol`, by way of an export."""
    from voxsieve.storage import export  # Not at the top, since `protocols.py` also runs on 0.1.0.

    export.write(path, model_content, speakers)
    gallery = Gallery(path, create=True, model=model_content)
    gallery.import_from(path)
    for part in export.paths(path):
        part.unlink()
    return gallery


def row(label: object, values: Sequence[object], digits: int = 1) -> None:
    """Print one row of a Markdown table."""
    cells = (f"{value:.{digits}f}" if isinstance(value, float) else str(value) for value in values)
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def header(label: str, columns: Sequence[object]) -> None:
    print()
    row(label, columns)
    print("|---" * (len(columns) + 1) + "|")
