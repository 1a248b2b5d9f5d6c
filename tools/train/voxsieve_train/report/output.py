"""A report's folder. Its files may name people, so only their owner can read them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from voxsieve.commands.console import note, printable
from voxsieve.errors import WriteError
from voxsieve.storage.atomic import refuse_existing, replacing
from voxsieve_train.report.sections import Plot, Section

PAGE, SCORES = "report.html", "scores.csv"
# The probe, the speaker, whether they spoke if that is known, and the score.
ScoreRow: TypeAlias = tuple[str, str, bool | None, float]


class Report:
    def __init__(self, folder: Path, files: Iterable[str], replace: bool) -> None:
        """Checks the page and the other `files` at once, so that no long run ends in a refusal."""
        self._folder = folder
        if not replace:
            refuse_existing(*(folder / name for name in (PAGE, *files)))
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise WriteError(f"cannot make the folder {folder}: {error.strerror}") from error

    def write(
        self,
        title: str,
        inputs: Mapping[str, str],
        sections: Sequence[Section],
        scores: Iterable[ScoreRow] | None = None,
    ) -> None:
        """The page, with `scores` as CSV or else each plot as SVG. None lands until all are written."""
        from voxsieve_train.report import drawing, page

        contents = {PAGE: page.html(title, inputs, sections).encode()}
        if scores is None:
            contents |= {f"{s.name}.svg": drawing.svg(s) for s in sections if isinstance(s, Plot)}
        with ExitStack() as files:
            for name, content in contents.items():
                file = files.enter_context(replacing(self._folder / name, private=True))
                file.write(content)
                file.flush()
            if scores is not None:
                file = files.enter_context(replacing(self._folder / SCORES, private=True))
                _write_scores(io.TextIOWrapper(file, "utf-8", newline=""), scores)
        note(f"wrote {self._folder / PAGE}")


def _write_scores(file: io.TextIOWrapper, scores: Iterable[ScoreRow]) -> None:
    writer = csv.writer(file)
    writer.writerow(("probe", "speaker", "target", "score"))
    writer.writerows(
        (_inert(probe), _inert(name), "" if same is None else int(same), f"{value:.9g}")
        for probe, name, same, value in scores
    )
    file.detach()


@lru_cache(1 << 17)
def _inert(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    return ("'" if text.lstrip().startswith(("=", "+", "-", "@")) else "") + printable(text)
