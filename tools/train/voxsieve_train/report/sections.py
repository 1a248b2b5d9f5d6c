"""Tables and plots as plain data, and a table as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Cell: TypeAlias = str | int | float | None


def percent(share: float | None) -> float | None:
    return None if share is None else 100 * float(share)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    decimals: int = 1

    def cells(self) -> list[list[str]]:
        return [[self._shown(cell) for cell in row] for row in self.rows]

    def _shown(self, cell: Cell) -> str:
        if isinstance(cell, float):
            return f"{cell:.{self.decimals}f}"
        return "-" if cell is None else str(cell)

    def is_text(self, column: int) -> bool:
        return any(isinstance(row[column], str) for row in self.rows)

    def lines(self) -> list[str]:
        """The title, then the header and the rows in aligned columns."""
        rows = [list(self.columns), *self.cells()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'<' if self.is_text(i) else '>'}{width}" for i, width in enumerate(widths)]
        return [self.title, *("  " + "  ".join(map(format, row, formats)).rstrip() for row in rows)]


@dataclass(frozen=True)
class Line:
    label: str
    x: list[float]
    y: list[float]

    @classmethod
    def of(cls, label: str, x: ArrayLike, y: ArrayLike) -> "Line":
        return cls(label, np.asarray(x, float).tolist(), np.asarray(y, float).tolist())


@dataclass(frozen=True)
class Plot:
    name: str  # Of its file.
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    scale: Literal["linear", "log", "probit"] = "linear"  # Log is of x alone; probit, of both, in percent.


Section: TypeAlias = Table | Plot
