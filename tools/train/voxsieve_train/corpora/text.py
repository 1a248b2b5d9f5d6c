"""What the readers of lists share: their lines, and the paths and times on them."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from voxsieve_train.corpora.recording import CorpusError

# What a spreadsheet writes for a formula that failed, in any language: #DIV/0!, #NAME?, #WERT!, #N/A.
_FAILED_FORMULA = r"#[¡¿]?[^\W\d_a-z][^\s,;a-z]*[!?]|#(?:N/?[ABDV]|Н/Д)\b|Err:\d{3}"


def lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, each with its ending as a line feed."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readlines()
    except UnicodeDecodeError as error:
        raise CorpusError(
            f"{path} is not UTF-8 text; save it as UTF-8 (in a spreadsheet: CSV UTF-8)"
        ) from error
    except OSError as error:
        raise CorpusError(f"cannot read {path}: {error.strerror}") from error


def entries(path: Path) -> Iterator[tuple[str, str]]:
    """(where it stands, its text) for each line that is neither blank nor a comment."""
    for number, line in enumerate(lines(path), 1):
        text, where = line.strip(), f"{path}, line {number}"
        if failed := re.match(_FAILED_FORMULA, text):  # It would pass for a comment.
            refuse_errors([failed[0]], where)
        if text and not text.startswith("#"):
            yield where, text


def refuse_errors(cells: Iterable[str], where: str) -> None:
    for cell in cells:
        if re.fullmatch(_FAILED_FORMULA, cell):
            raise CorpusError(f"{where}: {cell} is a spreadsheet's error; mend that cell")


def located(written: str, bases: Sequence[Path]) -> Path:
    """The file that a list names, below the first base that has it. Backslashes may part its folders."""
    spellings = dict.fromkeys((written, written.replace("\\", "/"), os.path.expanduser(written)))  # noqa: PTH111
    candidates = (base / spelling for base in bases for spelling in spellings)
    return next(filter(os.path.exists, candidates), bases[0] / written)


def span(start: str, end: str, where: str) -> tuple[float, float | None]:
    """A segment's times in seconds. An end that is empty or -1 is the recording's own."""
    try:
        start_s, end_s = float(start or 0), float(end or -1)
    except ValueError:
        start_s = end_s = math.nan
    if not (0 <= start_s < 1e9 and (end_s == -1 or start_s < end_s < 1e9)):
        raise CorpusError(
            f"{where}: {start!r} to {end!r} is no segment; give a start and a later end in seconds, as 12.5"
        )
    return start_s, None if end_s == -1 else end_s
