"""A CSV or TSV with a speaker and a path column, as spreadsheets and Common Voice save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from voxsieve.commands.console import note
from voxsieve_train.corpora import text
from voxsieve_train.corpora.recording import CorpusError, Recording, spelled

# Each column's headings, without case, spaces or punctuation. Of several in one table the earlier wins.
_HEADINGS = {
    "speaker": ("speaker", "speakerid", "speakername", "clientid", "spkid", "spk", "person", "name", "label"),
    "path": (
        *("path", "filepath", "audiopath", "audiofilepath", "wavpath", "file", "filename", "audiofile"),
        *("wav", "audio", "recording"),
    ),
    "start": ("start", "starts", "starttime", "startseconds"),
    "end": ("end", "ends", "endtime", "endseconds"),
    "key": ("utterance", "utteranceid", "uttid", "id"),
}
_DELIMITERS = "\t;,|"
_TITLE_LINES = 50


def read(path: Path) -> list[Recording]:
    lines = text.lines(path)
    first, delimiter, header = _header(path, lines)
    columns, headings = _columns(header), _plain(header)
    for column in columns.values():
        if headings.count(headings[column]) > 1:
            raise CorpusError(f"{path} has two columns called {header[column]!r}; rename one")
    common_voice = headings[columns["speaker"]] == "clientid"
    bases = [path.parent / "clips", path.parent] if common_voice else [path.parent]
    # Common Voice leaves the quotation marks of its sentences unescaped, and often unbalanced.
    quoted = not (common_voice and delimiter == "\t" and '"' not in lines[first])

    recordings = []
    for where, row in _rows(path, lines, first + 1, delimiter, quoted):
        if any(row[len(header) :]):
            raise CorpusError(
                f"{where} has more cells than the header; quote a cell that holds {delimiter!r}"
            )
        cells = {name: row[column] if column < len(row) else "" for name, column in columns.items()}
        if cells["path"] == header[columns["path"]]:  # Tables that were joined repeat their header.
            continue
        text.refuse_errors(cells.values(), where)
        if missing := [name for name in ("speaker", "path") if not cells[name]]:
            note(f"skipped: {where} has no {' and no '.join(missing)}")
            continue
        start, end = (_number(cells.get(name, ""), delimiter) for name in ("start", "end"))
        file, key = text.located(cells["path"], bases), cells.get("key") or cells["path"]
        recordings.append(Recording(spelled(cells["speaker"]), file, *text.span(start, end, where), key=key))
    return recordings


def _plain(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.casefold()) for cell in cells]


def _columns(header: Sequence[str]) -> dict[str, int]:
    headings, columns = _plain(header), {}
    for name, known in _HEADINGS.items():
        if heading := next((heading for heading in known if heading in headings), None):
            columns[name] = headings.index(heading)
    return columns


def _header(path: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the first line that names both columns."""
    for index, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS if len(line) < csv.field_size_limit() else "":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if {"speaker", "path"} <= _columns(cells).keys():
                return index, delimiter, [cell.strip() for cell in cells]
    raise CorpusError(f"{path} has no header with a speaker and a path column; start it with: speaker,path")


def _rows(
    path: Path, lines: Sequence[str], skip: int, delimiter: str, quoted: bool
) -> Iterator[tuple[str, list[str]]]:
    """(where it starts, its cells) for each row that is not blank."""
    reader = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines[skip:]),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = skip + 1
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield f"{path}, line {number}", cells
            number = skip + reader.line_num + 1
    except csv.Error as error:
        raise CorpusError(f"{path}, line {number}: {error}; check its quotation marks") from error


def _number(cell: str, delimiter: str) -> str:
    """A decimal comma becomes a point. Only semicolons settle that 1,234 has one; elsewhere it is refused."""
    ambiguous = delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell)
    return cell if ambiguous else re.sub(r"^(\d+),(\d+)$", r"\1.\2", cell)
